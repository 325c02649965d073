//! Builds the made-up commit, with git inside the sandbox.
//!
//! The repository lies in the session's HOME, and the copy has a `.git` file that names it, so it
//! can be built while the copy is read-only. A new one takes seconds for a large tree. The turn
//! does not wait for that; its `git` is a wrapper that does.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use remote_llm_protocol::Failure;
use remote_llm_sandbox::{Command, Process, Sandbox};
use remote_llm_sync::copy::{Commit, CommitGoal, ProjectCopy};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader, Lines, Take};
use tokio::net::unix::pipe;
use tokio_util::io::SyncIoBridge;
use tokio_util::sync::CancellationToken;

use super::{SessionCopy, blocking};

const SCRIPT: &str = include_str!("commit.sh");
/// So that a commit which cannot be made does not burden every turn.
const MOST_ATTEMPTS: u32 = 3;
/// A script's pipes close a moment before its sandbox is known to have ended.
const SANDBOX_ENDING: Duration = Duration::from_millis(250);

/// The last attempt at a commit.
pub(super) struct Attempt {
    goal: CommitGoal,
    /// Of this and the earlier attempts at the same goal.
    failures: AtomicU32,
    over: CancellationToken,
}

/// The script, once it holds the lock that the wrapper waits for.
struct Import {
    process: Process,
    answers: Lines<BufReader<Take<pipe::Receiver>>>,
    commit: Commit,
}

impl SessionCopy {
    /// Starts to bring the made-up commit up to the user's HEAD, if it is not there. A login shell
    /// has its own PATH, without the wrapper, so a `prompt` that speaks of git waits for the end.
    pub async fn refresh_git(&self, sandbox: &Sandbox, prompt: &str) {
        self.note_sandbox(sandbox);
        let (copy, sandbox) = (self.clone(), sandbox.clone());
        // A cancelled turn must not leave the script half started.
        let starting = tokio::spawn(async move {
            if let Err(failure) = copy.start_commit(&sandbox).await {
                report(&sandbox, &failure).await;
            }
            copy.0.git.lock().await.as_ref().map(|attempt| attempt.over.clone())
        });
        let mut words = prompt.split(|letter: char| !letter.is_alphanumeric());
        if let Ok(Some(over)) = starting.await
            && words.any(|word| word.eq_ignore_ascii_case("git"))
        {
            over.cancelled().await;
        }
    }

    async fn start_commit(&self, sandbox: &Sandbox) -> Result<(), Failure> {
        let Some(goal) = self.with(|copy| Ok(copy.commit_goal())).await? else { return Ok(()) };
        let (mut last, mut failures) = (self.0.git.lock().await, 0);
        if let Some(last) = &*last {
            if last.goal == goal && !last.over.is_cancelled() {
                return Ok(());
            }
            last.over.cancelled().await;
            failures = if last.goal == goal { last.failures.load(Ordering::Relaxed) } else { 0 };
        }
        if failures >= MOST_ATTEMPTS {
            return Ok(());
        }
        let Some(commit) = self.with(ProjectCopy::commit_due).await? else { return Ok(()) };
        let (import, sandbox) = (Import::start(sandbox, commit).await, sandbox.clone());
        let attempt = Attempt { goal, failures: failures.into(), over: CancellationToken::new() };
        let attempt = last.insert(Arc::new(attempt)).clone();
        tokio::spawn(async move {
            let _over = attempt.over.drop_guard_ref();
            let made = async { import?.finish(&sandbox).await };
            if let Err(failure) = made.await {
                attempt
                    .failures
                    .fetch_add(report(&sandbox, &failure).await.into(), Ordering::Relaxed);
            }
        });
        Ok(())
    }
}

impl Import {
    async fn start(sandbox: &Sandbox, mut commit: Commit) -> Result<Self, Failure> {
        let project = sandbox.project_path().to_string_lossy();
        let (branch, previous) = (commit.branch.as_deref(), commit.previous_git_tree());
        let values = [&project, Commit::REFERENCE, branch.unwrap_or(""), previous.unwrap_or("")];
        let arguments = [["sh", "-c", SCRIPT, "sh"], values].concat();
        let mut process = sandbox.spawn(Command::new("nice", arguments)).await?;
        // What git complains of may quote the user's files, which do not belong in a log.
        let mut complaints = process.stderr.take().expect("a new process has its pipes");
        tokio::spawn(async move { tokio::io::copy(&mut complaints, &mut tokio::io::sink()).await });
        let answers = process.stdout.take().expect("a new process has its pipes");
        let mut answers = BufReader::new(answers.take(4096)).lines();
        match answers.next_line().await.ok().flatten().as_deref() {
            Some("incremental") => {}
            Some("whole") => commit.start_over(),
            _ => return Err(Failure::other("the sandbox cannot run git and flock")),
        }
        Ok(Self { process, answers, commit })
    }

    async fn finish(self, sandbox: &Sandbox) -> Result<(), Failure> {
        let Self { mut process, mut answers, commit } = self;
        let mut input = SyncIoBridge::new(process.stdin.take().expect("it has not been taken"));
        let (commit, _input) =
            blocking(move || commit.write_stream(&mut input).map(|()| (commit, input))).await?;
        let git_tree = answers.next_line().await.ok().flatten().unwrap_or_default();
        let repository = sandbox.home_path().join(Commit::REPOSITORY);
        blocking(move || commit.finish(&repository, &git_tree)).await
    }
}

/// Says whether the failure counts. If the sandbox has ended, the next turn simply starts again.
async fn report(sandbox: &Sandbox, failure: &Failure) -> bool {
    let counts = tokio::time::timeout(SANDBOX_ENDING, sandbox.failed()).await.is_err();
    if counts {
        tracing::warn!(error = %failure.message, "cannot make the commit in a copy");
    }
    counts
}
