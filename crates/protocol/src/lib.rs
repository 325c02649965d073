//! What a client and a gateway say to each other: JSON-RPC frames, our extension of ACP, and
//! HTTP bodies. This crate does no I/O.

pub mod clip;
pub mod conversation;
pub mod density;
pub mod extension;
pub mod figures;
pub mod files;
pub mod http;
pub mod jobs;
pub mod json_strings;
pub mod local;
pub mod methods;
pub mod personal;
pub mod rewind;
pub mod rpc;
pub mod shell_command;
pub mod sign_in;
pub mod transcript;
pub mod variables;

mod dollars;
mod failure;
mod id;
mod names;
mod secret;
mod usage;

pub use agent_client_protocol_schema::v1 as acp;
pub use dollars::Dollars;
pub use failure::{Failure, FailureKind};
pub use id::random_hex;
pub use names::{ChatId, InvalidName, Mode, Model, ProjectKey, SessionId, TurnId};
pub use secret::Secret;
pub use usage::Usage;

/// The version of our extension and of the sync endpoints. Both ends must have the same one.
pub const VERSION: u32 = 1;

/// Carries [`VERSION`] on each request of our client and on each response of a gateway.
pub const VERSION_HEADER: &str = "remote-llm-protocol";

/// Where the copy is mounted in a sandbox, and so the root of every path that an agent names.
pub const PROJECT_ROOT: &str = "/project";

/// The longest frame that any peer accepts.
pub const MAX_FRAME_BYTES: usize = 32 << 20;

/// Makes the paths in an agent's title or command relative to the project.
pub fn without_project_root(text: &str) -> String {
    let parts = text.split_inclusive([' ', '`', '\'', '"']);
    let root = format!("{PROJECT_ROOT}/");
    parts.map(|part| part.strip_prefix(&root).unwrap_or(part)).collect()
}
