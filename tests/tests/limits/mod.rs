//! Limits, pins, credentials and the network, through the real server and client.

mod downloads;
mod network;
mod outbound;
mod registry;
mod runtimes;
mod spending;
mod toolchains;
mod variables;
