//! What the agent may have done on this machine: a command that the user allows each time, and calls
//! of the MCP servers that they have allowed for the project.
//!
//! The gateway only asks. What is shown, what is allowed and what runs are all decided here.

mod command;
mod event;
mod process;
mod requests;
mod servers;
mod user;

use std::sync::Arc;

use remote_llm_protocol::Failure;
use remote_llm_protocol::extension::Event as LogEvent;
use remote_llm_protocol::local::LocalServer;
use tokio::sync::{Notify, mpsc};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

pub use self::event::{LocalAnswer, LocalEvent};
pub use self::requests::Place;
use self::servers::Servers;
pub use self::servers::{ServerDecision, ServerDecisions};
use self::user::User;
use super::{Chat, ChatEvent, ChatOptions, Command, Event};

/// One chat's use of this machine.
pub struct Local {
    shared: Arc<Shared>,
    /// Ends the questions and the work of the present turn.
    over: CancellationToken,
    /// Of the task that serves that turn, once there is one.
    bell: Option<Arc<Notify>>,
    tasks: JoinSet<()>,
}

pub struct Shared {
    user: User,
    /// An editor's setting can answer a permission request, so a command is asked about by form.
    asks_for_commands: bool,
    servers: Servers,
    one_command: tokio::sync::Mutex<()>,
    /// The chat still ends with the last of its face's handles.
    commands: mpsc::WeakUnboundedSender<Command>,
}

impl Chat {
    /// Answers a question of a [`ChatEvent::Local`].
    pub fn answer_local(&self, id: &str, answer: LocalAnswer) {
        self.send(Command::AnswerLocal(id.to_owned(), answer));
    }
}

impl Local {
    pub(super) fn new(
        options: &ChatOptions,
        events: mpsc::Sender<ChatEvent>,
        commands: mpsc::WeakUnboundedSender<Command>,
    ) -> Self {
        let shared = Arc::new(Shared {
            user: User::new(events, options.unattended),
            asks_for_commands: !options.unattended && !options.no_forms,
            servers: Servers::new(options.mcp_servers.clone()),
            one_command: tokio::sync::Mutex::default(),
            commands,
        });
        Self { shared, over: CancellationToken::new(), bell: None, tasks: JoinSet::new() }
    }

    /// For a prompt. The first one starts the servers, and asks about those that are new if it `may_ask`.
    pub fn servers(
        &self,
        place: Place,
        may_ask: bool,
    ) -> impl Future<Output = Vec<LocalServer>> + use<> {
        let (shared, over) = (self.shared.clone(), self.over.clone());
        async move { shared.servers.offer(&shared.user, &place, may_ask, &over).await }
    }

    /// Hears all that the chat's state does. Until the chat `was_opened`, its events are the past.
    pub(super) fn follow(
        &mut self,
        event: &Event,
        was_opened: bool,
        place: impl Fn() -> Option<Place>,
    ) {
        let has_news = match event {
            Event::Cancel | Event::Logged(LogEvent::TurnEnded(_)) => return self.stop(),
            Event::Logged(LogEvent::LocalRequests { .. }) => was_opened,
            // After a crash of the gateway, the turn may have no end.
            Event::Opened(opened, _) => {
                opened.running.is_some() && !was_opened || self.bell.is_some()
            }
            _ => false,
        };
        if let Some(place) = has_news.then(place).flatten() {
            self.look(place);
        }
    }

    fn look(&mut self, place: Place) {
        if let Some(bell) = &self.bell {
            return bell.notify_one();
        }
        let bell = self.bell.insert(Arc::default()).clone();
        while self.tasks.try_join_next().is_some() {}
        self.tasks.spawn(requests::serve(self.shared.clone(), place, bell, self.over.clone()));
    }

    pub fn answer(&self, id: &str, answer: LocalAnswer) {
        self.shared.user.answer(id, answer);
    }

    /// Takes the questions back and ends what runs, with no word from the gateway.
    fn stop(&mut self) {
        std::mem::take(&mut self.over).cancel();
        self.bell = None;
    }

    /// Returns when no command runs any more, or the face no longer reads what they say.
    pub async fn close(mut self) {
        self.stop();
        let patience = std::time::Duration::from_secs(3);
        let _ = tokio::time::timeout(patience, self.tasks.join_all()).await;
    }
}

impl Shared {
    async fn fetch_so_far(&self) -> Result<bool, Failure> {
        let commands =
            self.commands.upgrade().ok_or_else(|| Failure::other("the chat has ended"))?;
        let fetch = Chat { commands }.fetch_so_far();
        fetch.await
    }
}
