//! A WebSocket ACP client that sends what it is told and keeps all that it hears.

use std::net::SocketAddr;

use futures_util::{SinkExt, StreamExt};
use remote_llm_protocol::extension::META_KEY;
use remote_llm_protocol::rpc;
use remote_llm_testkit::{DEADLINE, within, within_time};
use serde_json::{Value, json};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};

use crate::Server;

/// It reads only while a method waits, so one that is left alone is a slow client.
pub struct AcpClient {
    /// Every frame that has been read, in order.
    pub frames: Vec<Value>,
    /// How long it waits for a frame.
    pub deadline: std::time::Duration,
    socket: WebSocketStream<reqwest::Upgraded>,
    requests: u64,
    close_code: Option<u16>,
}

impl AcpClient {
    pub async fn connect(server: &Server, token: &str, session: &str) -> Self {
        let connected = Self::connect_at(server, server.gateway, token, session).await;
        connected.unwrap_or_else(|status| panic!("the handshake was answered with {status}"))
    }

    /// Connects to `address`, which may be a relay's. The error is the handshake's HTTP status.
    pub async fn connect_at(
        server: &Server,
        address: SocketAddr,
        token: &str,
        session: &str,
    ) -> Result<Self, u16> {
        let request = server
            .http()
            .get(format!("{}/ws/{session}", server.url_of(address)))
            .bearer_auth(token)
            .header("connection", "upgrade")
            .header("upgrade", "websocket")
            .header("sec-websocket-version", "13")
            .header("sec-websocket-key", generate_key());
        let response = within("the handshake", request.send()).await.unwrap();
        if response.status() != 101 {
            return Err(response.status().as_u16());
        }
        let limits = WebSocketConfig::default().max_frame_size(None);
        let stream = response.upgrade().await.unwrap();
        let socket = WebSocketStream::from_raw_socket(stream, Role::Client, Some(limits)).await;
        Ok(Self { frames: Vec::new(), deadline: DEADLINE, socket, requests: 0, close_code: None })
    }

    /// As a stock client, without our extension.
    pub async fn initialize(&mut self) -> Value {
        self.request("initialize", json!({"protocolVersion": 1})).await.unwrap()
    }

    /// `ours` is an `OpenChat`, such as `{"model": "echo"}`. Gives the chat's id.
    pub async fn new_chat(&mut self, ours: Value) -> String {
        let params = json!({"cwd": "/", "mcpServers": [], "_meta": {META_KEY: ours}});
        let chat = self.request("session/new", params).await.unwrap();
        chat["sessionId"].as_str().unwrap().to_owned()
    }

    pub async fn prompt(&mut self, chat: &str, text: &str) -> Result<Value, Value> {
        let id = self.start_prompt(chat, text).await;
        self.response(id).await
    }

    pub async fn start_prompt(&mut self, chat: &str, text: &str) -> u64 {
        let params = json!({"sessionId": chat, "prompt": [{"type": "text", "text": text}]});
        self.start("session/prompt", params).await
    }

    /// Gives the response's result, or its error.
    pub async fn request(&mut self, method: &str, params: Value) -> Result<Value, Value> {
        let id = self.start(method, params).await;
        self.response(id).await
    }

    /// Sends a request, and gives its id for [`Self::response`].
    pub async fn start(&mut self, method: &str, params: Value) -> u64 {
        self.requests += 1;
        self.send(rpc::request(&self.requests, method, &params)).await;
        self.requests
    }

    pub async fn response(&mut self, id: u64) -> Result<Value, Value> {
        let mut frame = self.wait_for(|frame| frame["id"] == id && frame["method"].is_null()).await;
        frame.get("error").cloned().map_or_else(|| Ok(frame["result"].take()), Err)
    }

    pub async fn notify(&mut self, method: &str, params: Value) {
        self.send(rpc::notification(method, &params)).await;
    }

    pub async fn respond(&mut self, id: &Value, result: Value) {
        self.send(rpc::response(id, &result)).await;
    }

    pub async fn permission_request(&mut self) -> Value {
        self.wait_for(|frame| frame["method"] == "session/request_permission").await
    }

    /// Answers a permission request with its option of this kind, such as `allow_once`.
    pub async fn choose(&mut self, request: &Value, kind: &str) {
        let options = request["params"]["options"].as_array().unwrap();
        let option = options.iter().find(|option| option["kind"] == kind).unwrap();
        let outcome = json!({"outcome": "selected", "optionId": option["optionId"]});
        self.respond(&request["id"], json!({"outcome": outcome})).await;
    }

    pub async fn send(&mut self, message: impl Into<Message>) {
        self.socket.send(message.into()).await.unwrap();
    }

    /// Gives the first frame that fits, among those read already or the next ones.
    pub async fn wait_for(&mut self, fits: impl Fn(&Value) -> bool) -> Value {
        let deadline = self.deadline;
        let search = async {
            let mut checked = 0;
            loop {
                if let Some(frame) = self.frames[checked..].iter().find(|frame| fits(frame)) {
                    return frame.clone();
                }
                checked = self.frames.len();
                assert!(self.read().await, "the socket closed with code {:?}", self.close_code);
            }
        };
        within_time(deadline, "a frame", search).await
    }

    /// Waits for a chunk of the agent's that holds `text`.
    pub async fn wait_for_text(&mut self, text: &str) {
        self.wait_for(|frame| agent_text(frame).is_some_and(|chunk| chunk.contains(text))).await;
    }

    /// All that the agent has said on this connection.
    pub fn text(&self) -> String {
        self.frames.iter().filter_map(agent_text).collect()
    }

    /// Reads to the connection's end, and gives its close code if there was one.
    pub async fn closed(&mut self) -> Option<u16> {
        within("the socket to close", async { while self.read().await {} }).await;
        self.close_code
    }

    async fn read(&mut self) -> bool {
        match self.socket.next().await {
            Some(Ok(Message::Text(text))) => self.frames.push(serde_json::from_str(&text).unwrap()),
            Some(Ok(Message::Close(close))) => {
                self.close_code = close.map(|close| close.code.into())
            }
            Some(Ok(_)) => {}
            Some(Err(_)) | None => return false,
        }
        true
    }
}

impl Drop for AcpClient {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the last frames");
            for frame in &self.frames[self.frames.len().saturating_sub(15)..] {
                eprintln!("{:.600}", frame.to_string());
            }
        }
    }
}

fn agent_text(frame: &Value) -> Option<&str> {
    let update = &frame["params"]["update"];
    update["content"]["text"].as_str().filter(|_| update["sessionUpdate"] == "agent_message_chunk")
}
