//! Runs a command in a turn, through a peer that is only a shell.

use remote_llm_agents::{Agent, Agents, ShellReply, ShellRequest};
use remote_llm_protocol::methods::AgentMessage;
use remote_llm_protocol::{Failure, acp, extension, rpc};
use serde_json::Value;

use super::relay::{Heard, Outbox, Relay};
use super::running_agent::AgentSettings;
use super::runtime::SessionRuntime;
use super::updates;
use crate::chat::log::Kind;
use crate::session::{Turn, TurnKind};

pub struct Command {
    pub line: String,
    pub request: ShellRequest,
}

impl Command {
    pub fn of(turn: &Turn) -> Option<Self> {
        let (line, exec) = match &turn.kind {
            TurnKind::Prompt | TurnKind::ByAgent | TurnKind::Rehearsal => return None,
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
    let mut shell =
        agents.start_shell(runtime.agents.launching.launch(chat, settings.clone())).await?;
    let prompt = acp::PromptRequest::new(shell.chat.clone(), vec![line.clone().into()]);
    let (response, output) =
        relay_shell(relay, &mut shell, prompt.meta(extension::to_meta(&request))).await?;
    let reply: Option<ShellReply> = extension::from_meta(response.meta.as_ref())?;
    let exit_code = reply.map(|reply| reply.exit_code);
    if let (None, Some(code)) = (request.exec, exit_code) {
        let line = request.title.unwrap_or(line);
        let note =
            format!("Outside your turns, `{line}` ran and ended with status {code}:\n{output}");
        chat.record.lock().add_note(note);
    }
    Ok((response.stop_reason, exit_code))
}

/// Also gives the last content of the shell's tool call.
async fn relay_shell(
    relay: &mut Relay<'_>,
    shell: &mut Agent,
    prompt: acp::PromptRequest,
) -> Result<(acp::PromptResponse, String), Failure> {
    relay.check()?;
    let (chat, outbox) = (&relay.turn.chat, Outbox::new(shell));
    let (prompt, mut output, mut is_cancelled) = (outbox.send_prompt(prompt), String::new(), false);
    loop {
        if relay.check().is_err() && !std::mem::replace(&mut is_cancelled, true) {
            outbox.send_cancel();
        }
        let Heard::Frame(text) = relay.next(shell, &outbox).await? else { continue };
        match relay.sort(&text, &outbox) {
            Some(AgentMessage::Event(event)) => {
                chat.log.push_raw_event(Kind::Extension, event.update)
            }
            Some(AgentMessage::Update(notified)) => {
                let update: Value = rpc::decode(notified.update)?;
                let content = update.pointer("/content/0/content/text").and_then(Value::as_str);
                content.inspect(|content| output = (*content).to_owned());
                updates::record(chat, &notified);
            }
            Some(AgentMessage::Response { id, result }) if id == prompt => {
                return Ok((rpc::decode(result?)?, output));
            }
            _ => {}
        }
    }
}
