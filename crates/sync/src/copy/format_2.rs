//! A copy's journal in format 2, which differs only in its change sets.

use remote_llm_protocol::files::{Change, GitWork, MovedAway, RelativePath, Skipped};
use remote_llm_protocol::{ChatId, TurnId};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Is read in format 2, and written in today's.
#[derive(Serialize, Deserialize)]
pub struct ChangeSet {
    number: u64,
    turn: Option<TurnId>,
    chat: Option<ChatId>,
    branch: Option<String>,
    review: bool,
    changes: Vec<Change>,
    withheld: Vec<Skipped>,
    moved_away: Vec<MovedAway>,
    ages: Vec<Vec<RelativePath>>,
    #[serde(skip_deserializing)]
    commit: Option<String>,
    #[serde(skip_deserializing)]
    git: Option<GitWork>,
}

/// `Old` is `T` with these change sets.
pub fn upgrade<Old: Serialize + DeserializeOwned, T: DeserializeOwned>(body: &[u8]) -> Option<T> {
    let old: Old = postcard::from_bytes(body).ok()?;
    postcard::from_bytes(&postcard::to_allocvec(&old).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use remote_llm_protocol::files::Entry;

    use super::*;
    use crate::copy::journal::Record;

    #[test]
    fn a_change_set_of_format_2_is_still_offered() {
        let change =
            Change { path: "a".parse().unwrap(), before: None, after: Some(Entry::Directory) };
        let (captured, none, empty) = (3u8, None::<u8>, Vec::<u8>::new());
        let set = (7u64, none, none, Some("main"), true, vec![&change], &empty, &empty, &empty);
        let body = postcard::to_allocvec(&(captured, set)).unwrap();
        let Some(Record::Captured(set)) = upgrade::<Record<ChangeSet>, Record>(&body) else {
            panic!("it is not read");
        };
        assert_eq!((set.number, set.review, set.changes, set.git), (7, true, vec![change], None));
    }
}
