//! What a test tells the mock to answer, in no format's terms.

use std::time::Duration;

use remote_llm_protocol::Usage;
use serde_json::Value;
use tokio::sync::watch;

use crate::within;

/// One reply, built in the order in which it is sent. Neighbouring pieces of text, or of
/// reasoning, are the chunks of one block.
#[derive(Clone, Debug, Default)]
pub struct Reply {
    pub(super) parts: Vec<Part>,
    /// Each follows the given number of parts.
    pub(super) controls: Vec<(usize, Control)>,
    pub(super) error: Option<(u16, String)>,
    pub(super) error_body: Option<Value>,
    pub(super) hides_content_type: bool,
    pub(super) headers: Vec<(String, String)>,
    pub(super) usage: Option<Usage>,
    pub(super) reasoning_tokens: u64,
    pub(super) hides_usage: bool,
    pub(super) truncated: bool,
}

impl Reply {
    pub fn new() -> Self {
        Self::default()
    }

    /// An HTTP error, with a body in the format's own shape.
    pub fn error(status: u16, message: &str) -> Self {
        Self { error: Some((status, message.to_owned())), ..Self::default() }
    }

    /// An HTTP error in a shape of the test's own.
    pub fn error_with_body(status: u16, body: Value) -> Self {
        Self { error_body: Some(body), ..Self::error(status, "") }
    }

    pub fn text(self, text: impl Into<String>) -> Self {
        self.part(Part::Text(text.into()))
    }

    pub fn reasoning(self, text: impl Into<String>) -> Self {
        self.part(Part::Reasoning(text.into()))
    }

    /// A JSON string as `arguments` is sent as it is: a freeform tool's input, or broken JSON.
    pub fn tool_call(self, name: &str, arguments: Value) -> Self {
        self.part(Part::ToolCall { name: name.to_owned(), arguments })
    }

    /// Waits here until the test releases `hold`.
    pub fn hold(self, hold: &Hold) -> Self {
        self.control(Control::Hold(hold.clone()))
    }

    /// Takes time here, as a model does. To order events, use a [`Hold`].
    pub fn pause(self, duration: Duration) -> Self {
        self.control(Control::Pause(duration))
    }

    /// Breaks the connection here.
    pub fn cut(self) -> Self {
        self.control(Control::Cut)
    }

    /// Ends the body here, cleanly, without the format's last events.
    pub fn end_early(self) -> Self {
        self.control(Control::EndEarly)
    }

    /// Ends the stream here with the format's error event.
    pub fn fail(self, code: &str, message: &str) -> Self {
        self.control(Control::Fail { code: code.to_owned(), message: message.to_owned() })
    }

    /// Sends an event that the script has no word for.
    pub fn raw(self, name: &str, data: Value) -> Self {
        self.control(Control::Raw { name: name.to_owned(), data })
    }

    /// Without this, a reply costs a token for every four bytes, in and out.
    pub fn usage(self, usage: Usage) -> Self {
        Self { usage: Some(usage), ..self }
    }

    /// How much of the output is reported as reasoning.
    pub fn reasoning_tokens(self, reasoning_tokens: u64) -> Self {
        Self { reasoning_tokens, ..self }
    }

    pub fn without_usage(self) -> Self {
        Self { hides_usage: true, ..self }
    }

    /// As behind a proxy that loses the header.
    pub fn without_content_type(self) -> Self {
        Self { hides_content_type: true, ..self }
    }

    /// Says that the output limit ended the reply.
    pub fn truncated(self) -> Self {
        Self { truncated: true, ..self }
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    fn part(mut self, part: Part) -> Self {
        self.parts.push(part);
        self
    }

    fn control(mut self, control: Control) -> Self {
        self.controls.push((self.parts.len(), control));
        self
    }
}

/// A place in one or more replies that they do not pass until the test says so.
#[derive(Clone, Debug, Default)]
pub struct Hold(watch::Sender<HoldState>);

impl Hold {
    pub fn new() -> Self {
        Self::default()
    }

    pub async fn reached(&self) {
        self.reached_by(1).await;
    }

    pub async fn reached_by(&self, replies: usize) {
        let mut state = self.0.subscribe();
        within("a reply to reach its hold", state.wait_for(|state| state.arrivals >= replies))
            .await
            .ok();
    }

    /// Lets all replies pass, later ones too.
    pub fn release(&self) {
        self.0.send_modify(|state| state.released = true);
    }

    pub(super) async fn pass(&self) {
        self.0.send_modify(|state| state.arrivals += 1);
        self.0.subscribe().wait_for(|state| state.released).await.ok();
    }
}

#[derive(Debug, Default)]
struct HoldState {
    arrivals: usize,
    released: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Part {
    Text(String),
    Reasoning(String),
    ToolCall { name: String, arguments: Value },
}

#[derive(Clone, Debug)]
pub(super) enum Control {
    Hold(Hold),
    Pause(Duration),
    Cut,
    EndEarly,
    Fail { code: String, message: String },
    Raw { name: String, data: Value },
}
