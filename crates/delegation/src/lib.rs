//! Hands work to agents as jobs, and makes sense of what they bring back. The terminal commands
//! and both MCP transports are faces over [`Delegator`].
//!
//! This crate keeps no state and has no power of its own: it knows the gateway only as the user's
//! HTTP routes, and the disk only through a [`Workspace`].

mod answer;
mod changes;
mod consensus;
mod delegator;
mod log;
mod mcp;
mod review;
mod round;

pub use changes::{Compared, JobChanges};
pub use delegator::{Applied, Delegator, GatewayRoutes, Paging, UnifiedDiff, Workspace};
pub use log::JobLog;
pub use mcp::{McpServer, Unready};
pub use review::{Comment, Finding, Review, ReviewRequest, Severity};
pub use round::{FailedModel, ModelOutcome, Round, RoundEntry};
