//! One server's tools, over as many connections as it takes.

use std::time::Duration;

use remote_llm_protocol::Failure;
use remote_llm_protocol::clip::clip;
use rmcp::model::{CallToolRequestParams, CallToolResult, JsonObject, Tool};
use rmcp::{Peer, RoleClient};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use crate::Secrets;
use crate::connection::{Connection, Greeting, root_cause};

/// A first start may have to download the server.
const START_TIMEOUT: Duration = Duration::from_secs(60);
const CALL_TIMEOUT: Duration = Duration::from_secs(600);
const KEPT_ERROR_BYTES: usize = 1000;

/// Starts a server, or connects to it.
pub trait Dialer: Send + Sync {
    fn name(&self) -> &str;
    fn secrets(&self) -> &Secrets;
    fn dial(&self, greeting: Greeting) -> impl Future<Output = Result<Connection, Failure>> + Send;
}

pub struct Server<D> {
    dialer: D,
    connection: Mutex<Option<Connection>>,
}

#[derive(Serialize, Deserialize)]
pub struct Listing {
    pub tools: Vec<Tool>,
    /// How the server wants them used.
    pub instructions: String,
}

impl<D: Dialer> Server<D> {
    pub fn new(dialer: D) -> Self {
        Self { dialer, connection: Mutex::default() }
    }

    pub async fn list(&self) -> Result<Listing, Failure> {
        self.request(START_TIMEOUT, |peer| async move {
            let instructions = peer.peer_info().and_then(|info| info.instructions.clone());
            let tools = peer.list_all_tools().await?;
            Ok(Listing { tools, instructions: instructions.unwrap_or_default() })
        })
        .await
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
        let (name, secrets) = (self.dialer.name(), self.dialer.secrets());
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

    /// The older greeting comes first, as some older servers die of the newer one or never answer
    /// it. A newer server refuses the older one at once.
    async fn connect(&self) -> Result<Connection, Failure> {
        match self.dialer.dial(Greeting::Initialize).await {
            Ok(connection) => Ok(connection),
            Err(first) => self.dialer.dial(Greeting::Discover).await.map_err(|_| first),
        }
    }
}
