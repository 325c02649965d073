//! Collects the changes that no running client has taken.

use std::collections::BTreeSet;

use remote_llm_protocol::extension::{AddressedOffer, Hello, OpenChat};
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
    pub async fn all(
        &self,
        mut offering: BTreeSet<SessionId>,
        claimed: Option<SessionId>,
    ) -> Vec<ChatEvent> {
        let open = self.project.open_turns();
        offering.retain(|session| open.iter().all(|(marked, _)| marked != session));
        let open = open.into_iter().map(|(session, chat)| (session, Some(chat)));
        let mut events = Vec::new();
        for (session, chat) in open.chain(offering.into_iter().map(|session| (session, None))) {
            let claim = self.project.claim(&session);
            if claimed.as_ref() != Some(&session) && !matches!(claim, Ok(Some(_))) {
                continue;
            }
            match self.one(&session, chat.as_ref(), true).await {
                Ok(collected) => events.extend(collected),
                Err(failure) => {
                    let failure = failure.context("cannot fetch the changes of an earlier turn");
                    events.push(ChatEvent::Warning(failure));
                }
            }
        }
        events
    }

    /// With a `chat`, also finds out whether its turn still runs.
    pub async fn one(
        &self,
        session: &SessionId,
        chat: Option<&ChatId>,
        earlier: bool,
    ) -> Result<Vec<ChatEvent>, Failure> {
        let mut socket = Socket::connect(&self.http, session).await?;
        let (project, label) = (self.project.key.clone(), self.project.name());
        socket.send(frames::initialize(&Hello { project, label, ephemeral: false }));
        // In this order, a turn that ends between the two answers counts as running.
        if let Some(chat) = chat {
            socket.send(frames::open_existing(chat, false, &OpenChat::default()));
        }
        socket.send(frames::ask_for_offer(self.sync.confirmed(session).await?));

        let (mut running, mut offer) = (chat.is_none().then_some(false), None);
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
        let mut events = Vec::new();
        let AddressedOffer { offer, recipient } = offer.unwrap_or_default();
        if !self.project.is_another(recipient.as_ref()) {
            let hold = self.hold || self.project.awaits_review(session);
            let settled = self.sync.settle(session, offer, hold).await?;
            socket.send(frames::confirm(settled.confirmed.clone()));
            events = ChatEvent::of_settled(settled, earlier);
        }
        socket.close().await;
        match (chat, running) {
            (Some(chat), Some(true)) => events.push(ChatEvent::StillRunning { chat: chat.clone() }),
            (Some(chat), _) => self.project.mark_settled(session, chat),
            (None, _) => {}
        }
        Ok(events)
    }
}
