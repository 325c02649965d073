//! Runs a command in a turn, through a peer that is only a shell.

use remote_llm_agents::{Agents, ShellReply, ShellRequest};
use remote_llm_protocol::{Failure, acp, extension};

use super::relay::Relay;
use super::runtime::{AgentSettings, SessionRuntime};
use crate::session::{Turn, TurnKind};

pub struct Command {
    pub line: String,
    pub request: ShellRequest,
}

impl Command {
    pub fn of(turn: &Turn) -> Option<Self> {
        let (line, exec) = match &turn.kind {
            TurnKind::Prompt => return None,
            TurnKind::ShellLine(line) => (line.clone(), None),
            TurnKind::Exec(words) => (words.join(" "), Some(words.clone())),
        };
        let (input, subfolder) = (turn.request.input.clone(), turn.request.subfolder.clone());
        Some(Self { line, request: ShellRequest { exec, input, subfolder, title: None } })
    }
}

/// Gives why it stopped, and its exit status.
pub async fn execute(
    agents: &Agents,
    relay: &mut Relay<'_>,
    runtime: &SessionRuntime,
    settings: &AgentSettings,
    Command { line, request }: Command,
) -> Result<(acp::StopReason, Option<i32>), Failure> {
    let chat = &relay.turn.chat;
    let mut shell = agents.start_shell(runtime.launch(chat, settings.clone(), None)).await?;
    let prompt = acp::PromptRequest::new(shell.chat.clone(), vec![line.clone().into()]);
    let response =
        relay.prompt(&mut shell, prompt.meta(extension::to_meta(&request)), true).await?;
    let reply: Option<ShellReply> = extension::from_meta(response.meta.as_ref())?;
    let exit_code = reply.map(|reply| reply.exit_code);
    let output = relay.take_output();
    if let (None, Some(code)) = (request.exec, exit_code) {
        let line = request.title.unwrap_or(line);
        let note =
            format!("Outside your turns, `{line}` ran and ended with status {code}:\n{output}");
        chat.record.lock().add_note(note);
    }
    Ok((response.stop_reason, exit_code))
}
