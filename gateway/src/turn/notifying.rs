//! Tells a turn's user, wherever they are, that it asks or has ended.

use std::sync::Arc;
use std::time::Duration;

use remote_llm_notify::{Notice, Notifier, Occasion};
use remote_llm_protocol::acp::StopReason;
use remote_llm_protocol::extension::TurnEnd;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::session::{Session, Turn};

/// Whoever answers sooner is at a screen already.
const ANSWER_TIME: Duration = Duration::from_secs(5);

type Tell = Arc<dyn Fn(Occasion) + Send + Sync>;

/// It does nothing for a command, which its user has just typed.
pub struct Notifying(Option<(Tell, AbortOnDropHandle<()>)>);

impl Notifying {
    pub fn begin(notifier: &Notifier, session: &Session, turn: &Turn) -> Self {
        if !turn.is_for_agent() {
            return Self(None);
        }
        let (notifier, user) = (notifier.clone(), session.user.clone());
        let place =
            (session.record.lock().project_name(), session.id.clone(), turn.chat.id.clone());
        let tell: Tell = Arc::new(move |occasion| {
            let (project, session, chat) = place.clone();
            notifier.tell(user.clone(), Notice::Turn { occasion, project, session, chat });
        });
        let questions = follow_questions(turn.chat.questions.watch_oldest(), tell.clone());
        Self(Some((tell, AbortOnDropHandle::new(tokio::spawn(questions)))))
    }

    pub fn end(self, end: &TurnEnd) {
        let Some((tell, _questions)) = self.0 else { return };
        match (&end.failure, end.stop_reason) {
            (Some(_), _) => tell(Occasion::Failed),
            // The user has stopped it.
            (None, StopReason::Cancelled) => {}
            (None, _) => tell(Occasion::Ended),
        }
    }
}

async fn follow_questions(mut oldest: watch::Receiver<Option<u64>>, tell: Tell) {
    let mut told = None;
    loop {
        let is_new = |event: &Option<u64>| event.is_some() && *event != told;
        let Ok(asked) = oldest.wait_for(is_new).await.map(|event| *event) else { return };
        let answered = async { drop(oldest.wait_for(|event| *event != asked).await) };
        if tokio::time::timeout(ANSWER_TIME, answered).await.is_err() {
            tell(Occasion::Asks);
        }
        told = asked;
    }
}
