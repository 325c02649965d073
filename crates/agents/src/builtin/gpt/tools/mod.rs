//! Runs the model's tool calls, and shows each to the client.

mod asking;
mod call;
mod command;
mod file;
mod patch;
mod subagent;

use futures_util::future::join_all;
use remote_llm_protocol::{Failure, Mode, acp};
use rmcp::model::{CallToolResult, ContentBlock, JsonObject};
use serde_json::{Value, json};

use super::briefing::Briefing;
use super::history::ChatHistory;
use super::items;
use super::request::Preamble;
use crate::Launch;
use crate::builtin::turn::{BuiltinTurn, ShownCall};
use crate::clip::clip;
use crate::mcp::McpTools;
use call::{Call, PlanCall};
pub use patch::{PatchForm, as_freeform};

const MAX_PARALLEL_CALLS: usize = 8;

#[derive(Clone, Copy)]
pub struct Toolbox<'a> {
    pub launch: &'a Launch,
    pub mcp: &'a McpTools,
    pub briefing: &'a Briefing,
    pub model: &'a str,
    /// The model's context, in tokens.
    pub window: usize,
    pub turn: &'a BuiltinTurn,
    /// The most bytes that one call may give the model.
    pub budget: usize,
}

/// What a call gives the model, and what it shows the client.
struct ToolResult {
    output: Value,
    succeeded: bool,
    shown: acp::ToolCallUpdateFields,
}

impl ToolResult {
    fn saying(text: String) -> Self {
        let shown = acp::ToolCallUpdateFields::new().content(vec![text.clone().into()]);
        Self { output: text.into(), succeeded: true, shown }
    }
}

impl Toolbox<'_> {
    pub fn preamble(&self) -> Preamble {
        Preamble { instructions: self.briefing.instructions.clone(), tools: self.definitions() }
    }

    /// Adds an output for each call to `history`, also after a cancel. Neighbours that change
    /// nothing, and subagents, run together; any other call runs alone, as it may depend on the one before.
    /// True if the model goes on from there.
    pub async fn run_all(
        &self,
        items: &[Value],
        history: &mut ChatHistory,
    ) -> Result<bool, Failure> {
        let calls: Vec<_> = items.iter().map(|item| (item, self.parse(item))).collect();
        let harmless = |call: &Result<Call, _>| call.as_ref().is_ok_and(Call::runs_beside_others);
        let groups: Vec<_> = calls
            .chunk_by(|(_, first), (_, second)| harmless(first) && harmless(second))
            .flat_map(|group| group.chunks(MAX_PARALLEL_CALLS))
            .collect();
        for group in groups {
            let outputs = join_all(group.iter().map(|(item, call)| self.answer(item, call))).await;
            history.append(outputs).await?;
        }
        Ok(!calls.is_empty()
            && !calls.iter().any(|(_, call)| matches!(call, Ok(Call::Proposal(_)))))
    }

    async fn answer(&self, item: &Value, call: &Result<Call, Failure>) -> Value {
        let output = match call {
            _ if self.turn.is_cancelled() => failed(&cancelled()).output,
            Err(failure) => failed(failure).output,
            Ok(Call::File(call)) => self.file(call).await,
            Ok(Call::Patch(patch)) => self.patch(patch).await,
            Ok(Call::Command(call)) => self.command(call).await,
            Ok(Call::ReadTask(call)) => self.read_task(call).await,
            Ok(Call::StopTask(call)) => self.stop_task(call).await,
            Ok(Call::Subagent(call)) => self.delegate(call).await,
            Ok(Call::Questions(call)) => self.ask_user(call).await,
            Ok(Call::Proposal(call)) => self.present_plan(call).await,
            Ok(Call::Plan(call)) => self.plan(call).await,
            Ok(Call::Mcp { name, arguments, read_only }) => {
                self.mcp_tool(name, arguments, *read_only).await
            }
        };
        items::call_output(item, output)
    }

    async fn plan(&self, call: &PlanCall) -> Value {
        let entries = call.steps.iter().map(|step| {
            acp::PlanEntry::new(&step.step, acp::PlanEntryPriority::Medium, step.status.clone())
        });
        let plan = acp::Plan::new(entries.collect());
        self.turn.update(acp::SessionUpdate::Plan(plan)).await;
        "The plan is shown.".into()
    }

    async fn mcp_tool(&self, name: &str, arguments: &JsonObject, read_only: bool) -> Value {
        let input = json!(arguments);
        let shown = self.turn.show_call(name, |call| call.raw_input(input.clone())).await;
        let run = async {
            if !read_only {
                self.consent(&shown, vec![format!("{input:#}").into()]).await?;
            }
            let call = self.turn.unless_cancelled(self.mcp.call(name, arguments.clone()));
            Ok(from_mcp(call.await.ok_or_else(cancelled)??, self.budget))
        };
        let result = run.await;
        conclude(shown, result).await
    }

    async fn consent(
        &self,
        shown: &ShownCall<'_>,
        what: Vec<acp::ToolCallContent>,
    ) -> Result<(), Failure> {
        if self.launch.mode != Mode::Ask || shown.ask(what).await {
            Ok(())
        } else if self.turn.is_cancelled() {
            Err(cancelled())
        } else {
            Err(Failure::other("consent for this call was not given"))
        }
    }
}

async fn conclude(shown: ShownCall<'_>, result: Result<ToolResult, Failure>) -> Value {
    let done = result.unwrap_or_else(|failure| failed(&failure));
    shown.finish(done.succeeded, done.shown).await;
    done.output
}

fn failed(failure: &Failure) -> ToolResult {
    let shown = acp::ToolCallUpdateFields::new().content(vec![failure.message.clone().into()]);
    ToolResult { output: format!("error: {failure}").into(), succeeded: false, shown }
}

fn cancelled() -> Failure {
    Failure::other("the turn was stopped before this call was done")
}

fn from_mcp(result: CallToolResult, budget: usize) -> ToolResult {
    let (mut texts, mut images) = (Vec::new(), Vec::new());
    for block in result.content {
        match block {
            ContentBlock::Text(block) => texts.push(block.text),
            ContentBlock::Image(image) => {
                images.push(items::image_part(&image.mime_type, &image.data));
            }
            other => texts.push(json!(other).to_string()),
        }
    }
    if texts.is_empty() {
        texts.extend(result.structured_content.as_ref().map(Value::to_string));
    }
    let succeeded = result.is_error != Some(true);
    let text = clip(&texts.join("\n"), budget);
    let shown = acp::ToolCallUpdateFields::new().content(vec![text.clone().into()]);
    let text = if succeeded { text } else { format!("error: {text}") };
    let output = if images.is_empty() {
        text.into()
    } else {
        std::iter::once(items::text_part(&text)).chain(images).collect()
    };
    ToolResult { output, succeeded, shown }
}
