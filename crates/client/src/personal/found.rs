//! Reads the surveyed files into a setup, without what is secret or too large.

use std::collections::BTreeMap;

use remote_llm_protocol::extension::Base64;
use remote_llm_protocol::figures::binary_bytes;
use remote_llm_protocol::personal::{
    Kind, ListedFile, MAX_FILE_BYTES, MAX_FILES, MAX_TOTAL_BYTES, PersonalFile, PersonalSetup,
    Place, answers_for_user, filter_settings,
};
use remote_llm_sync::scan::secrets;
use serde::Serialize;
use serde_json::Value;

use super::credentials::line_with_credential;
use super::survey::{Candidate, Folders, Survey};

/// This machine's personal setup, as it would be sent.
pub struct Found {
    pub setup: PersonalSetup,
    pub left_out: Vec<LeftOut>,
    pub(super) stamp: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct LeftOut {
    pub path: String,
    pub reason: String,
}

/// A line of the list that the user is shown: a file, or a whole skill.
#[derive(Clone, Debug, Serialize)]
pub struct PersonalItem {
    pub path: String,
    pub kind: Kind,
    pub files: usize,
    pub bytes: usize,
}

impl Found {
    pub(super) fn read(folders: &Folders, survey: Survey) -> Self {
        let setup =
            PersonalSetup { home: folders.home.display().to_string(), files: BTreeMap::new() };
        let mut found = Self { setup, stamp: survey.stamp(), left_out: survey.left_out };
        let mut room = MAX_TOTAL_BYTES;
        for candidate in survey.files {
            if let Err(reason) = found.add(&candidate, &mut room) {
                found.left_out.push(LeftOut { path: candidate.path, reason });
            }
        }
        found
    }

    pub fn items(&self) -> Vec<PersonalItem> {
        PersonalItem::group(&self.setup.list())
    }

    fn add(&mut self, candidate: &Candidate, room: &mut usize) -> Result<(), String> {
        let Candidate { path, real, metadata } = candidate;
        let name = path.parse().map_err(|_| "its name cannot be used on the server")?;
        if metadata.len() > MAX_FILE_BYTES as u64 {
            return Err(format!("it is over {}", binary_bytes(MAX_FILE_BYTES as u64)));
        }
        if self.setup.files.len() == MAX_FILES || metadata.len() > *room as u64 {
            let most = binary_bytes(MAX_TOTAL_BYTES as u64);
            return Err(format!("a setup holds up to {MAX_FILES} files and {most}"));
        }
        let content = std::fs::read(real).map_err(|error| format!("it cannot be read: {error}"))?;
        let file = match Place::of(path).and_then(|place| place.settings) {
            Some(keys) => {
                let filtered = filter_settings(&parse(path, &content)?, keys, &is_secret);
                if !filtered.left_out.is_empty() {
                    let reason = format!("these settings: {}", filtered.left_out.join(", "));
                    self.left_out.push(LeftOut { path: path.clone(), reason });
                }
                if filtered.kept.as_object().is_some_and(|kept| kept.is_empty()) {
                    return Ok(());
                }
                PersonalFile::Settings(filtered.kept)
            }
            None => plain(candidate, content)?,
        };
        *room = room.saturating_sub(file.bytes());
        self.setup.files.insert(name, file);
        Ok(())
    }
}

impl PersonalItem {
    pub fn group(files: &[ListedFile]) -> Vec<Self> {
        let mut items = BTreeMap::new();
        for &ListedFile { ref path, kind, bytes } in files {
            let path = path.as_str();
            let skill_end = path.match_indices('/').nth(2).filter(|_| kind == Kind::Skill);
            let path = skill_end.map_or(path, |(at, _)| &path[..=at]);
            let empty = Self { path: path.to_owned(), kind, files: 0, bytes: 0 };
            let item = items.entry((kind, path)).or_insert(empty);
            (item.files, item.bytes) = (item.files + 1, item.bytes + bytes);
        }
        items.into_values().collect()
    }
}

fn plain(candidate: &Candidate, content: Vec<u8>) -> Result<PersonalFile, String> {
    if secrets::is_secret_content(&content) {
        return Err("it holds a key".into());
    }
    // Without its zero bytes, UTF-16 reads as the same words.
    let text = String::from_utf8_lossy(&content).replace('\0', "");
    if let Some(line) = line_with_credential(&text) {
        return Err(format!("line {line} seems to hold a credential"));
    }
    if answers_for_user(&candidate.path, &content) {
        return Err("its hook would answer permission requests for you".into());
    }
    #[cfg(unix)]
    let executable = std::os::unix::fs::MetadataExt::mode(&candidate.metadata) & 0o100 != 0;
    #[cfg(not(unix))]
    let executable = content.starts_with(b"#!");
    Ok(PersonalFile::Plain { content: Base64(content), executable })
}

/// A parser's own message could quote a secret.
fn parse(path: &str, content: &[u8]) -> Result<Value, String> {
    let text = String::from_utf8_lossy(content);
    let text = text.trim_start_matches('\u{feff}');
    match path.to_lowercase().ends_with(".toml") {
        true => toml::from_str(text).map_err(|_| "it is not valid TOML".into()),
        false => serde_json::from_str(text).map_err(|_| "it is not valid JSON".into()),
    }
}

fn is_secret(value: &Value) -> bool {
    match value {
        Value::String(text) => line_with_credential(text).is_some(),
        // A label and its value may be two arguments of a command.
        Value::Array(items) => items.iter().any(is_secret) || is_secret(&value.to_string().into()),
        Value::Object(fields) => fields.values().any(is_secret),
        _ => false,
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn links_are_followed_to_dotfiles_and_not_to_what_else_is_there() {
        let directory = tempfile::tempdir().unwrap();
        let home = directory.path();
        let write = |path: &str, text: &str| {
            std::fs::create_dir_all(home.join(path).parent().unwrap()).unwrap();
            std::fs::write(home.join(path), text).unwrap();
        };
        let plain = "dotfiles/a/SKILL.md dotfiles/a/node_modules/x.js dotfiles/a/.env dotfiles/ship.md \
            taxes/2026.txt .ssh/config .claude/projects/p/notes.md .claude/skills/b/SKILL.md \
            .claude/skills/b/token.json .claude/style.md .claude/diary.md .claude/commands/git/x.sh \
            elsewhere/skills/.system/s/SKILL.md elsewhere/AGENTS.md elsewhere/auth.json";
        plain.split_whitespace().for_each(|path| write(path, "text"));
        write(".claude/CLAUDE.md", "\u{feff}@style.md\r\n@../taxes/2026.txt");
        write(".claude/skills/b/big", &"x".repeat(MAX_FILE_BYTES + 1));
        write(".claude/settings.json", "{");
        for (link, target) in [
            (".claude/skills/a", "dotfiles/a"),
            (".claude/commands/git/ship.md", "dotfiles/ship.md"),
            (".claude/skills/taxes", "taxes"),
            (".claude/skills/b/taxes", "taxes/2026.txt"),
            (".claude/skills/b/loop", ".claude/skills/b"),
            (".claude/skills/b/past.md", ".claude/projects/p/notes.md"),
            (".claude/commands/ssh.md", ".ssh/config"),
            (".claude/commands/auth.md", "elsewhere/auth.json"),
            (".claude/hooks", ""),
        ] {
            symlink(home.join(target), home.join(link)).unwrap();
        }
        let moved = |name: &str| (name == "CODEX_HOME").then(|| home.join("elsewhere"));
        let folders = Folders::new(home.to_owned(), moved);

        let found = Found::read(&folders, Survey::of(&folders));

        let sent: Vec<_> = found.setup.files.keys().map(|path| path.as_str()).collect();
        let expected = ".claude/CLAUDE.md .claude/commands/git/ship.md .claude/skills/a/SKILL.md \
            .claude/skills/b/SKILL.md .claude/style.md .codex/AGENTS.md";
        assert_eq!(sent.join(" "), expected);
        let mut left: Vec<_> =
            found.left_out.iter().map(|it| &it.path[".claude/".len()..]).collect();
        left.sort();
        let expected = "commands/auth.md commands/ssh.md hooks settings.json skills/a/.env \
            skills/b/big skills/b/loop skills/b/past.md skills/b/taxes skills/b/token.json skills/taxes";
        assert_eq!(left.join(" "), expected);
    }
}
