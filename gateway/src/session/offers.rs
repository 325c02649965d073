//! Keeps a session's changes for the folder that they were made for. Two folders share a session
//! after a client's state has been copied, or a repository cloned again.

use std::sync::Arc;

use remote_llm_protocol::extension::{AddressedOffer, Event, Recipient, TurnRequest};
use remote_llm_protocol::files::{ChangeSummary, Confirmed};
use remote_llm_protocol::http::{SessionInfo, Waiting};
use remote_llm_protocol::{Failure, FailureKind, ProjectKey, TurnId};
use remote_llm_store::UserId;

use super::{Session, Sessions};
use crate::chat::Chat;

impl Session {
    /// Adds what the turn has changed so far to the offer, and announces that in the chat's log.
    pub async fn offer_changes(
        &self,
        chat: &Chat,
        turn: &TurnId,
    ) -> Result<Option<ChangeSummary>, Failure> {
        let changes = self.copy.capture(Some((&chat.id, turn))).await?;
        if let Some(summary) = changes.clone() {
            let keep = async { chat.add_changes(turn, self.copy.newest_set().await?).await };
            // This costs only the turn's diff on the user's page.
            if let Err(failure) = keep.await {
                tracing::warn!(%failure, "could not keep the list of a turn's changes");
            }
            chat.log.push_event(&Event::ChangesOffered(summary));
        }
        Ok(changes)
    }

    pub async fn offer(&self) -> Result<AddressedOffer, Failure> {
        // In this order, a turn that ends between the two counts as unfinished.
        let unfinished = self.status().turns.iter().map(|turn| turn.chat.id.clone()).collect();
        let offer = self.copy.offer().await?;
        let (recipient, has_tasks) =
            (self.record.lock().recipient.clone(), self.status().has_tasks);
        Ok(AddressedOffer { offer, recipient, unfinished, has_tasks })
    }

    /// Gives what is still offered.
    pub async fn confirm(
        self: &Arc<Self>,
        confirmed: &Confirmed,
    ) -> Result<AddressedOffer, Failure> {
        let before = self.copy.waiting().await;
        self.copy.confirm(confirmed).await?;
        if self.copy.waiting().await != before {
            self.publish();
        }
        self.offer().await
    }

    pub async fn waiting(&self) -> Option<Waiting> {
        let waiting = self.copy.waiting().await?;
        Some(Waiting { recipient: self.record.lock().recipient.clone(), ..waiting })
    }

    /// Whether the turn is from another folder than the last. It is refused if changes wait.
    pub async fn changes_hands(&self, request: &TurnRequest) -> Result<bool, Failure> {
        let last = self.record.lock().recipient.clone();
        match (&request.sync, &request.recipient, last) {
            (Some(sync), Some(next), Some(last)) if next.folder != last.folder => {
                self.copy.confirm(&sync.confirmed).await?;
                self.check_nothing_waits().await.map(|()| true)
            }
            _ => Ok(false),
        }
    }

    /// What the last folder's processes wrote is still its own. None of them may run any more.
    pub async fn hand_over(&self) -> Result<(), Failure> {
        self.copy.capture(None).await?;
        self.check_nothing_waits().await
    }

    /// Notes whose tree the copy has just been brought to.
    pub async fn follow(self: &Arc<Self>, recipient: Option<Recipient>) -> Result<(), Failure> {
        if self.record.lock().recipient == recipient {
            return Ok(());
        }
        self.record.lock().recipient = recipient;
        self.save().await
    }

    /// A client moves a new chat on to a sibling, as it does from any busy session.
    async fn check_nothing_waits(&self) -> Result<(), Failure> {
        if self.copy.waiting().await.is_none() {
            return Ok(());
        }
        let message = "changes in this chat's session wait for another folder or machine";
        Err(Failure::new(FailureKind::Busy, message).hint(format!(
            "let any run there collect them, or move them here with `remote-llm fetch --take {}`",
            self.id
        )))
    }
}

impl Sessions {
    /// The project's sessions whose changes a client should collect.
    pub async fn offering(
        &self,
        user: &UserId,
        project: &ProjectKey,
    ) -> Result<Vec<SessionInfo>, Failure> {
        let sessions = self.store.sessions(Some(user)).await?.into_iter();
        let sessions = sessions.filter(|session| !session.is_job).map(|session| session.info);
        Ok(sessions
            .filter(|it| it.waiting.is_some() && it.project.as_ref() == Some(project))
            .collect())
    }
}
