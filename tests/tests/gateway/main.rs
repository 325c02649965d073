//! The server as an operator starts it, and the gateway's own rules.

mod chats;
mod faults;
mod jobs;
mod limits;
mod starting;

use remote_llm_tests::{AcpClient, Project, Server, ServerBuilder};
use serde_json::Value;

struct World {
    server: Server,
    project: Project,
    user: String,
    token: String,
}

impl World {
    async fn start() -> Self {
        Self::with(Server::builder()).await
    }

    async fn with(server: ServerBuilder) -> Self {
        let server = server.scripted_agent().start().await;
        let (user, token) = server.create_user(serde_json::json!({"name": "ann"})).await;
        let project = Project::new(&server, &token);
        project.write("notes.txt", "mine\n");
        project.commit();
        Self { server, project, user, token }
    }

    /// A stock client with a new chat.
    async fn chat(&self, session: &str, wishes: Value) -> (AcpClient, String) {
        let mut client = AcpClient::connect(&self.server, &self.token, session).await;
        client.initialize().await;
        let chat = client.new_chat(wishes).await;
        (client, chat)
    }

    async fn call(&self, method: &str, path: &str, body: Value) -> (u16, Value) {
        self.server.call(self.server.gateway, &self.token, method, path, body).await
    }

    async fn items(&self, path: &str) -> Vec<Value> {
        let (status, page) = self.server.get(&self.token, path).await;
        assert_eq!(status, 200, "{page}");
        page["items"].as_array().unwrap().clone()
    }

    async fn change_user(&self, fields: Value) {
        let path = format!("/admin/v1/users/{}", self.user);
        let (status, body) = self.server.admin_call("PATCH", &path, fields).await;
        assert_eq!(status, 200, "{body}");
    }
}
