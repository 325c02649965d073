//! Two gateways on one real Redis.

mod failover;
mod sharing;

use std::process::Stdio;

use remote_llm_tests::{Project, Relay, Server, eventually};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::{Child, Command};

/// Both gateways call the first one's mock provider.
struct Cluster {
    first: Server,
    second: Server,
    redis: Redis,
}

struct Redis {
    child: Child,
    directory: TempDir,
}

impl Cluster {
    async fn start() -> Self {
        let redis = Redis::start(tempfile::tempdir().unwrap()).await;
        let builder = || Server::builder().scripted_agent().variable("REDIS_URL", redis.url());
        let first = builder().start().await;
        let second =
            builder().variable("OPENAI_BASE_URL", first.provider.url() + "/v1").start().await;
        Self { first, second, redis }
    }

    /// A user whose session is on the first gateway, and whose client then talks to the second.
    async fn user(&self, name: &str) -> (Project, String, Relay) {
        let (_, token) = self.second.create_user(json!({"name": name})).await;
        let mut project = Project::new(&self.first, &token);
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
