//! Drops the output of old commands, which only a client that reconnects would read.

use remote_llm_protocol::extension::Event;
use remote_llm_protocol::{ChatId, Failure};

use crate::chat::log::{EventLog, Kind, Line};
use crate::chat::stored_chats;
use crate::session::Session;

/// A log this short gains nothing from being trimmed.
const SHORT_BYTES: u64 = 8 << 10;

/// Keeps the newest logs of `exec` that fit in `budget`, and the very newest unless `is_resting`.
pub async fn trim(session: &Session, budget: u64, is_resting: bool) -> Result<(), Failure> {
    let mut total = 0;
    for (place, (chat, bytes)) in list(session).await?.into_iter().enumerate() {
        total += bytes;
        if total > budget && bytes > SHORT_BYTES && (place > 0 || is_resting) {
            let key = session.key.chat(&chat);
            let trim = EventLog::rewrite(&session.storage, &key, &chat, without_output);
            session.chats.change_if_unused(&chat, trim).await?;
        }
    }
    Ok(())
}

/// The chats that only `exec` has used, newest first, each with the length of its log.
pub async fn list(session: &Session) -> Result<Vec<(ChatId, u64)>, Failure> {
    let chats = stored_chats(&session.storage, &session.key).await?.into_iter();
    Ok(chats.filter(|chat| chat.record.is_none()).map(|chat| (chat.id, chat.log_bytes)).collect())
}

/// Each turn keeps its start and its end, so that it cannot run again. Its end becomes a failure,
/// so that a late client does not take a part of the output for all of it.
fn without_output(line: Line) -> Option<Event> {
    let is_kept = matches!(line.kind, Kind::TurnStarted | Kind::TurnEnded);
    let mut event = is_kept.then(|| line.update())??;
    if let Event::TurnEnded(end) = &mut event {
        end.failure.get_or_insert_with(|| {
            Failure::other("the command ran, but its output has been removed to make room")
                .hint("send long output to a file, and fetch that with `remote-llm get`")
        });
    }
    Some(event)
}
