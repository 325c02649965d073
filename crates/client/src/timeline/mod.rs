//! A chat's earlier prompts, and the ways back to one: rewind, fork and retry.
//!
//! These calls use HTTP and the project's own history, so they work beside an open [`crate::Chat`].
//! That hears of each change as any other client does, through the chat's log.

mod retry;

use remote_llm_protocol::rewind::{
    NewFork, NewRewind, PastPrompt, PastTurn, PastTurns, RewindScope, RewindUndone, TurnOutcome,
};
use remote_llm_protocol::{ChatId, Failure, FailureKind, SessionId, TurnId};
use remote_llm_sync::writeback::{Reason, Report, Restored, WriteBack};
use reqwest::{Method, RequestBuilder};
use serde::Serialize;
use ts_rs::TS;

pub use self::retry::{Attempt, Comparison};
use crate::{Http, Project, Target};

#[derive(Clone)]
pub struct Timeline {
    http: Http,
    project: Project,
    session: SessionId,
    chat: ChatId,
}

/// What a rewind, its undoing or the choice of a retry has done.
#[derive(Debug, Default, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct Rewound {
    /// The chat's turns have changed. The log tells how.
    pub chat: bool,
    /// The text of the prompt that was dropped first, for the user to edit.
    pub prompt: Option<String>,
    /// What was taken out of the project. A file with a reason stays as it is.
    pub undone: Vec<Report>,
    /// What was put into it.
    pub applied: Vec<Report>,
    /// Some of `undone` needs the user's consent, so nothing else was done. Call again with `force`.
    pub needs_force: bool,
}

/// A new chat in the same session.
#[derive(Debug, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct Forked {
    pub session: SessionId,
    pub chat: ChatId,
    /// The text of the prompt before which it ends, for the user to edit.
    pub prompt: Option<String>,
}

impl Timeline {
    pub fn new(http: Http, project: Project, session: SessionId, chat: ChatId) -> Self {
        Self { http, project, session, chat }
    }

    /// Oldest first.
    pub async fn prompts(&self) -> Result<Vec<PastPrompt>, Failure> {
        let (past, kept) = tokio::try_join!(self.past(), self.with_history(|it| it.kept_turns()))?;
        let describe = |(place, turn): (usize, &PastTurn)| {
            let cannot_rewind_files = numbers_of(&past.turns[place..], &kept).err();
            Some(PastPrompt { cannot_rewind_files, ..turn.prompt.clone()? })
        };
        Ok(past.turns.iter().enumerate().filter_map(describe).collect())
    }

    /// Goes back to just before a prompt. `force` is the consent that `undo --force` gives.
    pub async fn rewind(
        &self,
        before: &TurnId,
        scope: RewindScope,
        force: bool,
    ) -> Result<Rewound, Failure> {
        let prompt = self.outcome(before).await?.prompt;
        let rewind = NewRewind { before: before.clone(), scope, adopt: None };
        let rewound = self.take_back(rewind, force).await?;
        Ok(Rewound { prompt: rewound.chat.then_some(prompt), ..rewound })
    }

    /// Takes back the last rewind, or the choice of a retry. The dropped turns return only if the
    /// chat has not gone on since.
    pub async fn undo_rewind(&self) -> Result<Rewound, Failure> {
        let RewindUndone { chat } = self.http.json(self.request(Method::DELETE, "rewind")).await?;
        let id = self.chat.clone();
        let restored = self.with_history(move |history| history.undo_rewind(&id)).await?;
        if !chat && restored.is_none() {
            return Err(Failure::new(FailureKind::NotFound, "this chat has no rewind to undo")
                .hint("dropped prompts can return only until the next turn"));
        }
        let Restored { undone, applied } = restored.unwrap_or_default();
        Ok(Rewound { chat, undone, applied, ..Rewound::default() })
    }

    /// Makes a chat that has all of this one, or what came before a prompt. No file changes.
    pub async fn fork(&self, before: Option<&TurnId>) -> Result<Forked, Failure> {
        let prompt = match before {
            Some(turn) => Some(self.outcome(turn).await?.prompt),
            None => None,
        };
        let fork = NewFork { chat: ChatId::random(), before: before.cloned() };
        self.http.change(self.request(Method::POST, "forks").json(&fork)).await?;
        Ok(Forked { session: self.session.clone(), chat: fork.chat, prompt })
    }

    /// The files go first, so that a chat never loses turns whose files then cannot follow.
    async fn take_back(&self, mut rewind: NewRewind, force: bool) -> Result<Rewound, Failure> {
        let PastTurns { turns, is_busy } = self.past().await?;
        let since = &turns[place_of(&turns, &rewind.before)?..];
        if is_busy {
            let failure = Failure::new(FailureKind::Busy, "a turn is running");
            return Err(failure.hint("wait for it, or cancel it"));
        }
        let (chat, mut numbers, mut undone) = (self.chat.clone(), Vec::new(), Vec::new());
        if rewind.scope.has_files() {
            numbers = numbers_of(since, &self.with_history(|it| it.kept_turns()).await?)?;
            let (chat, numbers) = (chat.clone(), numbers.clone());
            undone = self.with_history(move |it| it.rewind(&chat, &numbers, force)).await?;
        }
        let needs_force =
            !force && undone.iter().flat_map(Report::reasons).any(Reason::needs_consent);
        if needs_force {
            (rewind.scope, rewind.adopt) = (RewindScope::Files, None);
        }
        self.http.change(self.request(Method::POST, "rewind").json(&rewind)).await?;
        match rewind.scope {
            RewindScope::Both => self.with_history(move |it| it.leave_untold(&numbers)).await?,
            RewindScope::Chat => self.with_history(move |it| it.forget_rewind(&chat)).await?,
            RewindScope::Files => {}
        }
        Ok(Rewound { chat: rewind.scope.has_chat(), undone, needs_force, ..Rewound::default() })
    }

    async fn past(&self) -> Result<PastTurns, Failure> {
        self.http.json(self.request(Method::GET, "turns")).await
    }

    async fn outcome(&self, turn: &TurnId) -> Result<TurnOutcome, Failure> {
        self.http.json(self.request(Method::GET, &format!("turns/{turn}"))).await
    }

    fn request(&self, method: Method, route: &str) -> RequestBuilder {
        let Self { session, chat, .. } = self;
        self.http.request(method, &format!("/v1/sessions/{session}/chats/{chat}/{route}"))
    }

    /// The project may have moved since the chat was opened.
    async fn with_history<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut WriteBack) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let project = self.project.clone();
        let done = tokio::task::spawn_blocking(move || {
            let project = project.followed()?;
            work(&mut WriteBack::open(&project.root, &project.state_directory)?)
        });
        done.await.map_err(|error| Failure::because("cannot use the project's history", &error))?
    }
}

impl Forked {
    /// Close the first chat before this one is opened, as they share their session.
    pub fn target(&self) -> Target {
        Target::Existing { session: self.session.clone(), chat: self.chat.clone(), history: true }
    }
}

fn place_of(turns: &[PastTurn], prompt: &TurnId) -> Result<usize, Failure> {
    let place = turns.iter().position(|it| it.turn == *prompt && it.prompt.is_some());
    place.ok_or_else(|| Failure::new(FailureKind::NotFound, "the chat has no such prompt"))
}

/// The change sets of these turns. With one missing, the rest would give files that never were.
fn numbers_of(turns: &[PastTurn], kept: &[(TurnId, u32)]) -> Result<Vec<u32>, Failure> {
    if turns.iter().any(|it| it.has_changes && kept.iter().all(|(turn, _)| *turn != it.turn)) {
        let message = "the changes since that prompt are no longer kept here, or never came here";
        return Err(Failure::new(FailureKind::NotFound, message)
            .hint("rewind only the chat; `remote-llm diff --list` shows the turns that are kept"));
    }
    let is_wanted = |(turn, _): &&(TurnId, u32)| turns.iter().any(|it| it.turn == *turn);
    Ok(kept.iter().filter(is_wanted).map(|(_, number)| *number).collect())
}
