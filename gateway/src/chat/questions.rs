//! Permission requests that wait for a user. They belong to the chat, so that every client can be
//! asked, and asked again after a reconnect.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use remote_llm_protocol::acp;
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
    pub options: Vec<acp::PermissionOption>,
    pub answer: oneshot::Sender<Option<acp::PermissionOption>>,
}

impl Questions {
    pub fn add(&self, event: u64, question: Question) {
        self.0.lock().insert(event, question);
    }

    pub fn has_room(&self) -> bool {
        let open = self.0.lock();
        open.len() < MAX_OPEN && open.values().map(|it| it.frame.len()).sum::<usize>() < MAX_BYTES
    }

    pub fn is_open(&self, event: u64) -> bool {
        self.0.lock().contains_key(&event)
    }

    /// The frames of the open questions among the events up to this one.
    pub fn open_until(&self, event: u64) -> Vec<String> {
        self.0.lock().range(..=event).map(|(_, question)| question.frame.clone()).collect()
    }

    /// Only the first answer counts. One that names no option of the question is a refusal.
    pub fn answer(&self, id: &str, chosen: Option<&acp::PermissionOptionId>) {
        let Some((_, question)) = self.0.lock().extract_if(.., |_, it| it.id == id).next() else {
            return;
        };
        let chosen = question.options.into_iter().find(|option| Some(&option.option_id) == chosen);
        let _ = question.answer.send(chosen);
    }

    /// Leaves every open question unanswered for good.
    pub fn close(&self) {
        self.0.lock().clear();
    }
}
