//! What each turn has changed, for reading later. It names content and commits, and keeps neither
//! alive.

use std::collections::BTreeMap;

use remote_llm_protocol::files::{Change, ChangeSet, GitChanges, GitWork, Preview};
use remote_llm_protocol::{Failure, TurnId};
use remote_llm_storage::Record;
use remote_llm_storage::atomic::Flush;
use serde::{Deserialize, Serialize};

use super::Chat;

const MOST_REVISIONS: usize = 200;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct TurnChanges {
    /// In the order of their paths.
    pub files: Vec<Change>,
    pub left_out: usize,
    /// They select the new commits, as `git log` takes them.
    pub revisions: Vec<String>,
    /// Why the commits stay in the copy.
    pub commits_stay: Option<String>,
}

impl Record for TurnChanges {
    const NAME: &str = "changes.json";
}

impl Chat {
    pub async fn changes_of(&self, turn: &TurnId) -> Result<Option<TurnChanges>, Failure> {
        Ok(self.storage.read(&self.key_of(turn)).await?.whole())
    }

    /// A turn may have several sets.
    pub async fn add_changes(&self, turn: &TurnId, set: Option<ChangeSet>) -> Result<(), Failure> {
        let Some(set) = set.filter(|set| set.turn.as_ref() == Some(turn)) else { return Ok(()) };
        let changes = self.changes_of(turn).await?.unwrap_or_default().followed_by(set);
        // The turn's end waits for this, and a loss of power would cost only a diff.
        self.storage.write_with(&self.key_of(turn), &changes, Flush::No).await
    }

    pub async fn inherit_changes(&self, from: &Self, turn: &TurnId) -> Result<(), Failure> {
        let Some(changes) = from.changes_of(turn).await? else { return Ok(()) };
        self.storage.write(&self.key_of(turn), &changes).await
    }
}

impl TurnChanges {
    fn followed_by(mut self, set: ChangeSet) -> Self {
        let mut by_path = BTreeMap::new();
        for change in self.files.into_iter().chain(Change::to_show(&set.changes)) {
            let after = change.after.clone();
            by_path.entry(change.path.clone()).or_insert(change).after = after;
        }
        self.files = by_path.into_values().filter(|it| it.before != it.after).collect();
        self.left_out += self.files.len().saturating_sub(Preview::MOST_FILES);
        self.files.truncate(Preview::MOST_FILES);
        match set.git {
            Some(GitWork::Changed { changes, .. }) => {
                self.revisions = with_commits_of(self.revisions, &changes);
                self.commits_stay = None;
            }
            Some(GitWork::Stays(why)) => self.commits_stay = Some(why),
            Some(GitWork::Unfinished(operation)) => {
                self.commits_stay = Some(format!("a {operation} is unfinished"));
            }
            None => {}
        }
        self
    }
}

/// What an earlier set of the turn has made is no base.
fn with_commits_of(mut revisions: Vec<String>, git: &GitChanges) -> Vec<String> {
    let is_id = |id: &&String| id.len() <= 64 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    let bases = git.before.commit.iter().chain(git.refs.iter().flat_map(|it| &it.before));
    let bases: Vec<_> = bases.filter(is_id).filter(|id| !revisions.contains(id)).collect();
    // A checkout of another branch moves HEAD and makes no commit.
    let detached = git.after.commit.iter().filter(|_| git.after.branch.is_none());
    let tips = git.refs.iter().flat_map(|it| &it.after).chain(detached);
    let tips: Vec<_> = tips.filter(is_id).filter(|id| !bases.contains(id)).cloned().collect();
    if !tips.is_empty() {
        revisions.extend(bases.iter().map(|id| format!("^{id}")).chain(tips));
        revisions.truncate(MOST_REVISIONS);
    }
    revisions
}

#[cfg(test)]
mod tests {
    use remote_llm_protocol::files::{Checkout, Entry, RefChange};

    use super::*;

    #[test]
    fn a_turns_sets_read_as_one() {
        let file = |text: &str| Some(Entry::file(text.as_bytes(), false));
        let change = |path: &str, before, after| Change {
            path: serde_json::from_value(path.into()).unwrap(),
            before,
            after,
        };
        let set = |changes, before: &str, after: &str| {
            let (before, after) = (Some(before.to_owned()), Some(after.to_owned()));
            let git = GitChanges {
                before: Checkout { commit: before.clone(), ..Checkout::default() },
                refs: vec![RefChange { name: "refs/heads/main".into(), before, after }],
                ..GitChanges::default()
            };
            let git = Some(GitWork::Changed { changes: Box::new(git), pack: Vec::new() });
            ChangeSet { changes, git, ..ChangeSet::default() }
        };
        let first = vec![change("a", file("1"), file("2")), change("b", None, file("1"))];
        let second = vec![change("a", file("2"), file("3")), change("b", file("1"), None)];

        let whole = TurnChanges::default()
            .followed_by(set(first, "aa", "bb"))
            .followed_by(set(second, "bb", "cc"))
            .followed_by(set(Vec::new(), "cc", "--output=x"));

        assert_eq!(whole.files, [change("a", file("1"), file("3"))]);
        assert_eq!(whole.revisions, ["^aa", "^aa", "bb", "cc"]);
    }
}
