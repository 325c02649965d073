//! Makes the repository follow a decision. The decision is in the history before git changes
//! anything, and every step can be repeated, so the next run completes what a kill has cut.

use remote_llm_git::{Error, Repository, translate};
use remote_llm_protocol::Failure;
use remote_llm_protocol::files::{GitChanges, RefChange};

use super::admit::all_signed;
use super::{GitRecord, Pending};
use crate::writeback::record::{Intent, Status, TurnRecord};
use crate::writeback::{Decision, Reason, Report, Resolution, WriteBack};

impl WriteBack {
    /// Decides a turn's commits, and leaves its files.
    pub fn decide_commits(&mut self, turn: u32, decision: Decision) -> Result<Report, Failure> {
        let mut turn = self.history.turn(turn)?;
        let is_concerned = self.draft_commits(&mut turn, decision, &mut Vec::new());
        self.history.save(&turn)?;
        self.history.flush()?;
        self.carry_out_commits(&mut turn)?;
        Ok(Report::of_files(&turn, [].iter(), is_concerned))
    }

    /// Notes what the decision asks of the commits, and says whether it bears on them. Where they
    /// may not go back, the files stay with them.
    pub(in crate::writeback) fn draft_commits(
        &self,
        turn: &mut TurnRecord,
        decision: Decision,
        intents: &mut Vec<Intent>,
    ) -> bool {
        let Some(git) = turn.git.as_mut().filter(|git| !git.is_forbidden()) else { return false };
        let waits = git.status == Status::Waiting;
        match decision {
            Decision::Accept(resolution) if waits && resolution != Resolution::Mine => {
                git.pending = Some(Pending::Apply { consent: true });
            }
            Decision::Redo(_) if !git.stands() => {
                (git.status, git.pending) =
                    (Status::Waiting, Some(Pending::Apply { consent: true }));
                turn.undone = false;
            }
            Decision::Reject | Decision::Undo { .. } if waits && git.followed.is_none() => {
                (git.status, git.reason, git.pending) = (Status::Rejected, None, None);
            }
            Decision::Reject if waits => git.pending = Some(Pending::Undo),
            Decision::Undo { consent, .. } if git.stands() => {
                let mut reasons = turn.files.iter().filter_map(|file| file.reason.as_ref());
                let switched = reasons.find(|it| matches!(it, Reason::BranchSwitched { .. }));
                git.reason = match consent {
                    true => None,
                    false => self.undoes_pushed(git).or(switched.cloned()),
                };
                git.pending = git.reason.is_none().then_some(Pending::Undo);
                if git.reason.is_some() {
                    turn.undone = false;
                    for intent in intents.drain(..) {
                        turn.files[intent.file].reason = Some(Reason::WithCommits);
                    }
                }
            }
            _ => return false,
        }
        true
    }

    /// The turn has been saved with what is pending. If git fails, that is the commits' reason.
    pub(in crate::writeback) fn carry_out_commits(
        &mut self,
        turn: &mut TurnRecord,
    ) -> Result<(), Failure> {
        if let Some(git) = turn.git.as_mut().filter(|git| git.is_unfinished && turn.undone) {
            git.is_unfinished = false;
            let noted = std::fs::write(self.given_up_file(&turn.session), "");
            noted.map_err(|error| Failure::because("cannot note the undo", &error))?;
            self.history.save(turn)?;
            self.history.commit()?;
        }
        let Some(pending) = turn.git.as_ref().and_then(|git| git.pending) else { return Ok(()) };
        let mut result = Ok(());
        if let Pending::Apply { consent } = pending {
            let signed = all_signed(&self.earlier_commits(&turn.session, turn.number)?);
            let git = turn.git.as_mut().expect("it has something pending");
            result = self.get_ready(git, consent, signed);
            if result.is_err() && git.followed.is_none() {
                // Nothing has moved, and no later command should ask for a passphrase unbidden.
                git.pending = None;
            }
            self.history.save(turn)?;
            self.history.flush()?;
        }
        let (git, number) = (turn.git.as_mut().expect("it has something pending"), turn.number);
        let result = result.and_then(|()| match git.pending {
            Some(Pending::Apply { .. }) => self.move_forward(git, number),
            Some(Pending::Undo) => self.move_back(git, number),
            None => Ok(()),
        });
        if let Err(error) = result {
            git.reason = Some(Reason::GitFailed(error.to_string()));
        }
        // A switch of branch that the turn itself makes, or takes back, is not the user's.
        let [old, new] = [&git.changes.before, &git.changes.after].map(|it| it.branch_name());
        let (branch, is_forward) = (self.branch(), matches!(pending, Pending::Apply { .. }));
        if old != new && branch.as_deref() == if is_forward { new } else { old } {
            turn.branch = branch;
        }
        self.history.save(turn)?;
        self.history.flush()
    }

    /// The turns are about to leave the history. Commits that only their shelves have stay.
    pub(in crate::writeback) fn clear_shelves(&self, numbers: &[u32]) -> Result<(), Failure> {
        for number in numbers {
            let Some(git) = self.history.turn(*number)?.git else { continue };
            let clear = || {
                Ok::<_, Error>(
                    Repository::open(&self.root)?
                        .clear(&git.shelf, git.status == Status::Partial)?,
                )
            };
            if let Err(error) = clear() {
                tracing::debug!(%error, "cannot remove the refs of an old turn");
            }
        }
        Ok(())
    }

    fn undoes_pushed(&self, git: &GitRecord) -> Option<Reason> {
        let repository = Repository::open(&self.root).ok()?;
        let plan = repository.plan(&reversed(git.followed.as_ref()?)).ok()?;
        repository.rewrites_pushed(&plan).ok()?.map(Reason::from)
    }

    /// Looks once more for a loss, signs, and notes what is going to move.
    fn get_ready(
        &self,
        git: &mut GitRecord,
        consent: bool,
        mut signed: remote_llm_git::Signed,
    ) -> Result<(), Error> {
        let repository = Repository::open(&self.root)?;
        translate(&mut git.changes, &signed);
        let mut plan = repository.plan(&git.changes)?;
        if !consent
            && git.followed.is_none()
            && let Some(loss) = repository.loss(&plan)?
        {
            (git.reason, git.pending) = (Some(loss.into()), None);
            return Ok(());
        }
        let earlier = signed.clone();
        repository.sign(&git.changes, &mut signed)?;
        signed.retain(|id, _| !earlier.contains_key(id));
        if !signed.is_empty() {
            translate(&mut git.changes, &signed);
            for commit in &mut git.commits {
                commit.id = signed.get(&commit.id).unwrap_or(&commit.id).clone();
            }
            git.signed.extend(signed);
            plan = repository.plan(&git.changes)?;
        }
        git.followed = Some(plan.followed);
        Ok(())
    }

    fn move_forward(&self, git: &mut GitRecord, turn: u32) -> Result<(), Error> {
        let repository = Repository::open(&self.root)?;
        let plan = repository.plan(&git.changes)?;
        let mut shelved = repository.replaced_side(&plan.followed, &git.unstaged)?;
        let mut both = repository.agents_side(&git.changes, None)?;
        both.extend(shelved.clone());
        repository.shelve(&git.shelf, &both)?;
        repository.follow(&plan, &format!("remote-llm: turn {turn}"))?;
        repository.add_stashes(&git.stashes)?;
        shelved.extend(repository.agents_side(&git.changes, Some(&plan.left))?);
        repository.shelve(&git.shelf, &shelved)?;
        if !git.outdated.is_empty() {
            let edited = repository.edited()?;
            git.outdated.retain(|path| edited.contains(path));
        }
        git.status = if plan.left.is_empty() { Status::Applied } else { Status::Partial };
        (git.followed, git.left) = (Some(plan.followed), plan.left);
        (git.reason, git.pending) = (None, None);
        Ok(())
    }

    fn move_back(&self, git: &mut GitRecord, turn: u32) -> Result<(), Error> {
        let repository = Repository::open(&self.root)?;
        let followed = git.followed.clone().unwrap_or_default();
        let plan = repository.plan(&reversed(&followed))?;
        let shelved = repository.agents_side(&git.changes, None)?;
        let mut both = repository.replaced_side(&followed, &git.unstaged)?;
        both.extend(shelved.clone());
        repository.shelve(&git.shelf, &both)?;
        repository.follow(&plan, &format!("remote-llm: undo turn {turn}"))?;
        repository.drop_stashes(&git.stashes)?;
        if plan.left.is_empty() {
            repository.shelve(&git.shelf, &shelved)?;
        }
        git.status = if git.status == Status::Waiting { Status::Rejected } else { Status::Undone };
        (git.followed, git.left) = (None, plan.left);
        (git.reason, git.pending) = (None, None);
        Ok(())
    }
}

fn reversed(GitChanges { before, after, refs, .. }: &GitChanges) -> GitChanges {
    let reverse =
        |RefChange { name, before, after }| RefChange { name, before: after, after: before };
    let refs = refs.iter().cloned().map(reverse).collect();
    GitChanges { before: after.clone(), after: before.clone(), refs, ..GitChanges::default() }
}
