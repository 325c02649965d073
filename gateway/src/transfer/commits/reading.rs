//! Asks git, in a sandbox, what has happened in the copy's repository.

use std::fs::File;
use std::io::Seek;
use std::path::Path;

use remote_llm_protocol::files::{GitChanges, GitWork};
use remote_llm_protocol::{Failure, figures};
use remote_llm_sandbox::{Command, Sandbox};
use remote_llm_sync::copy::CapturedGit;
use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::BASELINE_FUNCTIONS;
use super::baseline::MOST_STATE_BYTES;
use super::state::State;

const SCRIPT: &str = include_str!("capture.sh");
const MOST_SHOWN_BYTES: u64 = 2 << 20;

#[derive(Default)]
pub struct Reading {
    pub captured: Option<CapturedGit>,
    /// The next baseline, if the present state is dealt with.
    pub state: Option<Vec<u8>>,
}

/// With `quit`, an operation that the agent has left unfinished is ended where it stands. The pack is kept in `directory`.
/// After a failure, another attempt may work.
pub async fn read(sandbox: &Sandbox, quit: bool, directory: &Path) -> Result<Reading, Failure> {
    let mut is_given_up = false;
    let (baseline, now, state) = loop {
        let (mut printed, most) = (Vec::new(), 2 * MOST_STATE_BYTES);
        let arguments = ["print_states", if is_given_up { "quit" } else { "" }];
        if let Err(problem) = run(sandbox, arguments, String::new(), &mut printed, most).await? {
            let why = format!("the copy's repository cannot be read: its state {problem}");
            return Ok(Reading { captured: Some(CapturedGit::Stays(why)), state: None });
        }
        let Some((baseline, now)) = split(&printed) else { return Ok(Reading::default()) };
        let state = (baseline != now).then(|| now.to_vec());
        let (baseline, now) = (State::parse(baseline), State::parse(now));
        match now.unfinished_since(&baseline).filter(|_| !is_given_up) {
            None => break (baseline, now, state),
            Some(_) if quit => is_given_up = true,
            Some(operation) => {
                let captured = Some(CapturedGit::Unfinished(operation.into()));
                return Ok(Reading { captured, state: None });
            }
        }
    };
    let changes = GitChanges { is_given_up, ..now.changes_since(&baseline) };
    if changes.is_empty() {
        return Ok(Reading { captured: None, state });
    }
    if baseline.is_made_up {
        let has_commits = changes.tips().any(|id| changes.before.commit.as_ref() != Some(id));
        let why =
            "they do not come back from a copy that has a single commit in place of the history";
        return Ok(Reading {
            captured: has_commits.then(|| CapturedGit::Stays(why.into())),
            state,
        });
    }
    let mut pack =
        tokio::fs::File::from_std(tempfile::tempfile_in(directory).map_err(cannot_keep)?);
    let (request, most) = (baseline.pack_request(&changes), GitWork::MOST_PACK_BYTES as u64);
    let captured = match run(sandbox, ["print_pack", ""], request, &mut pack, most).await? {
        Ok(()) => {
            let mut pack: File = pack.into_std().await;
            pack.rewind().map_err(cannot_keep)?;
            CapturedGit::Changed { changes: Box::new(changes), pack }
        }
        Err(problem) => CapturedGit::Stays(format!(
            "they are only in the copy's reflog, because their pack {problem}"
        )),
    };
    Ok(Reading { captured: Some(captured), state })
}

/// The flag says that git has printed all of it.
pub async fn show(sandbox: &Sandbox, revisions: &[String]) -> Result<(String, bool), Failure> {
    let (input, mut printed) = (revisions.join("\n") + "\n", Vec::new());
    let ran = run(sandbox, ["print_commits", ""], input, &mut printed, MOST_SHOWN_BYTES).await?;
    Ok((String::from_utf8_lossy(&printed).into_owned(), ran.is_ok()))
}

/// The inner error says what is wrong with the output.
async fn run(
    sandbox: &Sandbox,
    arguments: [&str; 2],
    input: String,
    output: &mut (impl AsyncWrite + Unpin),
    most_bytes: u64,
) -> Result<Result<(), String>, Failure> {
    let start = ["-c", SCRIPT, "sh", BASELINE_FUNCTIONS];
    let mut process = sandbox.spawn(Command::new("sh", start.into_iter().chain(arguments))).await?;
    let pipes = process.stdin.take().zip(process.stdout.take()).zip(process.stderr.take());
    let ((mut stdin, stdout), mut stderr) = pipes.expect("a new process has its pipes");
    // What git complains of may quote the user's files, which do not belong in a log.
    tokio::spawn(async move { tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await });
    tokio::spawn(async move { stdin.write_all(input.as_bytes()).await });
    let bytes =
        tokio::io::copy(&mut stdout.take(most_bytes + 1), output).await.map_err(cannot_keep)?;
    if bytes > most_bytes {
        return Ok(Err(format!("takes more than {}", figures::bytes(most_bytes))));
    }
    Ok(if process.wait().await? == 0 { Ok(()) } else { Err("makes git fail".into()) })
}

/// The baseline and the present state.
fn split(printed: &[u8]) -> Option<(&[u8], &[u8])> {
    let end = printed.iter().position(|byte| *byte == b'\n')?;
    printed[end + 1..].split_at_checked(str::from_utf8(&printed[..end]).ok()?.trim().parse().ok()?)
}

fn cannot_keep(error: std::io::Error) -> Failure {
    Failure::because("the server cannot keep git's output", &error)
}
