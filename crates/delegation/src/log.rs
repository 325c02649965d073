//! A job's events as text.

use remote_llm_protocol::extension::{self, META_KEY};
use remote_llm_protocol::http::Page;
use remote_llm_protocol::jobs::JobState;
use remote_llm_protocol::transcript::Said;
use remote_llm_protocol::{Failure, SessionId, acp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Delegator, Paging};

const PAGE_BYTES: usize = 32 << 10;
const PAGE_EVENTS: usize = 1000;
/// For prompts, titles and what commands print. The agent's own words are never cut.
const QUOTED_CHARACTERS: usize = 2000;

/// One page. The texts of all pages, joined, are the whole log.
#[derive(Clone, Debug, Serialize)]
pub struct JobLog {
    /// The agent's words, as they are: a terminal must escape them.
    pub text: String,
    /// For the next page, now or later.
    pub cursor: u64,
    /// The next page is there already.
    pub more: bool,
    /// From before the page was read, so a job that is over has nothing after its last page.
    pub state: JobState,
}

impl Delegator {
    /// The log after `cursor`, which is 0 at first.
    pub async fn log(&self, id: &SessionId, cursor: u64) -> Result<JobLog, Failure> {
        let state = self.job(id).await?.state;
        let paging = Paging { cursor: Some(cursor), limit: Some(PAGE_EVENTS) };
        let page = self.get(&paging.onto(&format!("/v1/jobs/{id}/events"), None)).await?;
        Ok(render_page(&page, cursor, state))
    }
}

fn render_page(page: &Page<Value>, cursor: u64, state: JobState) -> JobLog {
    let mut log = JobLog { text: String::new(), cursor, more: page.next.is_some(), state };
    for frame in &page.items {
        if log.text.len() >= PAGE_BYTES {
            log.more = true;
            break;
        }
        let params = &frame["params"];
        log.text += &render(&params["update"]);
        log.cursor = params["_meta"][META_KEY]["event"].as_u64().unwrap_or(log.cursor);
    }
    log
}

/// It looks at one event alone, so a page may end anywhere.
fn render(update: &Value) -> String {
    match Said::deserialize(update) {
        Ok(Said::AgentMessageChunk { content }) => content.text,
        Ok(Said::UserMessageChunk { content }) => line("prompt", &content.text),
        Ok(Said::ToolCall { .. } | Said::ToolCallUpdate { .. }) => render_tool(update),
        Err(_) => extension::Event::deserialize(update).map(render_event).unwrap_or_default(),
    }
}

/// Some agents announce a call before the model has written its input, and give its title later.
fn render_tool(update: &Value) -> String {
    let lacks_its_command = update["kind"] == "execute" && update["rawInput"] == json!({});
    let title = update["title"].as_str().filter(|_| !lacks_its_command);
    let parts = update["content"].as_array().into_iter().flatten();
    let output = Vec::from_iter(parts.filter_map(|it| it["content"]["text"].as_str())).join("\n");
    let end = match update["status"].as_str() {
        Some("failed") => block("tool failed", &output),
        Some("completed") if !output.trim().is_empty() => block("output", &output),
        _ => String::new(),
    };
    title.map(|title| line("tool", title)).unwrap_or_default() + &end
}

fn render_event(event: extension::Event) -> String {
    match event {
        extension::Event::Notice { text } => line("notice", &text),
        extension::Event::TurnEnded(end) => {
            let mut facts = vec![match (end.failure, end.exit_code) {
                (Some(failure), _) => failure.message,
                (None, Some(code)) => format!("exit status {code}"),
                (None, None) if end.stop_reason == acp::StopReason::EndTurn => "done".into(),
                (None, None) => json!(end.stop_reason).as_str().unwrap_or("").into(),
            }];
            facts.extend(end.changes.map(|changes| format!("files changed: {}", changes.files)));
            line("ended", &facts.join("; "))
        }
        _ => String::new(),
    }
}

fn line(label: &str, text: &str) -> String {
    let text = text.trim_end();
    match text.char_indices().nth(QUOTED_CHARACTERS) {
        Some((end, _)) => format!("\n[{label}] {}…\n", &text[..end]),
        None => format!("\n[{label}] {text}\n"),
    }
}

/// Keeps the end, where a command says how it went.
fn block(label: &str, text: &str) -> String {
    let text = text.trim_end();
    match text.char_indices().nth_back(QUOTED_CHARACTERS - 1) {
        Some((start @ 1.., _)) => format!("[{label}]\n…{}\n", &text[start..]),
        _ => format!("[{label}]\n{text}\n"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn page(updates: impl IntoIterator<Item = Value>) -> Page<Value> {
        let frame = |(number, update)| json!({"params": {"update": update, "_meta": {META_KEY: {"event": number}}}});
        Page { items: (1..).zip(updates).map(frame).collect(), next: None }
    }

    fn chunk(kind: &str, text: &str) -> Value {
        json!({"sessionUpdate": kind, "content": {"type": "text", "text": text}})
    }

    #[test]
    fn a_log_has_the_prompt_the_tools_and_the_words_but_no_thoughts() {
        let events = page([
            chunk("user_message_chunk", "Go"),
            json!({"sessionUpdate": "tool_call", "title": "Read a"}),
            chunk("agent_message_chunk", "Do"),
            chunk("agent_message_chunk", "ne."),
            json!({"kind": "notice", "text": "Near the limit"}),
            chunk("agent_thought_chunk", "Hm"),
        ]);
        let log = render_page(&events, 0, JobState::Done);
        assert_eq!(log.text, "\n[prompt] Go\n\n[tool] Read a\nDone.\n[notice] Near the limit\n");
        assert_eq!((log.cursor, log.more), (6, false));
    }

    #[test]
    fn a_command_is_shown_once_it_is_known_and_then_the_end_of_its_output() {
        let content = |text: &str| json!([{"content": {"type": "text", "text": text}}]);
        let (call, update, end) = ("tool_call", "tool_call_update", "é".repeat(QUOTED_CHARACTERS));
        let events = page([
            json!({"sessionUpdate": call, "title": "Terminal", "kind": "execute", "rawInput": {}}),
            json!({"sessionUpdate": update, "title": "make", "content": content("Builds it")}),
            json!({"sessionUpdate": update, "status": "completed", "content": content(&format!("a{end}"))}),
        ]);
        let log = render_page(&events, 0, JobState::Done);
        assert_eq!(log.text, format!("\n[tool] make\n[output]\n…{end}\n"));
    }

    #[test]
    fn a_long_page_ends_between_events_and_an_empty_one_keeps_the_cursor() {
        let half = chunk("agent_message_chunk", &"x".repeat(PAGE_BYTES / 2));
        let log = render_page(&page(vec![half; 3]), 0, JobState::Done);
        assert_eq!((log.text.len(), log.cursor, log.more), (PAGE_BYTES, 2, true));
        assert_eq!(render_page(&page([]), 7, JobState::Running).cursor, 7);
    }
}
