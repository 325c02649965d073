//! Markdown as it streams. A line is final once it is complete, so it can go to the scrollback and
//! is never drawn again. Only a table waits for its end, which decides its columns.

use console::{Style, measure_text_width, style};

use super::highlight::Highlighter;
use super::inline;
use super::wrap::{expand_tabs, grid, wrap};
use crate::text::visible;

/// More of an unfinished line than this does not fit on a screen.
const MAX_PREVIEW_BYTES: usize = 8000;

#[derive(Default)]
pub struct Markdown {
    partial: String,
    code: Option<Code>,
    table: Vec<String>,
}

struct Code {
    fence: String,
    highlighter: Highlighter,
}

pub fn render(text: &str, width: usize) -> Vec<String> {
    let mut markdown = Markdown::default();
    [markdown.push(text, width), markdown.finish(width)].concat()
}

impl Markdown {
    /// Gives the rows that have become final.
    pub fn push(&mut self, chunk: &str, width: usize) -> Vec<String> {
        let mut rows = Vec::new();
        for piece in chunk.split_inclusive('\n') {
            self.partial.push_str(piece);
            if piece.ends_with('\n') {
                let line = std::mem::take(&mut self.partial);
                rows.extend(self.line(&visible(line.trim_end_matches(['\n', '\r'])), width));
            }
        }
        rows
    }

    pub fn finish(&mut self, width: usize) -> Vec<String> {
        let mut rows = if self.partial.is_empty() { Vec::new() } else { self.push("\n", width) };
        rows.extend(table(&std::mem::take(self).table, width));
        rows
    }

    /// What is not final yet, as it looks so far.
    pub fn preview(&self, width: usize) -> Vec<String> {
        let mut rows = table(&self.table, width);
        let start = self.partial.len().saturating_sub(MAX_PREVIEW_BYTES);
        let partial = &self.partial[self.partial.ceil_char_boundary(start)..];
        let line = expand_tabs(&visible(partial.trim_end_matches('\r')));
        match &self.code {
            _ if line.is_empty() => {}
            Some(_) => rows.push(line),
            None => rows.extend(prose(&line, width)),
        }
        rows
    }

    fn line(&mut self, line: &str, width: usize) -> Vec<String> {
        let content = line.trim();
        if let Some(code) = &mut self.code {
            let mark = &code.fence[..1];
            if content.starts_with(&code.fence) && content.trim_start_matches(mark).is_empty() {
                self.code = None;
                return vec![style("╰─").dim().to_string()];
            }
            // A space keeps an empty line of code from being merged with its neighbours.
            return vec![if line.is_empty() { " ".into() } else { code.highlighter.line(line) }];
        }
        if content.starts_with('|') {
            self.table.push(expand_tabs(content));
            return Vec::new();
        }
        let mut rows = table(&std::mem::take(&mut self.table), width);
        match opening_fence(content) {
            Some((fence, language)) => {
                let highlighter = Highlighter::new(language);
                self.code = Some(Code { fence: fence.to_owned(), highlighter });
                rows.push(style(format!("╭─ {language}").trim_end()).dim().to_string());
            }
            None => rows.extend(prose(&expand_tabs(line), width)),
        }
        rows
    }
}

/// The fence and the language.
fn opening_fence(content: &str) -> Option<(&str, &str)> {
    let mark = content.chars().next().filter(|mark| matches!(mark, '`' | '~'))?;
    let label = content.trim_start_matches(mark);
    let fence = &content[..content.len() - label.len()];
    let language = label.trim().split([' ', ',', ':']).next().unwrap_or_default();
    (fence.len() >= 3 && !label.contains('`')).then_some((fence, language))
}

fn prose(line: &str, width: usize) -> Vec<String> {
    let content = line.trim();
    let indent = " ".repeat(line.len() - line.trim_start().len());
    let (mark, rest) = content.split_once(' ').unwrap_or((content, ""));
    let only = |set: &[char]| !content.is_empty() && content.trim_start_matches(set).is_empty();
    let is_number = |mark: &str| {
        mark.strip_suffix(['.', ')']).is_some_and(|number| number.parse::<u16>().is_ok())
    };
    let (prefix, text, base) = match mark {
        "" => return vec![String::new()],
        _ if content.len() >= 3 && (only(&['-']) || only(&['*']) || only(&['_'])) => {
            return vec![style("─".repeat(width.min(40))).dim().to_string()];
        }
        "#" => (indent, rest, Style::new().bold().underlined()),
        "##" | "###" | "####" | "#####" | "######" => (indent, rest, Style::new().bold()),
        "-" | "*" | "+" => (format!("{indent}• "), rest, Style::new()),
        _ if is_number(mark) => (format!("{indent}{mark} "), rest, Style::new()),
        ">" => {
            let bar = format!("{indent}{} ", style("│").dim());
            return wrap(&inline::render(rest, Style::new().italic()), width, &bar, &bar);
        }
        _ => (indent, content, Style::new()),
    };
    wrap(&inline::render(text, base), width, &prefix, &" ".repeat(measure_text_width(&prefix)))
}

fn table(lines: &[String], width: usize) -> Vec<String> {
    let is_rule = |line: &String| line.trim_start_matches(['|', '-', ':', ' ']).is_empty();
    if !lines.get(1).is_some_and(is_rule) {
        return lines.iter().flat_map(|line| prose(line, width)).collect();
    }
    let cells = |(index, line): (usize, &String)| {
        let base = if index == 0 { Style::new().bold() } else { Style::new() };
        // No NUL is left in visible text, so it can stand in for an escaped bar.
        let line = line.replace("\\|", "\0");
        let cell = |cell: &str| inline::render(&cell.trim().replace('\0', "|"), base.clone());
        line[1..].split_terminator('|').map(cell).collect()
    };
    let rows: Vec<Vec<String>> =
        lines.iter().enumerate().filter(|(index, _)| *index != 1).map(cells).collect();
    grid(&rows, width)
}

#[cfg(test)]
mod tests {
    use super::*;

    const ANSWER: &str = "## Plan\r\n\nUse **bold**, `a_b_c` and [docs](https://example.com).\n\
        - a point that is long enough to wrap\n  12. nested *one*\n> quoted\n---\n\
        ````md\n```\n# kept *as is*\n````\n\
        | Name | Use |\n|---|:-:|\n| `a\\|b` | something rather long to say |\nVec<T> & done";

    fn rendered(chunks: impl Iterator<Item = String>) -> String {
        let mut markdown = Markdown::default();
        let mut rows: Vec<_> = chunks.flat_map(|chunk| markdown.push(&chunk, 30)).collect();
        rows.extend(markdown.finish(30));
        rows.join("\n")
    }

    #[test]
    fn blocks_are_laid_out_the_same_however_the_text_is_cut() {
        let whole = rendered([ANSWER.to_owned()].into_iter());
        assert_eq!(rendered(ANSWER.chars().map(String::from)), whole);
        insta::assert_snapshot!(console::strip_ansi_codes(&whole), @"
        Plan

        Use bold, a_b_c and docs
        (https://example.com).
        • a point that is long enough
          to wrap
          12. nested one
        │ quoted
        ──────────────────────────────
        ╭─ md
        ```
        # kept *as is*
        ╰─
        Name  Use
        ────  ────────────────────────
        a|b   something rather long to
              say
        Vec<T> & done
        ");
    }

    #[test]
    fn no_spelling_of_an_escape_gets_through() {
        let text = "a\x1b[2J &#27;[2J [x](&#27;c) `\x1b]0;`\n```\n\x1b[2J";
        let shown = rendered([text.to_owned()].into_iter());
        let expected = "a^[[2J ^[[2J x (^[c) ^[]0;\n╭─\n^[[2J";
        assert_eq!(console::strip_ansi_codes(&shown), expected);
    }
}
