//! One conversation: its settings, its log and the questions that wait for its user.

pub mod lines;
pub mod local;
pub mod log;
pub mod options;
pub mod outline;
pub mod questions;
pub mod recap;

mod changes;
mod memory;
mod record;
mod table;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use remote_llm_protocol::conversation::{Task, TaskState};
use remote_llm_protocol::extension::{Event, TurnEnd};
use remote_llm_protocol::{ChatId, Failure, Mode, Model, TurnId, acp};
use remote_llm_storage::atomic::Flush;
use remote_llm_storage::{Key, Record, Storage, Stored};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::{Notify, watch};

pub use self::changes::TurnChanges;
use self::log::{EventLog, Kind};
pub use self::memory::{Memory, Place, PromptRecord};
pub use self::record::{AgentChat, ChatRecord, StoredChat, stored_chats};
pub use self::table::{ChatHandle, Chats};

const MAX_TASK_FRAME_BYTES: usize = 8 << 10;

pub struct Chat {
    pub id: ChatId,
    /// Where its agent keeps working files.
    pub directory: PathBuf,
    pub log: Arc<EventLog>,
    pub questions: questions::Questions,
    pub lines: lines::Lines,
    pub local: local::LocalRequests,
    pub record: Mutex<ChatRecord>,
    /// How many sockets have the chat open.
    pub followers: watch::Sender<usize>,
    /// Tells the chat's agent to let go of it.
    pub deletion: Notify,
    /// Held while a retry is added to a [`PromptRecord`].
    pub retrying: tokio::sync::Mutex<()>,
    storage: Storage,
    key: Key,
    /// The record as it is stored.
    saved: tokio::sync::Mutex<Option<ChatRecord>>,
    history: Mutex<History>,
}

#[derive(Default)]
struct History {
    ended: HashMap<TurnId, TurnEnd>,
    /// The messages that have joined a turn.
    messages: HashSet<TurnId>,
    /// Started at that time, and not ended.
    open: Option<(TurnId, Timestamp)>,
}

/// The end of a turn, which is saved before the log has it. A log that lacks it is completed.
#[derive(Serialize, Deserialize)]
struct Ending(TurnEnd);

impl Record for Ending {
    const NAME: &str = "ending.json";
}

impl Chat {
    /// A chat that is not stored comes back empty.
    async fn load(
        storage: Storage,
        key: Key,
        id: ChatId,
        directory: PathBuf,
    ) -> Result<Self, Failure> {
        let saved = ChatRecord::or_stand_in(storage.read(&key).await?);
        let (mut history, mut tasks) = (History::default(), BTreeMap::new());
        let log = EventLog::open(storage.clone(), key.clone(), id.clone(), |line| {
            // Most other events of ours are a command's output, which is long.
            let is_short = line.kind == Kind::Extension && line.frame.len() < MAX_TASK_FRAME_BYTES;
            if is_short || matches!(line.kind, Kind::TurnStarted | Kind::TurnEnded) {
                match line.update() {
                    Some(Event::TurnStarted { turn, at, .. }) => history.open = Some((turn, at)),
                    Some(Event::TurnEnded(end)) => history.end(end),
                    Some(Event::Steered { message }) => history.messages.extend([message]),
                    Some(Event::Task { task }) if task.state == TaskState::Running => {
                        tasks.insert(task.id.clone(), task);
                    }
                    Some(Event::Task { task }) => drop(tasks.remove(&task.id)),
                    _ => {}
                }
            }
        });
        let log = log.await?;
        // An agent keeps its chat loaded, so these went with a server that was killed.
        for task in tasks.into_values() {
            log.push_event(&Event::Task { task: Task { state: TaskState::Stopped, ..task } });
        }
        if let Some((open, _)) = &history.open
            && let Stored::Whole(Ending(end)) = storage.read(&key).await?
            && end.turn == *open
        {
            end.changes.clone().map(Event::ChangesOffered).inspect(|event| log.push_event(event));
            log.push_event(&Event::TurnEnded(end.clone()));
            history.end(end);
        }
        let _ = log.flush();
        Ok(Self {
            log: Arc::new(log),
            id,
            directory,
            storage,
            key,
            questions: questions::Questions::default(),
            lines: lines::Lines::default(),
            local: local::LocalRequests::default(),
            record: Mutex::new(saved.clone().unwrap_or_default()),
            saved: tokio::sync::Mutex::new(saved),
            history: Mutex::new(history),
            followers: watch::Sender::default(),
            deletion: Notify::new(),
            retrying: tokio::sync::Mutex::default(),
        })
    }

    pub fn has_history(&self) -> bool {
        self.log.last() > 0
    }

    pub fn ending_of(&self, turn: &TurnId) -> Option<TurnEnd> {
        self.history.lock().ended.get(turn).cloned()
    }

    /// The turn that has started and not ended, and when it started.
    pub fn open_turn(&self) -> Option<(TurnId, Timestamp)> {
        self.history.lock().open.clone()
    }

    /// The number of the log's last event, and the turn that is open at exactly that place.
    pub fn present(&self) -> (u64, Option<TurnId>) {
        let history = self.history.lock();
        (self.log.last(), history.open.clone().map(|(turn, _)| turn))
    }

    pub fn start_turn(
        &self,
        turn: &TurnId,
        model: Option<Model>,
        mode: Mode,
        prompt: &[acp::ContentBlock],
    ) -> Result<(), Failure> {
        let (mut history, at) = (self.history.lock(), Timestamp::now());
        self.log.push_event(&Event::TurnStarted {
            turn: turn.clone(),
            at,
            model,
            mode,
            by_agent: prompt.is_empty(),
        });
        self.push_prompt(prompt);
        for notice in std::mem::take(&mut self.record.lock().notices) {
            self.notice(notice);
        }
        self.log.flush().inspect(|()| history.open = Some((turn.clone(), at)))
    }

    pub fn has_message(&self, message: &TurnId) -> bool {
        self.history.lock().messages.contains(message)
    }

    /// Logs a message of the user's in the open turn.
    pub fn join_turn(&self, message: TurnId, prompt: &[acp::ContentBlock]) -> Result<(), Failure> {
        let mut history = self.history.lock();
        self.log.push_event(&Event::Steered { message: message.clone() });
        self.push_prompt(prompt);
        self.log.flush().map(|()| history.messages.extend([message]))
    }

    /// Stores how the open turn will end, and shows it to nobody.
    pub async fn store_ending(&self, end: TurnEnd) -> Result<(), Failure> {
        self.storage.write_with(&self.key, &Ending(end), Flush::No).await
    }

    /// Remembers the end even if the log cannot take it, so that the turn does not run again.
    pub fn end_turn(&self, end: TurnEnd) -> Result<(), Failure> {
        let mut history = self.history.lock();
        self.log.push_event(&Event::TurnEnded(end.clone()));
        history.end(end);
        self.log.flush()
    }

    pub fn notice(&self, text: impl Into<String>) {
        self.log.push_event(&Event::Notice { text: text.into() });
    }

    pub fn push_update(&self, kind: Kind, update: &impl Serialize) {
        let update = serde_json::value::to_raw_value(update).expect("updates have string keys");
        self.log.push_update(kind, &update);
    }

    fn push_prompt(&self, prompt: &[acp::ContentBlock]) {
        for content in prompt {
            let update = json!({"sessionUpdate": "user_message_chunk", "content": content});
            self.push_update(Kind::Prompt, &update);
        }
    }

    /// Writes the record if it has changed.
    pub async fn save(&self) -> Result<(), Failure> {
        let mut saved = self.saved.lock().await;
        let record = self.record.lock().clone();
        if record.title.is_some() && saved.as_ref() != Some(&record) {
            self.storage.write(&self.key, &record).await?;
            *saved = Some(record);
        }
        Ok(())
    }
}

impl History {
    fn end(&mut self, end: TurnEnd) {
        self.open = None;
        self.ended.insert(end.turn.clone(), end);
    }
}

/// The first line of `text`, cut to a length that suits a list.
pub fn title_from(text: &str) -> String {
    const MAX_CHARACTERS: usize = 80;
    let line = text.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or("Untitled");
    match line.char_indices().nth(MAX_CHARACTERS) {
        Some((cut, _)) => format!("{}…", &line[..cut]),
        None => line.to_owned(),
    }
}
