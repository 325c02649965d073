//! The interactive chat: one loop over the keyboard and the chat's events.

mod changes;
mod clipboard;
mod command_files;
mod completion;
mod dialogue;
mod editor;
mod events;
mod fetched;
mod frame;
mod history;
mod keys;
mod menu;
mod pager;
mod ports;
mod questionnaire;
mod queue;
mod requests;
mod screen;
mod search;
mod sending;
mod slash;
mod status;
mod timeline;

use std::collections::VecDeque;
use std::io::IsTerminal;
use std::path::Path;
use std::time::Instant;

use console::style;
use remote_llm_client::{Chat, ChatEvents, ChatOptions, Http, Project, Setup, Target};
use remote_llm_protocol::Failure;
use remote_llm_protocol::acp::AvailableCommand;
use tokio::task::JoinSet;

use self::completion::Suggestions;
use self::dialogue::{Dialogue, Offer};
use self::editor::LineEditor;
use self::fetched::Fetched;
use self::history::PromptHistory;
pub use self::menu::pick;
use self::pager::{Page, Pager};
use self::screen::{LiveRows, Screen};
use self::sending::{DuringTurn, Steering};
use self::status::ChatStatus;
use crate::attachments::PastedImages;
use crate::input;
use crate::output::{self, Exit};
use crate::request::Request;
use crate::text::one_line;
use crate::view::notices;
use crate::view::transcript::TranscriptView;

/// At most this many events are taken between two frames, so that keys get their turn.
const EVENTS_PER_FRAME: usize = 256;

pub fn is_possible(setup: &Setup) -> bool {
    !setup.options.json && std::io::stdin().is_terminal() && std::io::stdout().is_terminal()
}

/// The `opening` line is taken as if it were typed.
pub async fn run(
    setup: &Setup,
    http: Http,
    project: Project,
    target: Target,
    opening: Option<String>,
) -> Result<Exit, Failure> {
    let options = setup.attended_options();
    let (chat, events) = Chat::open(http.clone(), project.clone(), target, options.clone())?;
    let screen = Screen::open()?;
    let mut app = App {
        transcript: TranscriptView::with_details(screen.width),
        history: PromptHistory::open(&setup.state, &project),
        command_files: command_files::commands(&project.root),
        setup: setup.clone(),
        http,
        project,
        options,
        chat,
        events,
        screen,
        status: ChatStatus::default(),
        editor: LineEditor::default(),
        suggestions: Suggestions::default(),
        paths: None,
        images: PastedImages::default(),
        dialogue: None,
        pager: None,
        requests: VecDeque::new(),
        offers: VecDeque::new(),
        steering: Vec::new(),
        queued: VecDeque::new(),
        fetches: JoinSet::new(),
        is_typing: false,
        interrupted_at: None,
        is_leaving: false,
    };
    let result = app.converse(opening).await;
    app.transcript.end_turn();
    app.screen.draw(&app.transcript.take_final(), LiveRows::default())?;
    app.leave_chat().await;
    let farewell = app.farewell();
    drop(app);
    result.and_then(|()| output::lines(farewell))
}

struct App {
    setup: Setup,
    http: Http,
    project: Project,
    options: ChatOptions,
    chat: Chat,
    events: ChatEvents,
    screen: Screen,
    transcript: TranscriptView,
    status: ChatStatus,
    editor: LineEditor,
    history: PromptHistory,
    suggestions: Suggestions,
    /// The project's files, from the first `@` after each turn.
    paths: Option<Vec<String>>,
    command_files: Vec<AvailableCommand>,
    images: PastedImages,
    dialogue: Option<Dialogue>,
    /// It covers all else.
    pager: Option<Pager>,
    /// Those that have not been shown yet.
    requests: VecDeque<Request>,
    offers: VecDeque<Offer>,
    steering: Vec<Steering>,
    queued: VecDeque<queue::Queued>,
    fetches: JoinSet<Result<Fetched, Failure>>,
    /// Text has been typed and not sent.
    is_typing: bool,
    interrupted_at: Option<Instant>,
    is_leaving: bool,
}

impl App {
    async fn converse(&mut self, opening: Option<String>) -> Result<(), Failure> {
        let mut signals = input::interrupts()?;
        let (root, gateway) = (&self.project.root, self.http.gateway());
        let below_home = std::env::home_dir().and_then(|home| root.strip_prefix(home).ok());
        let project = below_home.map_or(root.clone(), |rest| Path::new("~").join(rest));
        let place = style(format!("{} · {gateway}", one_line(&project.to_string_lossy()))).dim();
        self.transcript.note(&format!("{} {place}", style("remote-llm").bold()));
        match opening {
            Some(line) => {
                self.editor.insert(&line);
                self.submit(DuringTurn::Queue).await?;
            }
            None => self.chat.get_ready(),
        }
        while !self.is_leaving {
            self.show_request();
            self.draw()?;
            tokio::select! {
                input = self.screen.input() => {
                    let was_typing = self.is_typing;
                    for event in input? {
                        self.on_input(event).await?;
                    }
                    if self.is_typing && !was_typing && !self.editor.text().starts_with(['!', '/']) {
                        self.chat.get_ready();
                    }
                    self.transcript.width = self.screen.width;
                }
                event = self.events.recv() => {
                    self.on_event(event.ok_or_else(|| Failure::other("the chat ended unexpectedly"))?).await?;
                    for _ in 0..EVENTS_PER_FRAME {
                        let Ok(event) = self.events.try_recv() else { break };
                        self.on_event(event).await?;
                    }
                }
                Some(Ok(fetched)) = self.fetches.join_next() => match fetched {
                    Ok(fetched) => self.on_fetched(fetched).await?,
                    Err(failure) => self.complain(&failure),
                },
                Some(signal) = signals.recv() => self.is_leaving = signal != input::Signal::Interrupt,
            }
        }
        Ok(())
    }

    fn draw(&mut self) -> Result<(), Failure> {
        self.screen.set_title(self.title());
        if let Some(pager) = &self.pager {
            let (lines, screen) = (self.transcript.details(), &self.screen);
            let page = Page { lines: &lines, width: screen.width, height: screen.height };
            let rows = pager.rows(&page, self.is_asking().then_some("The agent asks something."));
            return self.screen.draw_page(rows);
        }
        let frame = self.frame();
        self.screen.draw(&self.transcript.take_final(), frame)
    }

    fn complain(&mut self, failure: &Failure) {
        self.transcript.paragraph(&notices::error(failure));
    }

    /// Waits until the session is free for the next chat.
    async fn leave_chat(&mut self) {
        self.chat.close();
        while self.events.recv().await.is_some() {}
    }

    fn farewell(&self) -> Option<String> {
        let chat = self.status.chat.as_ref().filter(|_| self.status.has_turns)?;
        let how = match self.status.synced || self.setup.options.no_sync {
            _ if self.setup.options.ephemeral => return None,
            true => format!("remote-llm --resume {chat}"),
            false => format!("remote-llm attach {chat}"),
        };
        let lead = match self.status.turn {
            Some(_) => "The turn goes on at the server. To follow it:",
            None if self.transcript.running_tasks().next().is_some() => {
                "Tasks still run at the server. To follow them:"
            }
            None => "To come back to this chat:",
        };
        Some(format!("\n{} {how}", style(lead).dim()))
    }
}
