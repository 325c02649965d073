//! Each page of a transcript is a request of its own. Without this, each would scan the whole log
//! of a chat that nobody has open.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use remote_llm_protocol::{ChatId, Failure};
use remote_llm_storage::{Key, Metadata, Storage};

use super::{EventLog, Kind, Line};

const MAX_LOGS: usize = 256;

/// The logs that were last opened only to be read, each with the state that its index describes.
#[derive(Default)]
pub struct ClosedLogs(Mutex<VecDeque<(Option<Metadata>, Arc<EventLog>)>>);

impl ClosedLogs {
    /// Gives `None` for a log that stops within a turn. Opening its chat completes it.
    pub async fn open(
        &self,
        storage: &Storage,
        key: Key,
        chat: &ChatId,
    ) -> Result<Option<Arc<EventLog>>, Failure> {
        let stored = storage.describe_log(&key).await?;
        let is_current = |(seen, log): &&(_, Arc<EventLog>)| log.key == key && *seen == stored;
        if let Some((_, log)) = self.0.lock().iter().find(is_current) {
            return Ok(Some(log.clone()));
        }
        let mut is_within_turn = false;
        let visit = |line: Line| match line.kind {
            Kind::TurnStarted => is_within_turn = true,
            Kind::TurnEnded => is_within_turn = false,
            _ => {}
        };
        let log = Arc::new(EventLog::open(storage.clone(), key, chat.clone(), visit).await?);
        if is_within_turn {
            return Ok(None);
        }
        let mut logs = self.0.lock();
        logs.truncate(MAX_LOGS - 1);
        logs.push_front((stored, log.clone()));
        Ok(Some(log))
    }
}
