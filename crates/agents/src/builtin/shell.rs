//! The peer that runs `exec` and `!command`, so that a command is a turn like any other.

use std::time::Duration;

use remote_llm_protocol::extension::{self, Base64, Event, Stream};
use remote_llm_protocol::{Failure, FailureKind, acp};
use remote_llm_sandbox::Command;
use serde::{Deserialize, Serialize};

use super::frame::BuiltinAgent;
use super::process::{ProcessEvent, Running};
use super::script::Script;
use super::turn::{BuiltinTurn, prompt_text};
use crate::Launch;

const KEPT_OUTPUT_BYTES: usize = 64 << 10;
const NOT_FOUND: i32 = 127;

/// Our `_meta` on a prompt for the shell peer.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ShellRequest {
    /// A program and its arguments. Without them, the prompt's text is a shell command.
    pub exec: Option<Vec<String>>,
    /// That program's standard input.
    pub input: Option<Base64>,
    /// Where to run, below the project's root.
    pub subfolder: String,
    /// What a shell command's tool call is called, in place of its text.
    pub title: Option<String>,
}

/// Our `_meta` on the shell peer's response.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ShellReply {
    pub exit_code: i32,
}

pub struct Shell(pub Launch);

impl BuiltinAgent for Shell {
    async fn answer(
        &mut self,
        prompt: acp::PromptRequest,
        turn: &BuiltinTurn,
    ) -> Result<acp::PromptResponse, Failure> {
        let ShellRequest { exec, input, subfolder, title } =
            extension::from_meta(prompt.meta.as_ref())?.unwrap_or_default();
        if !subfolder.is_empty() {
            // An empty or ignored folder did not travel. If this fails, so does the command.
            self.0.sandbox.run(Command::new("mkdir", ["-p", "--", &subfolder])).await?;
        }
        let exit_code = match exec {
            Some(words) => self.exec(&words, input.unwrap_or_default().0, subfolder, turn).await?,
            None => {
                let text = prompt_text(&prompt);
                self.script(&text, title.as_ref().unwrap_or(&text), subfolder, turn).await?
            }
        };
        let reply = extension::to_meta(&ShellReply { exit_code });
        Ok(turn.response(acp::StopReason::EndTurn).meta(reply))
    }
}

impl Shell {
    async fn exec(
        &self,
        words: &[String],
        input: Vec<u8>,
        subfolder: String,
        turn: &BuiltinTurn,
    ) -> Result<i32, Failure> {
        let (program, arguments) =
            words.split_first().ok_or_else(|| Failure::invalid("there is no command to run"))?;
        let command = Command {
            directory: Some(subfolder.into()),
            variables: self.0.variables.clone(),
            ..Command::new(program, arguments)
        };
        let output = |stream, bytes| turn.event(Event::Output { stream, data: Base64(bytes) });
        let mut running = match Running::start(&self.0.sandbox, command, input).await {
            Err(failure) if failure.kind == FailureKind::NotFound => {
                output(Stream::Stderr, format!("{failure}\n").into_bytes()).await;
                return Ok(NOT_FOUND);
            }
            started => started?,
        };
        let mut killed = false;
        loop {
            tokio::select! {
                piece = running.next() => match piece? {
                    ProcessEvent::Output(stream, bytes) => output(stream, bytes).await,
                    ProcessEvent::Exited(code) => return Ok(code),
                },
                () = turn.cancelled(), if !killed => {
                    running.kill();
                    killed = true;
                }
            }
        }
    }

    async fn script(
        &self,
        text: &str,
        title: &str,
        subfolder: String,
        turn: &BuiltinTurn,
    ) -> Result<i32, Failure> {
        // The gateway limits the length of a turn.
        let (directory, timeout) = (Some(subfolder.into()), Duration::MAX);
        let script = Script { text, directory, timeout, budget: KEPT_OUTPUT_BYTES };
        let call = script.show(title, turn).await;
        let result = script.run(&self.0, &call).await;
        match &result {
            Ok(finished) => call.finish(finished.exit_code == 0, finished.fields()).await,
            Err(_) => call.finish(false, Default::default()).await,
        }
        Ok(result?.exit_code)
    }
}
