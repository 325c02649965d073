//! The MCP tools that every agent is offered: the operator's servers, and what leads to the user's
//! own machine. An agent sees tools and results, never processes, addresses or secrets.

mod config;
mod endpoint;
mod names;
mod outbound;
mod server;
mod tools;

use std::sync::Arc;

use futures_util::future::join_all;
use remote_llm_broker::Broker;
use remote_llm_mcp::Listing;
use remote_llm_mcp::settings::Variables;
use remote_llm_protocol::Failure;
use remote_llm_sandbox::{Launcher, Layout, Sandbox};

use crate::Launch;
use config::ServerSpec;
pub use endpoint::{McpEndpoint, SHIM_ARGUMENT, shim};
use server::{Server, ServerContext, ServerDialer};
pub use tools::McpTools;

/// What the operator has configured.
#[derive(Clone)]
pub struct McpServers {
    specs: Vec<Arc<ServerSpec>>,
    broker: Broker,
    launcher: Launcher,
    search_path: String,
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
        let names = Vec::from_iter(self.specs.iter().map(|spec| &*spec.name));
        let mut tools = McpTools::default();
        names.iter().zip(started).for_each(|(name, started)| tools.add_operators(name, started));
        launch.local.iter().for_each(|local| tools.add_users(local, &names));
        tools
    }

    /// Each server's name, with how many tools it lists. They are stopped again.
    pub async fn check(
        &self,
        layout: &Layout,
        sandbox: &Sandbox,
    ) -> Vec<(String, Result<usize, Failure>)> {
        let started = self.start_each(layout, sandbox).await;
        let counts =
            started.into_iter().map(|started| started.map(|(_, listing)| listing.tools.len()));
        self.specs.iter().map(|spec| spec.name.clone()).zip(counts).collect()
    }

    async fn start_each(
        &self,
        layout: &Layout,
        sandbox: &Sandbox,
    ) -> Vec<Result<(Arc<Server>, Listing), Failure>> {
        let context = Arc::new(ServerContext {
            broker: self.broker.clone(),
            launcher: self.launcher.for_user(sandbox.user()),
            layout: layout.clone(),
            search_path: format!("{}:{}", self.search_path, sandbox.search_path()),
        });
        let start = |spec: &Arc<ServerSpec>| {
            let server = Arc::new(Server::new(ServerDialer {
                spec: spec.clone(),
                context: context.clone(),
            }));
            async move { server.list().await.map(|listing| (server, listing)) }
        };
        join_all(self.specs.iter().map(start)).await
    }
}
