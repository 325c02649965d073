//! The handshake with a server, in either of the protocol's two forms.

use std::error::Error;

use remote_llm_protocol::Failure;
use remote_llm_protocol::clip::Clipped;
use rmcp::model::ProtocolVersion;
use rmcp::service::{ClientInitializeError, RunningService};
use rmcp::transport::IntoTransport;
use rmcp::{ClientLifecycleMode, ClientServiceExt, RoleClient};
use tokio::io::{AsyncRead, AsyncReadExt};

/// Far more than is shown, so that this cut, made before masking, shows no half of a secret.
const KEPT_STREAM_BYTES: usize = 64 << 10;

/// Dropping it ends all of it.
pub struct Connection {
    pub(crate) client: RunningService<RoleClient, ()>,
    _program: Option<Box<dyn Send>>,
}

#[derive(Clone, Copy)]
pub enum Greeting {
    /// Up to the protocol of 2025-11-25.
    Initialize,
    /// From that of 2026-07-28.
    Discover,
}

impl Greeting {
    pub async fn over<E: Error + Send + Sync + 'static, A>(
        self,
        transport: impl IntoTransport<RoleClient, E, A>,
    ) -> Result<Connection, Failure> {
        let lifecycle = match self {
            Self::Initialize => ClientLifecycleMode::Initialize,
            Self::Discover => ClientLifecycleMode::Discover {
                preferred_versions: vec![ProtocolVersion::V_2026_07_28],
            },
        };
        let client = ().serve_with_lifecycle(transport, lifecycle).await;
        Ok(Connection {
            client: client.map_err(|it| Failure::other(root_cause(&it)))?,
            _program: None,
        })
    }
}

impl Connection {
    /// `program` lives as long as the connection.
    #[must_use]
    pub fn holding(self, program: impl Send + 'static) -> Self {
        Self { _program: Some(Box::new(program)), ..self }
    }
}

/// Reads a program's standard error to its end, so that it never waits for us.
pub async fn keep_end(mut pipe: Option<impl AsyncRead + Unpin>) -> String {
    let (mut kept, mut buffer) = (Clipped::new(KEPT_STREAM_BYTES), vec![0; 8 << 10]);
    while let Some(pipe) = &mut pipe
        && let Ok(length @ 1..) = pipe.read(&mut buffer).await
    {
        kept.push(&buffer[..length]);
    }
    kept.into_text().trim().to_owned()
}

/// The library's outer errors name its own types.
pub(crate) fn root_cause(error: &(dyn Error + 'static)) -> String {
    let error = match error.downcast_ref() {
        Some(ClientInitializeError::TransportError { error, .. }) => error,
        _ => error,
    };
    let root = std::iter::successors(Some(error), |error| (*error).source()).last();
    root.unwrap_or(error).to_string()
}
