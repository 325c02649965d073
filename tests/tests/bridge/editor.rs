//! The editor's end of the bridge's standard input and output.

use std::path::Path;
use std::process::Stdio;

use remote_llm_protocol::rpc;
use remote_llm_tests::{Project, within};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout};

pub struct Editor {
    /// Every frame that has been read, in order.
    pub frames: Vec<Value>,
    bridge: Child,
    output: Lines<BufReader<ChildStdout>>,
    requests: u64,
}

impl Editor {
    pub async fn stock(project: &Project) -> Self {
        Self::claiming(project, json!({})).await
    }

    pub async fn with_forms(project: &Project) -> Self {
        Self::claiming(project, json!({ "elicitation": { "form": {} } })).await
    }

    pub async fn claiming(project: &Project, capabilities: Value) -> Self {
        Self::start(project, capabilities, json!({})).await
    }

    pub async fn extended(project: &Project) -> Self {
        Self::start(project, json!({}), json!({ "remote-llm": { "version": 1 } })).await
    }

    /// Gives the result of `session/new`, `load` or `resume`.
    pub async fn open(
        &mut self,
        method: &str,
        cwd: &Path,
        chat: Option<&str>,
        ours: Value,
    ) -> Result<Value, Value> {
        let params = json!({ "cwd": cwd, "sessionId": chat, "mcpServers": [], "_meta": { "remote-llm": ours } });
        self.request(method, params).await
    }

    pub async fn new_chat(&mut self, cwd: &Path, model: &str) -> String {
        let opened = self.open("session/new", cwd, None, json!({ "model": model })).await.unwrap();
        opened["sessionId"].as_str().unwrap().to_owned()
    }

    /// With the scripted agent, in a mode in which its questions reach the editor.
    pub async fn asking_chat(&mut self, cwd: &Path) -> String {
        let chat = self.new_chat(cwd, "scripted").await;
        let params = json!({ "sessionId": chat, "configId": "mode", "value": "ask" });
        self.request("session/set_config_option", params).await.unwrap();
        chat
    }

    pub async fn prompt(&mut self, chat: &str, text: &str) -> Result<Value, Value> {
        let id = self.start_prompt(chat, text).await;
        self.response(id).await
    }

    pub async fn start_prompt(&mut self, chat: &str, text: &str) -> u64 {
        let params = json!({ "sessionId": chat, "prompt": [{ "type": "text", "text": text }] });
        self.start_request("session/prompt", params).await
    }

    pub async fn request(&mut self, method: &str, params: Value) -> Result<Value, Value> {
        let id = self.start_request(method, params).await;
        self.response(id).await
    }

    pub async fn response(&mut self, id: u64) -> Result<Value, Value> {
        let mut frame = self.wait_for(|frame| frame["id"] == id && frame["method"].is_null()).await;
        frame.get("error").cloned().map_or_else(|| Ok(frame["result"].take()), Err)
    }

    pub async fn question(&mut self) -> Value {
        self.wait_for(|frame| frame["method"] == "session/request_permission").await
    }

    pub async fn allow(&mut self, question: &Value) {
        let mut options = question["params"]["options"].as_array().unwrap().iter();
        let option = &options.find(|option| option["kind"] == "allow_once").unwrap()["optionId"];
        self.choose(question, option.as_str().unwrap()).await;
    }

    pub async fn choose(&mut self, question: &Value, option: &str) {
        let outcome = json!({ "outcome": { "outcome": "selected", "optionId": option } });
        self.send(&rpc::response(&question["id"], &outcome)).await;
    }

    /// Answers the first form, and gives its parameters.
    pub async fn fill_in(&mut self, content: Value) -> Value {
        let mut form = self.wait_for(|frame| frame["method"] == "elicitation/create").await;
        let answer = json!({ "action": "accept", "content": content });
        self.send(&rpc::response(&form["id"], &answer)).await;
        form["params"].take()
    }

    pub async fn event(&mut self, kind: &str) -> Value {
        self.wait_for(|frame| frame["params"]["event"]["type"] == kind).await["params"]["event"]
            .take()
    }

    /// The first frame that fits, whether it has been read already or is still to come.
    pub async fn wait_for(&mut self, fits: impl Fn(&Value) -> bool) -> Value {
        let mut found = self.frames.iter().find(|frame| fits(frame)).cloned();
        while found.is_none() {
            let line = within("a frame from the bridge", self.output.next_line()).await.unwrap();
            self.frames.push(serde_json::from_str(&line.expect("the bridge has ended")).unwrap());
            found = self.frames.last().filter(|frame| fits(frame)).cloned();
        }
        found.unwrap()
    }

    pub fn updates(&self, kind: &str) -> Vec<&Value> {
        let updates = self.frames.iter().map(|frame| &frame["params"]["update"]);
        updates.filter(|update| update["sessionUpdate"] == kind).collect()
    }

    /// The text of all chunks of this kind.
    pub fn text(&self, kind: &str) -> String {
        self.updates(kind).iter().filter_map(|update| update["content"]["text"].as_str()).collect()
    }

    pub async fn send(&mut self, line: &str) {
        let input = self.bridge.stdin.as_mut().unwrap();
        input.write_all(format!("{line}\n").as_bytes()).await.unwrap();
    }

    /// Closes the bridge's input, as an editor does that exits.
    pub async fn quit(mut self) {
        assert!(within("the bridge to end", self.bridge.wait()).await.unwrap().success());
    }

    async fn start(project: &Project, capabilities: Value, meta: Value) -> Self {
        let mut command = project.command(&["acp"]);
        // An editor starts its agents anywhere.
        command.current_dir("/").stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut bridge = command.spawn().unwrap();
        let output = BufReader::new(bridge.stdout.take().unwrap()).lines();
        let mut editor = Self { frames: Vec::new(), bridge, output, requests: 0 };
        let hello =
            json!({ "protocolVersion": 1, "clientCapabilities": capabilities, "_meta": meta });
        editor.request("initialize", hello).await.unwrap();
        editor
    }

    pub async fn start_request(&mut self, method: &str, params: Value) -> u64 {
        self.requests += 1;
        self.send(&rpc::request(&self.requests, method, &params)).await;
        self.requests
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.frames.iter().for_each(|frame| eprintln!("{frame}"));
        }
    }
}
