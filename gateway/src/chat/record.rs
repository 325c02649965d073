//! What is stored of a chat beside its log.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use remote_llm_protocol::{Mode, Model};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::disk;

const FILE: &str = "chat.json";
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
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct AgentChat {
    pub name: String,
    /// The agent's own id of the chat.
    pub chat: String,
    /// Its ACP `configOptions`.
    pub options: Vec<Value>,
    /// The user's choices among those that are not model, mode or effort.
    pub choices: BTreeMap<String, Value>,
}

impl ChatRecord {
    pub fn read(directory: &Path) -> io::Result<Option<Self>> {
        disk::read_record(&directory.join(FILE))
    }

    pub(super) fn write(&self, directory: &Path) -> io::Result<()> {
        disk::write_record(&directory.join(FILE), self)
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
