//! `gpt` with a real server and a real model, which is too small to call tools.

use std::net::SocketAddr;
use std::process::Stdio;

use remote_llm_tests::{Relay, Running, Server, eventually};
use serde_json::{Value, json};
use tokio::process::Command;

use super::{Setting, updates};

const CONTEXT: u64 = 3072;

struct Llama {
    address: SocketAddr,
    _process: Running,
}

impl Llama {
    async fn start() -> Self {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/install-llama");
        let installed = Command::new(script).output().await.unwrap();
        assert!(installed.status.success(), "{}", String::from_utf8_lossy(&installed.stderr));
        let directory = String::from_utf8(installed.stdout).unwrap().trim().to_owned();
        let mut command = Command::new(format!("{directory}/bin/llama-server"));
        // Every answer has 16 tokens, whatever the model makes of its prompt.
        let options = format!(
            "--model model.gguf --host 127.0.0.1 --port 0 --offline --metrics --threads 1 \
             --parallel 1 --ctx-size {CONTEXT} --predict 16 --ignore-eos --temp 0"
        );
        command.current_dir(&directory).env_clear().env("HOME", &directory);
        command.env("OMP_NUM_THREADS", "1").args(options.split(' '));
        let process = Running::start(command, Stdio::null());
        let address = eventually("llama.cpp to listen", async || {
            let log = process.stderr();
            log.split_once("listening on http://")?.1.split_once('\n')?.0.parse().ok()
        });
        Self { address: address.await, _process: process }
    }

    /// The tokens that it has read, apart from those in its cache, and written.
    async fn figures(&self, server: &Server) -> [u64; 2] {
        eventually("llama.cpp to be idle", async || {
            let (_, page) = server.call(self.address, "", "GET", "/metrics", Value::Null).await;
            let figure = |name: &str| -> u64 {
                let start = format!("llamacpp:{name} ");
                let mut lines = page.as_str().unwrap().lines();
                lines.find_map(|line| line.strip_prefix(&start)).unwrap().parse().unwrap()
            };
            let totals = ["prompt_tokens_total", "tokens_predicted_total"].map(figure);
            (figure("requests_processing") == 0).then_some(totals)
        })
        .await
    }
}

/// Newest first.
async fn ledger(server: &Server) -> Vec<Value> {
    let (_, page) = server.admin_call("GET", "/admin/v1/ledger", Value::Null).await;
    page["items"].as_array().unwrap().iter().map(|row| row["usage"].clone()).collect()
}

fn sums(rows: &[Value]) -> [u64; 2] {
    assert!(rows.iter().all(|row| row["estimated"] == false), "{rows:?}");
    ["input", "output"].map(|kind| rows.iter().map(|row| row[kind].as_u64().unwrap()).sum())
}

#[tokio::test]
#[ignore = "needs the server and the model that scripts/install-llama downloads"]
async fn a_chat_with_llama_cpp_outlives_an_overflow_and_a_cancel_and_is_metered_exactly() {
    let llama = Llama::start().await;
    let relay = Relay::start(llama.address).await;
    let server = Server::builder()
        .variable("OPENAI_BASE_URL", format!("http://{}/v1", relay.address()))
        .variable("GPT_MODEL", "smollm2");
    let setting = Setting::on(server.start().await).await;
    let server = &setting.server;
    let (mut client, chat) = setting.chat("auto").await;
    // The model reads thousands of tokens on one thread, which it shares with other tests.
    client.deadline *= 5;

    // A digit is a token, so each prompt fits beside the instructions, and both do not.
    for digit in ["1", "2"] {
        let prompt = format!("Remember this number: {}", digit.repeat(1200));
        assert_eq!(client.prompt(&chat, &prompt).await.unwrap()["stopReason"], "end_turn");
    }
    assert_eq!(updates(&client, "usage_update").pop().unwrap()["size"], CONTEXT);
    assert_eq!(updates(&client, "tool_call")[0]["title"], "Summarise the chat to make room");
    assert_eq!(updates(&client, "tool_call_update")[0]["status"], "completed");
    assert_eq!(sums(&ledger(server).await), llama.figures(server).await);

    // The stream stops short of its end, so the cancel cannot come too late.
    relay.stall_after(b"response.output_text.done");
    client.frames.clear();
    let cancelled = client.start_prompt(&chat, "Tell a story.").await;
    client.wait_for_text("").await;
    let before = llama.figures(server).await;
    client.notify("session/cancel", json!({"sessionId": chat})).await;
    assert_eq!(client.response(cancelled).await.unwrap()["stopReason"], "cancelled");
    let rows = ledger(server).await;
    assert_eq!(rows[0]["estimated"], true);

    client.frames.clear();
    assert_eq!(client.prompt(&chat, "Say hello.").await.unwrap()["stopReason"], "end_turn");
    assert!(!client.text().is_empty());
    let (later, after) = (ledger(server).await, llama.figures(server).await);
    let new = &later[..later.len() - rows.len()];
    assert_eq!(sums(new), [after[0] - before[0], after[1] - before[1]]);
    assert!(new[0]["cacheRead"].as_u64() > Some(0), "{new:?}");
}
