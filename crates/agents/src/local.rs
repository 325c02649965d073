//! The tools that lead to the user's own machine: its shell, and the user's MCP servers.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use remote_llm_protocol::local::{LocalCall, LocalServer};
use remote_llm_protocol::{Failure, density};
use rmcp::model::{CallToolResult, JsonObject, Tool};
use serde::de::DeserializeOwned;
use serde_json::json;

/// No other tool can have this name, as theirs all hold a hyphen.
pub const LOCAL_COMMAND_TOOL: &str = "run_on_user_machine";

const DESCRIPTION: &str = "\
Asks the user to run one shell command on their own machine, in the project's root, with their \
credentials. Use it only for what cannot work here, such as `git push`, `gh pr create` or a deploy. \
Your changes and commits so far are brought there first. The user sees the exact command and may \
decline. It gets no input and no terminal. Use relative paths. What it changes there reaches this \
copy only with the user's next prompt.";

/// What the user's machine offers one agent.
#[derive(Clone)]
pub struct LocalTools {
    pub has_commands: bool,
    pub servers: Arc<[LocalServer]>,
    pub relay: Arc<dyn LocalRelay>,
}

/// Carries a call to that machine.
pub trait LocalRelay: Send + Sync {
    /// Gives the JSON of a `CallToolResult`. Dropping the future withdraws the call.
    fn call(&self, call: LocalCall) -> BoxFuture<'_, Result<String, Failure>>;
}

/// An agent need only start again if its tools differ.
impl PartialEq for LocalTools {
    fn eq(&self, other: &Self) -> bool {
        (self.has_commands, &self.servers) == (other.has_commands, &other.servers)
    }
}

pub fn command_tool() -> Tool {
    let command = json!({"type": "string", "description": "For `sh`, or PowerShell on Windows"});
    let tool = json!({
        "name": LOCAL_COMMAND_TOOL,
        "description": DESCRIPTION,
        "inputSchema": {"type": "object", "properties": {"command": command}, "required": ["command"]},
        // Claude would otherwise show it to its model only after a search.
        "_meta": {"anthropic/alwaysLoad": true},
    });
    serde_json::from_value(tool).expect("this is a tool")
}

pub fn tools_of(server: &LocalServer) -> Result<Vec<Tool>, Failure> {
    parse(&server.tools).map_err(|it| it.context(format!("your MCP server {:?}", server.name)))
}

pub fn command(arguments: &JsonObject) -> Result<LocalCall, Failure> {
    let command = arguments.get("command").and_then(|command| command.as_str());
    let command = command.ok_or_else(|| Failure::invalid("`command` must be a string"))?;
    Ok(LocalCall::Command { command: command.to_owned() })
}

pub async fn call(relay: &dyn LocalRelay, call: LocalCall) -> Result<CallToolResult, Failure> {
    parse(&relay.call(call).await?)
}

fn parse<T: DeserializeOwned>(text: &str) -> Result<T, Failure> {
    density::check(text)?;
    serde_json::from_str(text).map_err(|error| Failure::because("it is not valid MCP", &error))
}
