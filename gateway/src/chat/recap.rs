//! What was said in a chat, for an agent that does not have the chat's context.

use remote_llm_protocol::Failure;
use remote_llm_protocol::transcript::{Speaker, Transcript};

use super::log::{EventLog, Kind};

const MAX_BYTES: usize = 48 << 10;

/// The end of the conversation.
pub async fn recap(log: &EventLog) -> Result<String, Failure> {
    let mut transcript = Transcript::new(MAX_BYTES);
    log.for_each(|line| {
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
