//! The shapes that a copy's journal had in format 1, and what they are now.

use std::collections::BTreeSet;

use remote_llm_protocol::TurnId;
use remote_llm_protocol::files::{self, Change, ContentHash, Edit, RelativePath, Skipped};
use serde::Deserialize;

use super::journal;
use crate::tree::Tree;

#[derive(Deserialize)]
pub struct State {
    copy: String,
    directory: Option<(u64, u128)>,
    boot: String,
    tree: Tree,
    pages: Vec<ContentHash>,
    branch: Option<String>,
    last_number: u64,
    offered: Vec<ChangeSet>,
    withheld: BTreeSet<Skipped>,
    writing: Vec<RelativePath>,
    unflushed: Vec<RelativePath>,
}

#[derive(Deserialize)]
pub enum Record {
    Writing(Vec<RelativePath>),
    Written(Vec<Edit>),
    Synced { branch: Option<String>, pages: Option<Vec<ContentHash>> },
    Captured(ChangeSet),
    Confirmed(u64),
    Flushed,
}

#[derive(Deserialize)]
pub struct ChangeSet {
    number: u64,
    turn: Option<TurnId>,
    branch: Option<String>,
    changes: Vec<Change>,
    withheld: Vec<Skipped>,
}

impl State {
    pub fn upgrade(self) -> Option<journal::State> {
        Some(journal::State {
            copy: self.copy,
            directory: self.directory,
            boot: self.boot,
            tree: self.tree,
            pages: self.pages,
            branch: self.branch,
            last_number: self.last_number,
            offered: self.offered.into_iter().map(ChangeSet::upgrade).collect(),
            withheld: self.withheld,
            writing: self.writing,
            unflushed: self.unflushed,
            ..journal::State::default()
        })
    }
}

impl Record {
    pub fn upgrade(self) -> Option<journal::Record> {
        Some(match self {
            Self::Writing(paths) => journal::Record::Writing(paths),
            Self::Written(edits) => journal::Record::Written(edits),
            Self::Synced { branch, pages } => journal::Record::Synced { branch, pages },
            Self::Captured(set) => journal::Record::Captured(set.upgrade()),
            Self::Confirmed(number) => journal::Record::Confirmed(number),
            Self::Flushed => journal::Record::Flushed,
        })
    }
}

impl ChangeSet {
    fn upgrade(self) -> files::ChangeSet {
        let Self { number, turn, branch, changes, withheld } = self;
        files::ChangeSet { number, turn, branch, changes, withheld, ..files::ChangeSet::default() }
    }
}
