//! Finds a turn's result in a chat's log.

use jiff::Timestamp;
use remote_llm_protocol::extension::Event;
use remote_llm_protocol::{Failure, Model, TurnId};

use crate::chat::log::{EventLog, Kind};
use crate::chat::recap::Said;

const MAX_ANSWER_BYTES: usize = 256 << 10;
const MAX_OUTPUT_BYTES: usize = 16 << 10;

#[derive(Default)]
pub struct Transcript {
    pub started_at: Option<Timestamp>,
    pub model: Option<Model>,
    /// The agent's last message, or the end of a command's output.
    pub text: String,
}

pub async fn of_turn(log: &EventLog, wanted: &TurnId) -> Result<Transcript, Failure> {
    let mut transcript = Transcript::default();
    let (mut text, mut inside, mut message_is_over) = (Vec::new(), false, false);
    log.for_each(|line| {
        let (piece, most) = match line.kind {
            Kind::TurnStarted => {
                let Some(Event::TurnStarted { turn, at, model, .. }) = line.update() else {
                    return;
                };
                inside = turn == *wanted;
                if inside {
                    (transcript.started_at, transcript.model) = (Some(at), model);
                }
                return;
            }
            Kind::Extension if inside => match line.update() {
                Some(Event::Output { data, .. }) => (data.0, MAX_OUTPUT_BYTES),
                _ => return,
            },
            Kind::Update if inside => match line.update() {
                Some(Said::AgentMessageChunk { content }) => {
                    (content.text.into(), MAX_ANSWER_BYTES)
                }
                Some(Said::ToolCall) => return message_is_over = true,
                _ => return,
            },
            _ => return,
        };
        if std::mem::take(&mut message_is_over) {
            text.clear();
        }
        text.extend(piece);
        text.drain(..text.len().saturating_sub(most));
    })
    .await?;
    transcript.text = String::from_utf8_lossy(&text).into_owned();
    Ok(transcript)
}
