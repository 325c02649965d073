//! Permission requests, plans and questions in the chat. One is shown at a time.

use remote_llm_client::{LocalAnswer, LocalEvent, Permission};
use remote_llm_protocol::acp::{ElicitationAction, PermissionOptionKind};
use remote_llm_protocol::conversation::plan_option;

use super::App;
use super::dialogue::{Dialogue, FormPurpose, MenuPurpose, Offer};
use super::menu::{Choice, Menu};
use super::questionnaire::{Outcome, Questionnaire};
use crate::form::{self, Field};
use crate::request::{LocalRequest, Request};
use crate::text::one_line;
use crate::view::{local, question};

/// The first is where the menu starts. Only a server has the last.
const LOCAL_ANSWERS: [(&str, LocalAnswer); 3] = [
    ("No", LocalAnswer::Deny),
    ("Yes", LocalAnswer::Allow),
    ("Never in this project", LocalAnswer::Never),
];

impl App {
    pub fn ask(&mut self, request: Request) {
        self.screen.call_user();
        self.requests.push_back(request);
    }

    pub fn is_asking(&self) -> bool {
        !self.requests.is_empty() || self.dialogue.as_ref().and_then(Dialogue::request).is_some()
    }

    /// Puts the next request in front of the user, unless a key meant for the text could answer it.
    pub fn show_request(&mut self) {
        if self.pager.is_some() {
            return;
        }
        if let Some(Dialogue::Reading(request)) = &self.dialogue
            && self.screen.is_quiet()
        {
            self.dialogue = Some(local_menu(request));
        }
        if self.dialogue.is_some() || self.is_typing && !self.screen.is_quiet() {
            return;
        }
        match self.requests.pop_front() {
            Some(Request::Permission(permission)) => {
                self.transcript.consent(permission.request.tool_call.clone());
                self.offer_options(permission);
            }
            Some(Request::Question(asked)) => {
                self.transcript
                    .paragraph(&question::message(&asked.request.message, self.screen.width));
                let fields = form::of(&asked);
                self.dialogue = Some(match Questionnaire::new(fields) {
                    Some(form) => Dialogue::Form(form, FormPurpose::Question(asked.id)),
                    None => {
                        let rows = ["Yes", "No"].map(|row| vec![row.to_owned()]);
                        let menu = Menu::new("Go on?", &rows, usize::from(self.has_draft()));
                        Dialogue::Menu(menu, MenuPurpose::Confirmation(asked.id))
                    }
                });
            }
            Some(Request::Local(request)) => {
                self.transcript.paragraph(&request.text);
                self.screen.await_quiet();
                self.dialogue = Some(Dialogue::Reading(request));
            }
            None => {
                let Some(Offer { lead, menu, purpose }) = self.offers.pop_front() else { return };
                if !lead.is_empty() {
                    self.transcript.paragraph(&lead);
                }
                self.dialogue = Some(Dialogue::Menu(menu, purpose));
            }
        }
    }

    /// Says whether the user was looking at it.
    pub fn withdraw_request(&mut self, request: &str) -> bool {
        self.requests.retain(|waiting| waiting.id() != request);
        self.dialogue.take_if(|shown| shown.request() == Some(request)).is_some()
    }

    /// What this machine asks stands until it is settled by itself.
    pub fn withdraw_turns_requests(&mut self) {
        self.requests.retain(|waiting| matches!(waiting, Request::Local(_)));
        self.dialogue.take_if(|shown| shown.request().is_some() && !shown.is_local());
    }

    pub fn answer_permission(&mut self, permission: Box<Permission>, choice: Choice) {
        let is_plan = permission.plan().is_some();
        let mut options = permission.request.options.iter();
        let option = match choice {
            Choice::Row(row) => options.nth(row),
            Choice::Dismissed if is_plan => {
                options.find(|it| &*it.option_id.0 == plan_option::REJECT)
            }
            Choice::Dismissed => options.find(|it| it.kind == PermissionOptionKind::RejectOnce),
        };
        if is_plan && option.is_some_and(|it| &*it.option_id.0 == plan_option::REVISE) {
            let form = Questionnaire::new(vec![Field::text("What should change in the plan?")]);
            self.dialogue = form.map(|it| Dialogue::Form(it, FormPurpose::Revision(permission)));
            return;
        }
        self.transcript.note(&question::answered(option.map_or("No", |option| &option.name)));
        self.chat.answer(&permission.id, option.map(|option| option.option_id.clone()));
    }

    pub fn on_local(&mut self, event: LocalEvent) {
        if let Some(request) = local::request(&event, self.screen.width) {
            self.ask(Request::Local(request));
        } else if let Some(update) = local::as_tool(&event) {
            self.transcript.update(update);
        } else if let LocalEvent::Settled { id } = event
            && self.withdraw_request(&id)
        {
            self.transcript.note(&question::answered(question::NOT_NEEDED));
        }
    }

    pub fn answer_local(&mut self, request: &str, choice: Choice) {
        let (word, answer) = match choice {
            Choice::Row(row) => LOCAL_ANSWERS[row],
            Choice::Dismissed => LOCAL_ANSWERS[0],
        };
        self.transcript.note(&question::answered(word));
        self.chat.answer_local(request, answer);
    }

    pub fn confirm(&mut self, request: &str, choice: Choice) {
        let (word, action) = match choice {
            Choice::Row(0) => ("Yes", form::accept([])),
            _ => ("No", ElicitationAction::Decline),
        };
        self.transcript.note(&question::answered(word));
        self.chat.answer_question(request, action);
    }

    pub fn hand_in(&mut self, form: &Questionnaire, purpose: FormPurpose, outcome: Outcome) {
        match (purpose, outcome) {
            (FormPurpose::Question(request), Outcome::Answered(answers)) => {
                for (field, answer) in form.fields().zip(&answers) {
                    let colon = if field.title.ends_with(char::is_alphanumeric) { ":" } else { "" };
                    let line = format!("{}{colon} {}", field.title, answer.shown);
                    self.transcript.note(&question::answered(&line));
                }
                self.chat.answer_question(&request, form::accept(answers));
            }
            (FormPurpose::Question(request), Outcome::Dismissed) => {
                self.transcript.note(&question::answered("Declined"));
                self.chat.answer_question(&request, ElicitationAction::Decline);
            }
            (FormPurpose::Revision(plan), Outcome::Answered(answers)) => {
                let revision: String = answers.into_iter().map(|answer| answer.shown).collect();
                self.transcript.note(&question::answered("Sent back for a revision"));
                self.chat.revise_plan(&plan.id, revision);
            }
            (FormPurpose::Revision(plan), Outcome::Dismissed) => self.offer_options(plan),
        }
    }

    fn offer_options(&mut self, mut permission: Box<Permission>) {
        // The same number then means the same with every agent.
        permission.request.options.sort_by_key(|option| option.kind as u8);
        let options = permission.request.options.iter();
        // An Enter that was meant to send the draft must not allow anything.
        let refusal = options.clone().position(|it| it.kind == PermissionOptionKind::RejectOnce);
        let selected = refusal.filter(|_| self.has_draft()).unwrap_or(0);
        let rows: Vec<_> = options.map(|option| vec![one_line(&option.name).into()]).collect();
        let title =
            if permission.plan().is_some() { "Carry out this plan?" } else { "Allow this?" };
        let menu = Menu::new(title, &rows, selected);
        self.dialogue = Some(Dialogue::Menu(menu, MenuPurpose::Permission(permission)));
    }

    fn has_draft(&self) -> bool {
        !self.editor.text().is_empty()
    }
}

fn local_menu(request: &LocalRequest) -> Dialogue {
    let answers = LOCAL_ANSWERS.iter().filter(|it| request.is_server || it.1 != LocalAnswer::Never);
    let rows: Vec<_> = answers.map(|(word, _)| vec![word.to_string()]).collect();
    Dialogue::Menu(Menu::new(&request.question, &rows, 0), MenuPurpose::Local(request.id.clone()))
}
