use std::net::SocketAddr;
use std::path::PathBuf;

use remote_llm_broker::{Gate, Policy};
use remote_llm_protocol::personal::PersonalSetup;
use remote_llm_protocol::{Mode, Model};
use remote_llm_sandbox::{Layout, Sandbox};

use crate::LocalTools;

/// All that an agent is started with.
#[derive(Clone)]
pub struct Launch {
    pub sandbox: Sandbox,
    pub gate: Gate,
    /// Where the gate listens in the sandbox.
    pub broker_address: SocketAddr,
    /// The host's paths. The copy and HOME are hostile: only programs in a sandbox may open them.
    pub layout: Layout,
    /// For a built-in agent: its chat's directory on the host, which the sandbox cannot see.
    pub state_directory: PathBuf,
    pub mode: Mode,
    /// Nobody can answer a question or approve a plan.
    pub unattended: bool,
    pub model: Model,
    pub effort: Option<String>,
    pub policy: Policy,
    /// The proxy's and the project's.
    pub variables: Vec<(String, String)>,
    /// Ours and the user's, for the system prompt.
    pub instructions: String,
    pub personal: PersonalSetup,
    /// `None` if no machine of the user's stands behind the chat.
    pub local: Option<LocalTools>,
}
