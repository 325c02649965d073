//! Fits styled text to a width. Escape sequences in it are our own, and take no room.

use console::{AnsiCodeIterator, measure_text_width, style};
use unicode_width::UnicodeWidthChar;

/// The width of what is not a terminal.
pub const UNLIMITED: usize = u16::MAX as usize;

/// Breaks between words. `first` starts the first row and `rest`, as wide, the others.
pub fn wrap(text: &str, width: usize, first: &str, rest: &str) -> Vec<String> {
    let room = width.saturating_sub(measure_text_width(first)).max(8);
    let (mut rows, mut used) = (vec![first.to_owned()], 0);
    for (index, word) in text.split(' ').enumerate() {
        for (part, piece) in break_anywhere(word, room).into_iter().enumerate() {
            let (gap, size) = (usize::from(index > 0), measure_text_width(&piece));
            match rows.last_mut() {
                Some(row) if part == 0 && (size == 0 || used + gap + size <= room) => {
                    if used + gap <= room {
                        row.extend((index > 0).then_some(' '));
                        used += gap;
                    }
                    row.push_str(&piece);
                    used += size;
                }
                _ => {
                    rows.push(format!("{rest}{piece}"));
                    used = size;
                }
            }
        }
    }
    rows
}

/// The rows that a terminal of this width would make of one line.
pub fn break_anywhere(line: &str, width: usize) -> Vec<String> {
    let (mut rows, mut row, mut used) = (Vec::new(), String::new(), 0);
    for (piece, is_escape) in AnsiCodeIterator::new(line) {
        if is_escape {
            row.push_str(piece);
            continue;
        }
        for character in piece.chars() {
            let size = character.width().unwrap_or(0);
            if used + size > width && used > 0 {
                rows.push(std::mem::take(&mut row));
                used = 0;
            }
            row.push(character);
            used += size;
        }
    }
    rows.push(row);
    rows
}

pub fn clip(line: &str, width: usize) -> String {
    console::truncate_str(&expand_tabs(line), width, "…").into_owned()
}

pub fn expand_tabs(line: &str) -> String {
    line.replace('\t', "    ")
}

/// Lines up cells in columns.
pub fn columns(rows: &[Vec<String>]) -> Vec<String> {
    let widths = column_widths(rows);
    let line = |row: &Vec<String>| {
        let padded = row.iter().zip(&widths).map(|(cell, width)| pad(cell, *width));
        padded.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

/// Values beside their dim names.
pub fn labelled(rows: impl IntoIterator<Item = (&'static str, String)>) -> Vec<String> {
    let row = |(name, value)| vec![style(name).dim().to_string(), value];
    columns(&rows.into_iter().map(row).collect::<Vec<_>>())
}

/// Columns under a dim heading.
pub fn listing(heading: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Vec<String> {
    let heading = heading.iter().map(|name| style(name).dim().to_string()).collect();
    columns(&std::iter::once(heading).chain(rows).collect::<Vec<_>>())
}

/// Columns that wrap to fit, with a rule below the first row.
pub fn grid(rows: &[Vec<String>], width: usize) -> Vec<String> {
    let widths = fit(column_widths(rows), width);
    let mut drawn = Vec::new();
    for (index, row) in rows.iter().enumerate() {
        let wrapped: Vec<_> = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| {
                cell.lines().flat_map(|line| wrap(line, *width, "", "")).collect::<Vec<_>>()
            })
            .collect();
        for line in 0..wrapped.iter().map(Vec::len).max().unwrap_or(0) {
            let parts = (wrapped.iter().zip(&widths))
                .map(|(cell, width)| pad(cell.get(line).map_or("", String::as_str), *width));
            drawn.push(parts.collect::<Vec<_>>().join("  ").trim_end().to_owned());
        }
        if index == 0 {
            let rules: Vec<_> = widths.iter().map(|width| "─".repeat(*width)).collect();
            drawn.push(style(rules.join("  ")).dim().to_string());
        }
    }
    drawn
}

/// Narrows the widest columns until all fit.
fn fit(widths: Vec<usize>, room: usize) -> Vec<usize> {
    let total = |cap: usize| widths.iter().map(|width| cap.min(*width) + 2).sum::<usize>();
    let cap = (8..=room).rev().find(|cap| total(*cap) <= room + 2).unwrap_or(8);
    widths.iter().map(|width| cap.min(*width)).collect()
}

fn column_widths(rows: &[Vec<String>]) -> Vec<usize> {
    let mut widths = vec![0; rows.iter().map(Vec::len).max().unwrap_or(0)];
    for (column, cell) in rows.iter().flat_map(|row| row.iter().enumerate()) {
        widths[column] = cell.lines().map(measure_text_width).fold(widths[column], usize::max);
    }
    widths
}

fn pad(cell: &str, width: usize) -> String {
    console::pad_str(cell, width, console::Alignment::Left, None).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_break_between_words_and_hang() {
        assert_eq!(wrap("one two three four", 11, "- ", "  "), ["- one two", "  three", "  four"]);
        assert_eq!(wrap("\x1b[1mone two\x1b[0m 3", 9, "", ""), ["\x1b[1mone two\x1b[0m 3"]);
    }

    #[test]
    fn a_word_wider_than_the_row_is_split() {
        assert_eq!(wrap("名前名前名前 x", 9, "", ""), ["名前名前", "名前 x"]);
    }
}
