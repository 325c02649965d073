//! All MCP tools of one agent, wherever their servers run.

use std::collections::BTreeMap;
use std::sync::Arc;

use remote_llm_mcp::Listing;
use remote_llm_protocol::Failure;
use remote_llm_protocol::clip::clip;
use remote_llm_protocol::local::LocalCall;
use remote_llm_sandbox::Sandbox;
use rmcp::model::{CallToolResult, JsonObject, Tool};

use super::server::Server;
use super::{McpEndpoint, names};
use crate::local::{self, LOCAL_COMMAND_TOOL, LocalRelay, LocalTools};

const MOST_INSTRUCTION_BYTES: usize = 4 << 10;

/// The operator's servers stop when the last clone is dropped.
#[derive(Clone, Default)]
pub struct McpTools {
    /// By the name that agents know. The order is fixed, which a provider's prompt cache needs.
    offered: BTreeMap<String, Arc<OfferedTool>>,
    /// What the servers say of their use, for the system prompt.
    pub instructions: String,
    /// Notices for the user.
    pub problems: Vec<String>,
}

struct OfferedTool {
    /// Under the name that agents know.
    tool: Tool,
    own_name: String,
    place: Place,
}

#[derive(Clone)]
enum Place {
    Operators(Arc<Server>),
    UsersServer(Arc<dyn LocalRelay>, String),
    UsersShell(Arc<dyn LocalRelay>),
}

impl McpTools {
    pub fn list(&self) -> impl Iterator<Item = &Tool> {
        self.offered.values().map(|offered| &offered.tool)
    }

    pub fn find(&self, name: &str) -> Result<&Tool, Failure> {
        Ok(&self.offered(name)?.tool)
    }

    /// Dropping the future tells the server to stop the call.
    pub async fn call(&self, name: &str, arguments: JsonObject) -> Result<CallToolResult, Failure> {
        let OfferedTool { own_name, place, .. } = self.offered(name)?;
        match place {
            Place::Operators(server) => server.call(own_name, arguments).await,
            Place::UsersShell(relay) => local::call(&**relay, local::command(&arguments)?).await,
            Place::UsersServer(relay, server) => {
                let (server, tool) = (server.clone(), own_name.clone());
                let arguments = serde_json::Value::from(arguments).to_string();
                local::call(&**relay, LocalCall::Tool { server, tool, arguments }).await
            }
        }
    }

    /// For an outside agent in `sandbox`. `None` if there are no tools.
    pub async fn serve(&self, sandbox: &Sandbox) -> Result<Option<McpEndpoint>, Failure> {
        if self.offered.is_empty() {
            return Ok(None);
        }
        McpEndpoint::open(self.clone(), sandbox).await.map(Some)
    }

    pub(super) fn add_operators(
        &mut self,
        name: &str,
        started: Result<(Arc<Server>, Listing), Failure>,
    ) {
        match started {
            Ok((server, listing)) => self.add(name, listing, &Place::Operators(server)),
            Err(failure) => {
                tracing::warn!("{failure}");
                self.note_missing(&failure);
            }
        }
    }

    /// A user's server gets a name of its own where one of the operator's has `taken` it.
    pub(super) fn add_users(&mut self, local: &LocalTools, taken: &[&str]) {
        if local.has_commands {
            let place = Place::UsersShell(local.relay.clone());
            let tool = OfferedTool { tool: local::command_tool(), own_name: String::new(), place };
            self.offered.insert(LOCAL_COMMAND_TOOL.to_owned(), Arc::new(tool));
        }
        for server in local.servers.iter() {
            let prefix = if taken.contains(&&*server.name) { "my-" } else { "" };
            let place = Place::UsersServer(local.relay.clone(), server.name.clone());
            match local::tools_of(server) {
                Ok(tools) => {
                    let listing = Listing { tools, instructions: server.instructions.clone() };
                    self.add(&format!("{prefix}{}", server.name), listing, &place);
                }
                Err(failure) => self.note_missing(&failure),
            }
        }
    }

    fn add(&mut self, server: &str, Listing { tools, instructions }: Listing, place: &Place) {
        if !instructions.trim().is_empty() && !tools.is_empty() {
            let text = clip(instructions.trim(), MOST_INSTRUCTION_BYTES);
            self.instructions +=
                &format!("\n\nThe MCP server {server:?} says this of its tools:\n\n{text}");
        }
        for mut tool in tools {
            let name = names::tool_name(server, &tool.name);
            let own_name = std::mem::replace(&mut tool.name, name.clone().into()).into();
            let offered = OfferedTool { tool, own_name, place: place.clone() };
            self.offered.entry(name).or_insert(Arc::new(offered));
        }
    }

    fn note_missing(&mut self, failure: &Failure) {
        self.problems.push(format!("Some tools are missing: {failure}"));
    }

    fn offered(&self, name: &str) -> Result<&OfferedTool, Failure> {
        let offered = self.offered.get(name).map(|offered| &**offered);
        offered.ok_or_else(|| Failure::invalid(format!("there is no tool {name:?}")))
    }
}
