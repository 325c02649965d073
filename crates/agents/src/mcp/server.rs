//! Reaches one of the operator's servers for a chat's agent.

use std::sync::Arc;

use remote_llm_broker::Broker;
use remote_llm_mcp::{Connection, Dialer, Greeting, Secrets, checked_lines, keep_end};
use remote_llm_protocol::Failure;
use remote_llm_sandbox::{Launcher, Layout};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;

use super::config::{ServerSpec, Stdio, Transport};
use super::outbound::BrokerClient;
use crate::locate::Program;

pub type Server = remote_llm_mcp::Server<ServerDialer>;

/// What servers are started with.
pub struct ServerContext {
    pub broker: Broker,
    pub launcher: Launcher,
    /// The agent's own.
    pub layout: Layout,
    /// Where the operator's programs are.
    pub search_path: String,
}

pub struct ServerDialer {
    pub spec: Arc<ServerSpec>,
    pub context: Arc<ServerContext>,
}

impl Dialer for ServerDialer {
    fn name(&self) -> &str {
        &self.spec.name
    }

    fn secrets(&self) -> &Secrets {
        &self.spec.secrets
    }

    async fn dial(&self, greeting: Greeting) -> Result<Connection, Failure> {
        match &self.spec.transport {
            Transport::Stdio(stdio) => self.start(stdio, greeting).await,
            Transport::Http { url, headers } => {
                let config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
                    .custom_headers(headers.clone());
                let outbound = BrokerClient(self.context.broker.clone());
                greeting.over(StreamableHttpClientTransport::with_client(outbound, config)).await
            }
        }
    }
}

impl ServerDialer {
    async fn start(&self, stdio: &Stdio, greeting: Greeting) -> Result<Connection, Failure> {
        let ServerContext { broker, launcher, layout, search_path } = &*self.context;
        let (name, search_path) = (stdio.command.clone(), search_path.clone());
        let find = tokio::task::spawn_blocking(move || Program::find(&name, search_path.as_ref()));
        let program = find.await.expect("the search does not panic")?;
        let folder = &blake3::hash(self.spec.name.as_bytes()).to_hex()[..16];
        let home = layout.home.with_file_name("mcp").join(folder);
        let mounts = [&program.mounts[..], &stdio.mounts].concat();
        let sandbox =
            launcher.start(Layout { home, mounts, memory: None, ..layout.clone() }).await?;
        let gate = broker.open_restricted_gate(stdio.hosts.clone());
        let serving = gate.serve_in(&sandbox).await?;

        let mut command = program.command(&sandbox, stdio.arguments.clone());
        // Started in the project, npx or python would load code that the agent wrote there.
        command.directory = Some(sandbox.home_path().into());
        command.variables.extend(gate.proxy_variables(serving.address()));
        command.variables.extend(stdio.variables.clone());
        let mut process = sandbox.spawn(command).await?;
        let errors = tokio::spawn(keep_end(process.stderr.take()));
        let pipes = process.stdout.take().map(checked_lines).zip(process.stdin.take());
        match greeting.over(pipes.expect("nothing took them")).await {
            Ok(connection) => Ok(connection.holding((sandbox, process, serving))),
            Err(failure) => {
                sandbox.stop().await;
                let errors = errors.await.unwrap_or_default();
                Err(if errors.is_empty() { failure } else { Failure::other(errors) })
            }
        }
    }
}
