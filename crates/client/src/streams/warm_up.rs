//! Gets a sandbox ready for a program. Where none can be joined, a turn that does nothing starts
//! one, and so the upload, the setup script and every limit are those of any command.

use std::time::Duration;

use remote_llm_protocol::extension::Event;
use remote_llm_protocol::{Failure, FailureKind};
use tokio::sync::mpsc;

use super::mirror::{Mirror, Outcome};
use crate::{Chat, ChatEvent, ChatOptions, Http, Project, Prompt, Siblings, Target};

/// A turn of another client may be starting the sandbox.
const ATTEMPTS: u32 = 5;
const PAUSE: Duration = Duration::from_millis(200);
const TURN_RUNS: &str = "a turn is running in this copy; edits are synced when it has ended";

pub struct WarmUp<'a> {
    pub http: &'a Http,
    pub project: &'a Project,
    /// Only the program's session.
    pub session: &'a Siblings,
    pub options: &'a ChatOptions,
    pub events: &'a mpsc::Sender<ChatEvent>,
}

impl WarmUp<'_> {
    /// With `joins`, the sandbox of a chat or a shell is taken as it is.
    pub async fn run(&self, mirror: &mut Mirror, joins: bool) -> Result<(), Failure> {
        let mut refusal = None;
        for attempt in 0..ATTEMPTS {
            if attempt > 0 || !joins {
                refusal = self.run_empty_turn().await?;
            }
            let outcome = match mirror.is_synced() {
                true => match mirror.collect().await? {
                    Outcome::Done => mirror.send(true).await?.unwrap_or(Outcome::Done),
                    outcome => outcome,
                },
                false => mirror.collect().await?,
            };
            let has_own_mode = refusal.is_none() && (attempt > 0 || !joins);
            match outcome {
                Outcome::NoSandbox if refusal.is_some() => tokio::time::sleep(PAUSE).await,
                Outcome::NoSandbox => {}
                _ if self.options.mode.is_some() && !has_own_mode => {
                    return Err(Failure::invalid(
                        "--mode cannot apply to a sandbox that is in use",
                    )
                    .hint("leave it out, or get a copy of its own with --session NAME"));
                }
                Outcome::Done => return Ok(()),
                Outcome::Busy if self.options.review => {
                    return Err(Failure::new(
                        FailureKind::Busy,
                        "--review cannot apply while a turn runs in this copy",
                    )
                    .hint("wait for its end, or get a copy of its own with --session NAME"));
                }
                Outcome::Busy => {
                    let text = TURN_RUNS.to_owned();
                    let _ = self.events.send(ChatEvent::Log(Event::Notice { text })).await;
                    return Ok(());
                }
            }
        }
        Err(refusal.unwrap_or_else(|| Failure::other("the sandbox ends as soon as it has started")))
    }

    /// Gives the refusal of a session that is busy.
    async fn run_empty_turn(&self) -> Result<Option<Failure>, Failure> {
        let options = ChatOptions { unattended: true, ..self.options.clone() };
        let target = Target::New(self.session.clone());
        let (chat, mut events) =
            Chat::open(self.http.clone(), self.project.clone(), target, options)?;
        let turn = chat.prompt(Prompt::Exec { command: vec!["true".to_owned()] });
        let mut failure = None;
        while let Some(event) = events.recv().await {
            match event {
                ChatEvent::Finished(finished) if finished.turn == turn => {
                    failure = finished.failure;
                    chat.close();
                }
                ChatEvent::Failed(reason) => failure = Some(reason),
                // They are not the program's, and a script would take them for that.
                ChatEvent::Log(Event::TurnStarted { .. } | Event::TurnEnded(_)) => {}
                event => drop(self.events.send(event).await),
            }
        }
        match failure {
            Some(failure) if failure.kind != FailureKind::Busy => Err(failure),
            refusal => Ok(refusal),
        }
    }
}
