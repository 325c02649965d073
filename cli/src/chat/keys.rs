//! What the keyboard does.

use std::time::{Duration, Instant};

use console::style;
use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use remote_llm_client::{ChatOptions, Permission, Prompt, reopen, transfer};
use remote_llm_protocol::acp::{ContentChunk, PermissionOptionKind, SessionUpdate};
use remote_llm_protocol::{Failure, Mode};

use super::completion::Suggestions;
use super::history::PromptHistory;
use super::menu::{Choice, Menu};
use super::queue::Queued;
use super::status::{RunningTurn, TurnPhase};
use super::{App, Fetched, MenuPurpose};
use crate::attachments;
use crate::text::one_line;

/// A permission request waits for a pause this long, or a key meant for the text would answer it.
const TYPING_PAUSE: Duration = Duration::from_secs(1);
const SECOND_INTERRUPT_WITHIN: Duration = Duration::from_secs(2);

impl App {
    pub async fn on_input(&mut self, event: Event) -> Result<(), Failure> {
        match (event, &mut self.menu) {
            (Event::Key(key), Some((menu, _))) => {
                if let Some(choice) = menu.press(key) {
                    self.choose(choice, key.modifiers == KeyModifiers::CONTROL).await?;
                }
            }
            (Event::Key(key), None) => self.press(key).await?,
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

    /// Puts the next permission request in front of the user, when that is safe.
    pub fn show_permission(&mut self) {
        if self.menu.is_some() || self.typed_at.is_some_and(|at| at.elapsed() < TYPING_PAUSE) {
            return;
        }
        let Some(mut permission) = self.permissions.pop_front() else { return };
        self.transcript.consent(permission.request.tool_call.clone());
        // The same number then means the same with every agent.
        permission.request.options.sort_by_key(|option| option.kind as u8);
        let options = permission.request.options.iter();
        // An Enter that was meant to send the draft must not allow anything.
        let refusal = options.clone().position(|it| it.kind == PermissionOptionKind::RejectOnce);
        let selected = refusal.filter(|_| !self.editor.text().is_empty()).unwrap_or(0);
        let rows: Vec<_> = options.map(|option| vec![one_line(&option.name).into()]).collect();
        self.menu = Some((
            Menu::new("Allow this?", &rows, selected),
            MenuPurpose::Permission(Box::new(permission)),
        ));
    }

    /// Starts a turn, or queues the prompt behind the one that runs.
    pub fn send(&mut self, text: String) {
        if self.status.turn.is_some() {
            return self.queued.push_back(Queued::Prompt(text));
        }
        if let Ok(project) = self.project.followed() {
            self.project = project;
        }
        match attachments::compose(&text, "", &self.project) {
            Ok(prompt) => {
                if let Prompt::Content(blocks) = &prompt {
                    for block in blocks {
                        let chunk = ContentChunk::new(block.clone());
                        self.transcript.update(SessionUpdate::UserMessageChunk(chunk));
                    }
                }
                self.transcript.end_text();
                self.transcript.is_command = prompt.is_shell_command();
                self.status.turn = Some(RunningTurn::new(self.chat.prompt(prompt), true));
            }
            Err(failure) => {
                self.complain(&failure);
                self.queued.push_front(Queued::Prompt(text));
                self.unqueue();
            }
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
        self.suggestions = Suggestions::find(typed, &self.status.commands, paths);
    }

    async fn press(&mut self, key: KeyEvent) -> Result<(), Failure> {
        let suggestion = self.suggestions.selected().map(str::to_owned);
        match (key.code, key.modifiers, suggestion) {
            (KeyCode::Char('c'), KeyModifiers::CONTROL, _) => self.interrupt(),
            (KeyCode::Char('d'), KeyModifiers::CONTROL, _) if self.editor.text().is_empty() => {
                self.is_leaving = true;
            }
            (KeyCode::Char('l'), KeyModifiers::CONTROL, _) => self.screen.clear()?,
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
                    self.submit().await?;
                }
            }
            _ if self.editor.press(key) => {
                (self.typed_at, self.interrupted_at) = (Some(Instant::now()), None);
                self.suggest();
            }
            (KeyCode::Enter, ..) => self.submit().await?,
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

    async fn submit(&mut self) -> Result<(), Failure> {
        let text = self.editor.replace(String::new());
        let text = text.trim_end();
        self.typed_at = None;
        if text.is_empty() {
            return Ok(());
        }
        if let Err(failure) = self.history.add(text) {
            self.complain(&failure);
        }
        if !self.run_command(text).await? {
            self.send(text.to_owned());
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

    fn cancel(&mut self) {
        if let Some(turn) = &mut self.status.turn {
            turn.phase = TurnPhase::Cancelling;
            self.chat.cancel();
        }
    }

    fn next_mode(&mut self) {
        let current = self.coming_value("mode");
        let mut modes = Mode::ALL.into_iter().rev().cycle().map(Mode::as_str).take(4);
        if let Some(next) =
            modes.find(|mode| current.as_deref() == Some(mode)).and_then(|_| modes.next())
        {
            self.set_option("mode", next);
        }
    }

    async fn choose(&mut self, choice: Choice, by_interrupt: bool) -> Result<(), Failure> {
        let Some((_, purpose)) = self.menu.take() else { return Ok(()) };
        match (purpose, choice) {
            (MenuPurpose::Permission(permission), Choice::Dismissed) if by_interrupt => {
                self.cancel();
                self.chat.answer(&permission.id, None);
            }
            (MenuPurpose::Permission(permission), choice) => self.answer(&permission, &choice),
            (MenuPurpose::Option { id, values }, Choice::Row(row)) => {
                self.set_option(&id, &values[row])
            }
            (MenuPurpose::Chats(mut chats), Choice::Row(row)) => {
                // An earlier chat keeps its own settings.
                let options =
                    ChatOptions { model: None, mode: None, effort: None, ..self.options.clone() };
                self.switch_chat(reopen(chats.swap_remove(row), true), options).await?;
            }
            (_, Choice::Dismissed) => {}
        }
        Ok(())
    }

    fn answer(&mut self, permission: &Permission, choice: &Choice) {
        let mut options = permission.request.options.iter();
        let option = match choice {
            Choice::Row(row) => options.nth(*row),
            Choice::Dismissed => {
                options.find(|option| option.kind == PermissionOptionKind::RejectOnce)
            }
        };
        let name = option.map_or("No".into(), |option| one_line(&option.name));
        self.transcript.note(&style(format!("  → {name}")).dim().to_string());
        self.chat.answer(&permission.id, option.map(|option| option.option_id.clone()));
    }
}
