//! Scrolls through long output on a screen of its own. At the end it follows what is added.

use std::borrow::Cow;

use console::style;
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use crate::view::wrap::{break_anywhere, clip, expand_tabs};

#[derive(Default)]
pub struct Pager {
    /// The line and its row with which the page starts. Without it, the page is the last.
    top: Option<Place>,
}

type Place = (usize, usize);

pub struct Page<'a> {
    pub lines: &'a [Cow<'a, str>],
    pub width: usize,
    /// The screen's, with the row for the keys.
    pub height: usize,
}

impl Pager {
    /// Says whether it stays open.
    pub fn press(&mut self, key: KeyEvent, page: &Page) -> bool {
        let (top, last, rows) = (self.top(page), page.last_top(), page.height - 1);
        let top = match (key.code, key.modifiers) {
            (KeyCode::Char('o' | 'c'), KeyModifiers::CONTROL) => return false,
            (KeyCode::Esc | KeyCode::Char('q'), _) => return false,
            (KeyCode::Up | KeyCode::Char('k'), _) => page.above(top, 1),
            (KeyCode::PageUp | KeyCode::Char('b'), _) => page.above(top, rows),
            (KeyCode::Down | KeyCode::Char('j'), _) => page.below(top, 1),
            (KeyCode::PageDown | KeyCode::Char(' '), _) => page.below(top, rows),
            (KeyCode::Home | KeyCode::Char('g'), _) => (0, 0),
            (KeyCode::End | KeyCode::Char('G'), _) => last,
            _ => return true,
        };
        self.top = (top < last).then_some(top);
        true
    }

    pub fn rows(&self, page: &Page, news: Option<&str>) -> Vec<String> {
        let top = self.top(page);
        let mut rows: Vec<_> = page.from(top).take(page.height - 1).map(|it| it.1).collect();
        rows.resize(page.height - 1, String::new());
        let news = news.map(|news| format!("{} ", style(news).yellow())).unwrap_or_default();
        let place = format!("line {} of {}", top.0 + 1, page.lines.len());
        let keys = style(format!("{place} · ↑ ↓ PgUp PgDn Home End · Esc closes")).dim();
        rows.push(clip(&format!("{news}{keys}"), page.width));
        rows
    }

    fn top(&self, page: &Page) -> Place {
        let last = page.last_top();
        self.top.map_or(last, |top| top.min(last))
    }
}

impl Page<'_> {
    fn rows_of(&self, line: usize) -> Vec<String> {
        break_anywhere(&expand_tabs(&self.lines[line]), self.width)
    }

    fn from(&self, (line, row): Place) -> impl Iterator<Item = (Place, String)> {
        let placed = |line| (0..).map(move |row| (line, row)).zip(self.rows_of(line));
        (line..self.lines.len()).flat_map(placed).skip(row)
    }

    fn below(&self, place: Place, rows: usize) -> Place {
        self.from(place).take(rows + 1).last().map_or(place, |(place, _)| place)
    }

    fn above(&self, (mut line, mut row): Place, rows: usize) -> Place {
        while row < rows && line > 0 {
            line -= 1;
            row += self.rows_of(line).len();
        }
        (line, row.saturating_sub(rows))
    }

    fn last_top(&self) -> Place {
        self.above((self.lines.len(), 0), self.height - 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_scrolls_by_rows_and_follows_only_at_the_end() {
        let lines = ["1", "aaabbbccc", "2", "3"].map(Cow::from);
        let (mut pager, before) =
            (Pager::default(), Page { lines: &lines[..3], width: 3, height: 3 });
        let after = Page { lines: &lines, ..before };
        assert_eq!(pager.rows(&before, None)[..2], ["ccc", "2"]);
        assert_eq!(pager.rows(&after, None)[..2], ["2", "3"]);
        pager.press(KeyCode::Up.into(), &before);
        assert_eq!(pager.rows(&after, None)[..2], ["bbb", "ccc"]);
        pager.press(KeyCode::Home.into(), &after);
        pager.press(KeyCode::PageDown.into(), &after);
        assert_eq!(pager.rows(&after, None)[..2], ["bbb", "ccc"]);
    }
}
