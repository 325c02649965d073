//! Stays with an agent's process from its start to its end, and says why it ended.

use std::time::Duration;

use remote_llm_protocol::Failure;
use remote_llm_sandbox::Process;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::output_tail::OutputTail;
use super::transport::{self, Transport};
use crate::AgentLink;

/// How long an agent has to save its chat once its input has closed, and how long the last
/// frames of one that has exited are waited for.
const GRACE: Duration = Duration::from_secs(1);

/// Dropping it stops the agent too.
pub struct Supervisor {
    stop: DropGuard,
    task: JoinHandle<()>,
}

impl Supervisor {
    pub fn start(name: String, process: Process, transport: Transport) -> (AgentLink, Self) {
        let (ours, mut theirs) = AgentLink::pair();
        let stop = CancellationToken::new();
        let guard = stop.clone().drop_guard();
        let task = tokio::spawn(async move {
            let reason = supervise(&name, process, transport, &mut theirs, stop.clone()).await;
            if !stop.is_cancelled() {
                tracing::info!(agent = name, "an agent has ended");
            }
            theirs.end(reason);
        });
        (ours, Self { stop: guard, task })
    }

    pub fn has_ended(&self) -> bool {
        self.task.is_finished()
    }

    /// Returns when the agent's process has exited.
    pub async fn stop(self) {
        drop(self.stop);
        if let Err(error) = self.task.await {
            tracing::error!(%error, "an agent's supervisor failed");
        }
    }
}

async fn supervise(
    name: &str,
    mut process: Process,
    transport: Transport,
    link: &mut AgentLink,
    stop: CancellationToken,
) -> Failure {
    let tail = OutputTail::default();
    let (input, mut output) = (process.stdin.take(), process.stdout.take());
    let errors = process.stderr.take();
    // An agent that listens on a socket does not exit when its client goes.
    let grace = if matches!(transport, Transport::Standard) { GRACE } else { Duration::ZERO };
    let talk = async {
        match transport {
            Transport::Standard => match (input, &mut output) {
                (Some(input), Some(output)) => {
                    transport::over_pipes(link, input, output, &tail).await
                }
                _ => Ok(()),
            },
            Transport::WebSocket { sandbox, port, path, secret } => {
                let talk = transport::over_websocket(link, sandbox, port, &path, &secret);
                beside(talk, tail.collect(output.take())).await
            }
        }
    };
    let run = async {
        let talked = tokio::select! {
            talked = talk => talked,
            () = stop.cancelled() => Ok(()),
            // A child of the agent may keep its pipes open.
            () = async { drop(process.wait().await); sleep(GRACE).await } => Ok(()),
        };
        let patience = if stop.is_cancelled() || talked.is_err() { grace } else { GRACE };
        if timeout(patience, process.wait()).await.is_err() {
            process.kill();
        }
        let code = process.wait().await?;
        talked.map(|()| code)
    };
    let code = match beside(run, tail.collect(errors)).await {
        Ok(code) => code,
        Err(failure) => return failure,
    };
    let mut message = format!("the agent {name} exited with status {code}");
    if let last_words @ [_, ..] = tail.text().lines().collect::<Vec<_>>().as_slice() {
        let last_words = &last_words[last_words.len().saturating_sub(12)..];
        message += &format!("; its last output was:\n{}", last_words.join("\n"));
    }
    Failure::other(message).hint(
        "send the prompt again; if this goes on, the operator can run `remote-llm-server doctor`",
    )
}

/// Runs `side` for as long as `main` runs.
async fn beside<T>(main: impl Future<Output = T>, side: impl Future<Output = ()>) -> T {
    let side = async {
        side.await;
        std::future::pending().await
    };
    tokio::select! {
        biased;
        never = side => never,
        result = main => result,
    }
}
