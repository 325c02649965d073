//! What was said in a chat, for an agent that does not have the chat's context.

use remote_llm_protocol::Failure;
use serde::Deserialize;

use super::log::{EventLog, Kind};

const MAX_BYTES: usize = 48 << 10;

/// The updates that make up a conversation in plain text.
#[derive(Deserialize)]
#[serde(tag = "sessionUpdate", rename_all = "snake_case")]
pub enum Said {
    UserMessageChunk { content: Text },
    AgentMessageChunk { content: Text },
    ToolCall,
}

#[derive(Deserialize)]
pub struct Text {
    pub text: String,
}

/// The end of the conversation.
pub async fn recap(log: &EventLog) -> Result<String, Failure> {
    let (mut text, mut speaking) = (String::new(), "");
    log.for_each(|line| {
        let said =
            matches!(line.kind, Kind::Prompt | Kind::Update).then(|| line.update()).flatten();
        let (speaker, content) = match said {
            Some(Said::UserMessageChunk { content }) => ("\n\nUser: ", content),
            Some(Said::AgentMessageChunk { content }) => ("\n\nAssistant: ", content),
            Some(Said::ToolCall) | None => return,
        };
        if std::mem::replace(&mut speaking, speaker) != speaker {
            text.push_str(speaker);
        }
        text.push_str(&content.text);
        if text.len() > 2 * MAX_BYTES {
            text.drain(..text.ceil_char_boundary(text.len() - MAX_BYTES));
        }
    })
    .await?;
    Ok(text[text.ceil_char_boundary(text.len().saturating_sub(MAX_BYTES))..].trim().to_owned())
}
