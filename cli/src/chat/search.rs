//! Ctrl-R: finds an earlier prompt by any words of it.

use console::style;
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::editor::LineEditor;
use super::menu::{Choice, window};
use super::screen::LiveRows;
use crate::text::{one_line, summary_line};

#[derive(Default)]
pub struct HistorySearch {
    pub query: LineEditor,
    selected: usize,
}

impl HistorySearch {
    /// The newest first.
    pub fn matches<'a>(&self, prompts: &'a [String]) -> Vec<&'a String> {
        let query = self.query.text().to_lowercase();
        let holds_all = |prompt: String| query.split_whitespace().all(|word| prompt.contains(word));
        prompts.iter().rev().filter(|prompt| holds_all(prompt.to_lowercase())).collect()
    }

    pub fn press(&mut self, key: KeyEvent, prompts: &[String]) -> Option<Choice> {
        let count = self.matches(prompts).len();
        match (key.code, key.modifiers) {
            (KeyCode::Esc, _) | (KeyCode::Char('c' | 'g'), KeyModifiers::CONTROL) => {
                return Some(Choice::Dismissed);
            }
            (KeyCode::Enter | KeyCode::Tab, _) => {
                return (count > 0).then_some(Choice::Row(self.selected % count.max(1)));
            }
            (KeyCode::Down, _) | (KeyCode::Char('r'), KeyModifiers::CONTROL) => self.selected += 1,
            (KeyCode::Up, _) => self.selected += count.saturating_sub(1),
            _ if self.query.press(key) => self.selected = 0,
            _ => {}
        }
        None
    }

    pub fn draw(&self, prompts: &[String], width: usize, frame: &mut LiveRows) {
        frame.below.push(style("Search earlier prompts").bold().to_string());
        self.query.draw("", width, 1, frame);
        let row = |prompt: &&String| one_line(&summary_line(prompt)).into_owned();
        let rows: Vec<_> = self.matches(prompts).iter().map(row).collect();
        match rows.len() {
            0 => frame.below.push(style("  No prompt matches").dim().to_string()),
            count => frame.below.extend(window(&rows, self.selected % count)),
        }
        frame.below.push(style("  Enter takes it for editing · Esc closes").dim().to_string());
    }
}
