//! Lays out the rows that change: what streams, the activity, and the input or a menu.

use console::style;

use super::App;
use super::dialogue::{Dialogue, FormPurpose, MenuPurpose};
use super::screen::LiveRows;
use crate::text::{one_line, summary_line};

const MAX_INPUT_ROWS: usize = 12;
const PLACEHOLDER: &str = "Ask anything · / commands · @ files · ! shell";

impl App {
    pub fn frame(&self) -> LiveRows {
        let above = self.transcript.changing(self.status.spinner());
        let mut frame = LiveRows { above, below: vec![String::new()], cursor: None };
        match &self.dialogue {
            Some(dialogue) => self.draw_dialogue(dialogue, &mut frame),
            None => self.draw_input(&mut frame),
        }
        frame
    }

    /// For the window, in which a tab's row may show only the start.
    pub fn title(&self) -> String {
        let state = match self.status.turn {
            _ if self.is_asking() => "? ",
            Some(_) => "● ",
            None if self.status.has_turns => "✓ ",
            None => "",
        };
        let project = self.project.root.file_name().unwrap_or_default().to_string_lossy();
        format!("{state}{project} · remote-llm")
    }

    fn draw_dialogue(&self, dialogue: &Dialogue, frame: &mut LiveRows) {
        let width = self.screen.width;
        if dialogue.request().is_some() {
            frame.above.clear();
        }
        frame.below.extend(self.status.activity().filter(|_| self.status.offline.is_some()));
        match dialogue {
            Dialogue::Menu(menu, purpose) => frame.below.extend(menu.lines(match purpose {
                MenuPurpose::Permission(permission) if permission.plan().is_some() => "rejects",
                MenuPurpose::Permission(_)
                | MenuPurpose::Confirmation(_)
                | MenuPurpose::Local(_) => "denies",
                _ => "closes",
            })),
            Dialogue::Form(form, FormPurpose::Question(_)) => form.draw("declines", width, frame),
            Dialogue::Form(form, FormPurpose::Revision(_)) => form.draw("goes back", width, frame),
            Dialogue::Reading(_) => frame
                .below
                .push(style("The choices follow after a second without a key.").dim().to_string()),
            Dialogue::Search(search) => search.draw(self.history.prompts(), width, frame),
        }
    }

    fn draw_input(&self, frame: &mut LiveRows) {
        let spinner = style(self.status.spinner()).cyan();
        frame.below.extend(self.status.retries.iter().map(|retry| {
            format!("{spinner} Retrying: {} {}", retry.title, style("· /retry cancels").dim())
        }));
        frame.below.extend(self.status.activity());
        let steering = self.steering.iter().map(|message| ("sending", message.text.clone()));
        let waiting = steering.chain(self.queued.iter().map(|next| ("next", next.text())));
        frame.below.extend(waiting.map(|(label, text)| {
            style(format!("  {label}: {}", one_line(&summary_line(&text)))).dim().to_string()
        }));
        frame.below.extend(self.port_offer());
        let rule = style("─".repeat(self.screen.width)).dim().to_string();
        frame.below.push(rule.clone());
        let most_rows = MAX_INPUT_ROWS.min(self.screen.height / 2);
        self.editor.draw(PLACEHOLDER, self.screen.width, most_rows, frame);
        frame.below.push(rule);
        if self.suggestions.selected().is_some() {
            frame.below.extend(self.suggestions.lines());
        } else if self.is_about_to_leave() {
            frame.below.push(format!("  {}", style("Press Ctrl-C again to leave").yellow()));
        } else {
            let hint = self.hint().map(|hint| format!("  {}", style(hint).cyan()));
            frame.below.push(format!("  {}{}", self.status.footer(), hint.unwrap_or_default()));
        }
    }

    fn hint(&self) -> Option<&'static str> {
        if self.can_steer() && !self.editor.text().is_empty() {
            return Some("Enter steers · Tab queues");
        }
        self.transcript.running_tasks().next().map(|_| "/tasks stops one")
    }
}
