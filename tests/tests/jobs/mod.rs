//! `jobs`, `review`, `compare` and `instructions`, through the real client.

mod compare;
mod instructions;
mod lifecycle;
mod real;
mod review;

use remote_llm_tests::{Project, Server, ServerBuilder};
use serde_json::Value;

async fn start() -> (Server, Project) {
    start_with(Server::builder().scripted_agent()).await
}

/// The project holds `notes.txt`.
async fn start_with(builder: ServerBuilder) -> (Server, Project) {
    let server = builder.start().await;
    let project = Project::new(&server, &server.add_user("ann").await);
    project.write("notes.txt", "one\ntwo\nthree\nfour\nfive\n");
    project.commit();
    (server, project)
}

async fn json_of(project: &Project, arguments: &[&str], status: i32) -> Value {
    project.run(&[&["--json"], arguments].concat()).await.exits(status).stdout.parse().unwrap()
}
