//! One server as its settings have it. Claude, Codex and Grok name most things alike.

use std::collections::BTreeMap;

use remote_llm_protocol::acp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Each host has keys of its own, so unknown ones are no fault.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    #[serde(alias = "transport")]
    pub r#type: String,
    pub enabled: Option<bool>,
    pub disabled: bool,
    pub command: Option<String>,
    pub args: Vec<Scalar>,
    pub env: BTreeMap<String, Scalar>,
    pub cwd: Option<String>,
    pub url: Option<String>,
    #[serde(alias = "http_headers")]
    pub headers: BTreeMap<String, String>,
    /// Each header with the variable that holds its value.
    pub env_http_headers: BTreeMap<String, String>,
    pub bearer_token_env_var: Option<String>,
    pub enabled_tools: Option<Vec<String>>,
    pub disabled_tools: Vec<String>,
}

/// People write a port or a switch without quotation marks.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Value")]
pub struct Scalar(pub String);

impl From<Value> for Scalar {
    fn from(value: Value) -> Self {
        Self(value.as_str().map_or_else(|| value.to_string(), str::to_owned))
    }
}

impl Entry {
    /// With its name. `None` for a transport that ACP has added since.
    pub fn of_editor(server: &acp::McpServer) -> Option<(String, Self)> {
        let remote = |kind: &str, url: &String, headers: &[acp::HttpHeader]| Self {
            r#type: kind.to_owned(),
            url: Some(url.clone()),
            headers: headers.iter().map(|it| (it.name.clone(), it.value.clone())).collect(),
            ..Self::default()
        };
        Some(match server {
            acp::McpServer::Http(it) => (it.name.clone(), remote("http", &it.url, &it.headers)),
            acp::McpServer::Sse(it) => (it.name.clone(), remote("sse", &it.url, &it.headers)),
            acp::McpServer::Stdio(it) => {
                let variable = |it: &acp::EnvVariable| (it.name.clone(), Scalar(it.value.clone()));
                let entry = Self {
                    command: Some(it.command.to_string_lossy().into_owned()),
                    args: it.args.iter().cloned().map(Scalar).collect(),
                    env: it.env.iter().map(variable).collect(),
                    ..Self::default()
                };
                (it.name.clone(), entry)
            }
            _ => return None,
        })
    }

    pub fn is_on(&self) -> bool {
        !self.disabled && self.enabled != Some(false)
    }

    pub fn has_tool(&self, name: &str) -> bool {
        let names = |list: &Vec<String>| list.iter().any(|listed| listed == name);
        self.enabled_tools.as_ref().is_none_or(names) && !names(&self.disabled_tools)
    }

    /// `remote-llm mcp` is there for a local agent, to hand work to the gateway.
    pub fn is_ours(&self) -> bool {
        let program = std::path::Path::new(self.command.as_deref().unwrap_or_default());
        program.file_stem().is_some_and(|name| name == "remote-llm")
    }
}
