//! A turn's changes and commits as text, for a reader who has no copy of the project.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use remote_llm_protocol::files::{Change, ContentHash, Entry, RelativePath};
use remote_llm_protocol::{ChatId, Failure, FailureKind, SessionId, TurnId};
use remote_llm_web::{Answer, Authenticated, PathParameters};
use serde::Serialize;

use crate::chat::TurnChanges;
use crate::session::Sessions;

pub const ROUTE: &str = "/v1/sessions/{id}/chats/{chat}/turns/{turn}/diff";

const MOST_FILE_BYTES: u64 = 512 << 10;
const MOST_BYTES: u64 = 4 << 20;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TurnDiff {
    /// No client has collected it yet.
    waits: bool,
    files: Vec<FileDiff>,
    left_out: usize,
    commits: Vec<Commit>,
    /// Why commits are missing here, or will not come back.
    commits_note: Option<String>,
}

#[derive(Serialize)]
struct FileDiff {
    path: RelativePath,
    before: Option<Version>,
    after: Option<Version>,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", tag = "kind")]
enum Version {
    Text {
        text: String,
        executable: bool,
    },
    Link {
        target: String,
    },
    Directory,
    Binary,
    TooLarge,
    /// The server has freed it since.
    Gone,
}

#[derive(Debug, PartialEq, Serialize)]
struct Commit {
    id: String,
    author: String,
    message: String,
    patch: String,
}

pub async fn show(
    State(sessions): State<Arc<Sessions>>,
    Authenticated(caller): Authenticated,
    PathParameters((id, chat, turn)): PathParameters<(SessionId, ChatId, TurnId)>,
) -> Answer<TurnDiff> {
    let session = sessions.open(&caller.user, &id).await?;
    let unknown = || Failure::new(FailureKind::NotFound, "the server has no changes of this turn");
    let TurnChanges { files, left_out, revisions, commits_stay } =
        session.chats.open(&chat).await?.changes_of(&turn).await?.ok_or_else(unknown)?;
    let wanted = within_limits(&files);
    let contents = session.copy.contents(wanted.clone()).await?;
    let version = |entry| version_of(entry, &wanted, &contents);
    let files = files.into_iter().map(|Change { path, before, after }| FileDiff {
        path,
        before: before.map(version),
        after: after.map(version),
    });
    let mut commits_note = commits_stay.map(|why| format!("Commits stay on the server: {why}."));
    let mut commits = Vec::new();
    if !revisions.is_empty() {
        let (log, is_whole) = session.copy.show_commits(&revisions).await.unwrap_or_default();
        commits = commits_in(&log);
        commits_note = commits_note.or((!is_whole).then(|| "Not all commits can be shown.".into()));
    }
    let offered = session.copy.offer().await?.change_sets;
    let waits = offered.iter().any(|set| set.turn.as_ref() == Some(&turn));
    Ok(Json(TurnDiff { waits, files: files.collect(), left_out, commits, commits_note }))
}

/// The content to read: both versions of a file, or neither.
fn within_limits(files: &[Change]) -> HashSet<ContentHash> {
    let (mut wanted, mut room) = (HashSet::new(), MOST_BYTES);
    for Change { before, after, .. } in files {
        let entries = || before.iter().chain(after);
        let bytes: u64 = entries().map(Entry::size).sum();
        if bytes <= room && entries().all(|entry| entry.size() <= MOST_FILE_BYTES) {
            room -= bytes;
            wanted.extend(entries().filter_map(Entry::hash));
        }
    }
    wanted
}

fn version_of(
    entry: Entry,
    wanted: &HashSet<ContentHash>,
    contents: &HashMap<ContentHash, Vec<u8>>,
) -> Version {
    match entry {
        Entry::Directory => Version::Directory,
        Entry::Symlink { target } => Version::Link { target },
        Entry::File { size: 0, executable, .. } => {
            Version::Text { text: String::new(), executable }
        }
        Entry::File { hash, .. } if !wanted.contains(&hash) => Version::TooLarge,
        Entry::File { hash, executable, .. } => match contents.get(&hash) {
            None => Version::Gone,
            Some(bytes) if bytes.contains(&0) => Version::Binary,
            Some(bytes) => {
                Version::Text { text: String::from_utf8_lossy(bytes).into(), executable }
            }
        },
    }
}

/// Reads what `print_commits` prints.
fn commits_in(log: &str) -> Vec<Commit> {
    let fields: Vec<_> = log.split('\0').skip(1).collect();
    let commit = |[id, author, message, patch]: &[&str; 4]| Commit {
        id: (*id).into(),
        author: (*author).into(),
        message: message.trim().into(),
        patch: patch.trim_matches('\n').into(),
    };
    fields.as_chunks().0.iter().map(commit).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_cannot_be_read_as_text_says_why() {
        let large = vec![b'a'; MOST_FILE_BYTES as usize + 1];
        let all: [&[u8]; 4] = [b"a\n", b"\0", b"freed", &large];
        let files = all.map(|content| Change {
            path: serde_json::from_value("a".into()).unwrap(),
            before: None,
            after: Some(Entry::file(content, false)),
        });
        let contents = all[..2].iter().map(|it| (ContentHash::of(it), it.to_vec())).collect();
        let wanted = within_limits(&files);

        let versions = files.map(|file| version_of(file.after.unwrap(), &wanted, &contents));

        let text = Version::Text { text: "a\n".into(), executable: false };
        assert_eq!(versions, [text, Version::Binary, Version::Gone, Version::TooLarge]);
    }
}
