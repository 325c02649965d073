use std::fmt;
use std::str::FromStr;

use remote_llm_protocol::Failure;
use remote_llm_protocol::http::is_loopback;
use serde_with::{DeserializeFromStr, SerializeDisplay};
use url::{Host, Url};

/// Where a gateway is. It is `https`, or `http` on loopback, so a token may be sent there.
#[derive(Clone, Debug, PartialEq, Eq, SerializeDisplay, DeserializeFromStr)]
pub struct GatewayUrl(String);

impl GatewayUrl {
    pub fn is_encrypted(&self) -> bool {
        self.0.starts_with("https:")
    }

    /// Without a final slash.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for GatewayUrl {
    type Err = Failure;

    /// Takes `ws`, `wss`, `http`, `https` or no scheme, and drops a final `/ws`.
    fn from_str(text: &str) -> Result<Self, Failure> {
        let invalid = |why: &str| {
            Failure::invalid(format!("the gateway's address is not valid: {why}"))
                .hint("it looks like https://llm.example.com or http://127.0.0.1:8080")
        };
        let text = text.trim();
        // Taken for a host's name, it would be sent to a name server.
        if text.starts_with("rllm_") {
            return Err(invalid("it is a token"));
        }
        let (scheme, rest) = text.split_once("://").unwrap_or(("", text));
        let url = Url::parse(&format!("x://{rest}")).map_err(|e| invalid(&e.to_string()))?;
        let host = Host::parse(url.host_str().unwrap_or_default());
        let host = host.map_err(|error| invalid(&error.to_string()))?;
        if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
            return Err(invalid("it has a user name, a password or a query"));
        }
        let is_local = is_loopback(&host.to_string());
        let (scheme, default_port) = match (&*scheme.to_ascii_lowercase(), is_local) {
            ("http" | "ws" | "", true) => ("http", 80),
            ("https" | "wss", _) | ("", false) => ("https", 443),
            ("http" | "ws", false) => {
                return Err(Failure::invalid(format!(
                    "{host} is not this machine, and your token would reach it in clear text"
                ))
                .hint("use the gateway's https address, or an SSH tunnel to 127.0.0.1"));
            }
            _ => return Err(invalid("its scheme is not https, wss, http or ws")),
        };
        let port = url.port().filter(|port| *port != default_port);
        let port = port.map(|port| format!(":{port}")).unwrap_or_default();
        let path = url.path().trim_end_matches('/');
        Ok(Self(format!("{scheme}://{host}{port}{}", path.strip_suffix("/ws").unwrap_or(path))))
    }
}

impl fmt::Display for GatewayUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_gateway_are_equal() {
        for (typed, expected) in [
            ("ws://127.0.0.1:8080", "http://127.0.0.1:8080"),
            (" localhost:8080/\r\n", "http://localhost:8080"),
            ("http://[::1]:80/ws/", "http://[::1]"),
            ("LLM.Example.com", "https://llm.example.com"),
            ("WSS://llm.example.com:443/team/ws", "https://llm.example.com/team"),
        ] {
            assert_eq!(typed.parse::<GatewayUrl>().unwrap().as_str(), expected);
        }
    }

    #[test]
    fn clear_text_is_for_loopback_only() {
        for typed in ["http://example.com", "ws://192.0.2.1", "http://localhost.example.com"] {
            assert!(typed.parse::<GatewayUrl>().unwrap_err().message.contains("clear text"));
        }
    }

    #[test]
    fn a_refused_address_is_not_repeated() {
        for typed in [
            "",
            "ftp://a",
            "https://me:hunter2@a",
            "https://a/?token=hunter2",
            "a b",
            "rllm_hunter2",
        ] {
            assert!(!typed.parse::<GatewayUrl>().unwrap_err().message.contains("hunter2"));
        }
    }
}
