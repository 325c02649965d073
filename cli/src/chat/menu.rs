//! A list to choose from.

use console::style;
use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use remote_llm_protocol::Failure;

use super::screen::{LiveRows, Screen};
use crate::view::wrap::columns;

const VISIBLE_ROWS: usize = 8;

pub struct Menu {
    title: String,
    rows: Vec<String>,
    selected: usize,
}

pub enum Choice {
    Row(usize),
    Dismissed,
}

impl Menu {
    pub fn new(title: &str, rows: &[Vec<String>], selected: usize) -> Self {
        Self { title: title.to_owned(), rows: columns(rows), selected }
    }

    pub fn press(&mut self, key: KeyEvent) -> Option<Choice> {
        let count = self.rows.len();
        match key.code {
            KeyCode::Esc => return Some(Choice::Dismissed),
            KeyCode::Char('c') if key.modifiers == KeyModifiers::CONTROL => {
                return Some(Choice::Dismissed);
            }
            _ if count == 0 => {}
            KeyCode::Enter => return Some(Choice::Row(self.selected)),
            KeyCode::Char(digit @ '1'..='9') => {
                let row = digit as usize - '1' as usize;
                return (row < count).then_some(Choice::Row(row));
            }
            KeyCode::Up => self.selected = (self.selected + count - 1) % count,
            KeyCode::Down | KeyCode::Tab => self.selected = (self.selected + 1) % count,
            _ => {}
        }
        None
    }

    pub fn lines(&self, escape_does: &str) -> Vec<String> {
        let digits = self.rows.len().to_string().len();
        let numbered =
            self.rows.iter().zip(1..).map(|(row, number)| format!("{number:digits$}. {row}"));
        let mut lines = vec![style(&self.title).bold().to_string()];
        lines.extend(window(&numbered.collect::<Vec<_>>(), self.selected));
        lines.push(
            style(format!("  Enter or a number chooses · Esc {escape_does}")).dim().to_string(),
        );
        lines
    }
}

/// The rows around the selected one, which is marked.
pub fn window(rows: &[String], selected: usize) -> Vec<String> {
    let first = (selected + 1).saturating_sub(VISIBLE_ROWS);
    let shown = rows.iter().enumerate().skip(first).take(VISIBLE_ROWS);
    let mut lines: Vec<_> = shown
        .map(|(index, row)| match index == selected {
            true => style(format!("› {}", console::strip_ansi_codes(row))).cyan().to_string(),
            false => format!("  {row}"),
        })
        .collect();
    if rows.len() > VISIBLE_ROWS {
        lines.push(style(format!("  {} of {}", selected + 1, rows.len())).dim().to_string());
    }
    lines
}

/// Asks outside a chat.
pub async fn pick(title: &str, rows: &[Vec<String>]) -> Result<Option<usize>, Failure> {
    let (mut screen, mut menu) = (Screen::open()?, Menu::new(title, rows, 0));
    loop {
        screen.draw(&[], LiveRows { below: menu.lines("leaves"), ..LiveRows::default() })?;
        for key in screen.input().await?.iter().filter_map(Event::as_key_event) {
            match menu.press(key) {
                Some(Choice::Row(row)) => return Ok(Some(row)),
                Some(Choice::Dismissed) => return Ok(None),
                None => {}
            }
        }
    }
}
