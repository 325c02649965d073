//! What `review` and `compare` share: choosing the models, and waiting for all of them.

use std::time::Duration;

use remote_llm_client::Setup;
use remote_llm_delegation::{Delegator, ModelOutcome, Round};
use remote_llm_protocol::{Failure, Model};

use super::arguments::RoundArguments;
use crate::text::visible;
use crate::{input, output};

/// How long a cancelled job gets to end.
const CANCEL_WAIT: Duration = Duration::from_secs(15);

impl RoundArguments {
    pub fn models(&self, setup: &Setup) -> Vec<Model> {
        self.models.iter().chain(&setup.options.model).cloned().collect()
    }

    /// An interrupt or the timeout cancels those that still run. The others' outcomes are kept.
    pub async fn wait(
        &self,
        jobs: &Delegator,
        round: &Round,
    ) -> Result<Vec<ModelOutcome>, Failure> {
        let mut interrupts = input::interrupts()?;
        for note in &round.notes {
            output::tell(&format!("note: {}", visible(note)));
        }
        let started = round
            .entries
            .iter()
            .filter_map(|it| Some(format!("{} (job {})", it.model, it.job.as_ref().ok()?)));
        let started: Vec<_> = started.collect();
        if !started.is_empty() {
            output::tell(&format!("Waiting for {}", started.join(", ")));
        }
        tokio::select! {
            outcomes = jobs.wait_round(round, self.timeout.map(Duration::from_secs)) => {
                if !outcomes.iter().any(ModelOutcome::is_pending) {
                    return Ok(outcomes);
                }
                output::tell("note: the time is up; cancelling the rest");
            }
            _ = interrupts.recv() => output::tell("note: cancelling"),
        }
        jobs.cancel_round(round).await?;
        Ok(jobs.wait_round(round, Some(CANCEL_WAIT)).await)
    }
}

/// With `--ephemeral`, no job outlives the command.
pub async fn tidy(setup: &Setup, jobs: &Delegator, round: &Round) -> Result<(), Failure> {
    for id in round.entries.iter().filter(|_| setup.options.ephemeral).flat_map(|entry| &entry.job)
    {
        jobs.delete(id).await?;
    }
    Ok(())
}
