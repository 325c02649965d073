//! An ACP agent on standard input and output that does what its prompt spells out.
//! `docs/internals/testing.md` lists the steps and the arguments.

mod turn;

use std::fs::{self, OpenOptions};
use std::io::{self, BufWriter, StdoutLock, Write};
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver};

use remote_llm_protocol::rpc::{self, RpcError};
use remote_llm_protocol::{ChatId, Failure};
use serde_json::{Value, json};

/// Serves until standard input closes.
pub fn run() -> io::Result<()> {
    let (sender, incoming) = mpsc::channel();
    std::thread::spawn(move || {
        for line in io::stdin().lines().map_while(Result::ok) {
            sender.send(serde_json::from_str(&line).expect("the client sends JSON")).ok();
        }
        std::process::exit(0);
    });
    let mut agent =
        Agent { incoming, output: BufWriter::with_capacity(1 << 16, io::stdout().lock()) };
    if has_argument("--noisy") {
        agent.make_noise()?;
    }
    while let Ok(frame) = agent.incoming.recv() {
        if let (Some(id), Some(method)) = (frame.get("id"), frame["method"].as_str()) {
            let response = match agent.answer(method, &frame["params"]) {
                Ok(result) => rpc::response(id, &result),
                Err(error) => rpc::error_response(id, &error),
            };
            agent.send(&response)?;
        }
    }
    Ok(())
}

struct Agent {
    incoming: Receiver<Value>,
    output: BufWriter<StdoutLock<'static>>,
}

impl Agent {
    fn answer(&mut self, method: &str, params: &Value) -> Result<Value, RpcError> {
        let chat = params["sessionId"].as_str().unwrap_or_default();
        match method {
            "initialize" => Ok(json!({
                "protocolVersion": 1,
                "agentCapabilities": {
                    "loadSession": !has_argument("--forgetful"),
                    "promptCapabilities": {"image": true, "embeddedContext": true},
                },
            })),
            "session/new" => {
                let chat = ChatId::random();
                remember(chat.as_str(), "").map_err(failed)?;
                Ok(json!({"sessionId": chat}))
            }
            "session/load" => {
                let earlier = fs::read_to_string(memory(chat)).map_err(failed)?;
                self.send(&chunk(chat, "user_message_chunk", &earlier)).map_err(failed)?;
                Ok(json!({}))
            }
            "session/set_mode" => Ok(json!({})),
            "session/set_config_option" => Ok(json!({"configOptions": []})),
            "session/prompt" => {
                let blocks = params["prompt"].as_array().into_iter().flatten();
                let script: Vec<_> = blocks.filter_map(|block| block["text"].as_str()).collect();
                let script = script.join("\n") + "\n";
                remember(chat, &script).map_err(failed)?;
                Ok(json!({"stopReason": turn::play(self, chat, &script).map_err(failed)?}))
            }
            _ => Err(RpcError::unknown_method(method)),
        }
    }

    fn send(&mut self, line: &str) -> io::Result<()> {
        writeln!(self.output, "{line}")?;
        self.output.flush()
    }

    fn make_noise(&mut self) -> io::Result<()> {
        self.send("Welcome to the scripted agent!\n\n42\n\x1b[2J\x1b[1;32mready\x1b[0m")?;
        io::stderr().write_all("a line of noise, 25 long\n".repeat(200_000).as_bytes())
    }
}

fn chunk(chat: &str, kind: &str, text: &str) -> String {
    update(chat, &json!({"sessionUpdate": kind, "content": {"type": "text", "text": text}}))
}

fn update(chat: &str, update: &Value) -> String {
    rpc::notification("session/update", &json!({"sessionId": chat, "update": update}))
}

/// Where a chat's prompts are kept, so that they outlive the process.
fn memory(chat: &str) -> PathBuf {
    memories().join(chat)
}

fn memories() -> PathBuf {
    std::env::home_dir().unwrap_or_default().join(".scripted-agent")
}

fn remember(chat: &str, prompt: &str) -> io::Result<()> {
    std::fs::create_dir_all(memories())?;
    OpenOptions::new().create(true).append(true).open(memory(chat))?.write_all(prompt.as_bytes())
}

fn has_argument(name: &str) -> bool {
    std::env::args().any(|argument| argument == name)
}

fn failed(error: io::Error) -> RpcError {
    Failure::other(error.to_string()).into()
}
