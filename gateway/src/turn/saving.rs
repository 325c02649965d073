//! What a turn saves to the object store. Its start is saved before anything runs, so no gateway
//! runs it again. Its end is saved before anybody sees it, so what is shown as done is never lost.

use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use remote_llm_protocol::extension::TurnEnd;
use remote_llm_protocol::{Failure, FailureKind};
use remote_llm_turns::session::Stop;
use tokio::sync::watch;
use tokio::time::sleep;

use super::relay::stopped;
use crate::session::{Session, Turn};

const INTERVAL: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_millis(500);
const UNTIL_NOTICE: Duration = Duration::from_secs(3);
/// For the last save of a turn that has been told to stop.
const GRACE: Duration = Duration::from_secs(5);

const NOTICE: &str = "The turn waits for the server's object store, which is slow or out of reach.";

pub struct Saving<'a> {
    pub session: &'a Arc<Session>,
    pub turn: &'a Turn,
    pub stop: watch::Receiver<Option<Stop>>,
}

impl Saving<'_> {
    pub async fn start(&self) -> Result<(), Stop> {
        let mut stop = self.stop.clone();
        tokio::select! {
            biased;
            _ = self.save_patiently(|| false) => Ok(()),
            stop = stopped(&mut stop, self.turn) => Err(stop),
        }
    }

    pub async fn meanwhile(&self) -> Infallible {
        let Self { session, turn, .. } = self;
        while session.saver.is_active() {
            sleep(INTERVAL).await;
            let noted = session.copy.note_unfinished().await.and(turn.chat.save().await);
            if let Err(failure) = noted {
                tracing::warn!(%failure, "could not store a running turn's edits");
            }
            // The saver logs a failure, and tries again.
            let _ = session.saver.save_chat(&session.id, &turn.chat.id).await;
        }
        pending().await
    }

    pub async fn end(&self, end: &TurnEnd) -> Result<(), Failure> {
        if !self.session.saver.is_active() {
            return Ok(());
        }
        self.turn.chat.save().await?;
        self.session.save().await?;
        self.turn.chat.store_ending(end.clone()).await?;
        let mut stop = self.stop.clone();
        let give_up = async {
            stopped(&mut stop, self.turn).await;
            sleep(GRACE).await;
        };
        let is_saved = tokio::select! {
            is_saved = self.save_patiently(|| self.stop.borrow().is_some()) => is_saved,
            () = give_up => false,
        };
        if is_saved {
            return Ok(());
        }
        let message = "the turn was stopped before the object store had saved it";
        Err(Failure::new(FailureKind::Interrupted, message)
            .hint("its edits are kept unless this server is lost; send a prompt to go on"))
    }

    /// Tries until it is saved, or until `may_give_up` holds after a failure.
    async fn save_patiently(&self, may_give_up: impl Fn() -> bool) -> bool {
        let Self { session, turn, .. } = self;
        let save = async {
            while session.saver.save_chat(&session.id, &turn.chat.id).await.is_err() {
                if may_give_up() {
                    return false;
                }
                sleep(RETRY).await;
            }
            true
        };
        let tell = async {
            sleep(UNTIL_NOTICE).await;
            turn.chat.notice(NOTICE);
            let _ = turn.chat.log.flush();
            pending().await
        };
        tokio::select! {
            biased;
            is_saved = save => is_saved,
            never = tell => never,
        }
    }
}
