//! Reads `MCP_CONFIG`: the `mcpServers` JSON that other MCP hosts use.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use http::{HeaderName, HeaderValue};
use remote_llm_broker::HostPattern;
use remote_llm_mcp::Secrets;
use remote_llm_mcp::settings::{Variables, expand, header, http_url};
use remote_llm_protocol::Failure;
use serde::Deserialize;

const FORM: &str = r#"it must be plain JSON, without comments: {"mcpServers": {"NAME": {…}}}"#;

pub struct ServerSpec {
    pub name: String,
    pub transport: Transport,
    pub secrets: Secrets,
}

pub enum Transport {
    Stdio(Stdio),
    Http { url: String, headers: HashMap<HeaderName, HeaderValue> },
}

pub struct Stdio {
    pub command: String,
    pub arguments: Vec<String>,
    pub variables: Vec<(String, String)>,
    pub hosts: Vec<HostPattern>,
    pub mounts: Vec<PathBuf>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct File {
    mcp_servers: BTreeMap<String, Entry>,
}

/// Other hosts have keys of their own, so unknown ones are no fault.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Entry {
    r#type: String,
    disabled: bool,
    command: Option<String>,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    allowed_hosts: Vec<HostPattern>,
    mounts: Vec<PathBuf>,
    url: Option<String>,
    headers: BTreeMap<String, String>,
}

pub fn parse(text: &str, variables: Variables) -> Result<Vec<ServerSpec>, Failure> {
    let file: File = serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|error| Failure::invalid(without_value(&error)).hint(FORM))?;
    let enabled = file.mcp_servers.into_iter().filter(|(_, entry)| !entry.disabled);
    enabled
        .map(|(name, entry)| {
            entry
                .into_spec(&name, variables)
                .map_err(|failure| failure.context(format!("server {name:?}")))
        })
        .collect()
}

/// An error about a value quotes it, and it may be a secret.
fn without_value(error: &serde_json::Error) -> String {
    let text = error.to_string();
    match text.rsplit_once(", expected ") {
        Some((_, expected)) => format!("expected {expected}"),
        None => text,
    }
}

impl Entry {
    fn into_spec(self, name: &str, variables: Variables) -> Result<ServerSpec, Failure> {
        let mut secrets = Secrets::default();
        let mut expand = |text: &str| {
            let expanded = expand(text, variables, &mut secrets);
            expanded
                .map_err(|failure| failure.hint("set it in the server's environment or in .env"))
        };
        let transport = match (self.command, self.url) {
            (Some(command), None) => Transport::Stdio(Stdio {
                command: expand(&command)?,
                arguments: self.args.iter().map(|text| expand(text)).collect::<Result<_, _>>()?,
                variables: (self.env.into_iter())
                    .map(|(name, value)| Ok((name, expand(&value)?)))
                    .collect::<Result<_, Failure>>()?,
                hosts: self.allowed_hosts,
                mounts: self.mounts,
            }),
            (None, Some(_)) if self.r#type.eq_ignore_ascii_case("sse") => {
                return Err(Failure::invalid("the old SSE transport is not supported")
                    .hint("give the server's Streamable HTTP URL, which often ends in /mcp"));
            }
            (None, Some(url)) => Transport::Http {
                url: http_url(&expand(&url)?)?,
                headers: (self.headers.iter())
                    .map(|(name, value)| header(name, &expand(value)?))
                    .collect::<Result<_, _>>()?,
            },
            _ => return Err(Failure::invalid("it needs either `command` or `url`")),
        };
        match &transport {
            Transport::Stdio(stdio) => {
                stdio.variables.iter().for_each(|(name, value)| secrets.add_named(name, value));
            }
            Transport::Http { headers, .. } => {
                let values = headers.values().filter_map(|value| value.to_str().ok());
                values.for_each(|value| secrets.add_header(value));
            }
        }
        Ok(ServerSpec { name: name.into(), transport, secrets })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_server(entry: &str) -> Result<Vec<ServerSpec>, Failure> {
        let text = format!("\u{feff}{{\"mcpServers\": {{\r\n\"docs\": {entry}}}}}\r\n");
        parse(&text, &|name| (name == "TOKEN").then(|| "made-up-token".into()))
    }

    #[test]
    fn variables_are_filled_in_and_known_as_secrets() {
        let entry = r#"{"command": "x", "args": ["-t=${TOKEN}", "${NONE:-a}$b"], "timeout": 5}"#;
        let [server] = &parse_server(entry).unwrap()[..] else { panic!() };
        let Transport::Stdio(stdio) = &server.transport else { panic!() };
        assert_eq!(stdio.arguments, ["-t=made-up-token", "a$b"]);
        assert_eq!(server.secrets.mask("is made-up-token"), "is [secret]");
    }

    #[test]
    fn a_disabled_server_need_not_be_valid() {
        assert!(parse_server(r#"{"disabled": true}"#).unwrap().is_empty());
    }

    #[test]
    fn a_fault_is_named() {
        for (entry, expected) in [
            (r#"{}"#, "server \"docs\": it needs either"),
            (r#"{"command": "x", "url": "http://a"}"#, "it needs either"),
            (r#"{"type": "sse", "url": "http://a"}"#, "SSE"),
            (r#"{"url": "a:80"}"#, "not an http or https URL"),
            (r#"{"url": "http://a", "headers": {"a b": "c"}}"#, "\"a b\" is not valid"),
            (r#"{"command": "${NONE}"}"#, "NONE is not set"),
            (r#"{"url": "http://a", "headers": "Bearer made-up"}"#, "expected a map at line 2"),
            (r#"{"command": "x",}"#, "trailing comma at line 2"),
        ] {
            let message = parse_server(entry).err().unwrap().message;
            assert!(message.contains(expected) && !message.contains("made-up"), "{message}");
        }
    }
}
