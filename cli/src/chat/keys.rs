//! What the keyboard does.

use std::time::{Duration, Instant};

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use remote_llm_client::transfer;
use remote_llm_protocol::{Failure, Mode};

use super::completion::Suggestions;
use super::dialogue::Dialogue;
use super::history::PromptHistory;
use super::pager::Pager;
use super::search::HistorySearch;
use super::sending::DuringTurn;
use super::status::TurnPhase;
use super::{App, Fetched, clipboard};
use crate::external_editor;

const SECOND_INTERRUPT_WITHIN: Duration = Duration::from_secs(2);

impl App {
    pub async fn on_input(&mut self, event: Event) -> Result<(), Failure> {
        match (event, &mut self.dialogue) {
            (Event::Key(key), _) if let Some(pager) = self.pager.take() => {
                self.press_in_pager(pager, key)
            }
            (Event::Key(key), _)
                if key == KeyEvent::new(KeyCode::Char('o'), KeyModifiers::CONTROL) =>
            {
                self.open_pager()
            }
            (Event::Key(key), _) => match self.dialogue.take() {
                Some(dialogue) => self.press_in(dialogue, key).await?,
                None => self.press(key).await?,
            },
            (Event::Paste(text), Some(Dialogue::Form(form, _))) => form.paste(&text),
            (Event::Paste(text), Some(Dialogue::Search(search))) => search.query.insert(&text),
            (Event::Paste(text), _) => {
                self.editor.insert(&text);
                self.suggestions = Suggestions::default();
            }
            _ => {}
        }
        Ok(())
    }

    pub fn is_about_to_leave(&self) -> bool {
        self.interrupted_at.is_some_and(|at| at.elapsed() < SECOND_INTERRUPT_WITHIN)
    }

    pub fn cancel(&mut self) {
        if let Some(turn) = &mut self.status.turn {
            turn.phase = TurnPhase::Cancelling;
            self.chat.cancel();
        }
    }

    pub fn suggest(&mut self) {
        let typed = self.editor.before_cursor();
        if self.paths.is_none() && self.status.synced && typed.contains('@') {
            self.paths = Some(Vec::new());
            let project = self.project.clone();
            self.fetches.spawn_blocking(move || {
                let project = project.followed()?;
                let paths = transfer::selection(&project.root, &project.state_directory)?.paths;
                Ok(Fetched::Paths(paths.iter().map(ToString::to_string).collect()))
            });
        }
        let paths = self.paths.as_deref().unwrap_or_default();
        self.suggestions = Suggestions::find(typed, self.agent_commands(), paths);
    }

    async fn press(&mut self, key: KeyEvent) -> Result<(), Failure> {
        let suggestion = self.suggestions.selected().map(str::to_owned);
        match (key.code, key.modifiers, suggestion) {
            (KeyCode::Char('c'), KeyModifiers::CONTROL, _) => self.interrupt(),
            (KeyCode::Char('d'), KeyModifiers::CONTROL, _) if self.editor.text().is_empty() => {
                self.is_leaving = true;
            }
            (KeyCode::Char('l'), KeyModifiers::CONTROL, _) => self.screen.clear()?,
            (KeyCode::Char('r'), KeyModifiers::CONTROL, _) => {
                self.suggestions = Suggestions::default();
                self.dialogue = Some(Dialogue::Search(HistorySearch::default()));
            }
            (KeyCode::Char('g'), KeyModifiers::CONTROL, _) => self.edit_outside().await?,
            (KeyCode::Char('t'), KeyModifiers::CONTROL, _) => self.answer_port(true),
            (KeyCode::Char('n'), KeyModifiers::CONTROL, _) => self.answer_port(false),
            // Windows Terminal keeps Ctrl-V for itself.
            (KeyCode::Char('v'), KeyModifiers::CONTROL | KeyModifiers::ALT, _) => {
                self.fetches.spawn(async { clipboard::image().await.map(Fetched::Image) });
            }
            #[cfg(unix)]
            (KeyCode::Char('z'), KeyModifiers::CONTROL, _) => {
                use rustix::process::{Signal, kill_current_process_group};
                let _ = self.screen.lend(|| kill_current_process_group(Signal::TSTP)).await?;
            }
            (KeyCode::BackTab, ..) => self.next_mode(),
            (KeyCode::Esc, _, Some(_)) => self.suggestions = Suggestions::default(),
            (KeyCode::Esc, ..) => self.cancel(),
            (KeyCode::Up, _, Some(_)) => self.suggestions.step(-1),
            (KeyCode::Down, _, Some(_)) => self.suggestions.step(1),
            (KeyCode::Tab | KeyCode::Enter, KeyModifiers::NONE, Some(suggestion)) => {
                let is_typed = self.editor.before_cursor()[self.suggestions.start..] == suggestion;
                self.editor.complete(self.suggestions.start, &format!("{suggestion} "));
                self.suggestions = Suggestions::default();
                if key.code == KeyCode::Enter && (is_typed || suggestion.starts_with('/')) {
                    self.submit(DuringTurn::Steer).await?;
                }
            }
            _ if self.editor.press(key) => {
                (self.is_typing, self.interrupted_at) = (true, None);
                self.suggest();
            }
            (KeyCode::Enter, ..) => self.submit(DuringTurn::Steer).await?,
            (KeyCode::Tab, ..) if self.status.turn.is_some() => {
                self.submit(DuringTurn::Queue).await?
            }
            (KeyCode::Up, ..) if !self.queued.is_empty() => self.unqueue(),
            (KeyCode::Up | KeyCode::Down, ..) => {
                let step = if key.code == KeyCode::Up {
                    PromptHistory::older
                } else {
                    PromptHistory::newer
                };
                if let Some(prompt) = step(&mut self.history, self.editor.text()) {
                    self.editor.replace(prompt);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn open_pager(&mut self) {
        match self.transcript.details().is_empty() {
            true => self.transcript.paragraph("No command or edit has anything to show yet."),
            false => self.pager = Some(Pager::default()),
        }
    }

    async fn edit_outside(&mut self) -> Result<(), Failure> {
        let draft = self.editor.text();
        match self.screen.lend(|| external_editor::edit(draft, "prompt-")).await? {
            Ok((text, _)) => {
                self.editor.replace(String::new());
                self.editor.insert(text.trim_end());
                (self.is_typing, self.suggestions) = (true, Suggestions::default());
            }
            Err(failure) => self.complain(&failure),
        }
        Ok(())
    }

    /// Cancels the turn, else clears the input, else leaves on the second press.
    fn interrupt(&mut self) {
        self.suggestions = Suggestions::default();
        if self.status.turn.as_ref().is_some_and(|turn| turn.phase != TurnPhase::Cancelling) {
            self.cancel();
        } else if self.editor.replace(String::new()).is_empty() {
            self.is_leaving = self.is_about_to_leave();
            self.interrupted_at = Some(Instant::now());
        }
    }

    fn next_mode(&mut self) {
        let current = self.coming_value("mode");
        let mut modes =
            Mode::ALL.into_iter().rev().cycle().map(Mode::as_str).take(Mode::ALL.len() + 1);
        if let Some(next) =
            modes.find(|mode| current.as_deref() == Some(mode)).and_then(|_| modes.next())
        {
            self.set_option("mode", next);
        }
    }
}
