//! `session/list`: the chats of one project, or of all that are on this machine, in pages.

use std::cmp::Reverse;

use remote_llm_client::Setup;
use remote_llm_protocol::extension::to_meta;
use remote_llm_protocol::http::ChatInfo;
use remote_llm_protocol::{Failure, acp};
use serde_json::{Value, json};

use crate::project::locate;

const PAGE: usize = 100;

/// A cursor names the last chat's place in the order, so it outlives that chat.
type Place = (Reverse<i128>, String);

pub async fn list(setup: Setup, request: acp::ListSessionsRequest) -> Result<Value, Failure> {
    let (key, folders) = match request.cwd {
        Some(cwd) => {
            let key = locate(&setup, &cwd)?.key;
            (Some(key.clone()), vec![(key, cwd)])
        }
        None => (None, setup.state.known_folders()),
    };
    let mut chats = setup.http()?.chats(key.as_ref()).await?;
    let folder_of = |chat: &ChatInfo| {
        let own = folders.iter().find(|(key, _)| chat.session.as_str().starts_with(key.as_str()));
        own.or(key.as_ref().and(folders.first())).map(|(_, folder)| folder.to_string_lossy())
    };
    // A chat of another machine has no folder here in which it could be loaded.
    chats.retain(|chat| folder_of(chat).is_some());
    let (chats, next) = page(chats, request.cursor.as_deref(), PAGE)?;
    let describe = |chat: &ChatInfo| {
        let ours = json!({ "model": chat.model, "mode": chat.mode, "running": chat.running });
        json!({
            "sessionId": chat.id, "cwd": folder_of(chat), "title": chat.title,
            "updatedAt": chat.active_at, "_meta": to_meta(&ours),
        })
    };
    let mut result = json!({ "sessions": Value::from_iter(chats.iter().map(describe)) });
    if let Some(next) = next {
        result["nextCursor"] = next.into();
    }
    Ok(result)
}

/// Newest first, with the cursor for the rest.
fn page(
    mut chats: Vec<ChatInfo>,
    cursor: Option<&str>,
    size: usize,
) -> Result<(Vec<ChatInfo>, Option<String>), Failure> {
    let after = cursor.map(read_cursor).transpose()?;
    chats.retain(|chat| Some(place(chat)) > after);
    chats.sort_by_cached_key(place);
    let last = (chats.len() > size).then(|| place(&chats[size - 1]));
    chats.truncate(size);
    Ok((chats, last.map(|(Reverse(time), id)| format!("{time}:{id}"))))
}

fn place(chat: &ChatInfo) -> Place {
    (Reverse(chat.active_at.as_nanosecond()), chat.id.to_string())
}

fn read_cursor(cursor: &str) -> Result<Place, Failure> {
    let parts = cursor.split_once(':');
    parts.and_then(|(time, id)| Some((Reverse(time.parse().ok()?), id.to_owned()))).ok_or_else(
        || {
            Failure::invalid("that cursor is not from a list of chats")
                .hint("list again without one")
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chats(ids_and_days: &[(&str, u8)]) -> Vec<ChatInfo> {
        let chat = |(id, day): &(&str, u8)| {
            json!({ "id": id, "session": "s", "title": "", "mode": "auto", "running": false,
                    "activeAt": format!("2026-01-0{day}T00:00:00Z") })
        };
        serde_json::from_value(ids_and_days.iter().map(chat).collect()).unwrap()
    }

    #[test]
    fn pages_skip_and_repeat_nothing_while_chats_come_and_go() {
        let ids = |chats: &[ChatInfo]| String::from_iter(chats.iter().map(|it| it.id.as_str()));
        let all = chats(&[("d", 1), ("c", 2), ("b", 2), ("a", 3)]);
        let (first, cursor) = page(all, None, 2).unwrap();
        let later = chats(&[("d", 1), ("c", 2), ("a", 3), ("e", 4)]);
        let (second, end) = page(later, cursor.as_deref(), 2).unwrap();
        assert_eq!((&*ids(&first), &*ids(&second), end), ("ab", "cd", None));
        assert!(page(Vec::new(), Some("next"), 2).is_err());
    }
}
