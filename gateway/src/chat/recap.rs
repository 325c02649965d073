//! What was said in a chat, for an agent that does not have the chat's context.

use std::ops::Range;

use remote_llm_protocol::Failure;
use remote_llm_protocol::transcript::{Speaker, Transcript};

use super::log::{EventLog, Kind};

const MAX_BYTES: usize = 48 << 10;
const INTRODUCTION: &str = "You join a chat that is under way. This was said last:";

/// For the agent's next prompt. `None` if nothing was said in these events.
pub async fn note(log: &EventLog, events: Range<u64>) -> Result<Option<String>, Failure> {
    let recap = recap(log, events).await?;
    Ok((!recap.is_empty()).then(|| format!("{INTRODUCTION}\n\n{recap}")))
}

pub fn is_note(note: &str) -> bool {
    note.starts_with(INTRODUCTION)
}

/// The end of the conversation in these events.
pub async fn recap(log: &EventLog, events: Range<u64>) -> Result<String, Failure> {
    let mut transcript = Transcript::new(MAX_BYTES);
    log.for_each_kept(events, |line| {
        if matches!(line.kind, Kind::Prompt | Kind::Update)
            && let Some(said) = line.update()
        {
            transcript.add(said);
        }
    })
    .await?;
    let labelled = transcript.into_messages().map(|(speaker, text)| match speaker {
        Speaker::User => format!("User: {text}"),
        Speaker::Agent => format!("Assistant: {text}"),
    });
    Ok(Vec::from_iter(labelled).join("\n\n").trim_end().to_owned())
}
