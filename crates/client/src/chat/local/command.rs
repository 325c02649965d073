//! One command of the agent's, from the question to its result.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use remote_llm_protocol::Failure;
use remote_llm_protocol::clip::{Clipped, whole_characters};
use remote_llm_protocol::local::{check_command, reveal};
use remote_llm_sync::writeback::WriteBack;
use rmcp::model::{CallToolResult, ContentBlock};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;
use tokio::time::{sleep, timeout};

use super::process::{Process, inherited_secrets};
use super::requests::Task;
use super::user::{User, new_id};
use super::{LocalAnswer, LocalEvent};
use crate::transfer::blocking;

const TIME_TO_ANSWER: Duration = Duration::from_secs(30 * 60);
const TIME_TO_RUN: Duration = Duration::from_secs(30 * 60);
/// What it has left running in the background may keep its output open for ever.
const LAST_OUTPUT: Duration = Duration::from_millis(500);
const KEPT_OUTPUT_BYTES: usize = 32 << 10;
const SHOWN_OUTPUT_BYTES: usize = 256 << 10;

const SHELL: &str = if cfg!(windows) { "powershell" } else { "/bin/sh" };

impl Task {
    pub async fn command(&self, command: &str) -> Result<CallToolResult, Failure> {
        let user = &self.shared.user;
        check_command(command)?;
        if !self.shared.asks_for_commands {
            return Err(Failure::other(
                "nothing ran, as nobody can be asked. Tell the user the command",
            ));
        }
        // Another request's changes must not reach the disk between a question and its command.
        let _alone = self.unless_withdrawn(self.shared.one_command.lock()).await?;
        let fetched = self.unless_withdrawn(self.shared.fetch_so_far()).await?;
        fetched.map_err(|it| it.context("nothing ran, as your changes did not get there"))?;
        let project = self.place.project.followed()?;
        let (root, state) = (project.root.clone(), project.state_directory);
        let waiting_changes =
            blocking(move || WriteBack::open(&root, &state)?.waiting_files()).await?;

        let question = |id| LocalEvent::CommandAsked {
            id,
            command: command.to_owned(),
            shell: SHELL.to_owned(),
            directory: reveal(&project.root.to_string_lossy()),
            size: size_of(command),
            waiting_changes,
        };
        let withdrawn = async { _ = timeout(TIME_TO_ANSWER, self.withdrawn.cancelled()).await };
        match user.ask(question, withdrawn).await {
            Some(LocalAnswer::Allow) => self.begin().await?,
            Some(_) => return Err(Failure::other("the user declined, and nothing ran")),
            None => return Err(Failure::other("the user did not answer, and nothing ran")),
        }

        let id = new_id();
        user.show(LocalEvent::Started { id: id.clone(), title: command.to_owned() }).await;
        let mut output = Output::new(user, &id);
        let ended = self.run(command, &project.root, &mut output).await;
        let (ok, outcome) = (ended.is_ok(), ended.err().unwrap_or_else(|| "exit status 0".into()));
        let mut text = format!("{}\n[{outcome}]", output.kept.into_text().trim_end());
        if waiting_changes > 0 {
            text += "\n[Some changes wait for the user's decision, and were not on their disk.]";
        }
        user.show(LocalEvent::Ended { id, ok, outcome }).await;
        let content = vec![ContentBlock::text(inherited_secrets().mask(text.trim_start()))];
        Ok(if ok { CallToolResult::success(content) } else { CallToolResult::error(content) })
    }

    /// The error says how it ended.
    async fn run(&self, command: &str, root: &Path, output: &mut Output<'_>) -> Result<(), String> {
        let started = Process::start(shell(command).current_dir(root).stdin(Stdio::null()));
        let mut process = started.map_err(|error| format!("it did not start: {error}"))?;
        let read = output.read(process.0.stdout.take(), process.0.stderr.take());
        let (mut read, mut is_read) = (std::pin::pin!(read), false);
        let mut limit = std::pin::pin!(sleep(TIME_TO_RUN));
        let ended = loop {
            tokio::select! {
                () = &mut read, if !is_read => is_read = true,
                status = process.wait() => break match status.map(|status| status.code()) {
                    Ok(Some(0)) => Ok(()),
                    Ok(Some(code)) => Err(format!("exit status {code}")),
                    _ => Err("ended by a signal".to_owned()),
                },
                () = self.withdrawn.cancelled() => break Err("cancelled".to_owned()),
                () = &mut limit => break Err("stopped after 30 minutes".to_owned()),
            }
        };
        process.end().await;
        if !is_read {
            let _ = timeout(LAST_OUTPUT, read).await;
        }
        ended
    }
}

struct Output<'a> {
    user: &'a User,
    id: &'a str,
    kept: Clipped,
    room: usize,
    /// The start of a character.
    unshown: Vec<u8>,
}

impl<'a> Output<'a> {
    fn new(user: &'a User, id: &'a str) -> Self {
        let (kept, room) = (Clipped::new(KEPT_OUTPUT_BYTES), SHOWN_OUTPUT_BYTES);
        Self { user, id, kept, room, unshown: Vec::new() }
    }

    async fn read(
        &mut self,
        mut first: Option<impl AsyncRead + Unpin>,
        mut second: Option<impl AsyncRead + Unpin>,
    ) {
        while first.is_some() || second.is_some() {
            let piece = tokio::select! {
                biased;
                piece = next_piece(&mut first), if first.is_some() => piece,
                piece = next_piece(&mut second), if second.is_some() => piece,
            };
            self.kept.push(&piece);
            self.show(&piece);
        }
    }

    fn show(&mut self, piece: &[u8]) {
        if self.room == 0 || piece.is_empty() {
            return;
        }
        self.room = self.room.saturating_sub(piece.len());
        self.unshown.extend(piece);
        let whole = Vec::from_iter(self.unshown.drain(..whole_characters(&self.unshown)));
        let mut text = String::from_utf8_lossy(&whole).replace("\r\n", "\n").replace('\r', "\n");
        if self.room == 0 {
            text += "\n[… the rest is not shown …]\n";
        }
        self.user
            .show_if_possible(LocalEvent::Output { id: self.id.to_owned(), text: reveal(&text) });
    }
}

/// At the pipe's end the piece is empty, and the pipe is gone.
async fn next_piece(pipe: &mut Option<impl AsyncRead + Unpin>) -> Vec<u8> {
    let mut piece = Vec::with_capacity(8 << 10);
    if let Some(open) = pipe
        && !matches!(open.read_buf(&mut piece).await, Ok(1..))
    {
        *pipe = None;
    }
    piece
}

fn size_of(command: &str) -> String {
    let count = |count, noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    [count(command.lines().count(), "line"), count(command.chars().count(), "character")].join(", ")
}

fn shell(command: &str) -> Command {
    let mut shell = Command::new(SHELL);
    if cfg!(windows) {
        // In any other form, PowerShell would take quotation marks out of it.
        let encoded = command.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let encoded = String::from(remote_llm_protocol::extension::Base64(encoded));
        shell.args(["-NoProfile", "-NonInteractive", "-OutputFormat", "Text", "-EncodedCommand"]);
        shell.arg(encoded);
    } else {
        shell.args(["-c", "--", command]);
    }
    shell
}
