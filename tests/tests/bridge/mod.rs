//! `remote-llm acp`, as an editor uses it.

mod abilities;
mod acpx;
mod conversation;
pub mod editor;
mod extension;
mod local;
mod stock;

use remote_llm_tests::{Project, Server};

/// A server with the scripted agent, and a project on it that has `a.txt`.
async fn desk() -> (Server, Project) {
    let server = Server::builder().scripted_agent().start().await;
    let project = Project::new(&server, &server.add_user("ann").await);
    project.write("a.txt", "first\n");
    (server, project)
}
