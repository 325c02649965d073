//! What travels between a project and its copy, through the real binaries.

mod bounds;
mod cost;
mod directories;
mod filters;
mod history;
mod ignoring;
mod random;
mod recovery;
mod round_trip;
mod selection;
mod times;

use std::path::PathBuf;

use remote_llm_tests::{Output, Project, Server, ServerBuilder};

struct World {
    server: Server,
    token: String,
    project: Project,
}

impl World {
    async fn new() -> Self {
        Self::on(Server::builder()).await
    }

    async fn on(server: ServerBuilder) -> Self {
        let server = server.start().await;
        let token = server.add_user("ann").await;
        Self { project: Project::new(&server, &token), server, token }
    }

    /// Runs a shell command in the copy, as a turn that must succeed.
    async fn shell(&self, command: &str) -> Output {
        shell(&self.project, command).await
    }

    fn copy(&self) -> PathBuf {
        let [copy] = &self.server.copies()[..] else { panic!("there is not exactly one copy") };
        copy.clone()
    }

    /// Asserts that the copy holds what the project does, byte for byte.
    fn assert_in_step(&self, copy: &std::path::Path) {
        let mut diff = std::process::Command::new("diff");
        diff.args(["-rq", "--no-dereference", "-x", ".git"]).arg(self.project.root()).arg(copy);
        let output = diff.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    }
}

async fn shell(project: &Project, command: &str) -> Output {
    project.run(&["exec", "--", "sh", "-ec", command]).await.success()
}

/// Bytes that do not compress.
fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

fn write_all(project: &Project, paths: &[&str]) {
    paths.iter().for_each(|path| project.write(path, format!("{path}\n")));
}
