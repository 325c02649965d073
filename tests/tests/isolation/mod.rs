//! What a command in a sandbox can and cannot reach, how long it lives, and its limits.

mod lifetime;
mod limits;
mod secrets;
mod tools;
mod unprivileged;

use remote_llm_tests::{Output, Project, Server};

async fn project_of(server: &Server, user: &str) -> Project {
    Project::new(server, &server.add_user(user).await)
}

async fn shell(project: &Project, script: &str) -> Output {
    project.run(&["exec", "--", "sh", "-c", script]).await
}
