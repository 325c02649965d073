//! Two gateways on one real Redis, with a directory as their object store.

mod failover;
mod moving;
mod sharing;

use std::path::Path;
use std::process::Stdio;

use remote_llm_tests::{Project, Relay, Server, ServerBuilder, eventually};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::{Child, Command};

/// Both gateways call the first one's mock provider.
struct Cluster {
    first: Server,
    second: Server,
    redis: Redis,
    objects: TempDir,
}

struct Redis {
    child: Child,
    directory: TempDir,
}

impl Cluster {
    async fn start() -> Self {
        Self::with(|server| server).await
    }

    async fn with(change: fn(ServerBuilder) -> ServerBuilder) -> Self {
        let (redis, objects) =
            (Redis::start(tempfile::tempdir().unwrap()).await, tempfile::tempdir().unwrap());
        let builder = || {
            let server = Server::builder().scripted_agent().variable("REDIS_URL", redis.url());
            change(server.variable("OBJECT_STORE_URL", url_of(&objects)))
        };
        let first = builder().start().await;
        let second =
            builder().variable("OPENAI_BASE_URL", first.provider.url() + "/v1").start().await;
        Self { first, second, redis, objects }
    }

    /// A user whose session is on the first gateway, and whose client then talks to the second.
    async fn user(&self, name: &str) -> (Project, String, Relay) {
        let (_, token) = self.second.create_user(json!({"name": name})).await;
        let mut project = Project::new(&self.first, &token);
        project.write(".gitignore", "go\n");
        project.write("notes.txt", "mine\n");
        project.commit();
        project.run(&["exec", "--", "true"]).await.success();
        let relay = Relay::start(self.second.gateway).await;
        project.through(&relay);
        (project, token, relay)
    }

    async fn chats(&self, token: &str) -> Vec<Value> {
        let (status, page) = self.second.get(token, "/v1/chats").await;
        assert_eq!(status, 200, "{page}");
        page["items"].as_array().unwrap().clone()
    }
}

fn url_of(objects: &TempDir) -> String {
    format!("file://{}", objects.path().display())
}

async fn lose_for_good(gateway: &mut Server) {
    gateway.kill().await;
    let remove = async || std::fs::remove_dir_all(gateway.workspaces()).ok();
    eventually("the disk to be empty", remove).await;
}

fn bytes_below(path: &Path) -> u64 {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| bytes_below(&entry.path())).sum(),
        Err(_) => path.metadata().map_or(0, |file| file.len()),
    }
}

impl Redis {
    async fn start(directory: TempDir) -> Self {
        let socket = directory.path().join("socket");
        let child = Command::new("redis-server")
            .args(["--port", "0", "--requirepass", "made-up", "--appendonly", "yes"])
            .args(["--appendfsync", "always", "--unixsocket"])
            .arg(&socket)
            .current_dir(&directory)
            .stdout(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .expect("redis-server is installed");
        eventually("Redis", async || tokio::net::UnixStream::connect(&socket).await.ok()).await;
        Self { child, directory }
    }

    fn url(&self) -> String {
        format!("redis+unix://{}?pass=made-up", self.directory.path().join("socket").display())
    }
}
