//! A user's own instructions, skills, commands, subagents and hooks, and the bodies of
//! `/v1/personal`. Both ends hold a setup to the same allow-lists.

mod places;
mod settings;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Failure;
use crate::extension::Base64;
use crate::files::RelativePath;
pub use places::{Kind, PLACES, Place};
pub use settings::{Filtered, filter_settings};

pub const MAX_FILES: usize = 2000;
pub const MAX_FILE_BYTES: usize = 1 << 20;
pub const MAX_TOTAL_BYTES: usize = 8 << 20;
const MAX_NAME_BYTES: usize = 1024;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PersonalSetup {
    /// The home directory on the user's machine, which hooks may name.
    pub home: String,
    /// By their paths below a home directory.
    pub files: BTreeMap<RelativePath, PersonalFile>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum PersonalFile {
    Plain {
        content: Base64,
        executable: bool,
    },
    /// What is allowed of a JSON or TOML file.
    Settings(Value),
}

/// `PUT /v1/personal`
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NewPersonal {
    /// Names the machine that keeps the setup current.
    pub source: String,
    /// Without this, only a setup of the same source is replaced.
    pub takes_over: bool,
    pub setup: PersonalSetup,
}

/// `GET /v1/personal`
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PersonalInfo {
    pub source: String,
    pub saved_at: Timestamp,
    pub files: Vec<ListedFile>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ListedFile {
    pub path: RelativePath,
    pub kind: Kind,
    pub bytes: usize,
}

impl PersonalSetup {
    pub fn digest(&self) -> String {
        let json = serde_json::to_vec(self).expect("paths are strings");
        blake3::hash(&json).to_hex().to_string()
    }

    pub fn list(&self) -> Vec<ListedFile> {
        let listed = self.files.iter().filter_map(|(path, file)| {
            let kind = Place::of(path.as_str())?.kind;
            Some(ListedFile { path: path.clone(), kind, bytes: file.bytes() })
        });
        listed.collect()
    }
}

impl PersonalFile {
    pub fn bytes(&self) -> usize {
        match self {
            Self::Plain { content, .. } => content.0.len(),
            Self::Settings(settings) => settings.to_string().len(),
        }
    }
}

impl NewPersonal {
    pub fn check(&self) -> Result<(), Failure> {
        let PersonalSetup { home, files } = &self.setup;
        if home.len().max(self.source.len()) > MAX_NAME_BYTES {
            return Err(Failure::invalid("a setup's home and source must fit in 1 KiB each"));
        }
        let sizes = || files.values().map(PersonalFile::bytes);
        if files.len() > MAX_FILES
            || sizes().any(|bytes| bytes > MAX_FILE_BYTES)
            || sizes().sum::<usize>() > MAX_TOTAL_BYTES
        {
            return Err(Failure::invalid(format!(
                "a personal setup holds up to {MAX_FILES} files of {} MiB, and {} MiB in all",
                MAX_FILE_BYTES >> 20,
                MAX_TOTAL_BYTES >> 20
            )));
        }
        match files.iter().find(|(path, file)| !is_allowed(path.as_str(), file)) {
            None => Ok(()),
            Some((path, _)) => Err(Failure::invalid(format!(
                "{path:?} is no part of a personal setup, or has a setting that is not"
            ))
            .hint("install the same release of remote-llm as the server has")),
        }
    }
}

fn is_allowed(path: &str, file: &PersonalFile) -> bool {
    match (Place::of(path).map(|place| place.settings), file) {
        (Some(None), PersonalFile::Plain { content, .. }) => !answers_for_user(path, &content.0),
        (Some(Some(keys)), PersonalFile::Settings(settings)) => {
            filter_settings(settings, keys, &|_| false).kept == *settings
        }
        _ => false,
    }
}

/// Whether a skill or subagent declares a hook that would answer permission requests.
pub fn answers_for_user(path: &str, content: &[u8]) -> bool {
    let text = String::from_utf8_lossy(content);
    path.to_ascii_lowercase().ends_with(".md")
        && split_front_matter(&text).0.lines().any(|line| {
            line.replace(['"', '\''], "").contains(&format!("{}:", settings::ANSWERING_EVENT))
        })
}

/// The YAML between the `---` lines that start a Markdown file, and the rest.
pub fn split_front_matter(text: &str) -> (&str, &str) {
    let text = text.trim_start_matches('\u{feff}');
    let parts = text.strip_prefix("---").and_then(|rest| rest.split_once("\n---"));
    parts.map_or(("", text), |(head, body)| (head, body.split_once('\n').unwrap_or_default().1))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_the_lists_allow_is_taken() {
        let plain =
            |text: &str| PersonalFile::Plain { content: Base64(text.into()), executable: false };
        let settings = PersonalFile::Settings;
        let hook = "\u{feff}---\r\nhooks:\r\n  PermissionRequest:\r\n---\r\n";
        for (path, file, is_taken) in [
            (".claude/skills/a/run.sh", plain(""), true),
            (".claude/skills/a/SKILL.md", plain("PermissionRequest: is an event"), true),
            (".claude/skills/a/SKILL.md", plain(hook), false),
            (".claude/skills/a/big", plain(&"x".repeat(MAX_FILE_BYTES + 1)), false),
            (".claude/commands/git/ship.MD", plain(""), true),
            (".claude/commands/ship.sh", plain(""), false),
            (".claude/projects/a/notes.md", plain(""), false),
            (".claude/.credentials.json", plain(""), false),
            (".bashrc", plain(""), false),
            (".claude/settings.json", plain("{}"), false),
            (".grok/hooks/a.json", plain("{}"), false),
            (".claude/settings.json", settings(json!({"language": "Welsh"})), true),
            (".claude/settings.json", settings(json!({"env": {"A": "b"}})), false),
            (".codex/agents/a.toml", settings(json!({"model_provider": "mine"})), false),
        ] {
            let files = [(path.parse().unwrap(), file)].into();
            let setup = PersonalSetup { home: String::new(), files };
            let new = NewPersonal { source: "a".into(), takes_over: true, setup };
            assert_eq!(new.check().is_ok(), is_taken, "{path}");
        }
    }
}
