//! Requests outside the chat, asked one at a time on standard error and answered by a line.

use std::collections::VecDeque;

use remote_llm_client::{Chat, LocalAnswer, Permission};
use remote_llm_protocol::acp::{ElicitationAction, PermissionOptionKind};
use remote_llm_protocol::conversation::plan_option;
use tokio::task::{JoinHandle, spawn_blocking};

use super::printer::Printer;
use crate::form::{self, Answer, Field, Kind};
use crate::output;
use crate::request::Request;
use crate::text::one_line;
use crate::view::{question, wrap};

#[derive(Default)]
pub struct StderrQuestions {
    waiting: VecDeque<Request>,
    /// Those of the first request, if it is a form, and the answers so far.
    fields: Vec<Field>,
    answers: Vec<Answer>,
    /// Nothing, at the end of the input.
    line: Option<JoinHandle<Option<String>>>,
}

impl StderrQuestions {
    pub fn ask(&mut self, request: Request, printer: &mut Printer) {
        self.waiting.push_back(request);
        if self.waiting.len() == 1 {
            self.ask_next(printer);
        }
    }

    /// Another client has answered, or the turn has moved on.
    pub fn settle(&mut self, request: &str, printer: &mut Printer) {
        let position = self.waiting.iter().position(|waiting| waiting.id() == request);
        self.waiting.retain(|waiting| waiting.id() != request);
        if position == Some(0) {
            printer.tell(question::NOT_NEEDED);
            self.ask_next(printer);
        }
    }

    /// Cancel-safe.
    pub async fn line(&mut self) -> Option<String> {
        let Some(line) = &mut self.line else { return std::future::pending().await };
        let line = line.await.unwrap_or_default();
        self.line = None;
        line
    }

    pub fn answer(&mut self, line: Option<String>, chat: &Chat, printer: &mut Printer) {
        let Some(request) = self.waiting.front() else { return };
        let said = line.as_deref().unwrap_or_default().trim();
        match request {
            Request::Permission(plan) if plan.plan().is_some() => answer_plan(plan, said, chat),
            Request::Permission(permission) => {
                let kind = match said.to_lowercase().as_str() {
                    _ if is_yes(said) && allows_once(permission) => PermissionOptionKind::AllowOnce,
                    _ if is_yes(said) => PermissionOptionKind::AllowAlways,
                    "a" | "always" => PermissionOptionKind::AllowAlways,
                    _ => PermissionOptionKind::RejectOnce,
                };
                chat.answer(&permission.id, permission.option(kind));
            }
            Request::Local(request) => chat.answer_local(
                &request.id,
                match said.to_lowercase().as_str() {
                    "run" if !request.is_server => LocalAnswer::Allow,
                    "allow" if request.is_server => LocalAnswer::Allow,
                    "never" if request.is_server => LocalAnswer::Never,
                    _ => LocalAnswer::Deny,
                },
            ),
            Request::Question(asked)
                if line.is_none() || self.fields.is_empty() && !is_yes(said) =>
            {
                chat.answer_question(&asked.id, ElicitationAction::Decline)
            }
            Request::Question(asked) => {
                match self.fields.get(self.answers.len()).map(|field| field.answer_line(said)) {
                    Some(Ok(answer)) => self.answers.push(answer),
                    Some(Err(objection)) => return self.read(&format!("Try again, {objection}")),
                    None => {}
                }
                if self.answers.len() < self.fields.len() {
                    return self.ask_field(printer);
                }
                chat.answer_question(&asked.id, form::accept(self.answers.drain(..)));
            }
        }
        self.waiting.pop_front();
        self.ask_next(printer);
    }

    fn ask_next(&mut self, printer: &mut Printer) {
        match self.waiting.front() {
            Some(Request::Permission(permission)) => {
                printer.consent(permission.request.tool_call.clone());
                match permission.plan() {
                    Some(_) => self.read("Carry out this plan? [y]es, [N]o, or say what to change"),
                    None => self.read(&permission_prompt(permission)),
                }
            }
            Some(Request::Question(asked)) => {
                printer.tell(&question::message(&asked.request.message, printer.width()));
                self.fields = form::of(asked);
                self.answers.clear();
                self.ask_field(printer);
            }
            // These take a word that answers nothing else, so a yes that is on its way is a no.
            Some(Request::Local(request)) => {
                discard_typed_input();
                self.line.take_if(|line| line.is_finished());
                printer.tell(&request.text);
                let words = if request.is_server { "`allow` or `never`" } else { "`run`" };
                self.read(&format!("{} Type {words}; anything else denies", request.question));
            }
            None => {}
        }
    }

    fn ask_field(&mut self, printer: &mut Printer) {
        let (index, count) = (self.answers.len(), self.fields.len());
        let Some(field) = self.fields.get(index) else { return self.read("Go on? [y]es, [N]o") };
        let choices = field.choices.iter().enumerate();
        let rows: Vec<_> = choices.map(|(at, it)| question::choice_cells(it, at, "")).collect();
        let lines =
            [question::field_lines(field, index, count, printer.width()), wrap::columns(&rows)];
        printer.tell(&lines.concat().join("\n"));
        let wanted = match field.kind {
            Kind::One => "Its number",
            Kind::Several(_) => "Their numbers",
            _ => "Your answer",
        };
        let own = if field.takes_own_answer { ", or your own answer" } else { "" };
        let default = field.answer_line("").map(|it| one_line(&it.shown).into_owned());
        self.read(&format!(
            "{wanted}{own}{}",
            default.map(|it| format!(" [{it}]")).unwrap_or_default()
        ));
    }

    fn read(&mut self, prompt: &str) {
        output::write_error(format!("{prompt}: ").as_bytes());
        let read_line = || std::io::stdin().lines().next().and_then(Result::ok);
        self.line.get_or_insert_with(|| spawn_blocking(read_line));
    }
}

/// A host can only be allowed for good, so there a yes means that.
fn permission_prompt(permission: &Permission) -> String {
    let mut options = permission.request.options.iter();
    match options.find(|option| option.kind == PermissionOptionKind::AllowAlways) {
        Some(always) if allows_once(permission) => {
            format!("Allow? [y]es, [N]o, or [a] for \"{}\"", one_line(&always.name))
        }
        Some(always) => format!("{}? [y]es, [N]o", one_line(&always.name)),
        None => "Allow? [y]es, [N]o".to_owned(),
    }
}

fn allows_once(permission: &Permission) -> bool {
    permission.option(PermissionOptionKind::AllowOnce).is_some()
}

fn answer_plan(plan: &Permission, said: &str, chat: &Chat) {
    match said.to_lowercase().as_str() {
        _ if is_yes(said) => chat.answer(&plan.id, plan.option(PermissionOptionKind::AllowOnce)),
        "" | "n" | "no" => chat.answer(&plan.id, Some(plan_option::REJECT.into())),
        _ => chat.revise_plan(&plan.id, said.to_owned()),
    }
}

#[cfg(unix)]
fn discard_typed_input() {
    let _ = rustix::termios::tcflush(std::io::stdin(), rustix::termios::QueueSelector::IFlush);
}

#[cfg(not(unix))]
fn discard_typed_input() {
    use crossterm::event::{poll, read};
    while poll(std::time::Duration::ZERO).is_ok_and(|waits| waits) && read().is_ok() {}
}

fn is_yes(said: &str) -> bool {
    ["y", "yes"].iter().any(|word| said.eq_ignore_ascii_case(word))
}
