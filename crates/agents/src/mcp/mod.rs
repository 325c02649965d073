//! The MCP servers that every agent is offered. We are their only client: an agent sees their
//! tools and results, never their processes, addresses or secrets.

mod config;
mod endpoint;
mod names;
mod outbound;
mod secrets;
mod server;

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::join_all;
use remote_llm_broker::Broker;
use remote_llm_protocol::Failure;
use remote_llm_sandbox::{Launcher, Layout, Sandbox};
use rmcp::model::{CallToolResult, JsonObject, Tool};

use crate::Launch;
use config::{ServerSpec, Variables};
pub use endpoint::{McpEndpoint, SHIM_ARGUMENT, shim};
use server::{Server, ServerContext};

/// What the operator has configured.
#[derive(Clone)]
pub struct McpServers {
    specs: Vec<Arc<ServerSpec>>,
    broker: Broker,
    launcher: Launcher,
    search_path: String,
}

/// The tools of the servers that run for one agent. They stop when the last clone is dropped.
#[derive(Clone, Default)]
pub struct McpTools {
    /// By the name that agents know. The order is fixed, which a provider's prompt cache needs.
    offered: Arc<BTreeMap<String, OfferedTool>>,
    /// Notices for the user.
    pub problems: Arc<[String]>,
}

struct OfferedTool {
    /// Under the name that agents know.
    tool: Tool,
    own_name: String,
    server: Arc<Server>,
}

impl McpServers {
    pub fn load(variables: Variables, broker: Broker, launcher: Launcher) -> Result<Self, Failure> {
        let read = |path: String| {
            let text =
                std::fs::read_to_string(&path).map_err(|error| Failure::other(error.to_string()));
            text.and_then(|text| config::parse(&text, variables))
                .map_err(|failure| failure.context(format!("cannot use MCP_CONFIG {path}")))
        };
        let specs = variables("MCP_CONFIG").map(read).transpose()?.unwrap_or_default();
        let specs = specs.into_iter().map(Arc::new).collect();
        Ok(Self { specs, broker, launcher, search_path: variables("PATH").unwrap_or_default() })
    }

    /// A server that does not start is left out, and named in [`McpTools::problems`].
    pub async fn start(&self, launch: &Launch) -> McpTools {
        let started = self.start_each(&launch.layout, &launch.sandbox).await;
        let (mut offered, mut problems) = (BTreeMap::new(), Vec::new());
        for (spec, started) in self.specs.iter().zip(started) {
            match started {
                Ok((server, tools)) => offered.extend(tools.into_iter().map(|mut tool| {
                    let name = names::tool_name(&spec.name, &tool.name);
                    let own_name = std::mem::replace(&mut tool.name, name.clone().into()).into();
                    (name, OfferedTool { tool, own_name, server: server.clone() })
                })),
                Err(failure) => {
                    tracing::warn!("{failure}");
                    problems.push(format!("Some tools are missing: {failure}"));
                }
            }
        }
        McpTools { offered: Arc::new(offered), problems: problems.into() }
    }

    /// Each server's name, with how many tools it lists. They are stopped again.
    pub async fn check(
        &self,
        layout: &Layout,
        sandbox: &Sandbox,
    ) -> Vec<(String, Result<usize, Failure>)> {
        let started = self.start_each(layout, sandbox).await;
        let counts = started.into_iter().map(|started| started.map(|(_, tools)| tools.len()));
        self.specs.iter().map(|spec| spec.name.clone()).zip(counts).collect()
    }

    async fn start_each(
        &self,
        layout: &Layout,
        sandbox: &Sandbox,
    ) -> Vec<Result<(Arc<Server>, Vec<Tool>), Failure>> {
        let context = Arc::new(ServerContext {
            broker: self.broker.clone(),
            launcher: self.launcher.for_user(sandbox.user()),
            layout: layout.clone(),
            search_path: format!("{}:{}", self.search_path, sandbox.search_path()),
        });
        let start = |spec: &Arc<ServerSpec>| {
            let server = Arc::new(Server::new(spec.clone(), context.clone()));
            async move { server.tools().await.map(|tools| (server, tools)) }
        };
        join_all(self.specs.iter().map(start)).await
    }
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
        let OfferedTool { own_name, server, .. } = self.offered(name)?;
        server.call(own_name, arguments).await
    }

    /// For an outside agent in `sandbox`. `None` if there are no tools.
    pub async fn serve(&self, sandbox: &Sandbox) -> Result<Option<McpEndpoint>, Failure> {
        if self.offered.is_empty() {
            return Ok(None);
        }
        McpEndpoint::open(self.clone(), sandbox).await.map(Some)
    }

    fn offered(&self, name: &str) -> Result<&OfferedTool, Failure> {
        self.offered.get(name).ok_or_else(|| Failure::invalid(format!("there is no tool {name:?}")))
    }
}
