//! One chat, driven by a task of its own. A face sends it commands through [`Chat`] and shows the
//! [`ChatEvent`]s that come back. Connecting, reconnecting, sync and write-back happen behind that.

mod connection;
mod deletion;
mod driver;
mod event;
mod frames;
mod joined;
mod leftovers;
mod local;
mod readiness;
mod so_far;
mod workspace;

use std::time::Duration;

use remote_llm_protocol::conversation::{Revision, plan_option};
use remote_llm_protocol::extension::to_meta;
use remote_llm_protocol::{
    ChatId, Failure, Mode, Model, SessionId, TurnId, acp, methods, shell_command,
};
use remote_llm_turns::client::{Answer, OptionChange};
use tokio::sync::mpsc;

pub use event::{ChatEvent, Opened, Update};
pub use local::{LocalAnswer, LocalEvent, ServerDecision, ServerDecisions};
pub use remote_llm_turns::client::{Finished, Permission, Question};
pub use so_far::SoFar;

use crate::{Http, Project, Siblings};

/// A face that falls this far behind stops the reading of the socket. The gateway's log waits.
const EVENT_BACKLOG: usize = 256;

/// Controls a chat. Every call returns at once, and works while the link is down too.
#[derive(Clone)]
pub struct Chat {
    commands: mpsc::UnboundedSender<Command>,
}

/// Ends when the chat has closed. The chat makes no progress unless this is read.
pub type ChatEvents = mpsc::Receiver<ChatEvent>;

#[derive(Clone, Debug)]
pub enum Target {
    /// A new chat, in the first of these sessions that is free.
    New(Siblings),
    /// A chat that the gateway has. With `history`, its past events come before it is opened.
    /// It is synced only if its session holds a copy of this project.
    Existing { session: SessionId, chat: ChatId, history: bool },
}

#[derive(Clone, Debug, Default)]
pub struct ChatOptions {
    /// Each that is given replaces the chat's own.
    pub model: Option<Model>,
    pub mode: Option<Mode>,
    pub effort: Option<String>,
    /// Changes are held for the user to accept.
    pub review: bool,
    pub allow_hosts: Vec<String>,
    /// Ports of this machine that the sandbox may reach, beside those that are remembered.
    pub expose: Vec<u16>,
    /// Nobody can answer a permission request.
    pub unattended: bool,
    /// The face cannot show a [`Question`].
    pub no_forms: bool,
    /// An editor's, which come before those of the user's own settings.
    pub mcp_servers: Vec<acp::McpServer>,
    /// Many turns are expected, so the project is watched between them.
    pub long_lived: bool,
    /// The chat fails once the link has been down this long.
    pub give_up_after: Option<Duration>,
}

#[derive(Clone, Debug)]
pub enum Prompt {
    /// For the agent; or for the shell, if its text starts with `!`.
    Content(Vec<acp::ContentBlock>),
    /// A program with its arguments.
    Exec { command: Vec<String> },
}

impl Chat {
    /// Starts to connect. A prompt that is given at once travels with the first frames.
    pub fn open(
        http: Http,
        project: Project,
        target: Target,
        options: ChatOptions,
    ) -> Result<(Self, ChatEvents), Failure> {
        let (commands, inbox) = mpsc::unbounded_channel();
        let (outbox, events) = mpsc::channel(EVENT_BACKLOG);
        let local = local::Local::new(&options, outbox.clone(), commands.downgrade());
        let driver = driver::Driver::new(http, project, target, options, local, outbox)?;
        tokio::spawn(driver.run(inbox));
        Ok((Self { commands }, events))
    }

    /// Says that the user is about to give a prompt, so the project is uploaded and the agent
    /// started now. Only a user who has chosen to work on this project here may cause this.
    pub fn get_ready(&self) {
        self.send(Command::GetReady);
    }

    /// Runs a turn after those that were asked for before. It ends with [`ChatEvent::Finished`],
    /// unless the whole chat fails.
    pub fn prompt(&self, prompt: Prompt) -> TurnId {
        let turn = TurnId::random();
        self.prompt_as(turn.clone(), prompt);
        turn
    }

    /// The same with the caller's id. Of all prompts to a chat with one id, only the first runs.
    pub fn prompt_as(&self, turn: TurnId, prompt: Prompt) {
        self.send(Command::Prompt(turn, prompt));
    }

    /// Sends a message into the turn that runs, and the log's `Steered` then names `id`. If no turn
    /// takes it, it is queued as by [`Self::prompt_as`].
    pub fn steer(&self, id: TurnId, prompt: Prompt) {
        match prompt.reaches_agent() {
            true => self.send(Command::Steer(id, prompt)),
            false => self.prompt_as(id, prompt),
        }
    }

    /// The log's `Task` follows, once it has stopped.
    pub fn stop_task(&self, task: &str) {
        self.send(Command::Event(Event::StopTask(task.to_owned())));
    }

    /// Changes [`ChatOptions::review`]. Turning it on also holds the changes of earlier prompts
    /// that have not come back; turning it off frees none of those.
    pub fn set_review(&self, review: bool) {
        self.send(Command::SetReview(review));
    }

    /// Cancels the turn that runs, whoever started it. What it has changed still comes back.
    pub fn cancel(&self) {
        self.send(Command::Event(Event::Cancel));
    }

    /// Answers a [`ChatEvent::Permission`]. Without an option, the request is cancelled.
    pub fn answer(&self, request: &str, option: Option<acp::PermissionOptionId>) {
        self.reply(request, methods::choice(option.as_ref()));
    }

    /// Answers a plan with what is to change in it.
    pub fn revise_plan(&self, request: &str, revision: String) {
        let mut result = methods::choice(Some(&plan_option::REVISE.into()));
        result["_meta"] = to_meta(&Revision { revision }).into();
        self.reply(request, result);
    }

    /// Answers a [`ChatEvent::Question`].
    pub fn answer_question(&self, request: &str, action: acp::ElicitationAction) {
        self.reply(request, serde_json::json!(acp::CreateElicitationResponse::new(action)));
    }

    /// Sets `model`, `mode`, `effort` or an option of the agent, for the prompts that are given
    /// after this and none before. [`ChatEvent::OptionSet`] follows.
    pub fn set_option(&self, id: &str, value: &str) {
        let change = OptionChange { id: id.to_owned(), value: value.to_owned() };
        self.send(Command::Event(Event::SetOption(change)));
    }

    /// Answers [`PortEvent::Offered`](crate::streams::PortEvent). A yes is remembered for the project.
    pub fn answer_port(&self, port: u16, opens: bool) {
        self.send(Command::AnswerPort(port, opens));
    }

    /// Opens a port of the sandbox on this machine's loopback, or says again where it is open.
    pub fn forward(&self, port: u16, local_port: u16) {
        self.send(Command::Forward(port, local_port));
    }

    /// Leaves the chat, as dropping every handle does. A turn that runs goes on at the gateway.
    pub fn close(&self) {
        self.send(Command::Close);
    }

    fn reply(&self, request: &str, result: serde_json::Value) {
        self.send(Command::Event(Event::Answer(Answer { request: request.to_owned(), result })));
    }

    /// If the chat has ended, its events say why.
    fn send(&self, command: Command) {
        let _ = self.commands.send(command);
    }
}

impl Prompt {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Content(vec![acp::ContentBlock::Text(acp::TextContent::new(text))])
    }

    pub fn is_exec(&self) -> bool {
        matches!(self, Self::Exec { .. })
    }

    pub fn is_shell_command(&self) -> bool {
        matches!(self, Self::Content(blocks) if shell_command::in_prompt(blocks).is_some())
    }

    fn reaches_agent(&self) -> bool {
        !self.is_exec() && !self.is_shell_command()
    }
}

type Event = remote_llm_turns::client::Event<workspace::Queued, workspace::Outgoing>;

enum Command {
    Prompt(TurnId, Prompt),
    GetReady,
    Steer(TurnId, Prompt),
    Event(Event),
    SetReview(bool),
    AnswerLocal(String, LocalAnswer),
    AnswerPort(u16, bool),
    Forward(u16, u16),
    ShowSoFar(so_far::Reply<SoFar>),
    FetchSoFar(so_far::Reply<bool>),
    Close,
}
