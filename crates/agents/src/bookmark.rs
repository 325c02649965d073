//! A place in an agent's own memory of a chat, from which a new chat of that agent can go on.
//!
//! The chat that it is in stays as it is, so a bookmark can be used again and again.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use remote_llm_protocol::{ChatId, random_hex};
use serde::{Deserialize, Serialize};
use serde_json::Value;

const MAX_CURSOR_BYTES: usize = 1024;
const KEPT: &str = "kept-";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Bookmark {
    /// What a `cursor_update` named, for `session/fork`.
    Cursor { chat: String, cursor: String },
    /// The start of a file of `gpt`'s history. Such a file only grows until it is replaced whole,
    /// and this second name outlasts that.
    History { name: String, bytes: u64 },
}

impl Bookmark {
    /// Only a cursor at the end of the chat counts. Claude and Codex also name each prompt's start.
    pub fn in_update(chat: &str, update: &Value) -> Option<Self> {
        let cursor = update["cursorId"].as_str().filter(|it| it.len() <= MAX_CURSOR_BYTES)?;
        let counts = update["capabilities"]["fork"].is_object() && !cursor.starts_with("before:");
        counts.then(|| Self::Cursor { chat: chat.to_owned(), cursor: cursor.to_owned() })
    }

    /// The present end of a chat of `gpt`. `None` for any other agent's. This blocks.
    pub fn in_history(state_directory: &Path, chat: &str) -> io::Result<Option<Self>> {
        let Ok(chat) = chat.parse() else { return Ok(None) };
        let path = history_file(state_directory, &chat);
        let Ok(file) = path.metadata() else { return Ok(None) };
        let is_same = |name: &String| {
            state_directory.join(name).metadata().is_ok_and(|kept| kept.ino() == file.ino())
        };
        let name = match kept_files(state_directory)?.into_iter().find(is_same) {
            Some(name) => name,
            None => {
                let name = format!("{KEPT}{}", random_hex::<8>());
                fs::hard_link(&path, state_directory.join(&name))?;
                name
            }
        };
        Ok(Some(Self::History { name, bytes: file.len() }))
    }

    /// Lets one chat's bookmarks be used in another of the same session. This blocks.
    pub fn share(state_directory: &Path, other: &Path) -> io::Result<()> {
        if !state_directory.exists() {
            return Ok(());
        }
        fs::create_dir_all(other)?;
        let link = |name: &String| fs::hard_link(state_directory.join(name), other.join(name));
        kept_files(state_directory)?.iter().try_for_each(link)
    }
}

pub(crate) fn history_file(state_directory: &Path, chat: &ChatId) -> PathBuf {
    state_directory.join(format!("gpt-{chat}.jsonl"))
}

fn kept_files(directory: &Path) -> io::Result<Vec<String>> {
    let names = fs::read_dir(directory)?.filter_map(|it| it.ok()?.file_name().into_string().ok());
    Ok(names.filter(|name| name.starts_with(KEPT)).collect())
}

#[cfg(test)]
mod tests {
    use remote_llm_storage::atomic::{self, Flush};

    use super::*;

    #[test]
    fn a_place_in_a_history_outlasts_its_replacement_and_reaches_a_fork() {
        let top = tempfile::tempdir().unwrap();
        let [own, fork] = ["own", "fork"].map(|name| top.path().join(name));
        let (chat, mut bookmarks) = (ChatId::random(), Vec::new());
        let path = history_file(&own, &chat);
        let mut mark = || bookmarks.extend(Bookmark::in_history(&own, chat.as_str()).unwrap());
        mark();
        atomic::replace(&path, &[b"one"], Flush::No).unwrap();
        mark();
        fs::write(&path, "one two").unwrap();
        mark();
        atomic::replace(&path, &[b"summary"], Flush::No).unwrap();
        mark();
        Bookmark::share(&own, &fork).unwrap();

        let read = |bookmark| {
            let Bookmark::History { name, bytes } = bookmark else { unreachable!() };
            fs::read_to_string(fork.join(name)).unwrap()[..bytes as usize].to_owned()
        };
        assert_eq!(Vec::from_iter(bookmarks.into_iter().map(read)), ["one", "one two", "summary"]);
        assert_eq!(kept_files(&own).unwrap().len(), 2);
    }
}
