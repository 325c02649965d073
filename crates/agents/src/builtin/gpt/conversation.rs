//! Gets the model's next step, and mends the history where the provider will not take it.

use remote_llm_protocol::{Failure, FailureKind, acp};
use serde_json::Value;

use super::fault::{Fault, Remedy};
use super::history::ChatHistory;
use super::items;
use super::overflow::Overflow;
use super::provider::ModelClient;
use super::reply::{Reply, ReplyText};
use super::request::{ModelInput, Preamble};
use super::window::Window;
use crate::builtin::turn::BuiltinTurn;

const SUMMARY_REQUEST: &str = include_str!("summary_request.md");

pub struct Conversation {
    pub history: ChatHistory,
    pub window: Window,
    pub provider: ModelClient,
}

/// What one step has done to make room.
#[derive(Default)]
struct Shortening {
    /// Our guess at the last request that the provider called too long.
    refused_tokens: Option<usize>,
    /// The history before it was compacted.
    whole: Option<Vec<Value>>,
}

impl Conversation {
    pub fn check_room(&mut self, preamble: &Preamble, prompt: &Value) -> Result<(), Failure> {
        self.window.preamble = items::tokens(&serde_json::json!(preamble));
        if self.window.admits(prompt) { Ok(()) } else { Err(too_long(&self.window, prompt)) }
    }

    /// The reply is in the history already. `None` if the turn was cancelled.
    pub async fn step(
        &mut self,
        preamble: &mut Preamble,
        turn: &BuiltinTurn,
    ) -> Result<Option<Reply>, Failure> {
        let mut words = ReplyText::to(turn);
        let (window, mut shortening) = (self.window, Shortening::default());
        let outcome = loop {
            if self.window.is_crowded(self.history.items()) {
                shortening.whole.get_or_insert_with(|| self.history.items().to_vec());
                self.compact(preamble, turn).await?;
            }
            let question = ModelInput { preamble, input: self.history.items(), words_only: false };
            let call = self.provider.call(question, &mut words);
            let mended = match turn.unless_cancelled(call).await.transpose() {
                Ok(reply) => break Ok(reply),
                Err(Fault { remedy: Remedy::Shorten(overflow), failure }) => {
                    self.shrink_window(overflow, &mut shortening).ok_or(failure.hint(SHORTEN))
                }
                Err(fault) => self.mend(fault, preamble, turn).await,
            };
            if let Err(failure) = mended {
                break Err(failure);
            }
        };
        match &outcome {
            Ok(Some(reply)) => {
                self.history.append(reply.items.clone()).await?;
                self.window.measure(self.history.items(), reply.tokens);
                let used = self.window.used(self.history.items());
                let fill = acp::UsageUpdate::new(used as u64, self.window.size as u64);
                turn.update(acp::SessionUpdate::UsageUpdate(fill)).await;
            }
            Err(failure) if failure.kind == FailureKind::Invalid => {
                if self.forget_prompt(shortening.whole).await? {
                    self.window = window;
                }
            }
            _ => self.history.append(words.unfinished("The answer was interrupted there.")).await?,
        }
        outcome
    }

    /// `None` if compaction cannot help, or did not the last time.
    fn shrink_window(&mut self, overflow: Overflow, shortening: &mut Shortening) -> Option<()> {
        let history = self.history.items();
        let tokens = items::total_tokens(history);
        if shortening.refused_tokens.replace(tokens).is_some_and(|earlier| tokens >= earlier) {
            return None;
        }
        let prompt = history.iter().rfind(|item| items::is_prompt(item))?;
        self.window = self.window.after(overflow, history, prompt)?;
        Some(())
    }

    /// Each remedy takes something away for good, so a call is not repeated without end.
    async fn mend(
        &mut self,
        fault: Fault,
        preamble: &mut Preamble,
        turn: &BuiltinTurn,
    ) -> Result<(), Failure> {
        let history = self.history.items();
        let mended: Vec<Value> = match fault.remedy {
            // One MCP server's odd schema must not stop all work.
            Remedy::DropTool => {
                let named = fault.failure.message.split('\'').nth(1).unwrap_or_default();
                if preamble.tools.extract_if(.., |tool| tool["name"] == named).count() == 0 {
                    return Err(fault.failure);
                }
                turn.say(&format!("(Going on without a tool: {fault})\n\n")).await;
                return Ok(());
            }
            Remedy::DropReasoning => items::without_reasoning(history),
            Remedy::DropImages => history.iter().cloned().map(items::without_images).collect(),
            _ => return Err(fault.failure),
        };
        if mended == history {
            return Err(fault.failure);
        }
        if fault.remedy == Remedy::DropImages {
            turn.say(&format!("(Going on without images: {fault})\n\n")).await;
        }
        self.history.replace(mended)
    }

    /// A prompt that the provider refused would spoil every later call of the chat. What was
    /// compacted for its sake comes back from `whole`. False if the prompt has had an answer.
    async fn forget_prompt(&mut self, whole: Option<Vec<Value>>) -> Result<bool, Failure> {
        let mut history = whole.unwrap_or_else(|| self.history.items().to_vec());
        if history.pop_if(|last| items::is_prompt(last)).is_none() {
            return Ok(false);
        }
        self.history.replace(history).map(|()| true)
    }

    async fn compact(&mut self, preamble: &Preamble, turn: &BuiltinTurn) -> Result<(), Failure> {
        let mut parts = self.window.divide(self.history.items());
        let mut input = std::mem::take(&mut parts.to_summarise);
        let mut summary = None;
        if !input.is_empty() {
            input.push(items::note(SUMMARY_REQUEST));
            let title = "Summarise the chat to make room";
            let shown = turn.show_call(title, |call| call.kind(acp::ToolKind::Think)).await;
            let result = turn.unless_cancelled(self.summarise(preamble, input, turn)).await;
            shown.finish(matches!(result, Some(Ok(Some(_)))), Default::default()).await;
            let Some(result) = result else { return Ok(()) };
            summary = result?;
        }
        self.history.replace(parts.join(summary.as_deref()))?;
        self.window.measure(self.history.items(), None);
        Ok(())
    }

    /// `None` if no summary can be had. A fault that may pass is an error, and costs no history.
    async fn summarise(
        &mut self,
        preamble: &Preamble,
        mut input: Vec<Value>,
        turn: &BuiltinTurn,
    ) -> Result<Option<String>, Failure> {
        let toolless = Preamble { instructions: preamble.instructions.clone(), tools: Vec::new() };
        // The second try gives up the cache. Ollama ignores `tool_choice`, and old reasoning or a
        // tool's schema may be refused.
        for preamble in [preamble, &toolless] {
            let question = ModelInput { preamble, input: &input, words_only: true };
            match self.provider.call(question, &mut ReplyText::hidden(turn)).await {
                Ok(reply) if reply.items.iter().any(items::is_call) => {}
                Ok(reply) => return Ok(Some(reply.text()).filter(|it| !it.trim().is_empty())),
                Err(fault) if matches!(fault.remedy, Remedy::Shorten(_)) => {}
                Err(fault)
                    if fault.failure.kind == FailureKind::Invalid && !preamble.tools.is_empty() => {
                }
                Err(fault) => return Err(fault.failure),
            }
            input =
                items::without_reasoning(&input).into_iter().map(items::without_images).collect();
        }
        Ok(None)
    }
}

const SHORTEN: &str = "put long text in a file and name it, or shorten AGENTS.md";

fn too_long(window: &Window, prompt: &Value) -> Failure {
    let Window { size, preamble, .. } = window;
    Failure::invalid(format!(
        "the prompt (about {} tokens) and the instructions and tools (about {preamble}) leave no \
         room for work in the model's context of {size}",
        items::tokens(prompt)
    ))
    .hint(SHORTEN)
}
