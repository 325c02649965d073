//! Finds a server that cuts a long request short and does not say so, as Ollama does. `gpt` would
//! never learn that it must compact, and the model would lose its task.

use axum::body::{Body, to_bytes};
use axum::http::Request;
use remote_llm_agents::{GptSettings, Launch};
use remote_llm_broker::TurnAccess;
use remote_llm_protocol::{Failure, random_hex};
use remote_llm_store::CheckStatus;
use serde_json::{Value, json};

use super::findings::metered;
use super::report::Report;
use super::turn::TIMEOUT;
use crate::variables;

const NAME: &str = "live gpt context";
/// More than the 4,096 tokens that Ollama gives a model by default. A word is at least one token.
const WORDS: usize = 5000;
const MAX_ANSWER_BYTES: usize = 1 << 20;
const ENLARGE: &str = "give the model a context of 32,768 tokens or more (Ollama: \
    OLLAMA_CONTEXT_LENGTH; llama.cpp: --ctx-size; vLLM: --max-model-len), and set \
    GPT_CONTEXT_WINDOW to the same number";

pub async fn examine(launch: &Launch, access: TurnAccess, report: &mut Report) -> Option<()> {
    let settings = GptSettings::from_variables(&variables::get);
    let settings = report.require(NAME, super::SEE_SETTINGS, settings)?;
    // `gpt` compacts a chat before it fills its window.
    let words = WORDS.min(settings.context_window / 10 * 9);
    let mut meter = launch.gate.begin_turn(access);
    let answer = tokio::time::timeout(TIMEOUT, send(launch, &settings.default_model, words)).await;
    let usage = meter.finish().await;
    let counted = usage.total() - usage.output;
    let (status, finding) = match answer.unwrap_or_else(|_| Err("it gave no answer".into())) {
        Err(cause) => {
            let refused = format!("the provider did not take {words} words: {cause}");
            (CheckStatus::Note, Failure::other(refused).hint(ENLARGE))
        }
        Ok(()) if usage.estimated => {
            let unknown = "the provider counts no tokens, so a request that it cuts goes unnoticed";
            (CheckStatus::Note, Failure::other(unknown).hint(ENLARGE))
        }
        Ok(()) if counted < words as u64 => {
            let cut = format!(
                "the provider cuts long requests silently: it read {counted} tokens of {words} words"
            );
            (CheckStatus::Fault, Failure::other(cut).hint(ENLARGE))
        }
        Ok(()) => {
            let whole = format!("{words} words reach the model whole; {}", metered(&usage));
            (CheckStatus::Ok, Failure::other(whole))
        }
    };
    report.add(NAME, status, finding);
    Some(())
}

/// The error is the provider's message.
async fn send(launch: &Launch, model: &str, words: usize) -> Result<(), String> {
    // Some servers do not count what they have cached, and a random start is in no cache.
    let filler = random_hex::<4>() + &" the".repeat(words);
    // Ollama drops whole messages from the start, and never the last.
    let input = [("user", &*filler), ("assistant", "OK"), ("user", "Say OK again.")]
        .map(|(role, content)| json!({ "type": "message", "role": role, "content": content }));
    let body = json!({ "model": model, "input": input, "max_output_tokens": 16, "store": false });
    let url = launch.gate.base_url(launch.broker_address, "openai") + "/responses";
    let request = Request::post(url).body(Body::from(body.to_string()));
    let response = launch.gate.call(request.map_err(|error| error.to_string())?).await;
    let status = response.status();
    let answer = to_bytes(response.into_body(), MAX_ANSWER_BYTES).await.unwrap_or_default();
    if status.is_success() {
        return Ok(());
    }
    let answer: Value = serde_json::from_slice(&answer).unwrap_or_default();
    let message = answer["error"]["message"].as_str().or(answer["error"].as_str());
    Err(format!("HTTP {}: {:.500}", status.as_u16(), message.unwrap_or_default()))
}
