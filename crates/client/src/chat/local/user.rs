//! The person at this machine, as the chat's face shows them things and takes their answers.

use std::collections::HashMap;

use parking_lot::Mutex;
use remote_llm_protocol::{Failure, random_hex};
use tokio::sync::{mpsc, oneshot};

use super::{LocalAnswer, LocalEvent};
use crate::ChatEvent;

pub struct User {
    /// Nobody can be asked.
    pub is_away: bool,
    events: mpsc::Sender<ChatEvent>,
    questions: Mutex<HashMap<String, oneshot::Sender<LocalAnswer>>>,
}

impl User {
    pub fn new(events: mpsc::Sender<ChatEvent>, is_away: bool) -> Self {
        Self { is_away, events, questions: Mutex::default() }
    }

    /// `None` if the question is `withdrawn` first. Its id never leaves this machine.
    pub async fn ask(
        &self,
        question: impl FnOnce(String) -> LocalEvent,
        withdrawn: impl Future<Output = ()>,
    ) -> Option<LocalAnswer> {
        let (id, (answer, answered)) = (new_id(), oneshot::channel());
        self.questions.lock().insert(id.clone(), answer);
        self.show(question(id.clone())).await;
        let answer = tokio::select! {
            biased;
            () = withdrawn => None,
            answer = answered => answer.ok(),
        };
        self.questions.lock().remove(&id);
        self.show(LocalEvent::Settled { id }).await;
        answer
    }

    pub fn answer(&self, id: &str, answer: LocalAnswer) {
        if let Some(question) = self.questions.lock().remove(id) {
            let _ = question.send(answer);
        }
    }

    pub async fn show(&self, event: LocalEvent) {
        let _ = self.events.send(ChatEvent::Local(event)).await;
    }

    /// For what may be dropped when the face is behind.
    pub fn show_if_possible(&self, event: LocalEvent) {
        let _ = self.events.try_send(ChatEvent::Local(event));
    }

    pub async fn warn(&self, failure: Failure) {
        let _ = self.events.send(ChatEvent::Warning(failure)).await;
    }
}

pub fn new_id() -> String {
    format!("local-{}", random_hex::<12>())
}
