//! Collects changes that did not come with a reply of ours, by the route that serves any offer.

use std::collections::BTreeSet;

use remote_llm_protocol::extension::AddressedOffer;
use remote_llm_protocol::{ChatId, Failure, SessionId};

use super::ChatEvent;
use crate::transfer::ProjectSync;
use crate::{Http, Project};

pub struct Collector {
    pub http: Http,
    pub project: Project,
    pub sync: ProjectSync,
    pub hold: bool,
}

impl Collector {
    /// A session that another process uses is left to it. The caller has `claimed` one itself.
    pub async fn collect_all(
        &self,
        mut offering: BTreeSet<SessionId>,
        claimed: Option<&SessionId>,
    ) -> Vec<ChatEvent> {
        let open = self.project.open_turns();
        offering.retain(|session| open.iter().all(|(marked, _)| marked != session));
        let open = open.into_iter().map(|(session, chat)| (session, Some(chat)));
        let mut events = Vec::new();
        for (session, chat) in open.chain(offering.into_iter().map(|session| (session, None))) {
            let claim = self.project.claim(&session);
            if claimed != Some(&session) && !matches!(claim, Ok(Some(_))) {
                continue;
            }
            match self.collect(&session, chat.as_ref(), true).await {
                Ok(collected) => events.extend(collected),
                Err(failure) => {
                    let failure = failure.context("cannot fetch the changes of an earlier turn");
                    events.push(ChatEvent::Warning(failure));
                }
            }
        }
        events
    }

    /// With a `chat`, also settles its turn, or says that it still runs.
    pub async fn collect(
        &self,
        session: &SessionId,
        chat: Option<&ChatId>,
        earlier: bool,
    ) -> Result<Vec<ChatEvent>, Failure> {
        let AddressedOffer { offer, recipient, unfinished, .. } = self.http.offer(session).await?;
        let mut events = Vec::new();
        if !offer.is_empty() && !self.project.is_another(recipient.as_ref()) {
            let hold = self.hold || self.project.awaits_review(session);
            let settled = self.sync.settle(session, offer, hold).await?;
            // The next prompt confirms them too.
            let _ = self.http.confirm(session, settled.confirmed.clone()).await;
            events = ChatEvent::of_settled(settled, earlier);
        }
        match chat {
            Some(chat) if unfinished.contains(chat) => {
                events.push(ChatEvent::StillRunning { chat: chat.clone() });
            }
            Some(chat) => self.project.mark_settled(session, chat),
            None => {}
        }
        Ok(events)
    }
}
