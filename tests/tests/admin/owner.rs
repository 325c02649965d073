use remote_llm_tests::{AcpClient, Project, Reply, Server, eventually};
use serde_json::{Value, json};

/// In everything that the owner writes.
pub const MARK: &str = "private-mark";

/// A user with one of each thing that a route can name.
pub struct Owner {
    pub token: String,
    /// Each placeholder of a path, and what to put there.
    pub ids: [(&'static str, String); 6],
}

impl Owner {
    /// The server needs the scripted agent.
    pub async fn create(server: &Server) -> Self {
        let (id, token) = server.create_user(json!({"name": "owner"})).await;
        let call = async |method, path: &str, body| {
            let (status, answer) = server.call(server.api, &token, method, path, body).await;
            assert!(status < 300, "{path}: {answer}");
            answer
        };
        Project::new(server, &token).run(&["exec", "--", "true"]).await.success();
        let session = call("GET", "/v1/sessions", Value::Null).await["items"][0]["id"]
            .as_str()
            .unwrap()
            .to_owned();
        let mut client = AcpClient::connect(server, &token, &session).await;
        client.initialize().await;
        let chat = client.new_chat(json!({"model": "scripted", "mode": "ask"})).await;
        let turn = client.start_prompt(&chat, &format!("ask {MARK}")).await;
        let request = client.permission_request().await;
        client.choose(&request, "allow_once").await;
        client.response(turn).await.unwrap();
        eventually("the decision", async || {
            call("GET", "/v1/permissions", Value::Null).await["items"].get(0).cloned()
        })
        .await;

        server.provider.push(Reply::new().text(MARK));
        let job = json!({"prompt": MARK, "from": session, "model": "gpt"});
        let job = call("POST", "/v1/jobs", job).await["id"].as_str().unwrap().to_owned();
        assert_eq!(
            call("GET", &format!("/v1/jobs/{job}?wait=50"), Value::Null).await["state"],
            "done"
        );
        call("PUT", "/v1/instructions", json!({"text": MARK})).await;
        let spare = call("POST", "/v1/tokens", json!({"name": "spare"})).await["id"]
            .as_str()
            .unwrap()
            .to_owned();
        let group = crate::company::admin(server, "POST", "groups", json!({"name": "web"})).await;
        Self {
            token,
            ids: [
                ("{id}", id),
                ("{session}", session),
                ("{chat}", chat),
                ("{job}", job),
                ("{token}", spare),
                ("{group}", group["id"].as_str().unwrap().to_owned()),
            ],
        }
    }

    pub fn fill(&self, route: &str) -> String {
        let path =
            self.ids.iter().fold(route.to_owned(), |path, (name, id)| path.replace(name, id));
        assert!(!path.contains('{'), "the owner needs something for {route}");
        path
    }
}
