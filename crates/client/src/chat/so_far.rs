//! Shows and fetches what a turn has changed while it still runs.

use std::collections::HashMap;

use remote_llm_protocol::extension::AddressedOffer;
use remote_llm_protocol::files::Preview;
use remote_llm_protocol::{ChatId, Failure, SessionId};
use remote_llm_sync::writeback::FileDiff;
use remote_llm_turns::client::Wish;
use reqwest::{Method, RequestBuilder};
use serde::Serialize;
use tokio::sync::oneshot;
use ts_rs::TS;

use super::leftovers::Collector;
use super::{Chat, ChatEvent, Command};
use crate::{Http, transfer};

pub(super) type Reply<T> = oneshot::Sender<Result<T, Failure>>;

/// What the running turn has changed and this project has not had. Commits are not shown.
#[derive(Debug, Default, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct SoFar {
    /// Each counts as waiting. One that is too large to show has neither of its versions.
    pub files: Vec<FileDiff>,
    /// How many more have changed.
    pub left_out: usize,
}

/// Those who wait for a fetch.
#[derive(Default)]
pub(super) struct Wishes {
    last: Wish,
    /// How many change sets have come.
    arrived: usize,
    /// Each with that count at its start.
    open: HashMap<Wish, (usize, Reply<bool>)>,
}

impl Chat {
    /// Writes nothing, here or at the gateway. It is empty if no turn runs. The chat's events must
    /// be read meanwhile.
    pub fn changes_so_far(&self) -> impl Future<Output = Result<SoFar, Failure>> + use<> {
        self.ask(Command::ShowSoFar)
    }

    /// Brings the running turn's changes and commits here, and says whether there were any. They
    /// come as [`ChatEvent::Changes`], and the turn's end brings only the rest. The chat's events
    /// must be read meanwhile.
    pub fn fetch_so_far(&self) -> impl Future<Output = Result<bool, Failure>> + use<> {
        self.ask(Command::FetchSoFar)
    }

    fn ask<T>(
        &self,
        command: fn(Reply<T>) -> Command,
    ) -> impl Future<Output = Result<T, Failure>> + use<T> {
        let (reply, answer) = oneshot::channel();
        self.send(command(reply));
        async { answer.await.unwrap_or_else(|_| Err(Failure::other("the chat has ended"))) }
    }
}

impl Wishes {
    pub fn add(&mut self, reply: Reply<bool>) -> Wish {
        self.last += 1;
        self.open.insert(self.last, (self.arrived, reply));
        self.last
    }

    pub fn note(&mut self, event: &ChatEvent) {
        self.arrived += usize::from(matches!(event, ChatEvent::Changes { .. }));
    }

    pub fn answer(&mut self, wish: Wish, result: Result<(), Failure>) {
        if let Some((before, reply)) = self.open.remove(&wish) {
            let _ = reply.send(result.map(|()| self.arrived > before));
        }
    }
}

impl Collector {
    /// With `is_own`, the turn is that of this chat's last prompt.
    pub async fn collect_so_far(
        &self,
        session: &SessionId,
        chat: &ChatId,
        is_own: bool,
    ) -> Result<Vec<ChatEvent>, Failure> {
        let request = request(&self.http, Method::POST, session, chat);
        let AddressedOffer { offer, recipient, .. } = self.http.json_whenever(request).await?;
        if self.project.is_another(recipient.as_ref()) {
            return Err(for_another());
        }
        let hold = self.hold || self.project.awaits_review(session);
        if !is_own {
            // Unconfirmed, they keep a prompt from starting on a tree that was scanned without them.
            return Ok(ChatEvent::of_settled(self.sync.settle(session, offer, hold).await?, false));
        }
        let settled = self.sync.settle_so_far(session, offer, hold).await?;
        // The turn's end confirms them too.
        let _ = self.http.confirm(session, settled.confirmed.clone()).await;
        Ok(ChatEvent::of_settled(settled, false))
    }
}

pub(super) async fn show(http: Http, session: SessionId, chat: ChatId) -> Result<SoFar, Failure> {
    let Preview { changes, left_out, chunk } =
        http.json(request(&http, Method::GET, &session, &chat)).await?;
    let compare = move || {
        let unpacked = chunk.map(|chunk| transfer::unpack(&chunk.0)).transpose()?;
        let contents = unpacked.iter().flat_map(|it| it.contents()).collect();
        let mut room = 2 * Preview::MOST_BYTES as usize;
        // Any number of changes can name one content.
        let files = changes.iter().take(Preview::MOST_FILES).map(|change| {
            let shown = if room > 0 { &contents } else { &HashMap::new() };
            let file = FileDiff::of_change(change, shown);
            let versions = file.before.iter().chain(&file.after);
            room = room.saturating_sub(versions.map(|it| it.bytes.len()).sum());
            file
        });
        Ok(SoFar { files: files.collect(), left_out })
    };
    transfer::blocking(compare).await
}

pub(super) fn for_another() -> Failure {
    Failure::other("this turn's changes are for another client")
        .hint("fetch them in the chat that was opened first in the project's folder")
}

fn request(http: &Http, method: Method, session: &SessionId, chat: &ChatId) -> RequestBuilder {
    http.request(method, &format!("/v1/sessions/{session}/chats/{chat}/changes"))
}
