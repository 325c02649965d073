//! The client distrusts the server. Some changes are never made, and some wait for the user's word.

mod exposure;
pub(super) mod names;
mod own_work;
mod placeholder;
mod repository;

use std::collections::HashSet;
use std::time::SystemTime;

use remote_llm_protocol::Failure;
use remote_llm_protocol::files::RelativePath;

pub(super) use repository::branch;

use super::content::{Kind, bytes_of};
use super::plan::Listings;
use super::reconcile::Verdict;
use super::record::{FileRecord, Intent, Status, TurnRecord};
use super::{Reason, Resolution, WriteBack};
use crate::scan::repository::Repository;
use exposure::{IGNORE_FILE, NewRules};

/// Fewer deletions than this are never "most of the project".
const MIN_MASS_DELETION: usize = 5;

pub(super) struct Circumstances {
    /// The user asked for these very changes.
    pub consent: bool,
    pub project_files: usize,
}

impl WriteBack {
    /// The first of these paths whose change would wait for the user's word, and its kind.
    pub fn first_sensitive<'a>(
        &self,
        mut paths: impl Iterator<Item = &'a RelativePath> + Clone,
    ) -> Option<(&'a RelativePath, &'static str)> {
        let linked = repository::linked_paths(&self.root, paths.clone());
        paths.find_map(|path| Some((path, names::sensitive(path.as_str(), &linked)?)))
    }

    /// Whether the user has left the branch that some changes were made for.
    pub(super) fn branch_switch(&self, from: Option<&str>) -> Option<Reason> {
        let to = self.branch();
        // A scan names no branch either if git is missing, or tracks nothing in the project.
        let is_unseen =
            || !matches!(Repository::read(&self.root, "", SystemTime::now()), Ok(Some(_)));
        if from == to.as_deref() || from.is_none() && is_unseen() {
            return None;
        }
        let name = |branch: Option<&str>| branch.unwrap_or("a detached HEAD").to_owned();
        Some(Reason::BranchSwitched { from: name(from), to: name(to.as_deref()) })
    }

    /// Gives back the intents that may go ahead. The files of the others get a reason.
    pub(super) fn screen(
        &self,
        turn: &mut TurnRecord,
        intents: Vec<Intent>,
        circumstances: &Circumstances,
    ) -> Result<Vec<Intent>, Failure> {
        let own = self.own_directory();
        let mut allowed = Vec::new();
        for intent in intents {
            let file = &mut turn.files[intent.file];
            file.reason = self
                .forbidden(file, &intent, own.as_deref())?
                .map(|why| Reason::Forbidden(why.into()));
            if file.reason.is_none() {
                allowed.push(intent);
            } else if file.status() == Status::Waiting {
                file.statuses.fill(Status::Rejected);
            }
        }
        if circumstances.consent {
            return Ok(allowed);
        }
        let switched = self.branch_switch(turn.branch.as_deref());
        let paths = allowed.iter().map(|intent| &turn.files[intent.file].path);
        let linked = repository::linked_paths(&self.root, paths);
        let most_deleted = deletes_most(turn, &allowed, circumstances.project_files);
        allowed.retain(|intent| {
            let file = &mut turn.files[intent.file];
            let deleted = file.end_with(&intent.statuses) == Some(None);
            file.reason = names::sensitive(file.path.as_str(), &linked)
                .map(|kind| Reason::Sensitive(kind.into()))
                .or_else(|| switched.clone())
                .or((most_deleted && deleted).then_some(Reason::MostDeleted));
            file.reason.is_none()
        });
        if let Some(exposed) = exposure::find(&self.root, &self.new_rules(turn, &allowed)?) {
            allowed.retain(|intent| {
                let file = &mut turn.files[intent.file];
                let is_rules = file.path.name() == IGNORE_FILE;
                file.reason = is_rules.then(|| Reason::Exposes(exposed.clone()));
                !is_rules
            });
        }
        Ok(allowed)
    }

    fn forbidden(
        &self,
        file: &FileRecord,
        intent: &Intent,
        own: Option<&str>,
    ) -> Result<Option<&'static str>, Failure> {
        if own.is_some_and(|own| names::is_within(file.path.as_str(), own)) {
            return Ok(Some("it is in remote-llm's own state"));
        }
        if let Some(why) = self.placeholder(file, intent)? {
            return Ok(Some(why));
        }
        let link = file.end_with(&intent.statuses).flatten().filter(|end| end.kind == Kind::Link);
        let target = self.history.content(link)?;
        let target = target.as_ref().map(|link| String::from_utf8_lossy(&link.bytes));
        Ok(names::forbidden(&file.path, target.as_deref(), cfg!(windows)))
    }

    /// The client's state, which is two levels above a project's, if the project contains it. A
    /// home directory does.
    fn own_directory(&self) -> Option<String> {
        let (root, state) =
            (self.root.canonicalize().ok()?, self.state_directory.canonicalize().ok()?);
        let within =
            state.ancestors().take(3).filter_map(|path| repository::from_root(&root, path));
        within.filter(|path| !path.is_empty()).last()
    }

    /// The ignore files as they would be, after any merge.
    fn new_rules(&self, turn: &TurnRecord, intents: &[Intent]) -> Result<Vec<NewRules>, Failure> {
        let mut rules = Vec::new();
        let mut listings = Listings::new();
        for intent in intents {
            let file = &turn.files[intent.file];
            if file.path.name() != IGNORE_FILE {
                continue;
            }
            let plan = self.plan(file, &intent.statuses, Resolution::Report, &mut listings)?;
            let targets = match plan.verdict {
                Verdict::Become(target) => vec![target],
                // It may stay as it is, or be written once a deletion or a choice clears the way.
                Verdict::Wait(_) => {
                    let whole = self.content_with(file, &intent.statuses)?;
                    let mut targets = vec![plan.local.content().cloned(), whole];
                    for side in [Resolution::Mine, Resolution::Theirs] {
                        let plan = self.plan(file, &intent.statuses, side, &mut listings)?;
                        if let Verdict::Become(target) = plan.verdict {
                            targets.push(target);
                        }
                    }
                    targets
                }
                Verdict::Keep => continue,
            };
            for target in targets {
                // Git takes no rules from a link.
                let target = target.filter(|target| target.kind != Kind::Link);
                rules.push(NewRules {
                    directory: self.root.join(file.path.split().0),
                    text: String::from_utf8_lossy(bytes_of(target.as_ref())).into_owned(),
                });
            }
        }
        Ok(rules)
    }
}

/// A file that only moves is not counted.
fn deletes_most(turn: &TurnRecord, intents: &[Intent], project_files: usize) -> bool {
    let ends = |intent: &Intent| {
        let file = &turn.files[intent.file];
        (file.end_with(&file.statuses).flatten(), file.end_with(&intent.statuses))
    };
    let written: HashSet<_> =
        intents.iter().filter_map(|intent| Some(ends(intent).1??.hash)).collect();
    let lost = intents.iter().map(ends).filter(|(now, next)| {
        *next == Some(None) && now.is_some_and(|now| !written.contains(&now.hash))
    });
    let lost = lost.count();
    lost >= MIN_MASS_DELETION && lost * 2 > project_files
}
