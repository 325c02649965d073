//! What has the keyboard in place of the prompt.

use crossterm::event::{KeyEvent, KeyModifiers};
use remote_llm_client::{Permission, reopen};
use remote_llm_protocol::Failure;
use remote_llm_protocol::http::ChatInfo;

use super::App;
use super::menu::{Choice, Menu};
use super::pager::{Page, Pager};
use super::questionnaire::Questionnaire;
use super::search::HistorySearch;
use super::timeline::Step;
use crate::request::LocalRequest;

pub enum Dialogue {
    Menu(Menu, MenuPurpose),
    Form(Questionnaire, FormPurpose),
    Search(HistorySearch),
    /// Takes no answer. Its menu follows once the keyboard has been quiet.
    Reading(LocalRequest),
}

/// What the rows of a menu stand for.
pub enum MenuPurpose {
    Permission(Box<Permission>),
    /// A question without fields.
    Confirmation(String),
    Option {
        id: String,
        values: Vec<String>,
    },
    Chats(Vec<ChatInfo>),
    TasksToStop(Vec<String>),
    Timeline(Vec<Step>),
    Local(String),
}

/// A menu that comes up by itself, so it waits for a pause in the typing as a request does.
pub struct Offer {
    /// Goes into the transcript first.
    pub lead: String,
    pub menu: Menu,
    pub purpose: MenuPurpose,
}

pub enum FormPurpose {
    Question(String),
    Revision(Box<Permission>),
}

impl Dialogue {
    /// The agent's request that this answers.
    pub fn request(&self) -> Option<&str> {
        match self {
            Self::Menu(_, MenuPurpose::Permission(permission))
            | Self::Form(_, FormPurpose::Revision(permission)) => Some(&permission.id),
            Self::Menu(_, MenuPurpose::Confirmation(request) | MenuPurpose::Local(request))
            | Self::Form(_, FormPurpose::Question(request)) => Some(request),
            Self::Reading(request) => Some(&request.id),
            _ => None,
        }
    }

    pub fn is_local(&self) -> bool {
        matches!(self, Self::Reading(_) | Self::Menu(_, MenuPurpose::Local(_)))
    }
}

impl App {
    pub async fn press_in(&mut self, mut dialogue: Dialogue, key: KeyEvent) -> Result<(), Failure> {
        let is_interrupt = key.code.is_char('c') && key.modifiers == KeyModifiers::CONTROL;
        if let Some(request) =
            dialogue.request().filter(|_| is_interrupt && self.status.turn.is_some())
        {
            // The end of the turn settles the agent's requests.
            if dialogue.is_local() {
                self.answer_local(request, Choice::Dismissed);
            }
            self.cancel();
            return Ok(());
        }
        let (choice, outcome) = match &mut dialogue {
            Dialogue::Menu(menu, _) => (menu.press(key), None),
            Dialogue::Search(search) => (search.press(key, self.history.prompts()), None),
            Dialogue::Reading(_) => (None, None),
            Dialogue::Form(form, _) => (None, form.press(key)),
        };
        match (dialogue, choice, outcome) {
            (Dialogue::Menu(_, purpose), Some(choice), _) => self.choose(purpose, choice).await?,
            (Dialogue::Search(search), Some(Choice::Row(row)), _) => {
                self.editor.replace(search.matches(self.history.prompts())[row].clone());
            }
            (Dialogue::Search(_), Some(Choice::Dismissed), _) => {}
            (Dialogue::Form(form, purpose), _, Some(outcome)) => {
                self.hand_in(&form, purpose, outcome)
            }
            (dialogue, ..) => self.dialogue = Some(dialogue),
        }
        Ok(())
    }

    pub fn press_in_pager(&mut self, mut pager: Pager, key: KeyEvent) {
        let (lines, screen) = (self.transcript.details(), &self.screen);
        let page = Page { lines: &lines, width: screen.width, height: screen.height };
        self.pager = pager.press(key, &page).then_some(pager);
    }

    async fn choose(&mut self, purpose: MenuPurpose, choice: Choice) -> Result<(), Failure> {
        match (purpose, choice) {
            (MenuPurpose::Permission(permission), choice) => {
                self.answer_permission(permission, choice)
            }
            (MenuPurpose::Confirmation(request), choice) => self.confirm(&request, choice),
            (MenuPurpose::Local(request), choice) => self.answer_local(&request, choice),
            (MenuPurpose::Option { id, values }, Choice::Row(row)) => {
                self.set_option(&id, &values[row])
            }
            (MenuPurpose::Chats(mut chats), Choice::Row(row)) => {
                let target = reopen(chats.swap_remove(row), true);
                self.switch_chat("Earlier chat", target, self.kept_options()).await?;
            }
            (MenuPurpose::TasksToStop(tasks), Choice::Row(row)) => self.chat.stop_task(&tasks[row]),
            (MenuPurpose::Timeline(mut steps), Choice::Row(row)) => {
                self.take_step(steps.swap_remove(row))
            }
            (_, Choice::Dismissed) => {}
        }
        Ok(())
    }
}
