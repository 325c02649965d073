//! Drops the output of old commands, which only a client that reconnects would read.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use remote_llm_protocol::extension::Event;
use remote_llm_protocol::{ChatId, Failure};

use crate::chat::Chat;
use crate::chat::log::{EventLog, Kind};
use crate::disk;
use crate::session::{Session, chat_directory, stored_chats};

/// A log this short gains nothing from being trimmed.
const SHORT_BYTES: u64 = 8 << 10;

/// Keeps the newest logs of `exec` that fit in `budget`, and the very newest unless `is_resting`.
pub async fn trim(session: &Session, budget: u64, is_resting: bool) -> Result<(), Failure> {
    let mut total = 0;
    for (place, (chat, bytes)) in list(session).await?.into_iter().enumerate() {
        total += bytes;
        if total > budget && bytes > SHORT_BYTES && (place > 0 || is_resting) {
            let id = chat.clone();
            let trim = move |directory: &Path| drop_output(&id, directory);
            session.change_unused_chat(&chat, "trim a log", trim).await?;
        }
    }
    Ok(())
}

/// The chats that only `exec` has used, newest first, each with the length of its log.
pub async fn list(session: &Session) -> Result<Vec<(ChatId, u64)>, Failure> {
    let directory = session.directory.clone();
    let list = move || {
        let chats = stored_chats(&directory)?.into_iter().filter(|chat| chat.record.is_none());
        let log = |id: &ChatId| Chat::log_path(&chat_directory(&directory, id)).metadata();
        Ok(chats.filter_map(|chat| Some((chat.id.clone(), log(&chat.id).ok()?.len()))).collect())
    };
    disk::blocking("list the chats", list).await
}

/// Each turn keeps its start and its end, so that it cannot run again. Its end becomes a failure,
/// so that a late client does not take a part of the output for all of it.
fn drop_output(chat: &ChatId, directory: &Path) -> io::Result<()> {
    let (path, draft) = (Chat::log_path(directory), directory.join("events.draft"));
    disk::unless_missing(fs::remove_file(&draft))?;
    let short = EventLog::open(draft.clone(), chat.clone(), |_| {})?;
    EventLog::open(path.clone(), chat.clone(), |line| {
        let is_kept = matches!(line.kind, Kind::TurnStarted | Kind::TurnEnded);
        let Some(mut event) = is_kept.then(|| line.update()).flatten() else { return };
        if let Event::TurnEnded(end) = &mut event {
            end.failure.get_or_insert_with(|| {
                Failure::other("the command ran, but its output has been removed to make room")
                    .hint("send long output to a file, and fetch that with `remote-llm get`")
            });
        }
        short.push_event(&event);
    })?;
    short.flush().and_then(|()| short.rest())?;
    // The time is when the chat was last used.
    File::open(&draft)?.set_modified(path.metadata()?.modified()?)?;
    fs::rename(draft, path)
}
