//! Permission requests and forms that wait for a user. They belong to the chat, so that every client
//! can be asked, and asked again after a reconnect.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use remote_llm_protocol::acp;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::oneshot;

const MAX_OPEN: usize = 64;
/// Their frames are kept in memory.
const MAX_BYTES: usize = 16 << 20;

/// By event number.
#[derive(Default)]
pub struct Questions(Mutex<BTreeMap<u64, Question>>);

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
        self.0.lock().insert(event, question);
    }

    pub fn has_room(&self) -> bool {
        let open = self.0.lock();
        open.len() < MAX_OPEN && open.values().map(|it| it.frame.len()).sum::<usize>() < MAX_BYTES
    }

    /// Whether the event is a question that is open, and that the client can show.
    pub fn is_open(&self, event: u64, takes_forms: bool) -> bool {
        self.0.lock().get(&event).is_some_and(|question| takes_forms || !question.is_form)
    }

    /// The frames of such questions among the events up to this one.
    pub fn open_until(&self, event: u64, takes_forms: bool) -> Vec<String> {
        let open = self.0.lock();
        let shown = open.range(..=event).filter(|(_, question)| takes_forms || !question.is_form);
        shown.map(|(_, question)| question.frame.clone()).collect()
    }

    /// Only the first answer counts. What has not the shape of an answer is none.
    pub fn answer(&self, id: &str, result: &Value) {
        let fits = |question: &Question| match question.is_form {
            true => acp::CreateElicitationResponse::deserialize(result).is_ok(),
            false => acp::RequestPermissionResponse::deserialize(result).is_ok(),
        };
        let mut open = self.0.lock();
        if let Some((_, question)) = open.extract_if(.., |_, it| it.id == id && fits(it)).next() {
            let _ = question.answer.send(result.clone());
        }
    }

    /// Leaves every open question unanswered for good.
    pub fn close(&self) {
        self.0.lock().clear();
    }
}
