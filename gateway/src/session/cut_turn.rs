//! Ends a turn that could not end itself, because the server died or the turn's code panicked.

use jiff::Timestamp;
use remote_llm_protocol::extension::TurnEnd;
use remote_llm_protocol::{Failure, FailureKind, Usage, acp};
use remote_llm_store::Store;
use remote_llm_sync::copy::is_to_be_rebuilt;
use remote_llm_turns::session::interrupted;

use super::Session;
use crate::chat::Chat;

const LEDGER_PAGE: usize = 500;

impl Session {
    /// For a turn that is open when the session is loaded.
    pub(super) fn cause_of_cut(&self) -> Failure {
        if !is_to_be_rebuilt(&self.directory) {
            return interrupted();
        }
        let message = "the turn was interrupted because its server was lost";
        Failure::new(FailureKind::Interrupted, message).hint(
            "the edits that had been saved are kept, and its last ones may be missing; send a \
             prompt to go on",
        )
    }

    /// Captures the edits of the chat's open turn, if it has one, and logs its end. Nothing of
    /// that turn may still run.
    pub async fn end_cut_turn(
        &self,
        store: &Store,
        chat: &Chat,
        failure: Failure,
    ) -> Result<(), Failure> {
        let Some((turn, started_at)) = chat.open_turn() else { return Ok(()) };
        let changes = self.offer_changes(chat, &turn).await.unwrap_or_else(|failure| {
            tracing::warn!(%failure, "could not read a cut turn's edits; the next turn will try");
            None
        });
        let spent = self.spent_since(store, started_at).await.unwrap_or_else(|failure| {
            tracing::warn!(%failure, "could not read what a cut turn spent");
            Usage::default()
        });
        chat.end_turn(TurnEnd {
            changes,
            turn,
            at: Timestamp::now(),
            stop_reason: acp::StopReason::Cancelled,
            failure: Some(failure),
            exit_code: None,
            open_tasks: Vec::new(),
            // A call that was cut with the turn may not be in the ledger yet.
            usage: Usage { estimated: true, ..spent },
        })?;
        // Else another chat's turn could save its own mark while this one is saved as open.
        self.saver.add_to_next_commit(&self.id, &chat.id);
        Ok(())
    }

    /// A session runs one turn at a time, so its calls since a turn's start are that turn's.
    async fn spent_since(&self, store: &Store, start: Timestamp) -> Result<Usage, Failure> {
        let (mut spent, mut before) = (Usage::default(), None);
        loop {
            let page = store.ledger(Some(&self.user), before, LEDGER_PAGE).await?;
            for row in page.items.iter().filter(|row| row.session == self.id && row.at >= start) {
                spent += row.usage;
            }
            before = page.next.and_then(|next| next.parse().ok());
            if before.is_none() || page.items.last().is_none_or(|row| row.at < start) {
                return Ok(spent);
            }
        }
    }
}
