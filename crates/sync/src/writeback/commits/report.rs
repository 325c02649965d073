//! A turn's commits, in the shapes that a terminal or an editor shows.

use std::collections::BTreeSet;

use remote_llm_git::{Commit, Error, Left, Repository};
use remote_llm_protocol::Failure;
use remote_llm_protocol::files::{Checkout, GitChanges, RefChange};
use serde::Serialize;
use ts_rs::TS;

use super::GitRecord;
use crate::writeback::{Reason, Status, WriteBack};

#[derive(Clone, Debug, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct CommitReport {
    pub id: String,
    pub author: String,
    pub subject: String,
}

/// Where a turn's commits stand, and what else it did to the repository.
#[derive(Clone, Debug, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct GitReport {
    /// `partial` if a ref has not followed.
    pub status: Status,
    pub reason: Option<Reason>,
    /// The same in words.
    pub reason_text: Option<String>,
    /// Branches and tags, and `HEAD` if it moved while detached or has not followed.
    pub refs: Vec<RefReport>,
    /// Present if another branch, or none, is checked out afterwards.
    pub switch: Option<HeadReport>,
    pub stashes: Vec<CommitReport>,
    /// How many paths are staged otherwise than before, apart from those that were committed.
    pub staged: usize,
    /// Files that are still as in the old commit, since the copy lacks their content in the new one.
    pub outdated: Vec<String>,
    /// They were signed here, and so have other ids than in the copy.
    pub signed: bool,
}

#[derive(Clone, Debug, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct RefReport {
    pub name: String,
    pub before: Option<String>,
    pub after: Option<String>,
    /// Why the last apply or undo left it as it was.
    pub left: Option<String>,
    /// The ref that has the agent's version, while this one does not.
    pub kept_as: Option<String>,
}

/// `None` is a detached HEAD.
#[derive(Clone, Debug, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct HeadReport {
    pub from: Option<String>,
    pub to: Option<String>,
}

impl GitReport {
    /// Whether the last attempt left something as it was.
    pub fn falls_short(&self) -> bool {
        self.reason.is_some() || self.refs.iter().any(|it| it.left.is_some())
    }

    pub fn can_be_redone(&self) -> bool {
        matches!(self.status, Status::Undone | Status::Rejected)
            && !matches!(self.reason, Some(Reason::Forbidden(_)))
    }
}

impl WriteBack {
    /// The patches of the turn's commits and stashes, while those wait.
    pub fn held_commits(&self, turn: u32) -> Result<Option<String>, Failure> {
        let git = self.history.turn(turn)?.git.filter(|git| git.status == Status::Waiting);
        let show =
            |git: GitRecord| Ok::<_, Error>(Repository::open(&self.root)?.show(&git.changes)?);
        let text = git.map(show).transpose().map_err(|error| self.git_failure(error))?;
        Ok(text.filter(|text| !text.is_empty()))
    }
}

impl GitRecord {
    pub(in crate::writeback) fn commit_reports(&self) -> Vec<CommitReport> {
        reports(&self.commits)
    }

    pub(in crate::writeback) fn report(&self) -> GitReport {
        let GitChanges { before, after, refs, .. } = &self.changes;
        let left = |name: &str| self.left.iter().find(|left| left.name == name);
        let moves_detached = after.branch.is_none() && before.commit != after.commit;
        let head = (moves_detached || left("HEAD").is_some()).then(|| RefChange {
            name: "HEAD".into(),
            before: before.commit.clone(),
            after: after.commit.clone(),
        });
        let describe = |RefChange { name, before, after }: RefChange| {
            let left = left(&name);
            let is_shelved = match self.status {
                Status::Applied => false,
                Status::Partial => left.is_some(),
                Status::Waiting | Status::Rejected | Status::Undone => true,
            };
            let has_tip = after.is_some() && (name != "HEAD" || moves_detached);
            let kept_as = (is_shelved && has_tip).then(|| self.shelf.place_of(&name));
            RefReport { name, before, after, left: left.map(|it| it.why.to_string()), kept_as }
        };
        let name = |checkout: &Checkout| checkout.branch_name().map(str::to_owned);
        let [old, new] = [before, after].map(|checkout| BTreeSet::from_iter(&checkout.staged));
        let unstaged = old.difference(&new).filter(|_| before.commit == after.commit);
        GitReport {
            status: self.status,
            reason: self.reason.clone(),
            reason_text: self.reason.as_ref().map(Reason::to_string),
            refs: refs.iter().cloned().chain(head).map(describe).collect(),
            switch: (before.branch != after.branch)
                .then(|| HeadReport { from: name(before), to: name(after) }),
            stashes: reports(&self.stashes),
            staged: BTreeSet::from_iter(new.difference(&old).chain(unstaged).map(|it| &it.path))
                .len(),
            outdated: match self.status {
                Status::Applied | Status::Partial => self.outdated.clone(),
                _ => Vec::new(),
            },
            signed: !self.signed.is_empty(),
        }
    }

    /// For the agent, whose repository follows the user's again.
    pub(in crate::writeback) fn news(&self) -> String {
        let what = "your earlier commits and other changes to the git repository";
        match (self.status, &self.reason) {
            (Status::Waiting, Some(reason)) => {
                format!(
                    "The user has not yet accepted {what} ({reason}). You see the user's repository."
                )
            }
            (Status::Rejected, Some(reason)) => format!("The user did not get {what} ({reason})."),
            (Status::Waiting | Status::Rejected, None) => format!("The user did not take {what}."),
            (Status::Undone, _) => format!("The user undid {what}."),
            (Status::Applied, _) => format!("The user has now applied {what}."),
            (Status::Partial, _) => {
                let left = |Left { name, why }: &Left| format!("{name} ({why})");
                let left = Vec::from_iter(self.left.iter().take(20).map(left)).join(", ");
                format!(
                    "These did not follow {what}: {left}. The user has your version under refs/remote-llm/."
                )
            }
        }
    }
}

fn reports(commits: &[Commit]) -> Vec<CommitReport> {
    let report = |Commit { id, author, subject }| CommitReport { id, author, subject };
    commits.iter().cloned().map(report).collect()
}
