//! The text that is being typed. It stays editable while a turn streams above it, which a line
//! editor that owns the terminal would not allow.

use console::style;
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::screen::LiveRows;
use crate::text::visible;
use crate::view::wrap::expand_tabs;

/// On each side of the cursor. It is more than can be seen, and keeps a huge paste quick to draw.
const LAID_OUT_BYTES: usize = 8000;

#[derive(Default)]
pub struct LineEditor {
    text: String,
    cursor: usize,
    /// What Ctrl-Y puts back.
    cut: String,
}

impl LineEditor {
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn before_cursor(&self) -> &str {
        &self.text[..self.cursor]
    }

    /// Gives the old text.
    pub fn replace(&mut self, text: String) -> String {
        self.cursor = text.len();
        std::mem::replace(&mut self.text, text)
    }

    /// Replaces what lies between `start` and the cursor.
    pub fn complete(&mut self, start: usize, text: &str) {
        self.text.replace_range(start..self.cursor, text);
        self.cursor = start + text.len();
    }

    pub fn insert(&mut self, text: &str) {
        self.complete(self.cursor, &text.replace("\r\n", "\n").replace('\r', "\n"));
    }

    /// Says whether the key meant anything here. Up on the first line does not, for one.
    pub fn press(&mut self, key: KeyEvent) -> bool {
        use KeyCode::{Backspace, Char, Delete, Down, End, Enter, Home, Left, Right, Up};
        let control = key.modifiers.contains(KeyModifiers::CONTROL);
        let alt = key.modifiers.contains(KeyModifiers::ALT);
        let (start, end) = (self.line_start(self.cursor), self.line_end(self.cursor));
        match (key.code, control, alt) {
            // Windows reports AltGr as both.
            (Char(character), ..) if control == alt => self.insert(&character.to_string()),
            (Char('j'), true, _) => self.insert("\n"),
            (Enter, ..) if !key.modifiers.is_empty() => self.insert("\n"),
            (Enter, ..) if self.before_cursor().ends_with('\\') => {
                self.complete(self.cursor - 1, "\n")
            }
            (Left, false, false) | (Char('b'), true, _) => self.cursor = self.previous(),
            (Right, false, false) | (Char('f'), true, _) => self.cursor = self.next(),
            (Left, ..) | (Char('b'), _, true) => self.cursor = self.previous_word(),
            (Right, ..) | (Char('f'), _, true) => self.cursor = self.next_word(),
            (Home, ..) | (Char('a'), true, _) => self.cursor = start,
            (End, ..) | (Char('e'), true, _) => self.cursor = end,
            (Up, ..) if start > 0 => self.move_to_line(self.line_start(start - 1)),
            (Down, ..) if end < self.text.len() => self.move_to_line(end + 1),
            (Backspace, false, false) | (Char('h'), true, _) => self.complete(self.previous(), ""),
            (Delete, ..) | (Char('d'), true, _) => drop(self.text.drain(self.cursor..self.next())),
            (Backspace, ..) | (Char('w'), true, _) => self.cut(self.previous_word(), self.cursor),
            (Char('d'), _, true) => self.cut(self.cursor, self.next_word()),
            (Char('u'), true, _) => self.cut(start, self.cursor),
            (Char('k'), true, _) => self.cut(self.cursor, end.max(self.next())),
            (Char('y'), true, _) => self.insert(&self.cut.clone()),
            _ => return false,
        }
        true
    }

    /// Adds its rows to the frame, and takes the cursor.
    pub fn draw(&self, placeholder: &str, width: usize, most_rows: usize, frame: &mut LiveRows) {
        // One column stays free for the cursor.
        let (rows, (row, column)) = self.layout(width - 3);
        let first = (row + 1).saturating_sub(most_rows);
        frame.cursor = Some((frame.below.len() + row - first, column + 2));
        for (index, row) in rows.iter().enumerate().skip(first).take(most_rows) {
            let mark = style(if index == 0 { "›" } else { " " }).cyan().bold();
            frame.below.push(match self.text() {
                "" => format!("{mark} {}", style(placeholder).dim()),
                _ => format!("{mark} {row}"),
            });
        }
    }

    /// The rows around the cursor at this width, and the cursor's row and column.
    fn layout(&self, width: usize) -> (Vec<String>, (usize, usize)) {
        let (mut rows, mut row, mut used, mut cursor) = (Vec::new(), String::new(), 0, None);
        let start = self.text.floor_char_boundary(self.cursor.saturating_sub(LAID_OUT_BYTES));
        let end = self.text.floor_char_boundary(self.cursor + LAID_OUT_BYTES);
        for (offset, grapheme) in self.text[start..end].grapheme_indices(true) {
            let offset = start + offset;
            let shown = expand_tabs(&visible(grapheme));
            let starts_word = grapheme != " " && row.ends_with(' ');
            let needed = if starts_word { self.word_width(offset, width) } else { shown.width() };
            if grapheme != "\n" && used + needed > width {
                rows.push(std::mem::take(&mut row));
                used = 0;
            }
            if offset >= self.cursor {
                cursor.get_or_insert((rows.len(), used));
            }
            if grapheme == "\n" {
                rows.push(std::mem::take(&mut row));
                used = 0;
            } else {
                row += &shown;
                used += shown.width();
            }
        }
        let cursor = cursor.unwrap_or((rows.len(), used));
        rows.push(row);
        (rows, cursor)
    }

    /// A word that no row can hold starts where it is.
    fn word_width(&self, start: usize, width: usize) -> usize {
        let word = self.text[start..].split([' ', '\n']).next().unwrap_or_default().width();
        if word > width { 2 } else { word }
    }

    fn cut(&mut self, start: usize, end: usize) {
        self.cut = self.text.drain(start..end).collect();
        self.cursor = start;
    }

    fn move_to_line(&mut self, start: usize) {
        let column = self.text[self.line_start(self.cursor)..self.cursor].graphemes(true).count();
        let line = self.text[start..self.line_end(start)].graphemes(true);
        self.cursor = start + line.take(column).map(str::len).sum::<usize>();
    }

    fn previous(&self) -> usize {
        self.cursor - self.before_cursor().graphemes(true).next_back().map_or(0, str::len)
    }

    fn next(&self) -> usize {
        self.cursor + self.text[self.cursor..].graphemes(true).next().map_or(0, str::len)
    }

    fn previous_word(&self) -> usize {
        self.before_cursor().trim_end().trim_end_matches(|c: char| !c.is_whitespace()).len()
    }

    fn next_word(&self) -> usize {
        let rest = self.text[self.cursor..].trim_start();
        self.text.len() - rest.trim_start_matches(|c: char| !c.is_whitespace()).len()
    }

    fn line_start(&self, at: usize) -> usize {
        self.text[..at].rfind('\n').map_or(0, |index| index + 1)
    }

    fn line_end(&self, at: usize) -> usize {
        self.text[at..].find('\n').map_or(self.text.len(), |index| at + index)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `|` marks the cursor. A letter is pressed with Ctrl; `<`, `^`, `~` and `.` are Left, Up,
    /// Backspace and Enter.
    fn after(start: &str, keys: &str) -> String {
        let mut editor = LineEditor::default();
        editor.insert(&start.replace('|', ""));
        editor.cursor = start.find('|').unwrap();
        for key in keys.chars() {
            editor.press(match key {
                '<' => KeyCode::Left.into(),
                '^' => KeyCode::Up.into(),
                '~' => KeyCode::Backspace.into(),
                '.' => KeyCode::Enter.into(),
                letter => KeyEvent::new(KeyCode::Char(letter), KeyModifiers::CONTROL),
            });
        }
        format!("{}|{}", editor.before_cursor(), &editor.text[editor.cursor..])
    }

    #[test]
    fn keys_edit_as_in_a_shell() {
        for (start, keys, expected) in [
            ("cafe\u{301}|", "~", "caf|"),
            ("名前|", "<d", "名|"),
            ("one two  |", "w", "one |"),
            ("one two|", "way", "two|one "),
            ("a|b\nc", "kk", "a|c"),
            ("é\nabc|", "^", "é|\nabc"),
            ("one\\|", ".", "one\n|"),
            ("|", "~<dwuk", "|"),
        ] {
            assert_eq!(after(start, keys), expected, "{start:?} {keys}");
        }
    }

    #[test]
    fn the_cursor_follows_wrapped_words_and_wide_letters() {
        let mut editor = LineEditor::default();
        editor.insert("one 名前名\r\n\x1b");
        assert_eq!(editor.layout(8), (vec!["one ".into(), "名前名".into(), "^[".into()], (2, 2)));
        editor.cursor = "one 名".len();
        assert_eq!(editor.layout(8).1, (1, 2));
    }
}
