//! Finds a turn's result in a chat's log.

use jiff::Timestamp;
use remote_llm_protocol::extension::Event;
use remote_llm_protocol::transcript;
use remote_llm_protocol::{Failure, Model, TurnId};

use crate::chat::log::{EventLog, Kind};

const MAX_ANSWER_BYTES: usize = 256 << 10;
const MAX_OUTPUT_BYTES: usize = 16 << 10;

#[derive(Default)]
pub struct StepOutput {
    pub started_at: Option<Timestamp>,
    pub model: Option<Model>,
    /// The agent's last message, or the end of a command's output.
    pub text: String,
}

pub async fn of_turn(log: &EventLog, wanted: &TurnId) -> Result<StepOutput, Failure> {
    let mut result = StepOutput::default();
    let mut messages = transcript::Transcript::new(MAX_ANSWER_BYTES);
    let (mut output, mut inside) = (Vec::new(), false);
    log.for_each(|line| match line.kind {
        Kind::TurnStarted => {
            let Some(Event::TurnStarted { turn, at, model, .. }) = line.update() else { return };
            inside = turn == *wanted;
            if inside {
                // A turn that a rewind dropped may have been written again.
                messages = transcript::Transcript::new(MAX_ANSWER_BYTES);
                (result.started_at, result.model) = (Some(at), model);
            }
        }
        Kind::Extension if inside => {
            let Some(Event::Output { data, .. }) = line.update() else { return };
            output.extend(data.0);
            output.drain(..output.len().saturating_sub(MAX_OUTPUT_BYTES));
        }
        Kind::Update if inside => line.update().into_iter().for_each(|said| messages.add(said)),
        _ => {}
    })
    .await?;
    // A turn has either an agent or a command.
    result.text = messages.into_answer() + &String::from_utf8_lossy(&output);
    Ok(result)
}
