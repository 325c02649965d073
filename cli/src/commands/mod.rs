//! The commands that run no turn of their own.

pub mod account;
pub mod approvals;
pub mod attach;
pub mod browser;
pub mod doctor;
mod env_file;
mod env_import;
pub mod fetch;
pub mod files;
pub mod hosts;
pub mod instructions;
pub mod lists;
pub mod local_servers;
pub mod personal;
pub mod variables;
