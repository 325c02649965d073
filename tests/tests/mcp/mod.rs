//! The gateway as an MCP server, driven by the official TypeScript SDK over both transports.

mod host;
mod jobs;
mod rounds;
mod starting;
