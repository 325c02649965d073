//! Launch profiles, the built-in agents and MCP servers. Each agent is an ACP peer behind a
//! [`AgentLink`]. Nothing that contains an agent depends on how it behaves.

mod agent;
mod agents;
mod bookmark;
mod builtin;
mod clip;
mod config;
mod dialect;
mod home;
mod json_strings;
mod launch;
mod link;
mod local;
mod locate;
mod mcp;
mod opening;
mod outside;
mod profile;
mod started;

pub use agent::{Agent, choices};
pub use agents::{AgentInfo, Agents};
pub use bookmark::Bookmark;
pub use builtin::{GptSettings, ShellReply, ShellRequest, run_tool_if_asked};
pub use config::AgentsConfig;
pub use launch::Launch;
pub use link::{AgentLink, FrameSender};
pub use local::{LOCAL_COMMAND_TOOL, LocalRelay, LocalTools};
pub use locate::Program;
pub use opening::OwnChat;
pub use started::StartedAgent;
