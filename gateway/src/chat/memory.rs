//! What a chat's agent knows at one moment, and how a later agent comes to know just that.

use remote_llm_agents::{Agent, Bookmark, OwnChat};
use remote_llm_protocol::{Failure, SessionId, TurnId};
use remote_llm_storage::{Key, Record, blocking};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{AgentChat, Chat, ChatRecord};

/// Where an agent's own chat has come to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Place {
    /// The agent has not said, so it cannot go back there.
    #[default]
    Unknown,
    Start,
    At {
        bookmark: Bookmark,
        /// The turn whose end it is, if later ones may have ended without a bookmark.
        turn: Option<TurnId>,
    },
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Memory {
    pub agent: String,
    pub place: Place,
    /// What the agent was still to be told, as in [`ChatRecord`].
    pub notes: Vec<String>,
    pub subfolder: String,
    pub branch: Option<String>,
}

/// What a prompt started from.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PromptRecord {
    pub memory: Memory,
    /// The checkpoint of the copy.
    pub files: Option<String>,
    pub subfolder: String,
    pub allow_hosts: Vec<String>,
    /// The jobs that have tried it again.
    pub retries: Vec<SessionId>,
}

impl Record for PromptRecord {
    const NAME: &str = "prompt.json";
}

impl Chat {
    /// No turn may be running.
    pub async fn memory(&self) -> Result<Memory, Failure> {
        let ChatRecord { agent, notes, subfolder, branch, .. } = self.record.lock().clone();
        let AgentChat { name, chat, place, .. } = agent.unwrap_or_default();
        let directory = self.agent_directory();
        let find = move || Bookmark::in_history(&directory, &chat);
        let found = blocking("keep the chat's history", find).await?;
        let place = found.map_or(place, |bookmark| Place::At { bookmark, turn: None });
        Ok(Memory { agent: name, place, notes, subfolder, branch })
    }

    /// An empty one if it was never stored, or is damaged.
    pub async fn prompt_record(&self, turn: &TurnId) -> Result<PromptRecord, Failure> {
        Ok(self.storage.read(&self.key_of(turn)).await?.whole().unwrap_or_default())
    }

    pub async fn save_prompt_record(
        &self,
        turn: &TurnId,
        record: &PromptRecord,
    ) -> Result<(), Failure> {
        self.storage.write(&self.key_of(turn), record).await
    }

    /// Takes in a `cursor_update`.
    pub fn note_cursor(&self, update: &Value) {
        let Some((turn, _)) = self.open_turn() else { return };
        if let Some(agent) = self.record.lock().agent.as_mut().filter(|it| !it.is_rewound())
            && let Some(bookmark) = Bookmark::in_update(&agent.chat, update)
        {
            agent.place = Place::At { bookmark, turn: Some(turn) };
        }
    }

    /// False once the chat has been rewound, as the agent then knows too much.
    pub fn is_held_by(&self, agent: &Agent) -> bool {
        self.record.lock().agent.as_ref().is_some_and(|it| it.chat == agent.chat)
    }

    pub fn agent_directory(&self) -> std::path::PathBuf {
        self.directory.join("agent")
    }

    pub(super) fn key_of(&self, turn: &TurnId) -> Key {
        self.key.child("prompts").child(turn.as_str())
    }
}

impl ChatRecord {
    /// The next agent to start opens a new chat of its own at the memory's place.
    pub fn go_back_to(&mut self, memory: Memory) {
        let Memory { agent: name, place, notes, subfolder, branch } = memory;
        let same = self.agent.take().filter(|agent| agent.name == name).unwrap_or_default();
        self.agent = Some(AgentChat { name, chat: String::new(), place, ..same });
        (self.notes, self.subfolder, self.branch) = (notes, subfolder, branch);
    }
}

impl AgentChat {
    pub fn own_chat(&self) -> OwnChat {
        match &self.place {
            _ if !self.is_rewound() => OwnChat::Existing(self.chat.clone()),
            Place::At { bookmark, .. } => OwnChat::From(bookmark.clone()),
            Place::Start | Place::Unknown => OwnChat::New,
        }
    }

    fn is_rewound(&self) -> bool {
        self.chat.is_empty()
    }
}
