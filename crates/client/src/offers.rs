//! Whose the changes are that wait at the gateway, and fetching them on request.

use std::fs;
use std::path::PathBuf;

use remote_llm_protocol::extension::{AddressedOffer, Confirm, Recipient};
use remote_llm_protocol::files::{Confirmed, Offer};
use remote_llm_protocol::http::{SessionInfo, Waiting};
use remote_llm_protocol::{Failure, FailureKind, SessionId};
use reqwest::Method;
use serde::Serialize;

use crate::retry::Retry;
use crate::state::create_private_directory;
use crate::transfer::Settled;
use crate::{ChatEvent, Http, Project};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Whose {
    /// This folder's. Any run collects them.
    Here,
    /// Of one of this project's jobs.
    Job,
    /// Another folder's or machine's.
    Elsewhere,
}

/// Changes that a session offers, and that this folder has not had.
#[derive(Clone, Debug, Serialize)]
pub struct Offered {
    pub whose: Whose,
    pub session: SessionId,
    pub label: String,
    pub files: usize,
}

impl Project {
    /// What these sessions offer, the nearest to this folder first.
    pub fn offered(&self, sessions: &[SessionInfo]) -> Vec<Offered> {
        let describe = |session: &SessionInfo| {
            let is_fetched = |waiting: &Waiting| {
                fs::read(self.receipt(&session.id))
                    .is_ok_and(|last| last == waiting.last.as_bytes())
            };
            let waiting = session.waiting.as_ref().filter(|waiting| !is_fetched(waiting))?;
            let whose = match self.is_copied_to(&session.id) {
                true if !self.is_another(waiting.recipient.as_ref()) => Whose::Here,
                false if session.project.as_ref() == Some(&self.key) => Whose::Job,
                _ => Whose::Elsewhere,
            };
            let (session, label) = (session.id.clone(), session.label.clone());
            Some(Offered { whose, session, label, files: waiting.files })
        };
        let mut offered: Vec<_> = sessions.iter().filter_map(describe).collect();
        offered.sort_by_key(|it| (it.whose, !it.label.starts_with(&self.name())));
        offered
    }

    /// Brings here what any session offers. Changes that are not this folder's stay offered to
    /// their own, unless they are `taken`.
    pub async fn fetch(
        &self,
        http: &Http,
        session: &SessionId,
        hold: bool,
        taken: bool,
    ) -> Result<Vec<ChatEvent>, Failure> {
        self.check_syncable()?;
        let claim = self.is_copied_to(session).then(|| self.claim(session)).transpose()?;
        if matches!(claim, Some(None)) {
            let message = format!("a chat or command here is using the session {session}");
            return Err(Failure::new(FailureKind::Busy, message).hint("end it first"));
        }
        let AddressedOffer { offer, recipient, .. } = http.offer(session).await?;
        let Some(waiting) = Waiting::of(&offer) else { return Ok(Vec::new()) };
        let settled = self.settle(http, session, offer, hold).await?;
        if taken || claim.is_some() && !self.is_another(recipient.as_ref()) {
            http.confirm(session, settled.confirmed.clone()).await?;
            self.mark_all_settled(session);
        } else {
            // What sync remembers would confirm them with the next prompt.
            self.sync(http).forget(session).await?;
            create_private_directory(&self.turns())?;
            self.state.replace(&self.receipt(session), waiting.last.as_bytes())?;
        }
        Ok(ChatEvent::of_settled(settled, false))
    }

    /// For work that has no socket.
    pub(crate) async fn settle(
        &self,
        http: &Http,
        session: &SessionId,
        offer: Offer,
        hold: bool,
    ) -> Result<Settled, Failure> {
        let (sync, hold) = (self.sync(http), hold || self.awaits_review(session));
        Retry::alone().run(|| sync.settle(session, offer.clone(), hold)).await
    }

    /// A session that no folder has named itself to is for whichever asks.
    pub(crate) fn is_another(&self, recipient: Option<&Recipient>) -> bool {
        recipient.is_some_and(|recipient| recipient.folder != self.mark)
    }

    /// Whether the session was last seen keeping changes for another folder, and so takes no turn.
    pub(crate) fn is_kept_for_another(&self, session: &SessionId) -> bool {
        self.receipt(session).exists()
    }

    /// Forgets that of the sessions which are no longer `offering` any.
    pub(crate) fn drop_receipts(&self, sessions: &[SessionId], offering: &[SessionInfo]) {
        for session in sessions.iter().filter(|id| offering.iter().all(|it| it.id != **id)) {
            let _ = fs::remove_file(self.receipt(session));
        }
    }

    /// Names the last change set that was brought here and left on offer.
    fn receipt(&self, session: &SessionId) -> PathBuf {
        self.turns().join(format!("{session}.fetched"))
    }
}

impl Http {
    pub(crate) async fn offer(&self, session: &SessionId) -> Result<AddressedOffer, Failure> {
        self.json(self.request(Method::GET, &format!("/v1/sessions/{session}/offer"))).await
    }

    pub(crate) async fn confirm(
        &self,
        session: &SessionId,
        confirmed: Confirmed,
    ) -> Result<(), Failure> {
        let request = self.request(Method::POST, &format!("/v1/sessions/{session}/offer"));
        self.change(request.json(&Confirm { confirmed })).await
    }
}
