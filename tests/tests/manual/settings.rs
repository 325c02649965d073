//! The settings reference is `.env.example` as tables.

use std::fs;

use super::{assert_current, in_repository};

const TABLE: &str = "\n| Setting and default | Meaning |\n|---|---|\n";

#[test]
fn the_settings_reference_is_current() {
    let example = fs::read_to_string(in_repository(".env.example")).unwrap();
    let (_, sections) = example.split_once("\n\n").unwrap();
    let page = format!(
        "# Settings\n\n\
        `remote-llm-server` reads these from its environment, and from the file `.env` in the directory\n\
        where it runs. The environment wins. No setting is needed to start, and\n\
        [`.env.example`](../.env.example) is a file to begin with. Type sizes as `512M` or `8G`, and\n\
        durations as `30s`, `15m`, `12h` or `30d`.\n{}",
        tables(sections)
    );
    assert_current("docs/settings.md", ".env.example", &page);
}

#[test]
fn a_comment_explains_the_settings_below_it_or_else_its_section() {
    let example = "## One. See docs/a.md.\n# For all.\n\n# Two\n# lines.\n#A=1\n#B=\n\
        # x | y\n#C=\n\n#D=on\n";
    let expected = format!(
        "\n## One\n\nSee [a.md](a.md).\n\nFor all.\n{TABLE}\
        | `A=1`<br>`B` | Two lines. |\n| `C` | x \\| y |\n| `D=on` |  |\n"
    );
    assert_eq!(tables(example), expected);
}

/// A comment, and the settings that follow it without a gap.
#[derive(Default)]
struct Entry<'a> {
    comment: Vec<&'a str>,
    settings: Vec<String>,
}

fn tables(example: &str) -> String {
    let mut page = String::new();
    let mut entry = Entry::default();
    for line in example.lines().chain([""]) {
        let comment = line.strip_prefix("# ");
        if let Some(heading) = line.strip_prefix("## ") {
            let (title, remark) = heading.split_once(". ").unwrap_or((heading, ""));
            page += &format!("\n## {title}\n");
            Entry { comment: vec![remark], settings: Vec::new() }.add_to(&mut page);
        } else if line.is_empty() || comment.is_some() {
            if line.is_empty() || !entry.settings.is_empty() {
                std::mem::take(&mut entry).add_to(&mut page);
            }
            entry.comment.extend(comment);
        } else {
            let setting = line.strip_prefix('#').expect("each setting is commented out");
            entry.settings.push(format!("`{}`", setting.trim_end_matches('=')));
        }
    }
    page
}

impl Entry<'_> {
    fn add_to(self, page: &mut String) {
        let words = self.comment.iter().flat_map(|line| line.split_whitespace());
        let text = Vec::from_iter(words.map(linked)).join(" ");
        if !self.settings.is_empty() {
            if !page.ends_with("|\n") {
                *page += TABLE;
            }
            *page +=
                &format!("| {} | {} |\n", self.settings.join("<br>"), text.replace('|', "\\|"));
        } else if !text.is_empty() {
            *page += &format!("\n{text}\n");
        }
    }
}

fn linked(word: &str) -> String {
    match word.strip_prefix("docs/").and_then(|rest| rest.split_once(".md")) {
        Some((name, after)) => format!("[{name}.md]({name}.md){after}"),
        None => word.to_owned(),
    }
}
