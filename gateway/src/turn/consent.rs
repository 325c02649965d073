//! Answers permission requests: by the mode's rule, or by asking the chat's clients.

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use remote_llm_protocol::acp::{self, PermissionOptionKind as OptionKind};
use remote_llm_protocol::extension::Event;
use remote_llm_protocol::{Failure, Mode, methods, random_hex, rpc};
use remote_llm_store::{Actor, AuditEntry, AuditKind, Store};
use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use crate::chat::Chat;
use crate::chat::questions::Question;
use crate::session::Session;

/// In one turn. No person paces these, so a loop of requests could fill the audit log.
const MAX_LOGGED_DENIALS: usize = 100;
const NOBODY_TO_ASK: &str = "Nobody can be asked here, so what needs consent is denied. Chat in a \
    terminal, or use --mode auto.";

pub struct Consent<'a> {
    chat: &'a Chat,
    store: &'a Store,
    session: &'a Session,
    mode: Mode,
    unattended: bool,
    /// How many requests were denied without asking.
    denials: usize,
    /// Why a request is denied, until the user has been told or the turn is ending.
    explanation: Option<&'static str>,
    open: FuturesUnordered<BoxFuture<'static, Answer>>,
}

/// Who waits for an answer.
pub enum Asker {
    /// With the id of its request.
    Agent(Value),
    /// The broker about a host, or the gateway itself. `None` is no answer.
    Server(oneshot::Sender<Option<bool>>),
}

/// Where an answer has gone.
pub enum Delivered {
    /// The caller sends it this frame.
    ForAgent(String),
    ToServer,
}

struct Answer {
    asker: Asker,
    /// For the audit log, which holds no command or code.
    subject: String,
    /// The JSON-RPC id, if clients were asked.
    request: Option<String>,
    chosen: Option<acp::PermissionOption>,
}

impl<'a> Consent<'a> {
    pub fn new(
        chat: &'a Chat,
        store: &'a Store,
        session: &'a Session,
        mode: Mode,
        unattended: bool,
    ) -> Self {
        let explanation = Some(NOBODY_TO_ASK);
        let open = FuturesUnordered::new();
        Self { chat, store, session, mode, unattended, denials: 0, explanation, open }
    }

    pub fn ask_for_agent(&mut self, id: Value, params: &RawValue) -> Result<(), Failure> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Request<'a> {
            #[serde(borrow)]
            tool_call: &'a RawValue,
            options: Vec<acp::PermissionOption>,
        }
        let Request { tool_call, options } = rpc::decode(params)?;
        let kind = rpc::decode::<acp::ToolCallUpdate>(tool_call)?.fields.kind.unwrap_or_default();
        let subject = json!(kind).as_str().unwrap_or_default().to_owned();
        let edits =
            matches!(kind, acp::ToolKind::Edit | acp::ToolKind::Delete | acp::ToolKind::Move);
        match self.mode {
            Mode::Ask if !self.unattended => {
                self.put(Asker::Agent(id), subject, tool_call, options)
            }
            Mode::Ask => {
                self.explanation.take().inspect(|text| self.chat.notice(*text));
                self.decide(id, subject, options, false);
            }
            // The mount keeps the copy as it is, whatever a command tries.
            Mode::ReadOnly | Mode::Plan => self.decide(id, subject, options, !edits),
            Mode::Auto => self.decide(id, subject, options, true),
        }
        Ok(())
    }

    /// Asks a question of the server's own, whatever the mode.
    pub fn ask(
        &mut self,
        title: &str,
        kind: acp::ToolKind,
        subject: String,
        answer: oneshot::Sender<Option<bool>>,
    ) {
        if self.unattended {
            self.audit_denial(&subject);
            let _ = answer.send(None);
            return;
        }
        let (allow, reject) = match kind {
            acp::ToolKind::Fetch => (
                ("Allow for this project", OptionKind::AllowAlways),
                ("Deny for this project", OptionKind::RejectAlways),
            ),
            _ => (("Allow", OptionKind::AllowOnce), ("Deny", OptionKind::RejectOnce)),
        };
        let options = vec![
            acp::PermissionOption::new("allow", allow.0, allow.1),
            acp::PermissionOption::new("reject", reject.0, reject.1),
        ];
        let tool_call = json!({"toolCallId": random_hex::<8>(), "title": title, "kind": kind});
        self.put(Asker::Server(answer), subject, &raw(&tool_call), options);
    }

    /// Leaves the open questions unanswered. Each still comes out of [`Self::next`].
    pub fn close(&mut self) {
        self.unattended = true;
        self.mode = Mode::Ask;
        self.explanation = None;
        self.chat.questions.close();
    }

    /// Waits for an answer and passes it on. `None` if no question is open. Cancel-safe.
    pub async fn next(&mut self) -> Option<Delivered> {
        let Answer { asker, subject, request, chosen } = self.open.next().await?;
        let allowed = chosen.as_ref().map(|option| allows(option.kind));
        if let Some(request) = request {
            self.chat
                .log
                .push_event(&Event::PermissionSettled { request, allowed: allowed == Some(true) });
            let outcome = match allowed {
                Some(true) => "allowed",
                Some(false) => "denied",
                None => "unanswered",
            };
            self.audit(&subject, outcome);
        }
        Some(match asker {
            Asker::Server(answer) => {
                let _ = answer.send(allowed);
                Delivered::ToServer
            }
            Asker::Agent(id) => {
                Delivered::ForAgent(methods::answer(&id, chosen.map(|it| it.option_id).as_ref()))
            }
        })
    }

    fn decide(
        &mut self,
        id: Value,
        subject: String,
        options: Vec<acp::PermissionOption>,
        allow: bool,
    ) {
        if !allow {
            self.audit_denial(&subject);
        }
        let once = |option: &acp::PermissionOption| {
            matches!(option.kind, OptionKind::AllowOnce | OptionKind::RejectOnce)
        };
        let fitting = options.into_iter().filter(|option| allows(option.kind) == allow);
        let chosen = fitting.min_by_key(|option| !once(option));
        let answer = Answer { asker: Asker::Agent(id), subject, request: None, chosen };
        self.open.push(std::future::ready(answer).boxed());
    }

    fn put(
        &mut self,
        asker: Asker,
        subject: String,
        tool_call: &RawValue,
        options: Vec<acp::PermissionOption>,
    ) {
        let (answer, answered) = oneshot::channel();
        let request = self.chat.questions.has_room().then(|| {
            let id = format!("permission-{}", random_hex::<8>());
            let (event, frame) = self.chat.log.push_question(&id, tool_call, &raw(&options));
            self.chat.questions.add(event, Question { id: id.clone(), frame, options, answer });
            id
        });
        let wait =
            async { Answer { asker, subject, request, chosen: answered.await.ok().flatten() } };
        self.open.push(wait.boxed());
    }

    fn audit_denial(&mut self, subject: &str) {
        self.denials += 1;
        match self.denials {
            ..MAX_LOGGED_DENIALS => self.audit(subject, "denied"),
            MAX_LOGGED_DENIALS => {
                self.audit(subject, "denied; this turn's later denials are not listed")
            }
            _ => {}
        }
    }

    fn audit(&self, subject: &str, outcome: &str) {
        let (store, who) = (self.store.clone(), Actor::User(self.session.user.clone()));
        let label = self.session.record.lock().label.clone();
        let subject =
            format!("{subject} in {}", label.unwrap_or_else(|| self.session.id.to_string()));
        let entry =
            AuditEntry { who, kind: AuditKind::Permission, subject, outcome: outcome.into() };
        tokio::spawn(async move { store.audit_change(entry).await });
    }
}

fn allows(kind: OptionKind) -> bool {
    matches!(kind, OptionKind::AllowOnce | OptionKind::AllowAlways)
}

fn raw(value: &impl serde::Serialize) -> Box<RawValue> {
    to_raw_value(value).expect("wire types have string keys")
}
