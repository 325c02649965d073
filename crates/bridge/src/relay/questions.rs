//! The requests that the editor shows to its user, and their answers.

use remote_llm_client::{Permission, Question};
use remote_llm_protocol::conversation::{Revision, plan_option};
use remote_llm_protocol::extension::META_KEY;
use remote_llm_protocol::methods::{self, ASK_QUESTION, REQUEST_PERMISSION};
use remote_llm_protocol::rpc::RpcError;
use remote_llm_protocol::{acp, random_hex, rpc};
use serde::Deserialize;
use serde_json::{Value, json};

use super::ChatRelay;
use crate::stock;

/// What an open request is for, with the id that the chat knows it by.
#[derive(PartialEq)]
pub enum Asked {
    Permission(String),
    Form(String),
    /// The second step of sending a plan back, since ACP's options take no text.
    Revision(String),
    Local(String),
}

impl Asked {
    pub fn at_the_gateway(&self) -> Option<&str> {
        match self {
            Self::Permission(id) | Self::Form(id) | Self::Revision(id) => Some(id),
            Self::Local(_) => None,
        }
    }
}

impl ChatRelay {
    pub(super) async fn ask_permission(&mut self, permission: &Permission) {
        // Its `_meta` stays behind, as ours there marks a request that this machine has made.
        let acp::RequestPermissionRequest { tool_call, options, .. } = &permission.request;
        let mut params = json!({ "toolCall": tool_call, "options": options });
        self.paths.map_update(&mut params["toolCall"]);
        self.ask(Asked::Permission(permission.id.clone()), REQUEST_PERMISSION, params).await;
    }

    pub(super) async fn ask_question(&mut self, question: &Question) {
        if self.abilities.forms {
            let asked = Asked::Form(question.id.clone());
            return self.ask(asked, ASK_QUESTION, json!(question.request)).await;
        }
        // The turn is another client's. In one of ours the agent is told that nobody can be asked.
        let text = format!(
            "The agent asks what this editor cannot show: {}\n\
             hint: answer it in a terminal, with `remote-llm attach {}`",
            question.request.message,
            self.chat_id()
        );
        self.update(stock::message(stock::fenced(&text, ""))).await;
    }

    pub(super) async fn answered(&mut self, request: &str, outcome: Result<Value, RpcError>) {
        let Some(asked) = self.pending.questions.remove(request) else { return };
        let result = outcome.clone().unwrap_or_default();
        match asked {
            Asked::Form(id) => {
                let response = acp::CreateElicitationResponse::deserialize(result);
                let action = response.map_or(acp::ElicitationAction::Cancel, |it| it.action);
                self.chat.answer_question(&id, action);
            }
            Asked::Local(id) => self.chat.answer_local(&id, super::local::answer_in(&result)),
            Asked::Revision(id) => match entered(&result) {
                Some(text) => self.chat.revise_plan(&id, text.to_owned()),
                None => self.chat.answer(&id, Some(plan_option::REVISE.into())),
            },
            Asked::Permission(id) => {
                let option = methods::chosen(outcome);
                let revises = option == Some(plan_option::REVISE.into());
                match Revision::deserialize(&result["_meta"][META_KEY]) {
                    Ok(Revision { revision }) if revises => self.chat.revise_plan(&id, revision),
                    _ if revises && self.abilities.forms => {
                        let field = json!({ "type": "string", "title": "Changes" });
                        let form = form("What should change in the plan?", field);
                        self.ask(Asked::Revision(id), ASK_QUESTION, form).await;
                    }
                    _ => self.chat.answer(&id, option),
                }
            }
        }
    }

    pub(super) async fn withdraw(&mut self, is_meant: impl Fn(&Asked) -> bool) {
        let meant = Vec::from_iter(self.pending.questions.extract_if(|_, asked| is_meant(asked)));
        for (request, _) in meant {
            let params = json!({ "requestId": self.full_id(&request) });
            self.editor.send(rpc::notification("$/cancel_request", &params)).await;
        }
    }

    pub(super) async fn withdraw_turns_questions(&mut self) {
        self.withdraw(|asked| asked.at_the_gateway().is_some()).await;
    }

    /// The id is our own, so that the gateway cannot make one answer count for another request.
    pub(super) async fn ask(&mut self, asked: Asked, method: &str, mut params: Value) {
        let request = random_hex::<8>();
        params["sessionId"] = self.chat_id().into();
        self.editor.send(rpc::request(&self.full_id(&request), method, &params)).await;
        self.pending.questions.insert(request, asked);
    }

    /// A response names no chat, so the id must.
    fn full_id(&self, request: &str) -> String {
        format!("{}/{request}", self.chat_id())
    }
}

/// A form with one field.
pub fn form(message: &str, field: Value) -> Value {
    let schema =
        json!({ "type": "object", "properties": { "answer": field }, "required": ["answer"] });
    json!({ "mode": "form", "message": message, "requestedSchema": schema })
}

/// What the user entered in such a form.
pub fn entered(result: &Value) -> Option<&str> {
    result["content"]["answer"].as_str().filter(|_| result["action"] == "accept")
}
