//! Sessions, turns, the ACP relay, the event log and the sync endpoints.
//!
//! A turn belongs to its session. Sockets only submit turns and read logs, so any of them can go
//! away at any time. Each session has one task, which decides all that happens in it.

pub mod transfer;

mod chat;
mod cluster;
mod disk_limits;
mod gateway;
mod http;
mod job_record;
mod jobs;
mod limits;
mod metrics;
mod models;
mod project_memory;
mod residence;
mod retention;
mod revocation;
mod rewind;
mod saving;
mod session;
mod setup_results;
mod socket;
mod streams;
mod turn;
mod upkeep;
mod workspaces;

pub use cluster::Cluster;
pub use gateway::{Gateway, Parts};
pub use http::user_api;
pub use limits::Limits;
pub use residence::{back_up_sessions, restore_sessions};
pub use saving::Objects;
pub use workspaces::Workspaces;
