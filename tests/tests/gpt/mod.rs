//! The built-in agents, through the real binaries, against the mock provider.

mod context;
mod conversation;
mod faults;
mod llama;
mod memory;
mod patch;
mod personal;
mod servers;
mod shell;
mod tools;

use remote_llm_tests::{AcpClient, Output, Project, Reply, Request, Server};
use serde_json::{Value, json};

/// A server with one user, who has a project.
struct Setting {
    server: Server,
    token: String,
    project: Project,
}

impl Setting {
    async fn new() -> Self {
        Self::on(Server::start().await).await
    }

    async fn on(server: Server) -> Self {
        let token = server.add_user("ann").await;
        Self { project: Project::new(&server, &token), server, token }
    }

    /// Queues the model's next replies.
    fn script(&self, replies: impl IntoIterator<Item = Reply>) {
        replies.into_iter().for_each(|reply| self.server.provider.push(reply));
    }

    async fn prompt(&self, text: &str) -> Output {
        self.project.run(&["--model", "gpt", "-p", text]).await
    }

    /// A chat with `gpt` on an empty copy, where the frames can be seen.
    async fn chat(&self, mode: &str) -> (AcpClient, String) {
        let mut client = self.connect().await;
        let chat = client.new_chat(json!({"model": "gpt", "mode": mode})).await;
        (client, chat)
    }

    async fn connect(&self) -> AcpClient {
        let mut client = AcpClient::connect(&self.server, &self.token, "session").await;
        client.initialize().await;
        client
    }

    fn last_request(&self) -> Request {
        self.server.provider.requests().pop().expect("the model was called")
    }
}

fn says(text: &str) -> Reply {
    Reply::new().text(text)
}

fn runs(command: &str) -> Reply {
    Reply::new().tool_call("run_command", json!({ "command": command }))
}

/// The updates of one kind that a client has read.
fn updates<'a>(client: &'a AcpClient, kind: &str) -> Vec<&'a Value> {
    let all = client.frames.iter().map(|frame| &frame["params"]["update"]);
    all.filter(|update| update["sessionUpdate"] == kind).collect()
}

async fn wait_for_output(client: &mut AcpClient, text: &str) {
    client
        .wait_for(|frame| frame["params"]["update"]["_meta"]["remote-llm"]["output"] == text)
        .await;
}
