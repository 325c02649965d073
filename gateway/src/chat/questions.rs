//! Permission requests and forms that wait for a user. They belong to the chat, so that every client
//! can be asked, and asked again after a reconnect.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use remote_llm_protocol::acp;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::{oneshot, watch};

const MAX_OPEN: usize = 64;
/// Their frames are kept in memory.
const MAX_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct Questions {
    /// By event number.
    open: Mutex<BTreeMap<u64, Question>>,
    /// The event number of the oldest.
    oldest: watch::Sender<Option<u64>>,
}

pub struct Question {
    /// The JSON-RPC id.
    pub id: String,
    pub frame: String,
    pub is_form: bool,
    /// Takes the result of a client's response.
    pub answer: oneshot::Sender<Value>,
}

impl Questions {
    pub fn add(&self, event: u64, question: Question) {
        self.change(|open| drop(open.insert(event, question)));
    }

    pub fn any_waits(&self) -> bool {
        self.oldest.borrow().is_some()
    }

    /// Follows the question that clients show first.
    pub fn watch_oldest(&self) -> watch::Receiver<Option<u64>> {
        self.oldest.subscribe()
    }

    pub fn has_room(&self) -> bool {
        let open = self.open.lock();
        open.len() < MAX_OPEN && open.values().map(|it| it.frame.len()).sum::<usize>() < MAX_BYTES
    }

    /// Whether the event is a question that is open, and that the client can show.
    pub fn is_open(&self, event: u64, takes_forms: bool) -> bool {
        self.open.lock().get(&event).is_some_and(|question| takes_forms || !question.is_form)
    }

    /// The frames of such questions among the events up to this one.
    pub fn open_until(&self, event: u64, takes_forms: bool) -> Vec<String> {
        let open = self.open.lock();
        let shown = open.range(..=event).filter(|(_, question)| takes_forms || !question.is_form);
        shown.map(|(_, question)| question.frame.clone()).collect()
    }

    /// Only the first answer counts. What has not the shape of an answer is none.
    pub fn answer(&self, id: &str, result: &Value) {
        let fits = |question: &Question| match question.is_form {
            true => acp::CreateElicitationResponse::deserialize(result).is_ok(),
            false => acp::RequestPermissionResponse::deserialize(result).is_ok(),
        };
        self.change(|open| {
            if let Some((_, question)) = open.extract_if(.., |_, it| it.id == id && fits(it)).next()
            {
                let _ = question.answer.send(result.clone());
            }
        });
    }

    /// Leaves every open question unanswered for good.
    pub fn close(&self) {
        self.change(BTreeMap::clear);
    }

    fn change(&self, change: impl FnOnce(&mut BTreeMap<u64, Question>)) {
        let mut open = self.open.lock();
        change(&mut open);
        let first = open.keys().next().copied();
        self.oldest.send_if_modified(|oldest| std::mem::replace(oldest, first) != first);
    }
}
