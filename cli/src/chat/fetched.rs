//! What comes of the calls that run beside the chat.

use remote_llm_client::SoFar;
use remote_llm_protocol::Failure;
use remote_llm_protocol::http::{ChatInfo, Me};

use super::App;
use super::dialogue::{MenuPurpose, Offer};
use super::menu::Menu;
use super::timeline::News;
use crate::view::rows::chat_cells;
use crate::view::{figures, notices, patch};

pub enum Fetched {
    Paths(Vec<String>),
    Chats(Vec<ChatInfo>),
    Usage(Me),
    Image(Vec<u8>),
    ChangesSoFar(SoFar),
    Applied { had_news: bool },
    Timeline(News),
    TimelineChange(Result<News, Failure>),
}

impl App {
    pub async fn on_fetched(&mut self, fetched: Fetched) -> Result<(), Failure> {
        match fetched {
            Fetched::Paths(paths) => {
                self.paths = Some(paths);
                self.suggest();
            }
            Fetched::Chats(chats) => self.offer_chats(chats),
            Fetched::Usage(me) => self.show_usage(me),
            Fetched::Image(png) => match self.images.add(png) {
                Ok(label) => self.editor.insert(&format!("{label} ")),
                Err(failure) => self.complain(&failure),
            },
            Fetched::ChangesSoFar(so_far) => self.transcript.paragraph(&patch::so_far(&so_far)),
            Fetched::Applied { had_news: true } => {}
            Fetched::Applied { had_news: false } => self.transcript.paragraph(patch::NOTHING_NEW),
            Fetched::Timeline(news) => self.on_news(news).await?,
            Fetched::TimelineChange(result) => {
                self.status.changing = None;
                self.unqueue();
                match result {
                    Ok(news) => self.on_news(news).await?,
                    Err(failure) => self.complain(&failure),
                }
            }
        }
        Ok(())
    }

    fn offer_chats(&mut self, mut chats: Vec<ChatInfo>) {
        chats.retain(|chat| Some(&chat.id) != self.status.chat.as_ref());
        chats.retain(|chat| {
            !(self.setup.options.no_sync && self.project.is_copied_to(&chat.session))
        });
        if chats.is_empty() {
            return self.transcript.paragraph("This project has no other chat.");
        }
        let menu = Menu::new("Go to chat", &chats.iter().map(chat_cells).collect::<Vec<_>>(), 0);
        self.offers.push_back(Offer {
            lead: String::new(),
            menu,
            purpose: MenuPurpose::Chats(chats),
        });
    }

    fn show_usage(&mut self, me: Me) {
        self.transcript.paragraph(&notices::allowance(&me));
        if let Some((used, size)) = self.status.context {
            let (used, size) = (figures::tokens(used), figures::tokens(size));
            self.transcript.note(&format!("The context holds {used} of {size} tokens"));
        }
        self.status.me = Some(me);
    }
}
