//! Suggestions for a slash command or an `@path` that is being typed.

use console::style;
use remote_llm_client::mentions::best_matches;
use remote_llm_protocol::acp::AvailableCommand;

use super::menu::window;
use super::slash;
use crate::text::one_line;
use crate::view::wrap::columns;

const MAX_PATHS: usize = 50;

#[derive(Default)]
pub struct Suggestions {
    /// Where the word starts that they would replace.
    pub start: usize,
    /// Each text, with what it is for.
    items: Vec<(String, String)>,
    selected: usize,
}

impl Suggestions {
    pub fn find(before_cursor: &str, agent: &[AvailableCommand], paths: &[String]) -> Self {
        let start = before_cursor.trim_end_matches(|c: char| !c.is_whitespace()).len();
        let items = match before_cursor[start..].split_at_checked(1) {
            Some(("/", typed)) if start == 0 => commands(typed, agent),
            Some(("@", typed)) => mentions(typed, paths),
            _ => Vec::new(),
        };
        Self { start, items, selected: 0 }
    }

    pub fn selected(&self) -> Option<&str> {
        self.items.get(self.selected).map(|(text, _)| text.as_str())
    }

    pub fn step(&mut self, by: isize) {
        let count = self.items.len();
        self.selected = (self.selected + count).saturating_add_signed(by) % count.max(1);
    }

    pub fn lines(&self) -> Vec<String> {
        let row = |(text, purpose): &(String, String)| {
            vec![one_line(text).into(), style(one_line(purpose)).dim().to_string()]
        };
        window(&columns(&self.items.iter().map(row).collect::<Vec<_>>()), self.selected)
    }
}

fn commands(typed: &str, agent: &[AvailableCommand]) -> Vec<(String, String)> {
    let mut found = slash::listed(agent);
    found.retain(|(name, _)| name[1..].starts_with(typed));
    // `/mode` must not complete to `/model`.
    found.sort_by_key(|(name, _)| name[1..] != *typed);
    found
}

fn mentions(typed: &str, paths: &[String]) -> Vec<(String, String)> {
    let best = best_matches(paths, typed.trim_start_matches('"'), MAX_PATHS);
    let mention = |path: &str| match path.contains(' ') {
        true => format!("@\"{path}\""),
        false => format!("@{path}"),
    };
    best.into_iter().map(|path| (mention(path), String::new())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_best_match_is_selected() {
        let paths = ["docs/domain.md", "src/Main.rs", "my notes.txt"].map(String::from);
        for (typed, expected) in [
            ("see @main", Some("@src/Main.rs")),
            ("@ddmd", Some("@docs/domain.md")),
            ("@notes", Some("@\"my notes.txt\"")),
            ("/mode", Some("/mode")),
            ("/ef", Some("/effort")),
            ("me@main", None),
            ("a /mode", None),
            ("名", None),
        ] {
            assert_eq!(Suggestions::find(typed, &[], &paths).selected(), expected, "{typed}");
        }
    }
}
