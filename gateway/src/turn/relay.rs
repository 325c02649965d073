//! Carries a running turn's traffic between an ACP peer and the chat's log, and watches for every
//! reason to stop it.

use std::pin::pin;
use std::time::Duration;

use remote_llm_agents::Agent;
use remote_llm_broker::{BrokerEvent, Meter};
use remote_llm_protocol::extension::Event;
use remote_llm_protocol::methods::{self, AgentMessage, InChat, Request};
use remote_llm_protocol::rpc;
use remote_llm_protocol::{Failure, Usage, acp};
use remote_llm_sandbox::Sandbox;
use remote_llm_turns::session::Stop;
use serde_json::{Value, json};
use tokio::sync::{oneshot, watch};
use tokio::time::Instant;

use super::consent::{Consent, Delivered};
use super::updates;
use crate::chat::log::Kind;
use crate::limits::Limits;
use crate::revocation::revoked;
use crate::session::Turn;

/// How long a peer has to wind down after the user cancels, and after any other stop.
const CANCEL_GRACE: Duration = Duration::from_secs(3);
const FAILURE_GRACE: Duration = Duration::from_millis(800);
const FLUSH_BYTES: usize = 64 << 10;

pub struct Relay<'a> {
    pub turn: &'a Turn,
    stop_requests: watch::Receiver<Option<Stop>>,
    limits: Limits,
    meter: Meter,
    sandbox: Sandbox,
    consent: Consent<'a>,
    deadline: Instant,
    output_bytes: u64,
    /// The final content of the shell peer's tool call.
    command_output: String,
    stop: Option<Stop>,
    peer_is_gone: bool,
    overran: bool,
}

/// Waits until the session's task stops the turn, or its token is revoked.
pub async fn stopped(requests: &mut watch::Receiver<Option<Stop>>, turn: &Turn) -> Stop {
    tokio::select! {
        Ok(stop) = requests.wait_for(Option::is_some) => stop.clone().unwrap_or(Stop::Cancelled),
        () = turn.revocation.cancelled() => Stop::Failed(revoked()),
    }
}

impl<'a> Relay<'a> {
    pub fn new(
        turn: &'a Turn,
        stop_requests: watch::Receiver<Option<Stop>>,
        consent: Consent<'a>,
        meter: Meter,
        sandbox: Sandbox,
        limits: Limits,
    ) -> Self {
        Self {
            turn,
            stop_requests,
            limits,
            meter,
            sandbox,
            consent,
            deadline: Instant::now() + limits.turn_time,
            output_bytes: 0,
            command_output: String::new(),
            stop: None,
            peer_is_gone: false,
            overran: false,
        }
    }

    /// Sends a prompt and relays until its response. Only built-in peers may send our own events.
    pub async fn prompt(
        &mut self,
        peer: &mut Agent,
        request: acp::PromptRequest,
        is_shell: bool,
    ) -> Result<acp::PromptResponse, Failure> {
        self.check()?;
        let id = json!(format!("prompt-{}", remote_llm_protocol::random_hex::<8>()));
        // Frames go out from a task of their own, as a peer that does not read must not block us.
        let (outbox, mut outgoing) = tokio::sync::mpsc::channel(1024);
        let sender = peer.link.sender();
        tokio::spawn(async move {
            while let Some(frame) = outgoing.recv().await
                && sender.send(frame).await.is_ok()
            {}
        });
        let send = |frame: String| drop(outbox.try_send(frame));
        send(Request::Prompt(request).frame(&id));
        let (is_built_in, mut cancelled) = (peer.is_built_in(), false);
        loop {
            if self.stop.is_some() && !std::mem::replace(&mut cancelled, true) {
                send(methods::cancel(&InChat { session_id: peer.chat.clone(), meta: None }));
            }
            let mut text = tokio::select! {
                biased;
                watched = self.watch() => {
                    watched?.into_iter().for_each(&send);
                    continue;
                }
                text = peer.link.next() => text.inspect_err(|_| self.peer_is_gone = true)?,
            };
            loop {
                if let Some(response) = self.take(&text, &id, is_shell, is_built_in, &send) {
                    return response;
                }
                let has_room = self.turn.chat.log.unwritten_bytes() < FLUSH_BYTES;
                let Some(next) = has_room.then(|| peer.link.try_next()).flatten() else { break };
                text = next;
            }
            tokio::task::coop::consume_budget().await;
        }
    }

    /// Waits for `work`, unless the turn is stopped first.
    pub async fn during<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Failure> {
        let mut work = pin!(work);
        loop {
            self.check()?;
            tokio::select! {
                biased;
                result = &mut work => return Ok(result),
                watched = self.watch() => drop(watched?),
            }
        }
    }

    /// Asks the user whether the gateway may run something.
    pub async fn confirm(&mut self, title: &str) -> Result<bool, Failure> {
        let (answer, answered) = oneshot::channel();
        self.consent.ask(title, acp::ToolKind::Execute, "execute".to_owned(), answer);
        Ok(self.during(answered).await? == Ok(Some(true)))
    }

    /// Fails if the turn has been stopped. [`Self::finish`] gives the reason.
    pub fn check(&self) -> Result<(), Failure> {
        self.stop.as_ref().map_or(Ok(()), |_| Err(Failure::other("the turn was stopped")))
    }

    pub fn peer_is_gone(&self) -> bool {
        self.peer_is_gone
    }

    pub fn take_output(&mut self) -> String {
        std::mem::take(&mut self.command_output)
    }

    /// What the turn spent, why it was stopped, and whether the peer failed to stop in time.
    pub async fn finish(mut self) -> (Usage, Option<Stop>, bool) {
        self.consent.close();
        let usage = self.meter.finish().await;
        // An agent may report a refused call as a normal end, and a killed sandbox as its own fault.
        while let Some(event) = self.meter.try_next() {
            self.hear(event);
        }
        if !self.sandbox.is_alive() {
            let failure = self.sandbox.failed().await;
            self.halt(Stop::Failed(failure));
        }
        while self.consent.next().await.is_some() {}
        (usage, self.stop, self.overran)
    }

    /// Flushes the log, then deals with one thing that is not the peer's. It may give a frame for
    /// the peer, and fails when the peer has had its time to stop. Cancel-safe.
    async fn watch(&mut self) -> Result<Option<String>, Failure> {
        if let Err(failure) = self.turn.chat.log.flush()
            && self.stop.is_none()
        {
            self.halt(Stop::Failed(failure));
            return Ok(None);
        }
        let running = self.stop.is_none();
        tokio::select! {
            biased;
            stop = stopped(&mut self.stop_requests, self.turn), if running => self.halt(stop),
            failure = self.sandbox.failed(), if running => self.halt(Stop::Failed(failure)),
            event = self.meter.next() => self.hear(event),
            Some(delivered) = self.consent.next() => {
                if let Delivered::ForAgent(frame) = delivered {
                    return Ok(Some(frame));
                }
            }
            () = tokio::time::sleep_until(self.deadline) => {
                self.overran = !running;
                self.check()?;
                let limit = jiff::SignedDuration::try_from(self.limits.turn_time).unwrap_or_default();
                self.cross(format!("ran for {limit:#}"), "TURN_TIME");
            }
        }
        Ok(None)
    }

    /// Deals with one frame of the peer, and gives the response to the prompt if it is that.
    fn take(
        &mut self,
        text: &str,
        prompt: &Value,
        is_shell: bool,
        is_built_in: bool,
        send: &impl Fn(String),
    ) -> Option<Result<acp::PromptResponse, Failure>> {
        self.output_bytes += text.len() as u64;
        let over = self.output_bytes > self.limits.turn_output_bytes;
        if over && self.stop.is_none() {
            let limit = self.limits.turn_output_bytes as f64 / f64::from(1 << 20);
            self.cross(format!("put out more than {limit} MiB"), "TURN_OUTPUT");
        }
        match AgentMessage::parse(text).ok()? {
            AgentMessage::Update(_) | AgentMessage::Event(_) if over => {}
            AgentMessage::Event(event) if is_shell => {
                self.turn.chat.log.push_raw_event(Kind::Extension, event.update);
            }
            AgentMessage::Event(event) if is_built_in => {
                if let Ok(Event::Notice { text }) = rpc::decode(event.update) {
                    self.turn.chat.notice(text);
                }
            }
            AgentMessage::Update(notified) => {
                if is_shell {
                    let update: Value = rpc::decode(notified.update).ok()?;
                    let output = update.pointer("/content/0/content/text").and_then(Value::as_str);
                    output.inspect(|output| self.command_output = (*output).to_owned());
                }
                updates::record(&self.turn.chat, &notified);
            }
            AgentMessage::Permission { id, params } => {
                if let Err(failure) = self.consent.ask_for_agent(id.clone(), params) {
                    send(rpc::error_response(&id, &failure.into()));
                }
            }
            AgentMessage::Unsupported { refusal } => send(refusal),
            AgentMessage::Response { id, result } if id == *prompt => {
                return Some(result.map_err(Failure::from).and_then(rpc::decode));
            }
            AgentMessage::Event(_)
            | AgentMessage::Question { .. }
            | AgentMessage::HistoryWanted
            | AgentMessage::Response { .. }
            | AgentMessage::Ignored => {}
        }
        None
    }

    fn hear(&mut self, event: BrokerEvent) {
        match event {
            BrokerEvent::Refused(failure) => self.halt(Stop::Failed(failure)),
            BrokerEvent::Notice(text) => self.turn.chat.notice(text),
            BrokerEvent::AskHost { host, answer } => {
                let title = format!("Let commands reach {host}");
                self.consent.ask(&title, acp::ToolKind::Fetch, format!("host {host}"), answer);
            }
        }
    }

    fn cross(&mut self, what: String, setting: &str) {
        let failure = Failure::other(format!("the turn {what}, which is the server's limit"));
        self.halt(Stop::Failed(failure.hint(format!("the operator can raise {setting}"))));
    }

    fn halt(&mut self, stop: Stop) {
        if self.stop.is_none() {
            let grace = if matches!(stop, Stop::Cancelled) { CANCEL_GRACE } else { FAILURE_GRACE };
            self.deadline = Instant::now() + grace;
            self.stop = Some(stop);
            self.consent.close();
        }
    }
}
