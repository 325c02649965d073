//! Carries a running turn's traffic between an ACP peer and the chat's log, and watches for every
//! reason to stop it.

use std::pin::pin;
use std::time::Duration;

use remote_llm_agents::Agent;
use remote_llm_broker::{BrokerEvent, Meter};
use remote_llm_protocol::methods::{self, AgentMessage, InChat, Request};
use remote_llm_protocol::rpc;
use remote_llm_protocol::{Failure, Usage, acp};
use remote_llm_sandbox::Sandbox;
use remote_llm_turns::session::Stop;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::Instant;

use super::consent::{Consent, Delivered};
use super::plan::AfterPlan;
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
    unflushed_bytes: usize,
    stop: Option<Stop>,
    peer_is_gone: bool,
    overran: bool,
}

pub enum Heard {
    Frame(String),
    /// The peer's prompt must be cancelled, and then be given this answer.
    PlanSettled {
        answer: String,
        after: AfterPlan,
    },
    Other,
}

/// Frames go out from a task of their own, as a peer that does not read must not block the turn.
pub struct Outbox {
    frames: mpsc::Sender<String>,
    /// The peer's own id of the chat.
    chat: String,
}

impl Outbox {
    pub fn new(peer: &Agent) -> Self {
        let ((frames, mut outgoing), sender) = (mpsc::channel(1024), peer.link.sender());
        tokio::spawn(async move {
            while let Some(frame) = outgoing.recv().await
                && sender.send(frame).await.is_ok()
            {}
        });
        Self { frames, chat: peer.chat.clone() }
    }

    pub fn send(&self, frame: String) {
        let _ = self.frames.try_send(frame);
    }

    /// Gives the request's id.
    pub fn send_prompt(&self, prompt: acp::PromptRequest) -> String {
        let id = format!("prompt-{}", remote_llm_protocol::random_hex::<8>());
        self.send(Request::Prompt(prompt).frame(&id));
        id
    }

    pub fn send_cancel(&self) {
        self.send(methods::cancel(&InChat { session_id: self.chat.clone(), meta: None }));
    }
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
            unflushed_bytes: 0,
            stop: None,
            peer_is_gone: false,
            overran: false,
        }
    }

    /// Gives the peer's next frame, or deals with one other thing. Cancel-safe.
    pub async fn next(&mut self, peer: &mut Agent, outbox: &Outbox) -> Result<Heard, Failure> {
        tokio::task::coop::consume_budget().await;
        if self.unflushed_bytes < FLUSH_BYTES
            && let Some(text) = peer.link.try_next()
        {
            return Ok(Heard::Frame(text));
        }
        tokio::select! {
            biased;
            watched = self.watch() => Ok(match watched? {
                Some(Delivered::AtPlan(answer, after)) => Heard::PlanSettled { answer, after },
                Some(Delivered::ForAgent(frame)) => {
                    outbox.send(frame);
                    Heard::Other
                }
                Some(Delivered::ToServer) | None => Heard::Other,
            }),
            text = peer.link.next() => text.map(Heard::Frame).inspect_err(|_| self.peer_is_gone = true),
        }
    }

    /// Counts a frame of the peer and answers it if it is a request. Gives back any other.
    pub fn sort<'t>(&mut self, text: &'t str, outbox: &Outbox) -> Option<AgentMessage<'t>> {
        self.output_bytes += text.len() as u64;
        self.unflushed_bytes += text.len();
        let over = self.output_bytes > self.limits.turn_output_bytes;
        if over && self.stop.is_none() {
            let limit = self.limits.turn_output_bytes as f64 / f64::from(1 << 20);
            self.cross(format!("put out more than {limit} MiB"), "TURN_OUTPUT");
        }
        let (asked, id) = match AgentMessage::parse(text).ok()? {
            AgentMessage::Update(_) | AgentMessage::Event(_) if over => return None,
            AgentMessage::Permission { id, params } => {
                (self.consent.ask_for_agent(id.clone(), params), id)
            }
            AgentMessage::Question { id, params } => {
                (self.consent.ask_form(id.clone(), params), id)
            }
            AgentMessage::Unsupported { refusal } => {
                outbox.send(refusal);
                return None;
            }
            other => return Some(other),
        };
        if let Err(failure) = asked {
            outbox.send(rpc::error_response(&id, &failure.into()));
        }
        None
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
        self.consent.finish().await;
        (usage, self.stop, self.overran)
    }

    /// Flushes the log, then deals with one thing that is not the peer's. It may give an answer,
    /// and fails when the peer has had its time to stop. Cancel-safe.
    async fn watch(&mut self) -> Result<Option<Delivered>, Failure> {
        self.unflushed_bytes = 0;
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
            Some(delivered) = self.consent.next() => return Ok(Some(delivered)),
            () = tokio::time::sleep_until(self.deadline) => {
                self.overran = !running;
                self.check()?;
                let limit = jiff::SignedDuration::try_from(self.limits.turn_time).unwrap_or_default();
                self.cross(format!("ran for {limit:#}"), "TURN_TIME");
            }
        }
        Ok(None)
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
