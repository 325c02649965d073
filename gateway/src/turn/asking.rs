//! Puts a turn's questions to the chat's clients, and keeps the audit log of what was allowed.

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use remote_llm_protocol::extension::Event;
use remote_llm_protocol::methods::{self, ASK_QUESTION, REQUEST_PERMISSION};
use remote_llm_protocol::{acp, random_hex};
use remote_llm_store::{Actor, AuditEntry, AuditKind, Store};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use tokio::sync::oneshot;

use super::permission::allows;
use crate::chat::Chat;
use crate::chat::questions::Question;
use crate::session::Session;

/// In one turn. No person paces these, so a loop of requests could fill the audit log.
const MAX_LOGGED_DENIALS: usize = 100;

/// `T` says who waits for an answer.
pub struct Asking<'a, T> {
    chat: &'a Chat,
    store: &'a Store,
    session: &'a Session,
    /// How many requests were denied without asking.
    denials: usize,
    open: FuturesUnordered<BoxFuture<'static, (Open<T>, Option<Value>)>>,
}

struct Open<T> {
    asker: T,
    /// The JSON-RPC id, if there was room to ask.
    request: Option<String>,
    /// Of a permission request: its options, and what the audit log calls it. That holds no
    /// command or code.
    permission: Option<(Vec<acp::PermissionOption>, String)>,
}

pub struct Answered<T> {
    pub asker: T,
    /// The result of the client's response.
    pub result: Option<Value>,
    /// An answer that names no option of the request chooses none.
    pub chosen: Option<acp::PermissionOption>,
}

impl<'a, T: Send + 'static> Asking<'a, T> {
    pub fn new(chat: &'a Chat, store: &'a Store, session: &'a Session) -> Self {
        Self { chat, store, session, denials: 0, open: FuturesUnordered::new() }
    }

    pub fn ask_permission(
        &mut self,
        asker: T,
        subject: String,
        tool_call: &RawValue,
        options: Vec<acp::PermissionOption>,
    ) {
        let listed = raw(&options);
        let open = Open { asker, request: None, permission: Some((options, subject)) };
        self.put(open, &[("options", &listed), ("toolCall", tool_call)]);
    }

    pub fn ask_form(&mut self, asker: T, fields: &[(&str, &RawValue)]) {
        self.put(Open { asker, request: None, permission: None }, fields);
    }

    /// `None` if no question is open. Cancel-safe.
    pub async fn next(&mut self) -> Option<Answered<T>> {
        let (Open { asker, request, permission }, result) = self.open.next().await?;
        let (mut chosen, mut allowed) =
            (None, result.as_ref().is_some_and(|it| it["action"] == "accept"));
        if let Some((options, subject)) = permission {
            let id = result.clone().and_then(|result| methods::chosen(Ok(result)));
            chosen = options.into_iter().find(|option| Some(&option.option_id) == id.as_ref());
            allowed = chosen.as_ref().is_some_and(|option| allows(option.kind));
            let outcome = match chosen {
                Some(_) if allowed => "allowed",
                Some(_) => "denied",
                None => "unanswered",
            };
            request.iter().for_each(|_| self.audit(&subject, outcome));
        }
        if let Some(request) = request {
            self.chat.log.push_event(&Event::PermissionSettled { request, allowed });
        }
        Some(Answered { asker, result, chosen })
    }

    pub fn audit_denial(&mut self, subject: &str) {
        self.denials += 1;
        match self.denials {
            ..MAX_LOGGED_DENIALS => self.audit(subject, "denied"),
            MAX_LOGGED_DENIALS => {
                self.audit(subject, "denied; this turn's later denials are not listed")
            }
            _ => {}
        }
    }

    fn put(&mut self, mut open: Open<T>, fields: &[(&str, &RawValue)]) {
        let (answer, answered) = oneshot::channel();
        let is_form = open.permission.is_none();
        open.request = self.chat.questions.has_room().then(|| {
            let id = format!("permission-{}", random_hex::<8>());
            let method = if is_form { ASK_QUESTION } else { REQUEST_PERMISSION };
            let (event, frame) = self.chat.log.push_question(&id, method, fields);
            self.chat.questions.add(event, Question { id: id.clone(), frame, is_form, answer });
            id
        });
        self.open.push(async { (open, answered.await.ok()) }.boxed());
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

pub fn raw(value: &impl serde::Serialize) -> Box<RawValue> {
    to_raw_value(value).expect("wire types have string keys")
}
