//! Hands a piece of work to a second conversation, which has a context of its own.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use remote_llm_protocol::acp::StopReason;
use remote_llm_protocol::conversation::{TaskKind, TaskState};
use remote_llm_protocol::{ChatId, Failure};
use serde::Deserialize;
use serde_json::Value;

use super::{Toolbox, failed};
use crate::builtin::gpt::conversation::Conversation;
use crate::builtin::gpt::history::ChatHistory;
use crate::builtin::gpt::provider::ModelClient;
use crate::builtin::gpt::window::Window;
use crate::builtin::gpt::work::work;
use crate::builtin::gpt::{briefing, items};
use crate::clip::clip;

const ROLE: &str = "# You are a subagent\nYour prompt comes from another agent, not from the \
    developer, and you can ask nobody. That agent reads only your last message, so put all that \
    it needs there.";

#[derive(Deserialize)]
pub struct SubagentCall {
    title: String,
    prompt: String,
    agent: Option<String>,
}

impl Toolbox<'_> {
    /// Boxed, since the subagent's own calls lead back here.
    pub(super) fn delegate<'a>(&'a self, call: &'a SubagentCall) -> BoxFuture<'a, Value> {
        let report = async {
            let role = self.role(call.agent.as_deref()).await?;
            let (tasks, stop) = (self.turn.tasks(), self.turn.child_cancellation());
            let task = tasks.add(TaskKind::Subagent, &call.title, stop, 0)?;
            self.turn.show_task(task.in_state(TaskState::Running)).await;
            let turn = self.turn.for_subagent(&task);
            let outcome = Toolbox { turn: &turn, ..*self }.converse(&role, &call.prompt).await;
            let (state, report) = match outcome {
                _ if turn.is_cancelled() => {
                    let message = "the subagent was stopped; what it has changed stays";
                    (TaskState::Stopped, Err(Failure::other(message)))
                }
                Ok(report) => (TaskState::Done, Ok(report)),
                Err(failure) => (TaskState::Failed, Err(failure)),
            };
            tasks.remove(task.id());
            self.turn.show_task(task.in_state(state)).await;
            report
        };
        report.map(|report| report.map_or_else(|it| failed(&it).output, Value::from)).boxed()
    }

    async fn role(&self, agent: Option<&str>) -> Result<String, Failure> {
        let Some(name) = agent.filter(|name| !name.is_empty()) else { return Ok(ROLE.into()) };
        let entry =
            self.briefing.subagents().find(|entry| entry.name == name).ok_or_else(|| {
                Failure::invalid(format!("there is no agent named {name:.100}; leave `agent` out"))
            })?;
        Ok(format!("{ROLE}\n\n{}", briefing::body_of(self.launch, entry).await?))
    }

    async fn converse(self, role: &str, prompt: &str) -> Result<String, Failure> {
        let mut conversation = Conversation {
            history: ChatHistory::in_memory(),
            window: Window::new(self.window),
            provider: ModelClient::new(self.launch, self.model, &ChatId::random()),
        };
        let mut preamble = self.preamble();
        preamble.instructions += &format!("\n\n{role}");
        let prompt = items::user(&[prompt.into()])?;
        let (reason, words) = work(self, &mut conversation, preamble, prompt).await?;
        let words = clip(&words, self.budget);
        match reason {
            StopReason::EndTurn => Ok(words),
            _ => Err(Failure::other(format!("the subagent could not finish. It said: {words}"))),
        }
    }
}
