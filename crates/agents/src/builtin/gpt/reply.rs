//! Reads a response's stream. Events stay JSON, as servers add kinds and leave out fields.

use std::time::Duration;

use async_openai::error::OpenAIError;
use futures_util::{Stream, StreamExt};
use remote_llm_protocol::acp::StopReason;
use serde_json::Value;

use super::fault::Fault;
use super::items;
use crate::builtin::turn::BuiltinTurn;

/// A model at its highest effort can think for minutes between two events.
pub const LONGEST_SILENCE: Duration = Duration::from_secs(600);

pub struct Reply {
    pub items: Vec<Value>,
    /// What the provider counted, in and out.
    pub tokens: Option<usize>,
    pub stop_reason: StopReason,
}

/// Shows the words of one call, over all its attempts.
pub struct ReplyText<'a> {
    pub turn: &'a BuiltinTurn,
    is_shown: bool,
    answer: Shown,
    thought: Shown,
}

pub async fn read(
    mut events: impl Stream<Item = Result<Value, OpenAIError>> + Unpin,
    words: &mut ReplyText<'_>,
) -> Result<Reply, Fault> {
    let mut output = Vec::new();
    let mut streamed_text = false;
    loop {
        let mut event = match tokio::time::timeout(LONGEST_SILENCE, events.next()).await {
            Ok(Some(Ok(event))) => event,
            Ok(Some(Err(error))) => return Err(Fault::transient(error)),
            Ok(None) => return Err(Fault::transient("the stream ended early")),
            Err(_) => return Err(Fault::transient("the stream fell silent")),
        };
        let delta = event["delta"].as_str().unwrap_or_default();
        match event["type"].as_str().unwrap_or_default() {
            "response.output_text.delta" | "response.refusal.delta" => {
                streamed_text = true;
                words.say(delta).await;
            }
            "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" => {
                words.think(delta).await;
            }
            "response.reasoning_summary_part.done" => words.think("\n\n").await,
            "response.output_item.done" => output.push(event["item"].take()),
            "response.completed" | "response.incomplete" => {
                let reply = finish(&event["response"], output);
                if !streamed_text {
                    words.say(&reply.text()).await;
                }
                return Ok(reply);
            }
            "response.failed" => return Err(Fault::from_event(&event["response"]["error"])),
            "error" => return Err(Fault::from_event(event.get("error").unwrap_or(&event))),
            // llama.cpp and vLLM give an error no type.
            "" if !event["error"].is_null() => return Err(Fault::from_event(&event["error"])),
            _ => {}
        }
    }
}

impl Reply {
    pub fn text(&self) -> String {
        self.items.iter().map(items::said).collect()
    }
}

impl<'a> ReplyText<'a> {
    pub fn to(turn: &'a BuiltinTurn) -> Self {
        Self { turn, is_shown: true, answer: Shown::default(), thought: Shown::default() }
    }

    /// For words that are not meant for the user.
    pub fn hidden(turn: &'a BuiltinTurn) -> Self {
        Self { is_shown: false, ..Self::to(turn) }
    }

    /// The answer so far, as an item for a call that will not complete it, with `why` after it.
    pub fn unfinished(&self, why: &str) -> Vec<Value> {
        match self.answer.text.as_str() {
            "" => Vec::new(),
            text => vec![items::assistant(text), items::note(why)],
        }
    }

    pub fn expect_repetition(&mut self) {
        self.answer.repeated = Some(0);
        self.thought.repeated = Some(0);
    }

    async fn say(&mut self, delta: &str) {
        if self.is_shown
            && let Some(new) = self.answer.admit(delta)
        {
            self.turn.say(&new).await;
        }
    }

    async fn think(&mut self, delta: &str) {
        if self.is_shown
            && let Some(new) = self.thought.admit(delta)
        {
            self.turn.think(&new).await;
        }
    }
}

/// Text cannot be taken back from a client. A new attempt is asked to go on from it, and if the
/// model starts again all the same, what it repeats is held back.
#[derive(Default)]
struct Shown {
    text: String,
    /// How much of `text` this attempt has repeated, while it has said nothing else.
    repeated: Option<usize>,
}

impl Shown {
    fn admit(&mut self, delta: &str) -> Option<String> {
        let (held, rest) = self.text.split_at(self.repeated.unwrap_or(self.text.len()));
        let new = match delta.strip_prefix(rest) {
            Some(new) => new.to_owned(),
            None if rest.starts_with(delta) => {
                self.repeated = Some(held.len() + delta.len());
                return None;
            }
            None => format!("{held}{delta}"),
        };
        self.repeated = None;
        self.text.push_str(&new);
        Some(new).filter(|new| !new.is_empty())
    }
}

fn finish(response: &Value, mut output: Vec<Value>) -> Reply {
    if output.is_empty() {
        output = response["output"].as_array().cloned().unwrap_or_default();
    }
    let stop_reason = match response["incomplete_details"]["reason"].as_str() {
        Some("content_filter") => StopReason::Refusal,
        None if response["status"] != "incomplete" => StopReason::EndTurn,
        _ => StopReason::MaxTokens,
    };
    if stop_reason != StopReason::EndTurn {
        // Its arguments may be cut short.
        output.retain(|item| !items::is_call(item));
    }
    let count = |name| response["usage"][name].as_u64().map(|count| count as usize);
    let tokens = count("input_tokens")
        .map(|input| input.saturating_add(count("output_tokens").unwrap_or_default()));
    Reply { items: items::replayable(output), tokens, stop_reason }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_attempt_adds_only_what_is_new() {
        let cases: [(&[&str], &str); 4] = [
            (&["one ", "two ", "three"], "one two three"),
            (&["o", "ne two three"], "one two three"),
            (&["o three"], "one two three"),
            (&["o", " three"], "one two three"),
        ];
        for (deltas, expected) in cases {
            let mut shown = Shown::default();
            let mut seen = shown.admit("one tw").unwrap();
            shown.repeated = Some(0);
            seen.extend(deltas.iter().filter_map(|delta| shown.admit(delta)));
            assert_eq!(seen, expected, "{deltas:?}");
        }
    }
}
