//! Finds what the user and the project have written for agents: rules, skills, commands and
//! subagents, wherever Claude Code, Codex or Grok would look for them.

use std::path::{Path, PathBuf};

use remote_llm_protocol::Failure;
use remote_llm_protocol::personal::{Kind, PLACES, Place, split_front_matter};
use serde::{Deserialize, Serialize};

use super::read::whole_text;
use crate::clip::clip;

const MAX_ENTRIES: usize = 500;
const MAX_DEPTH: usize = 4;
const MAX_VISITS: usize = 5000;
const MAX_NAME_BYTES: usize = 100;
const MAX_DESCRIPTION_BYTES: usize = 600;
const MAX_ENTRY_BYTES: usize = 128 << 10;

#[derive(Serialize, Deserialize)]
pub struct Library {
    pub project_rules: Result<String, Failure>,
    pub memory: String,
    /// Of two with one name, the project's is here.
    pub entries: Vec<Entry>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub kind: Kind,
    pub name: String,
    pub description: String,
    pub path: PathBuf,
    /// Its author wants it used only when the user names it.
    pub only_by_name: bool,
}

impl Library {
    /// The rules are clipped to `budget`, and the memory to half of that.
    pub(super) fn read(roots: &[PathBuf], memory: Option<&Path>, budget: usize) -> Self {
        let mut entries = Vec::<Entry>::new();
        let listed = [Kind::Skill, Kind::Command, Kind::Subagent];
        for root in roots {
            for place in PLACES.iter().filter(|place| listed.contains(&place.kind)) {
                for entry in entries_in(root, place) {
                    if entries.len() < MAX_ENTRIES && !entries.iter().any(|it| it.hides(&entry)) {
                        entries.push(entry);
                    }
                }
            }
        }
        let memory = memory.and_then(|path| whole_text(path, budget / 2).ok()).unwrap_or_default();
        Self { project_rules: whole_text("AGENTS.md".as_ref(), budget), memory, entries }
    }
}

impl Entry {
    /// Skills and commands share the names after a slash.
    fn hides(&self, other: &Self) -> bool {
        self.name == other.name && (self.kind == Kind::Subagent) == (other.kind == Kind::Subagent)
    }

    /// Also gives what it tells the model. `name` counts unless the file has one of its own.
    fn parse(kind: Kind, name: &str, path: &Path, text: &str) -> Option<(Self, String)> {
        let is_toml = path.extension().is_some_and(|it| it.eq_ignore_ascii_case("toml"));
        let table = if is_toml { Some(text.parse::<toml::Table>().ok()?) } else { None };
        let (head, markdown) = split_front_matter(text);
        let field = |key: &str| match &table {
            Some(table) => Some(table.get(key)?.as_str()?.to_owned()),
            None => yaml_field(head, key),
        };
        let body = if is_toml { field("developer_instructions")? } else { markdown.to_owned() };
        let name = field("name").filter(|_| kind != Kind::Command).unwrap_or(name.to_owned());
        let first_line = || body.lines().find(|line| !line.trim().is_empty()).map(str::to_owned);
        let description = field("description").or_else(first_line).unwrap_or_default();
        let entry = Self {
            kind,
            name: name.split_whitespace().collect::<Vec<_>>().join("-"),
            description: clip(&description, MAX_DESCRIPTION_BYTES).replace('\n', " "),
            path: path.to_owned(),
            only_by_name: field("disable-model-invocation").is_some_and(|it| it == "true"),
        };
        (entry.name.len() <= MAX_NAME_BYTES).then_some((entry, body))
    }

    pub(super) fn body(&self) -> Result<String, Failure> {
        let text = whole_text(&self.path, MAX_ENTRY_BYTES)?;
        let parsed = Self::parse(self.kind, &self.name, &self.path, &text);
        let body = parsed.map(|(_, body)| body.trim().to_owned()).filter(|body| !body.is_empty());
        body.ok_or_else(|| Failure::invalid(format!("{} says nothing", self.path.display())))
    }
}

fn entries_in(root: &Path, place: &'static Place) -> impl Iterator<Item = Entry> {
    let folder = root.join(place.path);
    let walk = ignore::WalkBuilder::new(&folder)
        .standard_filters(false)
        .hidden(true)
        .follow_links(true)
        .max_depth(Some(MAX_DEPTH))
        .filter_entry(|entry| entry.file_name() != "node_modules")
        .sort_by_file_name(Ord::cmp)
        .build();
    walk.take(MAX_VISITS).flatten().filter_map(move |found| {
        let (path, below) = (found.path(), found.path().strip_prefix(&folder).ok()?.to_str()?);
        let name = match place.kind {
            Kind::Skill if !found.file_name().eq_ignore_ascii_case("SKILL.md") => return None,
            Kind::Skill => path.parent()?.file_name()?.to_str()?.to_owned(),
            _ => Place::of(&format!("{}{below}", place.path))
                .and(below.rsplit_once('.'))
                .map(|(stem, _)| stem.replace('/', ":"))?,
        };
        let text = whole_text(path, MAX_ENTRY_BYTES).ok()?;
        Some(Entry::parse(place.kind, &name, path, &text)?.0)
    })
}

/// A text at the top level, plain, quoted or folded. Many of these files are not valid YAML, with
/// a colon in a plain description, and the agents for which they were written take them anyway.
fn yaml_field(head: &str, key: &str) -> Option<String> {
    let mut lines = head.lines();
    let first = lines.find_map(|line| line.strip_prefix(key)?.strip_prefix(':'))?.trim();
    let first = Some(first).filter(|it| !matches!(it.trim_end_matches(['-', '+']), ">" | "|"));
    let rest = lines.take_while(|line| line.trim().is_empty() || line.starts_with([' ', '\t']));
    let words: Vec<_> = first.into_iter().chain(rest).flat_map(str::split_whitespace).collect();
    let text = words.join(" ");
    let quoted = ['"', '\''].iter().find_map(|&it| text.strip_prefix(it)?.strip_suffix(it));
    Some(quoted.unwrap_or(&text).to_owned()).filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_are_found_however_they_were_saved_and_the_projects_come_first() {
        let directory = tempfile::tempdir().unwrap();
        let folded = "\u{feff}---\r\nname: 'tidy up'\r\ndescription: >-\r\n  Tidies:\r\n  all\r\n---\r\nSweep.";
        let toml = "name = 'scout'\ndescription = 'Looks'\ndeveloper_instructions = 'Look.'";
        for (path, text) in [
            ("project/.agents/skills/a/skill.md", folded),
            ("project/.agents/skills/a/notes.md", "Not a skill"),
            ("project/.claude/commands/git/ship.md", "\nShip it.\nNow."),
            ("home/.claude/skills/tidy-up/SKILL.md", "Hidden by the project's"),
            ("home/.codex/skills/.system/b/SKILL.md", "Codex's own"),
            ("home/.codex/agents/b.toml", toml),
        ] {
            let path = directory.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let roots = ["project", "home"].map(|name| directory.path().join(name));

        let entries = Library::read(&roots, None, 100).entries;

        let told = |it: &Entry| format!("{}|{}|{}", it.name, it.description, it.body().unwrap());
        let expected =
            ["git:ship|Ship it.|Ship it.\nNow.", "tidy-up|Tidies: all|Sweep.", "scout|Looks|Look."];
        assert_eq!(entries.iter().map(told).collect::<Vec<_>>(), expected);
    }
}
