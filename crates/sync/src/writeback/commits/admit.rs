//! Takes in the git part of a change set: its objects are checked and shelved, and no branch
//! moves yet.

use std::collections::HashSet;

use remote_llm_git::{Error, Inspection, Known, Repository, Signed, Touch, translate};
use remote_llm_protocol::files::{ContentHash, GitChanges, GitWork};
use remote_llm_protocol::{Failure, SessionId};

use super::{GitRecord, Pending};
use crate::git::{MOST_STAND_IN_BYTES, holds_stand_in};
use crate::tree::Tree;
use crate::writeback::history::Which;
use crate::writeback::receive::TURNS_BETWEEN_UPLOADS;
use crate::writeback::record::{Status, TurnRecord};
use crate::writeback::{Incoming, Reason, WriteBack};

/// What the turn's commits mean for its files.
#[derive(Default)]
pub(in crate::writeback) struct Admitted {
    /// The files show another commit than the one that is going to be checked out.
    pub holds_files: bool,
    /// Commits and stashes that will be in the repository.
    pub tips: Vec<String>,
    /// The commit that the copy has checked out, if it is another than before.
    pub new_head: Option<String>,
    /// The paths that the agent has committed, stashed or staged.
    pub touched: HashSet<String>,
}

impl WriteBack {
    /// The pieces of the pack that are yet to be fetched. None are, for work that is refused anyway.
    pub(in crate::writeback) fn lacking_pieces(
        &self,
        work: Option<&GitWork>,
    ) -> Result<Vec<ContentHash>, Failure> {
        let Some(GitWork::Changed { changes, pack }) = work else { return Ok(Vec::new()) };
        let mut lacking = Vec::new();
        for piece in pack {
            lacking.extend((!self.history.has(piece)?).then_some(*piece));
        }
        let check = || Repository::open(&self.root)?.check_form(changes, pack.len());
        Ok(if lacking.is_empty() || matches!(check(), Err(Error::Refused(_))) {
            Vec::new()
        } else {
            lacking
        })
    }

    /// The turn's files have been screened.
    pub(in crate::writeback) fn admit_commits(
        &self,
        turn: &mut TurnRecord,
        incoming: &Incoming<'_>,
    ) -> Result<Admitted, Failure> {
        let mut record = GitRecord::new(turn.number, &turn.change_set);
        let why = match &incoming.set.git {
            None => return Ok(Admitted::default()),
            Some(GitWork::Stays(why)) => {
                record.told = Status::Rejected;
                why.chars().take(300).collect()
            }
            Some(GitWork::Unfinished(operation)) => {
                (record.told, record.is_unfinished) = (Status::Rejected, true);
                format!(
                    "a {operation:.30} is unfinished in the copy, and the agent can go on with it"
                )
            }
            Some(GitWork::Changed { changes, pack }) => {
                match self.import(changes, &[pack], turn)? {
                    Ok((repository, known)) => {
                        record.changes = (**changes).clone();
                        let imported = Imported { repository, known, record };
                        return self.screen_commits(
                            turn,
                            imported,
                            incoming.uploaded,
                            incoming.hold,
                        );
                    }
                    Err(why) => format!("refused, because {why}"),
                }
            }
        };
        (record.status, record.reason) = (Status::Rejected, Some(Reason::Forbidden(why)));
        turn.git = Some(record);
        Ok(Admitted::default())
    }

    /// The inner error says why they are refused.
    pub(super) fn import(
        &self,
        changes: &GitChanges,
        packs: &[&Vec<ContentHash>],
        turn: &mut TurnRecord,
    ) -> Result<Result<(Repository, Known), String>, Failure> {
        let sort = |error| match error {
            Error::Refused(why) => Ok(Err(why)),
            Error::Failed(error) => Err(self.git_failure(error)),
        };
        let pieces = || packs.iter().copied().flatten();
        let opened = Repository::open(&self.root);
        let repository =
            match opened.and_then(|it| it.check_form(changes, pieces().count()).map(|()| it)) {
                Ok(repository) => repository,
                Err(error) => return sort(error),
            };
        for piece in pieces() {
            if !self.history.has(piece)? {
                return Ok(Err("the server has lost their content".into()));
            }
        }
        let packs =
            packs.iter().filter(|pieces| !pieces.is_empty()).map(|pieces| self.pack(pieces));
        let packs: Vec<_> = packs.collect::<Result<_, _>>()?;
        turn.bytes += packs.iter().map(|pack| pack.len() as u64).sum::<u64>();
        repository.import(changes, &packs).map_or_else(sort, |known| Ok(Ok((repository, known))))
    }

    /// Records the commits in the turn, to be applied or to wait.
    pub(super) fn screen_commits(
        &self,
        turn: &mut TurnRecord,
        Imported { repository, known, mut record }: Imported,
        uploaded: &Tree,
        hold: bool,
    ) -> Result<Admitted, Failure> {
        let failed = |error| self.git_failure(error);
        let earlier = self.earlier_commits(&turn.session, turn.number)?;
        let signed = all_signed(&earlier);
        translate(&mut record.changes, &signed);
        let changes = &record.changes;
        let shelved = repository.agents_side(changes, None).map_err(failed)?;
        repository.shelve(&record.shelf, &shelved).map_err(failed)?;
        let Inspection { commits, stashes, touches, unstaged } = repository
            .inspect(changes, &known, MOST_STAND_IN_BYTES as u64, signed.keys())
            .map_err(failed)?;
        // Where HEAD stays, the files of new commits on top of it can still arrive as edits. Those
        // of another branch cannot.
        let shows_other_branch = !repository.adds_only(changes, &commits).map_err(failed)?;
        let is_stand_in =
            |touch: &&Touch| touch.small_content.as_deref().is_some_and(holds_stand_in);
        if let Some(Touch { path, .. }) = touches.iter().find(is_stand_in) {
            let why =
                format!("they would replace {path}, which was not uploaded, with its stand-in");
            let (status, reason) = (Status::Rejected, Some(Reason::Forbidden(why)));
            turn.git = Some(GitRecord { commits, stashes, status, reason, ..record });
            return Ok(Admitted { holds_files: shows_other_branch, ..Admitted::default() });
        }

        let is_waiting = |record: &GitRecord| record.status == Status::Waiting;
        let plan = repository.plan(changes).map_err(failed)?;
        let loss = repository.loss(&plan).map_err(failed)?.map(Reason::from);
        let holds_files = match plan.moves_head() {
            true => loss.is_some(),
            false => shows_other_branch && !earlier.iter().any(is_waiting),
        };
        let follows_held =
            earlier.iter().any(|it| is_waiting(it) && builds_on(changes, &it.changes));
        let unproven = touches.iter().find(|touch| touch.is_unproven);
        let held = loss
            .or(self.held_touch(turn, &touches, uploaded)?)
            .or(follows_held.then_some(Reason::WithCommits))
            .or(unproven.map(|touch| Reason::UnsentContent(touch.path.clone())));
        let admitted = Admitted {
            holds_files,
            tips: changes.tips().filter(|_| held.is_none()).cloned().collect(),
            new_head: changes
                .after
                .commit
                .clone()
                .filter(|_| changes.after.commit != changes.before.commit),
            touched: touches.into_iter().map(|touch| touch.path).collect(),
        };
        let mut outdated = Vec::new();
        if let Some((old, new)) = changes.before.commit.as_ref().zip(admitted.new_head.as_ref())
            && plan.moves_head()
        {
            let written = turn.files.iter().filter(|file| file.status() != Status::Rejected);
            let written: HashSet<_> = written.map(|file| file.path.as_str()).collect();
            outdated = repository.unedited_differences(old, new).map_err(failed)?;
            outdated.retain(|path| !written.contains(&**path));
        }
        record.reason = held.or(hold.then_some(Reason::Review));
        record.pending = record.reason.is_none().then_some(Pending::Apply { consent: false });
        turn.git = Some(GitRecord { commits, stashes, unstaged, outdated, ..record });
        Ok(admitted)
    }

    /// Of the session's turns that the copy may not have heard the outcome of.
    pub(super) fn earlier_commits(
        &self,
        session: &SessionId,
        before: u32,
    ) -> Result<Vec<GitRecord>, Failure> {
        let numbers = self.history.numbers(Which::Session(session))?.into_iter().rev();
        let numbers = numbers.filter(|number| *number < before).take(TURNS_BETWEEN_UPLOADS);
        numbers
            .filter_map(|number| self.history.turn(number).map(|it| it.git).transpose())
            .collect()
    }
}

/// Changes whose objects are in the repository.
pub(super) struct Imported {
    pub repository: Repository,
    pub known: Known,
    pub record: GitRecord,
}

pub(super) fn all_signed(records: &[GitRecord]) -> Signed {
    records.iter().flat_map(|record| record.signed.clone()).collect()
}

/// Whether the changes start from something that only the earlier ones bring about.
fn builds_on(changes: &GitChanges, earlier: &GitChanges) -> bool {
    let continues_ref = changes.refs.iter().any(|change| {
        earlier.refs.iter().any(|it| it.name == change.name && it.after == change.before)
    });
    continues_ref || earlier.before != earlier.after && earlier.after == changes.before
}
