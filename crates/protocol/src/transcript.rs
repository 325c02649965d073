//! Folds a chat's updates into plain text, for whatever reads a chat and does not draw it.

use std::collections::VecDeque;

use serde::Deserialize;
use serde_json::Value;

/// The updates that have something to say in plain text. Any other does not deserialize.
#[derive(Debug, Deserialize)]
#[serde(tag = "sessionUpdate", rename_all = "snake_case")]
pub enum Said {
    UserMessageChunk { content: Text },
    AgentMessageChunk { content: Text },
    ToolCall { title: Option<String> },
    ToolCallUpdate { status: Option<String>, content: Option<Value> },
}

#[derive(Debug, Deserialize)]
pub struct Text {
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Speaker {
    User,
    Agent,
}

/// The end of a conversation, message by message. A tool call ends a message.
pub struct Transcript {
    pub has_tool_calls: bool,
    messages: VecDeque<(Speaker, String)>,
    /// Who can go on with the last message.
    speaking: Option<Speaker>,
    bytes: usize,
    max_bytes: usize,
}

impl Transcript {
    /// Keeps only the last `max_bytes` of text.
    pub fn new(max_bytes: usize) -> Self {
        Self {
            has_tool_calls: false,
            messages: VecDeque::new(),
            speaking: None,
            bytes: 0,
            max_bytes,
        }
    }

    pub fn add(&mut self, said: Said) {
        match said {
            Said::UserMessageChunk { content } => self.append(Speaker::User, content.text),
            Said::AgentMessageChunk { content } => self.append(Speaker::Agent, content.text),
            Said::ToolCall { .. } => (self.has_tool_calls, self.speaking) = (true, None),
            Said::ToolCallUpdate { .. } => {}
        }
    }

    /// Oldest first. The first may lack its start.
    pub fn into_messages(mut self) -> impl DoubleEndedIterator<Item = (Speaker, String)> {
        self.trim();
        self.messages.into_iter()
    }

    /// The agent's last message.
    pub fn into_answer(self) -> String {
        let last = self.into_messages().rfind(|(speaker, _)| *speaker == Speaker::Agent);
        last.map(|(_, text)| text).unwrap_or_default()
    }

    fn append(&mut self, speaker: Speaker, text: String) {
        self.bytes += text.len();
        match self.messages.back_mut() {
            _ if text.is_empty() => return,
            Some((_, message)) if self.speaking == Some(speaker) => *message += &text,
            _ => self.messages.push_back((speaker, text)),
        }
        self.speaking = Some(speaker);
        // Trimming moves what is kept, so it is not done for every chunk.
        if self.bytes > 2 * self.max_bytes {
            self.trim();
        }
    }

    fn trim(&mut self) {
        while self.bytes > self.max_bytes
            && let Some((_, first)) = self.messages.front_mut()
        {
            let cut = first.ceil_char_boundary(self.bytes - self.max_bytes);
            first.drain(..cut);
            self.bytes -= cut;
            self.messages.pop_front_if(|(_, first)| first.is_empty());
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Speaker::{Agent, User};
    use super::*;

    /// A step is `tool`, a prompt after `>`, or a chunk of the agent's.
    fn fold(max_bytes: usize, steps: &[&str]) -> Transcript {
        let chunk = |kind, text| json!({"sessionUpdate": kind, "content": {"text": text}});
        let mut transcript = Transcript::new(max_bytes);
        for step in steps {
            let update = match step.strip_prefix('>') {
                Some(prompt) => chunk("user_message_chunk", prompt),
                None if *step == "tool" => json!({"sessionUpdate": "tool_call"}),
                None => chunk("agent_message_chunk", step),
            };
            transcript.add(Said::deserialize(update).unwrap());
        }
        transcript
    }

    #[test]
    fn chunks_join_until_a_tool_call_or_the_other_speaker() {
        let steps = [">Go", "Lo", "ok.", "tool", "Do", "ne.", "tool", "", ">Thanks"];
        let expected = [(User, "Go"), (Agent, "Look."), (Agent, "Done."), (User, "Thanks")];
        let messages = Vec::from_iter(fold(99, &steps).into_messages());
        assert_eq!(messages, expected.map(|(speaker, text)| (speaker, text.to_owned())));
        assert_eq!(fold(99, &steps).into_answer(), "Done.");
    }

    #[test]
    fn only_the_end_is_kept_and_in_whole_characters() {
        let transcript = fold(5, &[">long ago", "éé", "éé", "éé", "éé"]);
        assert!(transcript.bytes <= 10);
        assert_eq!(Vec::from_iter(transcript.into_messages()), [(Agent, "éé".to_owned())]);
    }
}
