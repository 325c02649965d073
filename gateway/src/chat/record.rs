//! What is stored of a chat beside its log.

use std::collections::BTreeMap;

use jiff::Timestamp;
use remote_llm_protocol::{ChatId, Failure, Mode, Model};
use remote_llm_storage::{Key, Listed, Record, Storage, Stored};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Place;

const MAX_NOTES_BYTES: usize = 128 << 10;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ChatRecord {
    /// Given at the first prompt. A chat without one, which only `exec` has used, is not listed.
    pub title: Option<String>,
    pub model: Option<Model>,
    pub mode: Mode,
    pub effort: Option<String>,
    /// The agent that holds the chat's context.
    pub agent: Option<AgentChat>,
    /// What that agent is told with the next prompt.
    pub notes: Vec<String>,
    /// The user's folder, as the agent was last told it.
    pub subfolder: String,
    /// The user's branch at the agent's last prompt.
    pub branch: Option<String>,
    /// What the user is told when the next turn starts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct AgentChat {
    pub name: String,
    /// The agent's own id of the chat. After a rewind it is empty, until one is opened at `place`.
    pub chat: String,
    pub place: Place,
    /// Its ACP `configOptions`.
    pub options: Vec<Value>,
    /// The user's choices among those that are not model, mode or effort.
    pub choices: BTreeMap<String, Value>,
}

pub struct StoredChat {
    pub id: ChatId,
    /// A chat that only `exec` has used has none.
    pub record: Option<ChatRecord>,
    pub active_at: Timestamp,
    pub log_bytes: u64,
}

/// The chats of a session, newest first.
pub async fn stored_chats(storage: &Storage, session: &Key) -> Result<Vec<StoredChat>, Failure> {
    let describe = |Listed { id, record, used_at, log_bytes }| StoredChat {
        id,
        record: ChatRecord::or_stand_in(record),
        active_at: Timestamp::try_from(used_at).unwrap_or_default(),
        log_bytes,
    };
    Ok(storage.list(&session.chats()).await?.into_iter().map(describe).collect())
}

impl Record for ChatRecord {
    const NAME: &str = "chat.json";
}

impl ChatRecord {
    /// A chat outlives damage to its record, since its log has what was said.
    pub(super) fn or_stand_in(stored: Stored<Self>) -> Option<Self> {
        let Stored::Damaged = stored else { return stored.whole() };
        let notice = "This chat's title and settings were lost to damage on the server's disk. \
                      Check its model and its mode.";
        Some(Self {
            title: Some("(its title and settings were damaged)".to_owned()),
            // It may have been read-only.
            mode: Mode::Ask,
            // No agent has this empty name, so the next one is given the latest messages.
            agent: Some(AgentChat::default()),
            notices: vec![notice.to_owned()],
            ..Self::default()
        })
    }

    /// The oldest notes give way if there are too many.
    pub fn add_note(&mut self, mut note: String) {
        note.truncate(note.floor_char_boundary(MAX_NOTES_BYTES));
        self.notes.push(note);
        while self.notes.iter().map(String::len).sum::<usize>() > MAX_NOTES_BYTES {
            self.notes.remove(0);
        }
    }
}
