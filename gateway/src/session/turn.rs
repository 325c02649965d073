//! A turn as it is submitted to a session.

use remote_llm_protocol::extension::TurnRequest;
use remote_llm_protocol::{Failure, Mode, Model, TurnId, acp, shell_command};
use remote_llm_turns::session::TurnKey;

use crate::chat::ChatHandle;
use crate::revocation::Revocation;

pub struct Turn {
    pub chat: ChatHandle,
    pub kind: TurnKind,
    pub origin: Origin,
    pub request: TurnRequest,
    pub prompt: Vec<acp::ContentBlock>,
    pub settings: TurnSettings,
    pub revocation: Revocation,
}

pub enum TurnKind {
    /// For the chat's agent.
    Prompt,
    /// The agent goes on without a prompt, since one of its tasks has ended.
    ByAgent,
    /// It gets the copy and the agent ready for a prompt that the user is typing, and never starts.
    Rehearsal,
    /// A `!` line. The agent is told of it with its next prompt.
    ShellLine(String),
    /// A program and its arguments. Its output is no part of the conversation.
    Exec(Vec<String>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// The length of its frame stands for the memory that the turn takes.
    Client {
        frame_bytes: usize,
    },
    /// It waits for a slot under the user's cap, and its model is no choice to remember.
    Job,
    Agent,
}

/// As they were when the turn was submitted.
#[derive(Clone)]
pub struct TurnSettings {
    pub model: Option<Model>,
    pub mode: Mode,
    pub effort: Option<String>,
}

/// What a turn that an agent starts takes from the turn before. It does not hold the chat open.
pub struct AgentsTurn {
    request: TurnRequest,
    settings: TurnSettings,
    revocation: Revocation,
}

impl AgentsTurn {
    pub fn after(turn: &Turn) -> Self {
        let TurnRequest { subfolder, allow_hosts, unattended, no_forms, .. } = &turn.request;
        let request = TurnRequest {
            subfolder: subfolder.clone(),
            allow_hosts: allow_hosts.clone(),
            unattended: *unattended,
            no_forms: *no_forms,
            ..TurnRequest::new(turn.request.turn.clone())
        };
        Self { request, settings: turn.settings.clone(), revocation: turn.revocation.clone() }
    }

    /// A stricter mode that the user has chosen since holds for it.
    pub fn for_chat(&self, chat: ChatHandle) -> Turn {
        let mode = self.settings.mode.min(chat.record.lock().mode);
        Turn {
            chat,
            kind: TurnKind::ByAgent,
            origin: Origin::Agent,
            request: TurnRequest { turn: TurnId::random(), ..self.request.clone() },
            prompt: Vec::new(),
            settings: TurnSettings { mode, ..self.settings.clone() },
            revocation: self.revocation.clone(),
        }
    }
}

impl TurnKind {
    pub fn of(request: &TurnRequest, prompt: &[acp::ContentBlock]) -> Result<Self, Failure> {
        match (&request.exec, shell_command::in_prompt(prompt)) {
            _ if request.rehearsal => Ok(Self::Rehearsal),
            (Some(words), _) if words.is_empty() => Err(Failure::invalid("exec needs a program")),
            (Some(words), _) => Ok(Self::Exec(words.clone())),
            (None, Some(line)) => Ok(Self::ShellLine(line.to_owned())),
            (None, None) if prompt.is_empty() => Err(Failure::invalid("the prompt is empty")),
            (None, None) => Ok(Self::Prompt),
        }
    }
}

impl Turn {
    pub fn key(&self) -> TurnKey {
        TurnKey { chat: self.chat.id.clone(), turn: self.request.turn.clone() }
    }

    pub fn is_for_agent(&self) -> bool {
        matches!(self.kind, TurnKind::Prompt | TurnKind::ByAgent | TurnKind::Rehearsal)
    }

    /// The rest of this turn, once its prompt has been answered with a plan.
    pub fn going_on_in(&self, mode: Mode) -> Self {
        Self {
            chat: self.chat.clone(),
            kind: TurnKind::Prompt,
            origin: self.origin,
            request: self.request.clone(),
            prompt: Vec::new(),
            settings: TurnSettings { mode, ..self.settings.clone() },
            revocation: self.revocation.clone(),
        }
    }

    pub fn frame_bytes(&self) -> usize {
        match self.origin {
            Origin::Client { frame_bytes } => frame_bytes,
            Origin::Job | Origin::Agent => 0,
        }
    }

    /// The prompt's first piece of text.
    pub fn text(&self) -> &str {
        let text = self.prompt.iter().find_map(|block| match block {
            acp::ContentBlock::Text(content) => Some(content.text.as_str()),
            _ => None,
        });
        text.unwrap_or_default()
    }
}

/// Refuses what could name a place outside the project.
pub fn check_subfolder(subfolder: &str) -> Result<(), Failure> {
    if !subfolder.is_empty() && subfolder.split('/').any(|part| matches!(part, "" | "." | "..")) {
        return Err(Failure::invalid("the subfolder must be a plain path below the project"));
    }
    Ok(())
}
