//! Adds to a change set what the agent did to the copy's repository. Git reads that only in a
//! sandbox, which is started for the purpose, and only if the repository's files have changed.

mod baseline;
mod reading;
mod state;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use remote_llm_protocol::files::{ChangeSummary, SyncRequest};
use remote_llm_protocol::{ChatId, Failure, TurnId};
use remote_llm_sandbox::{Layout, Sandbox};
use remote_llm_sync::ages::file_clock;
use remote_llm_sync::copy::{CapturedGit, ProjectCopy, is_to_be_rebuilt};

use self::baseline::Baseline;
use self::reading::Reading;
use self::state::State;
use super::{SessionCopy, blocking};

const BASELINE_FUNCTIONS: &str = include_str!("baseline.sh");

const PATIENCE: Duration = Duration::from_secs(120);
/// A capture waits meanwhile.
const SHOWING_PATIENCE: Duration = Duration::from_secs(15);

/// A file in the session's `sync`, while the repository has work that the user may not have taken.
const CAPTURED: &str = "git-captured";
/// Another, while the sandbox may not write the copy. It can still write the repository, which is
/// in its HOME.
const READ_ONLY: &str = "git-read-only";

/// Why the copy is captured.
pub(super) enum Occasion<'a> {
    /// With its turn, unless that is over.
    Offer(Option<(ChatId, TurnId)>),
    /// The repository is about to follow the user's. The files are captured only
    /// along with work in it.
    Sync(&'a SyncRequest),
}

/// For a repository that was saved while git may have been writing it. The next sync sets it anew.
pub fn distrust_repository(session_directory: &Path) {
    // Without a `sync` directory there is no repository either.
    let _ = fs::write(session_directory.join("sync").join(CAPTURED), "");
}

impl SessionCopy {
    pub(super) async fn capture_for(
        &self,
        occasion: Occasion<'_>,
    ) -> Result<Option<ChangeSummary>, Failure> {
        let _alone = self.0.capturing.lock().await;
        if is_to_be_rebuilt(&self.0.directory) {
            self.with(ProjectCopy::check).await?;
        }
        let read_at = file_clock();
        let (turn, request) = match occasion {
            Occasion::Offer(turn) => (turn, None),
            Occasion::Sync(request) => (None, Some(request)),
        };
        let is_sync = request.is_some();
        let (baseline, Reading { captured, state }) = match self.read_repository(request).await {
            Ok(Some((baseline, reading))) => (Some(baseline), reading),
            Ok(None) => Default::default(),
            Err(failure) => {
                tracing::warn!(error = %failure.message, "cannot read a copy's repository");
                let why = format!("they stay in the copy until its next turn: {}", failure.message);
                (
                    None,
                    Reading {
                        captured: turn.as_ref().map(|_| CapturedGit::Stays(why)),
                        state: None,
                    },
                )
            }
        };
        if is_sync && baseline.is_none() {
            return Ok(None);
        }
        let (captured_mark, read_only_mark) = (self.mark(CAPTURED), self.mark(READ_ONLY));
        self.with(move |copy| {
            let failed = |error| Failure::because("cannot note what the repository holds", &error);
            if state.is_some() || captured.is_some() {
                fs::write(captured_mark, "").map_err(failed)?;
            }
            // The turn that left something unfinished has said so.
            let is_news =
                |git: &CapturedGit| turn.is_some() || !matches!(git, CapturedGit::Unfinished(_));
            let captured = captured.filter(|git| is_news(git) && !read_only_mark.exists());
            let summary = match captured {
                None if is_sync => None,
                git => copy.capture_with(turn.as_ref().map(|(chat, turn)| (chat, turn)), git)?,
            };
            // A crash before this offers the same work again, and the client finds it done.
            if let Some(Err(error)) = baseline.map(|it| it.advance(read_at, state.as_deref())) {
                tracing::warn!(%error, "cannot advance the baseline of a copy's repository");
            }
            Ok(summary)
        })
        .await
    }

    /// After a sync, in which the client has dealt with every change set. The user may have
    /// rejected or undone the agent's work, and so be in the very state that the repository was
    /// last set to.
    pub(super) async fn follow_the_user_again(&self) -> Result<(), Failure> {
        let (directory, mark) = (self.0.directory.clone(), self.mark(CAPTURED));
        blocking(move || {
            let baseline = Baseline::find(&directory);
            if let Some(baseline) = baseline.filter(|it| mark.exists() || it.is_set_up_postponed())
            {
                let reset = baseline.have_set_up_again();
                reset.map_err(|error| {
                    Failure::because("cannot reset the copy's repository", &error)
                })?;
                fs::remove_file(mark).ok();
            }
            Ok(())
        })
        .await
    }

    /// Must come before anything of a turn runs in the sandbox. It is on disk for the capture that
    /// follows a crash.
    pub(super) fn mark_read_only(&self, is_read_only: bool) {
        let mark = self.mark(READ_ONLY);
        // Without a `sync` directory there is no repository either.
        let _ = if is_read_only { fs::write(mark, "") } else { fs::remove_file(mark) };
    }

    /// Git's own text of the commits that `revisions` select, oldest first, and whether it is whole.
    pub async fn show_commits(&self, revisions: &[String]) -> Result<(String, bool), Failure> {
        // So a session has one such sandbox at a time, however often it is asked.
        let _alone = self.0.capturing.lock().await;
        let sandbox = self.start_sandbox().await?;
        let shown =
            tokio::time::timeout(SHOWING_PATIENCE, reading::show(&sandbox, revisions)).await;
        sandbox.stop().await;
        shown.unwrap_or_else(|_| Err(Failure::other("git takes too long")))
    }

    /// `None` if git need not be asked.
    async fn read_repository(
        &self,
        request: Option<&SyncRequest>,
    ) -> Result<Option<(Baseline, Reading)>, Failure> {
        let directory = self.0.directory.clone();
        let look = move || {
            Baseline::find(&directory).map(|it| (it.may_be_outdated(), it.during_operation(), it))
        };
        let Some((is_outdated, began, baseline)) = blocking(move || Ok(look())).await? else {
            return Ok(None);
        };
        let quit = match request.zip(began) {
            Some((request, began)) => self.ends_operation(request, &began).await?,
            None => false,
        };
        if !is_outdated && !quit {
            return Ok(None);
        }
        let sandbox = self.start_sandbox().await?;
        let state_directory = self.0.directory.join("sync");
        let reading =
            tokio::time::timeout(PATIENCE, reading::read(&sandbox, quit, &state_directory));
        let reading = reading.await.unwrap_or_else(|_| Err(Failure::other("git takes too long")));
        sandbox.stop().await;
        Ok(Some((baseline, reading?)))
    }

    /// Whether the agent cannot go on with an unfinished operation after this sync: the user has
    /// undone it or moved away from where it `began`, or the repository is about to be made anew.
    async fn ends_operation(&self, request: &SyncRequest, began: &State) -> Result<bool, Failure> {
        let Some(head) = &request.head else { return Ok(true) };
        let withholding = self.with(|copy| Ok(copy.head().map(|head| head.withholding))).await?;
        Ok(request.gives_up
            || withholding != Some(head.withholding)
            || head.branch.as_deref() != began.checkout.branch_name()
            || !began.is_made_up && head.commit != began.checkout.commit)
    }

    async fn start_sandbox(&self) -> Result<Sandbox, Failure> {
        let (directory, launcher) = (&self.0.directory, &self.0.transfer.0.launcher);
        let layout = Layout {
            memory: None,
            project: directory.join("project"),
            home: directory.join("home"),
            history: Some(directory.join(super::repository::DIRECTORY)),
            read_only: launcher.is_enabled(),
            mounts: Vec::new(),
        };
        let user = self.0.content_directory.parent().and_then(|directory| directory.file_name());
        launcher.for_user(&user.unwrap_or_default().to_string_lossy()).start(layout).await
    }

    pub(super) fn mark(&self, name: &str) -> PathBuf {
        self.0.directory.join("sync").join(name)
    }
}
