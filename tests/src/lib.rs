//! The harness for scenarios through the real binaries. Each process gets a cleared environment
//! and a temporary directory, and ends with its test. Helpers panic where a test should fail.

pub mod terminal;

mod acp;
mod namespaces;
mod process;
mod project;
mod server;
mod tls;
mod world;

pub use acp::AcpClient;
pub use namespaces::{in_own_namespaces, is_in_own_namespaces, running_test};
pub use process::{Output, Running, binary, installed, node_script, processes_with, signal};
pub use project::Project;
pub use remote_llm_testkit::*;
pub use server::{ADMIN_TOKEN, Server, ServerBuilder};
pub use tls::write_certificates;
pub use world::World;
