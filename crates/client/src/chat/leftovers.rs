//! Collects the changes of turns whose client went away.

use remote_llm_protocol::extension::{Hello, OpenChat};
use remote_llm_protocol::{ChatId, Failure, FailureKind, SessionId};

use super::ChatEvent;
use super::frames::{self, Incoming};
use crate::socket::{Heartbeat, Socket};
use crate::transfer::ProjectSync;
use crate::{Http, Project};

pub struct Leftovers {
    pub http: Http,
    pub project: Project,
    pub sync: ProjectSync,
    pub hold: bool,
}

impl Leftovers {
    /// A session that another process uses is left to it. The caller has `claimed` one itself.
    pub async fn all(&self, claimed: Option<SessionId>) -> Vec<ChatEvent> {
        let mut events = Vec::new();
        for (session, chat) in self.project.open_turns() {
            let claim = self.project.claim(&session);
            if claimed.as_ref() != Some(&session) && !matches!(claim, Ok(Some(_))) {
                continue;
            }
            match self.one(&session, &chat, true).await {
                Ok(collected) => events.extend(collected),
                Err(failure) => {
                    let failure = failure.context("cannot fetch the changes of an earlier turn");
                    events.push(ChatEvent::Warning(failure));
                }
            }
        }
        events
    }

    pub async fn one(
        &self,
        session: &SessionId,
        chat: &ChatId,
        earlier: bool,
    ) -> Result<Vec<ChatEvent>, Failure> {
        let mut socket = Socket::connect(&self.http, session).await?;
        let (project, label) = (self.project.key.clone(), self.project.name());
        socket.send(frames::initialize(&Hello { project, label, ephemeral: false }));
        // In this order, a turn that ends between the two answers counts as running.
        socket.send(frames::open_existing(chat, false, &OpenChat::default()));
        socket.send(frames::ask_for_offer(self.sync.confirmed(session).await?));

        let (mut running, mut offer) = (None, None);
        while running.is_none() || offer.is_none() {
            match frames::read(&socket.next(Heartbeat::ERRAND).await?)? {
                Incoming::Welcome(welcome) => drop(welcome?),
                Incoming::Opened(Err(failure)) if failure.kind == FailureKind::NotFound => {
                    running = Some(false);
                }
                Incoming::Opened(opened) => running = Some(opened?.0.running.is_some()),
                Incoming::Offer(answer) => offer = Some(answer?),
                _ => {}
            }
        }
        let hold = self.hold || self.project.awaits_review(session);
        let settled = self.sync.settle(session, offer.unwrap_or_default(), hold).await?;
        socket.send(frames::confirm(settled.confirmed.clone()));
        socket.close().await;
        let mut events = ChatEvent::of_settled(settled, earlier);
        match running {
            Some(true) => events.push(ChatEvent::StillRunning { chat: chat.clone() }),
            _ => self.project.mark_settled(session, chat),
        }
        Ok(events)
    }
}
