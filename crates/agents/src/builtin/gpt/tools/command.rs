//! Commands, in the turn or as tasks in the background.

use std::time::Duration;

use remote_llm_protocol::conversation::{TaskKind, TaskState};
use remote_llm_protocol::{Failure, acp};
use serde::Deserialize;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{ToolResult, Toolbox, conclude};
use crate::builtin::script::Script;

const DEFAULT_TIMEOUT_SECONDS: u64 = 600;
const MAX_TIMEOUT_SECONDS: u64 = 3600;

#[derive(Deserialize)]
pub struct CommandCall {
    command: String,
    timeout_seconds: Option<u64>,
    background: Option<bool>,
}

#[derive(Deserialize)]
pub struct TaskCall {
    task: String,
    wait_seconds: Option<u64>,
}

impl Toolbox<'_> {
    pub(super) async fn command(&self, call: &CommandCall) -> Value {
        let asked = call.timeout_seconds.filter(|seconds| *seconds > 0);
        let seconds = asked.unwrap_or(DEFAULT_TIMEOUT_SECONDS).min(MAX_TIMEOUT_SECONDS);
        let timeout = Duration::from_secs(seconds);
        let script = Script { text: &call.command, directory: None, timeout, budget: self.budget };
        let shown = script.show(&call.command, self.turn).await;
        let run = async {
            // Clients show the command from the call's title and input.
            self.consent(&shown, Vec::new()).await?;
            if call.background == Some(true) && !self.turn.is_subagents() {
                let timeout = asked.map_or(Duration::MAX, Duration::from_secs);
                return self.start_task(Script { timeout, ..script }).await;
            }
            let finished = script.run(self.launch, &shown).await?;
            let ending = match finished.killed {
                false => format!("exit status {}", finished.exit_code),
                true if self.turn.is_cancelled() => "stopped with the turn".into(),
                true => format!("stopped after the timeout of {seconds} s"),
            };
            let output = format!("{}\n[{ending}]", finished.output.trim_end()).into();
            Ok(ToolResult { output, succeeded: finished.exit_code == 0, shown: finished.fields() })
        };
        let result = run.await;
        conclude(shown, result).await
    }

    async fn start_task(&self, script: Script<'_>) -> Result<ToolResult, Failure> {
        let tasks = self.turn.tasks();
        let task =
            tasks.add(TaskKind::Background, script.text, CancellationToken::new(), self.budget)?;
        let running = script.start(self.launch).await.inspect_err(|_| tasks.remove(task.id()))?;
        self.turn.show_task(task.in_state(TaskState::Running)).await;
        let told = format!("It runs in the background as {}.", task.id());
        tasks.follow(task, running, script.timeout);
        Ok(ToolResult::saying(told))
    }

    pub(super) async fn read_task(&self, call: &TaskCall) -> Value {
        let title = format!("Read the output of {:.40}", call.task);
        let shown = self.turn.show_call(&title, |call| call.kind(acp::ToolKind::Other)).await;
        let reading = async {
            let task = self.turn.tasks().find(&call.task)?;
            let seconds = call.wait_seconds.unwrap_or(0).min(MAX_TIMEOUT_SECONDS);
            tokio::select! {
                () = task.ended.cancelled() => {}
                () = tokio::time::sleep(Duration::from_secs(seconds)) => {}
                () = self.turn.message_waits() => {}
                () = self.turn.cancelled() => {}
            }
            Ok(ToolResult::saying(self.turn.tasks().read(&task)))
        };
        let result = reading.await;
        conclude(shown, result).await
    }

    pub(super) async fn stop_task(&self, call: &TaskCall) -> Value {
        let shown = self.turn.show_call(&format!("Stop {:.40}", call.task), |call| call).await;
        let stopping = async {
            let task = self.turn.tasks().find(&call.task)?;
            task.stop.cancel();
            self.turn.unless_cancelled(task.ended.cancelled()).await;
            Ok(ToolResult::saying(self.turn.tasks().read(&task)))
        };
        let result = stopping.await;
        conclude(shown, result).await
    }
}
