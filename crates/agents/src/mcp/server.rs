//! One server, as the client of a chat's agent.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use remote_llm_broker::{Broker, Serving};
use remote_llm_protocol::Failure;
use remote_llm_sandbox::{Launcher, Layout, Process, Sandbox};
use rmcp::model::{CallToolRequestParams, CallToolResult, JsonObject, Tool};
use rmcp::service::{ClientInitializeError, RunningService};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{IntoTransport, StreamableHttpClientTransport};
use rmcp::{Peer, RoleClient, ServiceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::sync::Mutex;

use super::config::{ServerSpec, Stdio, Transport};
use super::outbound::BrokerClient;
use crate::clip::{Clipped, clip};
use crate::link::dense_frames::checked_lines;
use crate::locate::Program;

/// A first start may have to download the server.
const START_TIMEOUT: Duration = Duration::from_secs(60);
const CALL_TIMEOUT: Duration = Duration::from_secs(600);
const KEPT_ERROR_BYTES: usize = 1000;
/// Far more than is shown, so that this cut, made before masking, shows no half of a secret.
const KEPT_STREAM_BYTES: usize = 64 << 10;

/// What servers are started with.
pub struct ServerContext {
    pub broker: Broker,
    pub launcher: Launcher,
    /// The agent's own.
    pub layout: Layout,
    /// Where the operator's programs are.
    pub search_path: String,
}

pub struct Server {
    spec: Arc<ServerSpec>,
    context: Arc<ServerContext>,
    connection: Mutex<Option<Connection>>,
}

/// Dropping it ends all of it.
struct Connection {
    client: RunningService<RoleClient, ()>,
    _program: Option<(Sandbox, Process, Serving)>,
}

impl Server {
    pub fn new(spec: Arc<ServerSpec>, context: Arc<ServerContext>) -> Self {
        Self { spec, context, connection: Mutex::default() }
    }

    pub async fn tools(&self) -> Result<Vec<Tool>, Failure> {
        self.request(START_TIMEOUT, |peer| async move { peer.list_all_tools().await }).await
    }

    /// Dropping the future tells the server to stop the call.
    pub async fn call(&self, tool: &str, arguments: JsonObject) -> Result<CallToolResult, Failure> {
        let call = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        self.request(CALL_TIMEOUT, |peer| async move { peer.call_tool(call).await }).await
    }

    /// All that a server says passes here, and loses its secrets.
    async fn request<T, F>(
        &self,
        timeout: Duration,
        send: impl FnOnce(Peer<RoleClient>) -> F,
    ) -> Result<T, Failure>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<T, rmcp::ServiceError>>,
    {
        let ServerSpec { name, secrets, .. } = &*self.spec;
        let request = async {
            let answer = send(self.peer().await?).await;
            let answer = answer
                .map_err(|error| Failure::other(format!("failed: {}", root_cause(&error))))?;
            let mut answer = serde_json::json!(answer);
            secrets.mask_json(&mut answer);
            serde_json::from_value(answer).map_err(|error| Failure::because("failed", &error))
        };
        let late = || Failure::other(format!("gave no answer in {} s", timeout.as_secs()));
        let result = tokio::time::timeout(timeout, request).await.unwrap_or_else(|_| Err(late()));
        result.map_err(|failure| {
            let message = clip(secrets.mask(&failure.message).trim_end(), KEPT_ERROR_BYTES);
            Failure::other(format!("the MCP server {name:?} {message}"))
        })
    }

    /// Connects if that has not been done, or if the server has gone since.
    async fn peer(&self) -> Result<Peer<RoleClient>, Failure> {
        let mut slot = self.connection.lock().await;
        let connection = match slot.take().filter(|old| !old.client.is_transport_closed()) {
            Some(connection) => connection,
            None => {
                (self.connect().await).map_err(|cause| Failure::because("did not start", &cause))?
            }
        };
        Ok(slot.insert(connection).client.peer().clone())
    }

    async fn connect(&self) -> Result<Connection, Failure> {
        match &self.spec.transport {
            Transport::Stdio(stdio) => self.start(stdio).await,
            Transport::Http { url, headers } => {
                let config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
                    .custom_headers(headers.clone());
                let outbound = BrokerClient(self.context.broker.clone());
                let transport = StreamableHttpClientTransport::with_client(outbound, config);
                Ok(Connection { client: greet(transport).await?, _program: None })
            }
        }
    }

    async fn start(&self, stdio: &Stdio) -> Result<Connection, Failure> {
        let ServerContext { broker, launcher, layout, search_path } = &*self.context;
        let (name, search_path) = (stdio.command.clone(), search_path.clone());
        let find = tokio::task::spawn_blocking(move || Program::find(&name, search_path.as_ref()));
        let program = find.await.expect("the search does not panic")?;
        let folder = &blake3::hash(self.spec.name.as_bytes()).to_hex()[..16];
        let home = layout.home.with_file_name("mcp").join(folder);
        let mounts = [&program.mounts[..], &stdio.mounts].concat();
        let sandbox = launcher.start(Layout { home, mounts, ..layout.clone() }).await?;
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
        match greet(pipes.expect("nothing took them")).await {
            Ok(client) => Ok(Connection { client, _program: Some((sandbox, process, serving)) }),
            Err(failure) => {
                sandbox.stop().await;
                let errors = errors.await.unwrap_or_default();
                Err(if errors.is_empty() { failure } else { Failure::other(errors) })
            }
        }
    }
}

async fn greet<E: Error + Send + Sync + 'static, A>(
    transport: impl IntoTransport<RoleClient, E, A>,
) -> Result<RunningService<RoleClient, ()>, Failure> {
    ().serve(transport).await.map_err(|error| Failure::other(root_cause(&error)))
}

/// The library's outer errors name its own types.
fn root_cause(error: &(dyn Error + 'static)) -> String {
    let error = match error.downcast_ref() {
        Some(ClientInitializeError::TransportError { error, .. }) => error,
        _ => error,
    };
    let root = std::iter::successors(Some(error), |error| (*error).source()).last();
    root.unwrap_or(error).to_string()
}

/// Reads a program's standard error to its end, so that it never waits for us.
async fn keep_end(mut pipe: Option<pipe::Receiver>) -> String {
    let (mut kept, mut buffer) = (Clipped::new(KEPT_STREAM_BYTES), vec![0; 8 << 10]);
    while let Some(pipe) = &mut pipe
        && let Ok(length @ 1..) = pipe.read(&mut buffer).await
    {
        kept.push(&buffer[..length]);
    }
    kept.into_text().trim().to_owned()
}
