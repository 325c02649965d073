//! Answers an agent's permission requests, plans and forms, by rule or by asking the user.

use std::collections::{BTreeSet, VecDeque};

use remote_llm_protocol::acp::{self, PermissionOption, PermissionOptionKind as OptionKind};
use remote_llm_protocol::conversation::{Revision, plan_in};
use remote_llm_protocol::extension::{META_KEY, from_meta};
use remote_llm_protocol::{Failure, Mode, TurnId, methods, random_hex, rpc};
use remote_llm_store::{ProjectSettings, Store};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use super::asking::{Answered, Asking, raw};
use super::permission::{self, REMEMBER, allows, once};
use super::plan::{self, AfterPlan, Verdict};
use crate::chat::log::Kind;
use crate::session::{Session, Turn};

const NOBODY_TO_ASK: &str = "Nobody can be asked here, so what needs consent is denied. Chat in a \
    terminal, or use --mode auto.";

pub struct Consent<'a> {
    turn: &'a Turn,
    store: &'a Store,
    session: &'a Session,
    asking: Asking<'a, Asker>,
    /// The commands that the user has approved for the project.
    approved: BTreeSet<String>,
    /// Answers that needed nobody.
    ready: VecDeque<Delivered>,
    /// The turn is ending, so nothing is allowed or asked.
    is_closed: bool,
    /// Why a request is denied, until the user has been told.
    explanation: Option<&'static str>,
    has_skipped_plan: bool,
    saving: JoinSet<()>,
}

/// Who waits for an answer. An agent's request has an id, and may have options.
enum Asker {
    Permission {
        id: Value,
        options: Vec<PermissionOption>,
        command: Option<String>,
    },
    Plan {
        id: Value,
        options: Vec<PermissionOption>,
        markdown: String,
    },
    Form {
        id: Value,
    },
    /// The broker about a host, or the gateway itself. `None` is no answer.
    Server(oneshot::Sender<Option<bool>>),
}

/// Where an answer has gone. The caller sends the agent the frame.
pub enum Delivered {
    ForAgent(String),
    /// The agent's prompt must end with this answer.
    AtPlan(String, AfterPlan),
    ToServer,
}

impl<'a> Consent<'a> {
    pub fn new(
        turn: &'a Turn,
        store: &'a Store,
        session: &'a Session,
        approved: BTreeSet<String>,
    ) -> Self {
        Self {
            turn,
            store,
            session,
            asking: Asking::new(&turn.chat, store, session),
            approved,
            ready: VecDeque::new(),
            is_closed: false,
            explanation: Some(NOBODY_TO_ASK),
            has_skipped_plan: false,
            saving: JoinSet::new(),
        }
    }

    pub fn ask_for_agent(&mut self, id: Value, params: &RawValue) -> Result<(), Failure> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Request<'a> {
            #[serde(borrow)]
            tool_call: &'a RawValue,
            options: Vec<PermissionOption>,
        }
        let Request { tool_call, options } = rpc::decode(params)?;
        let call: acp::ToolCallUpdate = rpc::decode(tool_call)?;
        if let Some(markdown) = plan_in(&call).filter(|_| !self.is_closed) {
            self.ask_about_plan(id, options, &call, markdown);
            return Ok(());
        }
        let subject =
            json!(call.fields.kind.unwrap_or_default()).as_str().unwrap_or_default().to_owned();
        let allow = match permission::by_rule(self.turn.settings.mode, &call, &self.approved) {
            _ if self.is_closed => false,
            Some(allow) => allow,
            None if self.turn.request.unattended => {
                self.explanation.take().inspect(|text| self.turn.chat.notice(*text));
                false
            }
            None => {
                let has_project = self.session.record.lock().project.is_some();
                let command =
                    permission::command_of(&call).filter(|_| has_project).map(str::to_owned);
                let shown = match command {
                    Some(_) => permission::with_remembering(&options),
                    None => options.clone(),
                };
                let asker = Asker::Permission { id, options, command };
                self.asking.ask_permission(asker, subject, tool_call, shown);
                return Ok(());
            }
        };
        if !allow {
            self.asking.audit_denial(&subject);
        }
        self.ready.push_back(Delivered::ForAgent(methods::answer(&id, once(&options, allow))));
        Ok(())
    }

    /// Of the agent's request, only the form gets to clients.
    pub fn ask_form(&mut self, id: Value, params: &RawValue) -> Result<(), Failure> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Request<'a> {
            message: String,
            #[serde(borrow)]
            requested_schema: &'a RawValue,
        }
        if self.is_closed || self.turn.request.unattended || self.turn.request.no_forms {
            return Err(Failure::other(
                "nobody can be asked in this way here. Decide for yourself and say what you \
                 assumed, or end your turn with the question",
            ));
        }
        let Request { message, requested_schema } = rpc::decode(params)?;
        rpc::decode::<acp::ElicitationSchema>(requested_schema)?;
        let (mode, message) = (raw(&"form"), raw(&message));
        let fields =
            [("mode", &*mode), ("message", &message), ("requestedSchema", requested_schema)];
        self.asking.ask_form(Asker::Form { id }, &fields);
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
        if self.is_closed || self.turn.request.unattended {
            self.asking.audit_denial(&subject);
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
            PermissionOption::new("allow", allow.0, allow.1),
            PermissionOption::new("reject", reject.0, reject.1),
        ];
        let tool_call = json!({"toolCallId": random_hex::<8>(), "title": title, "kind": kind});
        self.asking.ask_permission(Asker::Server(answer), subject, &raw(&tool_call), options);
    }

    /// Leaves the open questions unanswered. Each still comes out of [`Self::next`].
    pub fn close(&mut self) {
        self.is_closed = true;
        self.turn.chat.questions.close();
    }

    /// Waits for an answer and passes it on. `None` if no question is open. Cancel-safe.
    pub async fn next(&mut self) -> Option<Delivered> {
        if let Some(ready) = self.ready.pop_front() {
            return Some(ready);
        }
        let Answered { asker, result, chosen } = self.asking.next().await?;
        Some(match asker {
            Asker::Server(answer) => {
                let _ = answer.send(chosen.map(|option| allows(option.kind)));
                Delivered::ToServer
            }
            Asker::Form { id } => Delivered::ForAgent(rpc::response(
                &id,
                &result.unwrap_or(json!({"action": "cancel"})),
            )),
            Asker::Permission { id, options, command } => {
                let mut chosen = chosen.map(|option| option.option_id);
                if let Some(command) = command.filter(|_| chosen == Some(REMEMBER.into())) {
                    self.remember(command);
                    chosen = once(&options, true).cloned();
                }
                Delivered::ForAgent(methods::answer(&id, chosen.as_ref()))
            }
            Asker::Plan { id, options, markdown } => {
                let meta = result.as_ref().and_then(|result| result["_meta"].as_object());
                let revision = from_meta(meta).ok().flatten().map(|Revision { revision }| revision);
                let verdict = plan::verdict(chosen.as_ref().map(|it| &*it.option_id.0), revision);
                self.settle_plan(&id, &options, &markdown, verdict)
            }
        })
    }

    fn ask_about_plan(
        &mut self,
        id: Value,
        options: Vec<PermissionOption>,
        call: &acp::ToolCallUpdate,
        markdown: &str,
    ) {
        let (chat, mode) = (&self.turn.chat, self.turn.settings.mode);
        let content = json!({"type": "text", "text": markdown});
        if !self.turn.request.unattended {
            let call = json!({
                "toolCallId": call.tool_call_id, "title": "Carry out this plan?", "kind": "switch_mode",
                "content": [{"type": "content", "content": content}],
            });
            let asker = Asker::Plan { id, options, markdown: markdown.to_owned() };
            return self.asking.ask_permission(
                asker,
                "plan".into(),
                &raw(&call),
                plan::options(mode),
            );
        }
        let after = if mode.is_read_only() || std::mem::replace(&mut self.has_skipped_plan, true) {
            let ours = call.meta.as_ref().and_then(|meta| meta.get(META_KEY));
            if ours.is_none_or(|ours| ours["isSaid"] != true) {
                let said = json!({"sessionUpdate": "agent_message_chunk", "content": content});
                chat.push_update(Kind::Update, &said);
            }
            chat.notice("Nobody can approve a plan here, so the turn ends with it.");
            chat.record
                .lock()
                .add_note("Your last plan was shown to the user as your answer.".into());
            AfterPlan::End
        } else {
            AfterPlan::Prompt { text: plan::UNREVIEWED.to_owned(), mode: None }
        };
        self.ready.push_back(Delivered::AtPlan(methods::answer(&id, None), after));
    }

    fn settle_plan(
        &self,
        id: &Value,
        options: &[PermissionOption],
        markdown: &str,
        verdict: Verdict,
    ) -> Delivered {
        let chat = &self.turn.chat;
        let after = match verdict {
            Verdict::Approved(mode) if mode == self.turn.settings.mode => {
                return Delivered::ForAgent(methods::answer(id, once(options, true)));
            }
            Verdict::Approved(mode) => {
                AfterPlan::Prompt { text: plan::approval(markdown), mode: Some(mode) }
            }
            Verdict::Revised(text) => {
                // A log that cannot be written stops the turn at its next flush.
                let _ = chat.join_turn(TurnId::random(), &[text.clone().into()]);
                AfterPlan::Prompt { text: plan::revision(&text), mode: None }
            }
            Verdict::NotApproved(note) => {
                // An agent that began to plan by itself still does, and the chat's mode must say so.
                let mut record = chat.record.lock();
                record.mode = record.mode.min(Mode::Plan);
                record.add_note(note.to_owned());
                AfterPlan::End
            }
        };
        Delivered::AtPlan(methods::answer(id, None), after)
    }

    fn remember(&mut self, command: String) {
        self.approved.insert(command.clone());
        let Some(project) = self.session.record.lock().project.clone() else { return };
        let (store, user, chat) =
            (self.store.clone(), self.session.user.clone(), self.turn.chat.clone());
        self.saving.spawn(async move {
            let add = |settings: &mut ProjectSettings| settings.commands.extend([command.clone()]);
            if let Err(failure) = store.change_project(&user, &project, add).await {
                chat.notice(format!("The approval holds only for this turn: {}", failure.message));
            }
        });
    }

    /// Settles what is still open, and waits until each approval is stored.
    pub async fn finish(mut self) {
        while self.next().await.is_some() {}
        self.saving.join_all().await;
    }
}
