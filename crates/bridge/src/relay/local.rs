//! What the agent asks of this machine: a command, or the use of one of the user's MCP servers.

use remote_llm_client::{LocalAnswer, LocalEvent};
use remote_llm_protocol::extension::{LiveOutput, to_meta};
use remote_llm_protocol::methods::{ASK_QUESTION, REQUEST_PERMISSION};
use serde_json::{Value, json};

use super::ChatRelay;
use super::questions::{Asked, entered, form};
use crate::stock::{self, content, fenced};

/// An answer, its label, and its kind as ACP has them. The refusal is first, as the default.
type Choice = (LocalAnswer, &'static str, &'static str);

const FOR_A_COMMAND: &[Choice] =
    &[(LocalAnswer::Deny, "Deny", "reject_once"), (LocalAnswer::Allow, "Run it", "allow_once")];
const FOR_A_SERVER: &[Choice] = &[
    (LocalAnswer::Deny, "Not now", "reject_once"),
    (LocalAnswer::Allow, "Allow for this project", "allow_always"),
    (LocalAnswer::Never, "Deny for this project", "reject_always"),
];

impl ChatRelay {
    pub(super) async fn pass_on_local(&mut self, event: &LocalEvent) {
        match event {
            LocalEvent::CommandAsked { id, command, shell, directory, size, waiting_changes } => {
                let mut facts =
                    format!("With {shell} in {directory}, outside the sandbox; {size}.");
                if *waiting_changes > 0 {
                    facts +=
                        &format!(" Changes that wait, and are not on disk: {waiting_changes}.");
                }
                let title = "Run this on your machine?";
                self.ask_locally(id, event, [title, command, &facts], FOR_A_COMMAND).await;
            }
            LocalEvent::ServerAsked { id, name, source, target, directory, variables } => {
                let mut facts = format!("{name}, from {source}. It has your credentials.");
                facts.extend(directory.iter().map(|it| format!(" It starts in {it}.")));
                if !variables.is_empty() {
                    facts += &format!(" It is given {}.", variables.join(", "));
                }
                let title = "Let the agent use your MCP server?";
                self.ask_locally(id, event, [title, target, &facts], FOR_A_SERVER).await;
            }
            LocalEvent::Settled { id } => self.withdraw(|it| *it == Asked::Local(id.clone())).await,
            LocalEvent::Started { id, title } => {
                self.show(json!({
                    "sessionUpdate": "tool_call", "toolCallId": id, "kind": "execute",
                    "title": format!("On this machine: {title}"), "status": "in_progress",
                }))
                .await;
            }
            LocalEvent::Output { id, text } => self.show(output(id, text, "in_progress")).await,
            LocalEvent::Ended { id, ok, outcome } => {
                let status = if *ok { "completed" } else { "failed" };
                self.show(output(id, &format!("\n{outcome}"), status)).await;
            }
        }
    }

    /// An editor may answer permission requests by a setting, but never a form. So of the editors
    /// that know only ACP, only those with forms can allow a command.
    async fn ask_locally(
        &mut self,
        id: &str,
        event: &LocalEvent,
        texts: [&str; 3],
        choices: &[Choice],
    ) {
        let ([title, subject, facts], asked) = (texts, Asked::Local(id.to_owned()));
        let exactly = fenced(subject, "") + &fenced(facts, "");
        if self.stock.is_some() && matches!(event, LocalEvent::CommandAsked { .. }) {
            if !self.abilities.forms {
                return self.chat.answer_local(id, LocalAnswer::Deny);
            }
            // How a form's message is drawn is up to the editor, so the chat has the command.
            self.update(stock::message(format!("\n\n{title}{exactly}"))).await;
            let options =
                choices.iter().map(|(it, label, _)| json!({ "const": it, "title": label }));
            let field = json!({
                "type": "string", "title": "Answer", "oneOf": Value::from_iter(options),
                "default": LocalAnswer::Deny,
            });
            let message = format!("{title}{}", fenced(subject, ""));
            return self.ask(asked, ASK_QUESTION, form(&message, field)).await;
        }
        let option =
            |(it, name, kind): &Choice| json!({ "optionId": it, "name": name, "kind": kind });
        let params = json!({
            "toolCall": { "toolCallId": format!("{id}-asked"), "title": title, "kind": "other", "content": [content(exactly)] },
            "options": Value::from_iter(choices.iter().map(option)),
            "_meta": to_meta(&json!({ "local": event })),
        });
        self.ask(asked, REQUEST_PERMISSION, params).await;
    }
}

/// Whatever is not a clear choice is a refusal.
pub fn answer_in(result: &Value) -> LocalAnswer {
    let outcome = &result["outcome"];
    let option = outcome["optionId"].as_str().filter(|_| outcome["outcome"] == "selected");
    serde_json::from_value(option.or(entered(result)).into()).unwrap_or(LocalAnswer::Deny)
}

fn output(id: &str, text: &str, status: &str) -> Value {
    let meta = to_meta(&LiveOutput { output: text.to_owned() });
    json!({ "sessionUpdate": "tool_call_update", "toolCallId": id, "status": status, "_meta": meta })
}
