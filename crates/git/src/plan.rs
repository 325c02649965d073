//! Decides which of a turn's changes the repository can follow. A ref moves only from where the
//! turn found it. What is already done counts as followed, so a plan that was cut is made again.

use std::fmt;

use remote_llm_protocol::files::{Checkout, GitChanges, RefChange};
use serde::{Deserialize, Serialize};

use crate::form::is_below;
use crate::position::Position;

#[derive(Debug)]
pub struct Plan {
    /// The changes that are followed. If HEAD and the index are not, they are the same on both
    /// sides.
    pub followed: GitChanges,
    pub left: Vec<Left>,
    pub(crate) position: Position,
}

/// A ref, or `HEAD` with the index, that stays as it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Left {
    pub name: String,
    pub why: WhyLeft,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum WhyLeft {
    Moved,
    /// It is checked out or being rebased, and the files there would not follow.
    InUse,
    /// A ref is named like a folder of this one, or the reverse.
    NameTaken,
    /// The user is in a merge, cherry-pick, revert or rebase.
    Operation,
    /// The agent's own was ended halfway.
    GivenUp,
}

impl Plan {
    pub(crate) fn new(changes: &GitChanges, position: Position) -> Self {
        let obstacle = |change: &RefChange| ref_obstacle(change, changes, &position);
        let head_obstacle = head_obstacle(changes, &position, |name| {
            match changes.refs.iter().find(|change| change.name == name) {
                Some(change) => obstacle(change).map_or(Ok(change.after.as_ref()), Err),
                None => Ok(position.refs.get(name)),
            }
        });
        let (mut followed, mut left) = (changes.clone(), Vec::new());
        followed.refs.retain(|change| {
            let is_checked_out = position.branch.as_ref() == Some(&change.name);
            let is_done = position.refs.get(&change.name) == change.after.as_ref();
            let stays_for_head = head_obstacle.filter(|_| is_checked_out && !is_done);
            let stays_for_head = stays_for_head.map(|why| match why {
                WhyLeft::Operation | WhyLeft::GivenUp => why,
                _ => WhyLeft::InUse,
            });
            let why = obstacle(change).or(stays_for_head);
            left.extend(why.map(|why| Left { name: change.name.clone(), why }));
            why.is_none()
        });
        if let Some(why) = head_obstacle {
            followed.after = followed.before.clone();
            // A branch that is left says it all, unless HEAD was to leave that branch.
            let branch = changes.after.branch.as_ref().filter(|_| !switches(changes));
            if changes.before != changes.after && !left.iter().any(|it| Some(&it.name) == branch) {
                left.push(Left { name: "HEAD".to_owned(), why });
            }
        }
        Self { followed, left, position }
    }

    /// Whether the commit that is checked out changes.
    pub fn moves_head(&self) -> bool {
        self.followed.before.commit != self.followed.after.commit
    }
}

pub(crate) fn switches(changes: &GitChanges) -> bool {
    changes.before.branch != changes.after.branch
}

fn ref_obstacle(change: &RefChange, changes: &GitChanges, position: &Position) -> Option<WhyLeft> {
    let now = position.refs.get(&change.name);
    let is_in_the_way = |(name, id): (&String, &String)| {
        let goes = |it: &RefChange| {
            it.name == *name && it.after.is_none() && it.before.as_ref() == Some(id)
        };
        (is_below(name, &change.name) || is_below(&change.name, name))
            && !changes.refs.iter().any(goes)
    };
    if now == change.after.as_ref() {
        None
    } else if now != change.before.as_ref() {
        Some(WhyLeft::Moved)
    } else if position.busy.contains(&change.name) {
        Some(WhyLeft::InUse)
    } else {
        (now.is_none() && position.refs.iter().any(is_in_the_way)).then_some(WhyLeft::NameTaken)
    }
}

/// `outcome` gives where a branch will be, or why it does not follow.
fn head_obstacle<'a>(
    changes: &'a GitChanges,
    position: &Position,
    outcome: impl Fn(&str) -> Result<Option<&'a String>, WhyLeft>,
) -> Option<WhyLeft> {
    let GitChanges { before, after, refs, .. } = changes;
    let is_at = |it: &Checkout| position.branch == it.branch && position.commit == it.commit;
    // A run that was killed may have moved the old branch, and not yet HEAD.
    let is_midway = position.branch == before.branch
        && refs
            .iter()
            .any(|it| Some(&it.name) == before.branch.as_ref() && it.after == position.commit);
    if !(is_at(before) || is_midway || is_at(after)) {
        return Some(WhyLeft::Moved);
    }
    if changes.is_given_up {
        return Some(WhyLeft::GivenUp);
    }
    if let Some(branch) = &after.branch {
        match outcome(branch) {
            Err(why) => return Some(why),
            Ok(commit) if commit != after.commit.as_ref() => return Some(WhyLeft::Moved),
            Ok(_) if position.busy.contains(branch) => return Some(WhyLeft::InUse),
            Ok(_) => {}
        }
    }
    let is_unforeseen = position.operation.is_some()
        && position.operation != before.operation
        && position.operation != after.operation;
    let is_disturbed = is_unforeseen && (before.commit != after.commit || switches(changes))
        || position.is_rebasing && switches(changes);
    is_disturbed.then_some(WhyLeft::Operation)
}

impl fmt::Display for WhyLeft {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Moved => "it has moved locally",
            Self::InUse => "it is checked out or being rebased locally",
            Self::NameTaken => "a local branch or tag is in the way of its name",
            Self::Operation => "a local merge or rebase is under way",
            Self::GivenUp => "the agent's unfinished merge or rebase was given up",
        })
    }
}

#[cfg(test)]
mod tests {
    use remote_llm_protocol::files::Operation;

    use super::*;

    fn full(name: &str) -> String {
        format!("refs/heads/{name}")
    }

    /// `main@1` is a branch at a commit, `@1` a detached HEAD and `main@` a branch without one.
    fn checkout(text: &str) -> Checkout {
        let (branch, commit) = text.split_once('@').unwrap();
        let branch = (!branch.is_empty()).then(|| full(branch));
        Checkout {
            branch,
            commit: (!commit.is_empty()).then(|| commit.into()),
            ..Checkout::default()
        }
    }

    /// HEAD before and after, then each ref as `name@before@after`.
    fn changes(text: &str) -> GitChanges {
        let words: Vec<_> = text.split(' ').collect();
        let change = |word: &&str| {
            let (old, new) = word.rsplit_once('@').unwrap();
            let Checkout { branch, commit, .. } = checkout(old);
            RefChange {
                name: branch.unwrap(),
                before: commit,
                after: checkout(&format!("@{new}")).commit,
            }
        };
        let refs = words[2..].iter().map(change).collect();
        GitChanges {
            before: checkout(words[0]),
            after: checkout(words[1]),
            refs,
            ..GitChanges::default()
        }
    }

    /// HEAD, then the other branches. `!` marks one that is busy, and `merge` is the user's merge.
    fn position(text: &str) -> Position {
        let Checkout { branch, commit, .. } = checkout(text.split(' ').next().unwrap());
        let mut position = Position { branch, commit, ..Position::default() };
        for word in text.split(' ') {
            if word == "merge" {
                position.operation =
                    Some(Operation { name: "MERGE_HEAD".into(), commit: "9".into() });
                continue;
            }
            let Checkout { branch, commit, .. } = checkout(word.trim_start_matches('!'));
            position.busy.extend(branch.clone().filter(|_| word.starts_with('!')));
            position.refs.extend(branch.zip(commit));
        }
        position
    }

    #[test]
    fn a_ref_moves_only_from_where_the_turn_found_it() {
        let (commit, new_branch) = ("main@1 main@2 main@1@2", "main@1 new@2 new@@2");
        let cases = [
            ("a commit", commit, "main@1", ""),
            ("the first commit", "main@ main@1 main@@1", "main@", ""),
            ("a run that was killed", commit, "main@2", ""),
            ("the user committed", commit, "main@3", "main Moved"),
            ("the user switched away", commit, "other@1 main@1", "HEAD Moved"),
            ("the user began a merge", commit, "main@1 merge", "main Operation"),
            ("a new branch", new_branch, "main@1", ""),
            ("killed before the switch", new_branch, "main@1 new@2", ""),
            ("the old branch moved", new_branch, "main@3", "HEAD Moved"),
            ("the name is in use", new_branch, "main@1 new@5", "new Moved, HEAD Moved"),
            (
                "a folder has the name",
                new_branch,
                "main@1 new/x@5",
                "new NameTaken, HEAD NameTaken",
            ),
            ("the folder goes", "main@1 main@1 a/b@1@ a@@1", "main@1 a/b@1", ""),
            ("killed in a rename", "old@1 new@1 old@1@ new@@1", "old@ new@1", ""),
            ("another work tree", "main@1 main@1 side@1@2", "main@1 !side@1", "side InUse"),
            ("a switch to that", "main@1 side@1", "main@1 !side@1", "HEAD InUse"),
            ("the user went there", "main@1 main@1 side@1@2", "side@1 main@1", "side InUse"),
            ("a branch without its HEAD", "main@1 main@1 main@1@2", "main@1", "main InUse"),
            ("HEAD without its branch", "main@1 main@2", "main@1", "HEAD Moved"),
            ("a detached commit", "@1 @2", "@1", ""),
            ("both committed detached", "@1 @2", "@3", "HEAD Moved"),
            ("a deleted branch moved", "main@1 main@1 side@1@", "main@1 side@2", "side Moved"),
        ];
        for (case, turn, local, expected) in cases {
            let plan = Plan::new(&changes(turn), position(local));
            let left = plan.left.iter().map(|it| format!("{} {:?}", it.name, it.why));
            let left = Vec::from_iter(left).join(", ").replace("refs/heads/", "");
            assert_eq!(left, expected, "{case}");
        }
    }
}
