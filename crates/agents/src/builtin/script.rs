//! Runs a shell command as a tool call, for `!command` and for `run_command`.

use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use remote_llm_protocol::{Failure, acp};
use remote_llm_sandbox::Command;
use serde_json::json;

use super::process::{ProcessEvent, Running};
use super::turn::{BuiltinTurn, ShownCall};
use crate::Launch;
use crate::clip::{Clipped, whole_characters};

/// Every byte that is shown live stays in the chat's log.
const MAX_LIVE_BYTES: usize = 1 << 20;
/// After this many updates, output gathers in the pipe for a moment before each, or a command that
/// prints dots would fill the log with frames.
const IMMEDIATE_UPDATES: usize = 100;
const GATHERING: Duration = Duration::from_millis(100);

pub struct Script<'a> {
    pub text: &'a str,
    pub directory: Option<PathBuf>,
    pub timeout: Duration,
    /// How many bytes of output to keep.
    pub budget: usize,
}

pub struct ScriptResult {
    /// Both streams, in the order of writing.
    pub output: String,
    pub exit_code: i32,
    /// We ended it, because of a cancel or the timeout.
    pub killed: bool,
}

impl Script<'_> {
    pub async fn show<'t>(&self, title: &str, turn: &'t BuiltinTurn) -> ShownCall<'t> {
        let input = json!({ "command": self.text });
        turn.show_call(title, |call| call.kind(acp::ToolKind::Execute).raw_input(input)).await
    }

    pub async fn start(&self, launch: &Launch) -> Result<Running, Failure> {
        let command = Command {
            directory: self.directory.clone(),
            variables: launch.variables.clone(),
            merge_output: true,
            ..Command::new("bash", ["-c", "--", self.text])
        };
        Running::start(&launch.sandbox, command, Vec::new()).await
    }

    pub async fn run(self, launch: &Launch, call: &ShownCall<'_>) -> Result<ScriptResult, Failure> {
        let mut running = self.start(launch).await?;
        let cancelled = call.turn.cancelled();
        let mut stop = pin!(tokio::time::timeout(self.timeout, cancelled));
        let (mut output, mut live) = (Clipped::new(self.budget), LiveText::default());
        let (mut killed, mut updates) = (false, 0);
        loop {
            let piece = tokio::select! {
                piece = running.next() => piece?,
                _ = &mut stop, if !killed => {
                    running.kill();
                    killed = true;
                    continue;
                }
            };
            match piece {
                ProcessEvent::Output(_, bytes) => {
                    output.push(&bytes);
                    if let Some(text) = live.admit(&bytes) {
                        call.show_output(text).await;
                        updates += 1;
                        if updates > IMMEDIATE_UPDATES {
                            tokio::time::sleep(GATHERING).await;
                        }
                    }
                }
                ProcessEvent::Exited(exit_code) => {
                    return Ok(ScriptResult { output: output.into_text(), exit_code, killed });
                }
            }
        }
    }
}

impl ScriptResult {
    pub fn fields(&self) -> acp::ToolCallUpdateFields {
        acp::ToolCallUpdateFields::new()
            .content(vec![self.output.clone().into()])
            .raw_output(json!({ "exitCode": self.exit_code }))
    }
}

/// Turns output into text for the live view, however its characters were split.
#[derive(Default)]
struct LiveText {
    unfinished: Vec<u8>,
    shown: usize,
}

impl LiveText {
    fn admit(&mut self, bytes: &[u8]) -> Option<String> {
        if self.shown > MAX_LIVE_BYTES {
            return None;
        }
        self.shown += bytes.len();
        self.unfinished.extend(bytes);
        let whole: Vec<u8> = self.unfinished.drain(..whole_characters(&self.unfinished)).collect();
        let mut text = String::from_utf8_lossy(&whole).into_owned();
        if self.shown > MAX_LIVE_BYTES {
            text.push_str("\n[… only the first 1 MiB of output is shown as it comes …]\n");
        }
        Some(text).filter(|text| !text.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_character_that_comes_byte_by_byte_is_shown_whole() {
        let mut live = LiveText::default();
        let shown: Vec<_> = "a🦀é".bytes().filter_map(|byte| live.admit(&[byte])).collect();
        assert_eq!(shown, ["a", "🦀", "é"]);
    }

    #[test]
    fn the_live_view_ends_with_a_marker() {
        let mut live = LiveText::default();
        assert!(live.admit(&vec![b'x'; MAX_LIVE_BYTES + 1]).unwrap().contains("only the first"));
        assert_eq!(live.admit(b"more"), None);
    }
}
