//! Every scenario through the real programs, in one binary, with a module for each area.

#![allow(clippy::disallowed_methods, reason = "tests move files as users do")]

mod admin;
mod agents;
mod bounds;
mod bridge;
mod browser;
mod cluster;
mod company;
mod deploy;
mod durability;
mod editor;
mod fuzz;
mod gateway;
mod gpt;
mod identity;
mod imports;
mod isolation;
mod jobs;
mod limits;
mod local;
mod manual;
mod mcp;
mod mcp_servers;
mod providers;
mod released;
mod rewind;
mod soak;
mod start;
mod stock_client;
mod streams;
mod sync;
mod terminal;
mod writeback;
