//! The client of one MCP server. The gateway runs the operator's servers with it, and the user's
//! machine their own. Neither is known here: a [`Dialer`] says how a server is reached.

pub mod settings;

mod connection;
mod lines;
mod secrets;
mod server;

pub use connection::{Connection, Greeting, keep_end};
pub use lines::checked_lines;
pub use secrets::Secrets;
pub use server::{Dialer, Listing, Server};
