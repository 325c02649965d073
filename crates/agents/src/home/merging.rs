//! Joins a user's personal setup with a profile's files. Where they disagree, the profile wins.

use std::collections::BTreeMap;

use remote_llm_protocol::personal::{Kind, PersonalFile, PersonalSetup, Place};
use serde_json::Value;

use super::{Contents, Entry};
use crate::json_strings::replace_strings;

const CODEX_RULES: &str = ".codex/AGENTS.md";
const CODEX_OVERRIDE: &str = ".codex/AGENTS.override.md";

/// `home` is the sandbox's.
pub(super) fn contents(
    personal: &PersonalSetup,
    ours: BTreeMap<String, Entry>,
    home: &str,
) -> Contents {
    let mut contents = Contents { entries: ours, personal: Vec::new() };
    for (path, file) in files(personal) {
        let ours = match contents.entries.get(path) {
            Some(Entry::File { content, .. }) => Some(String::from_utf8_lossy(&content.0)),
            Some(Entry::Link(_) | Entry::Shared(_)) => continue,
            Some(Entry::Nothing) | None => None,
        };
        let entry = match (file.clone(), ours) {
            (PersonalFile::Plain { content, executable }, None) => {
                Entry::File { content, executable }
            }
            (PersonalFile::Plain { content, .. }, Some(ours)) => {
                Entry::text(format!("{}\n\n{ours}", String::from_utf8_lossy(&content.0)))
            }
            (PersonalFile::Settings(mut theirs), ours) => {
                if personal.home.len() > 1 {
                    let (from, to) = (format!("{}/", personal.home), format!("{home}/"));
                    replace_strings(&mut theirs, &mut |text| text.replace(&from, &to));
                }
                let Some(text) = settings(path, theirs, ours.as_deref()) else { continue };
                Entry::text(text)
            }
        };
        contents.entries.insert(path.to_owned(), entry);
        contents.personal.push(path.to_owned());
    }
    contents
}

/// The user's files of instructions that an agent will not read from HOME, for its system prompt.
pub fn own_instructions(personal: &PersonalSetup, is_unread: impl Fn(&str) -> bool) -> String {
    let mut texts = Vec::new();
    for (path, file) in files(personal).filter(|(path, _)| is_unread(path)) {
        // A style counts only when Claude Code is told to use it.
        let is_rule = Place::of(path)
            .is_some_and(|it| it.kind == Kind::Instructions && !it.path.contains("output-styles"));
        if let (PersonalFile::Plain { content, .. }, true) = (file, is_rule) {
            let text = String::from_utf8_lossy(&content.0).replace("\r\n", "\n");
            let text = format!("\n\n{}", text.trim_start_matches('\u{feff}').trim());
            if !texts.contains(&text) {
                texts.push(text);
            }
        }
    }
    match texts.concat().as_str() {
        "" => String::new(),
        texts => format!("\n\nThe user's own rules for all their projects follow.{texts}"),
    }
}

/// Codex reads the override in place of AGENTS.md, which a profile may need for itself.
fn files(personal: &PersonalSetup) -> impl Iterator<Item = (&str, &PersonalFile)> {
    let is_overridden = personal.files.get(CODEX_OVERRIDE).is_some_and(|file| file.bytes() > 0);
    personal.files.iter().filter_map(move |(path, file)| match path.as_str() {
        CODEX_OVERRIDE => is_overridden.then_some((CODEX_RULES, file)),
        CODEX_RULES if is_overridden => None,
        path => Some((path, file)),
    })
}

/// Nothing if the two cannot be joined. The profile's file then stays as it is.
fn settings(path: &str, mut theirs: Value, ours: Option<&str>) -> Option<String> {
    let is_toml = path.to_lowercase().ends_with(".toml");
    if let Some(ours) = ours {
        let ours =
            if is_toml { toml::from_str(ours).ok()? } else { serde_json::from_str(ours).ok()? };
        lay_over(&mut theirs, ours, "");
    }
    if is_toml { toml::to_string(&theirs).ok() } else { Some(format!("{theirs:#}")) }
}

/// Tables are joined key by key. Lists and instructions keep both sides.
fn lay_over(theirs: &mut Value, ours: Value, key: &str) {
    match (theirs, ours) {
        (Value::Object(theirs), Value::Object(ours)) => {
            for (key, value) in ours {
                lay_over(theirs.entry(&key).or_insert(Value::Null), value, &key);
            }
        }
        (Value::Array(theirs), Value::Array(ours)) => theirs.extend(ours),
        (Value::String(theirs), Value::String(ours)) if key.ends_with("instructions") => {
            *theirs = format!("{ours}\n\n{theirs}");
        }
        (theirs, ours) => *theirs = ours,
    }
}

#[cfg(test)]
mod tests {
    use remote_llm_protocol::extension::Base64;
    use serde_json::json;

    use super::*;

    #[test]
    fn both_sides_are_kept_and_the_profile_has_the_last_word() {
        let plain =
            |text: &str| PersonalFile::Plain { content: Base64(text.into()), executable: false };
        let theirs =
            json!({"a": "theirs", "b": {"list": ["/Users/ann/x"]}, "instructions": "Theirs."});
        let files = [
            (".claude/CLAUDE.md", plain("Theirs.")),
            (".codex/config.toml", PersonalFile::Settings(theirs)),
            (CODEX_RULES, plain("Hidden.")),
            (CODEX_OVERRIDE, plain("Override.")),
        ];
        let files = files.map(|(path, file)| (path.parse().unwrap(), file)).into();
        let personal = PersonalSetup { home: "/Users/ann".into(), files };
        let ours = [
            (".claude/CLAUDE.md", Entry::text("Ours.".into())),
            (
                ".codex/config.toml",
                Entry::text("a = 'ours'\ninstructions = 'Ours.'\nb.list = ['y']".into()),
            ),
            (CODEX_RULES, Entry::Link("/project/AGENTS.md".into())),
        ];

        let merged = contents(&personal, ours.map(|(path, it)| (path.into(), it)).into(), "/h");

        assert_eq!(merged.personal, [".claude/CLAUDE.md", ".codex/config.toml"]);
        assert_eq!(merged.entries[".claude/CLAUDE.md"], Entry::text("Theirs.\n\nOurs.".into()));
        let Entry::File { content, .. } = &merged.entries[".codex/config.toml"] else { panic!() };
        let expected =
            json!({"a": "ours", "b": {"list": ["/h/x", "y"]}, "instructions": "Ours.\n\nTheirs."});
        assert_eq!(toml::from_slice::<Value>(&content.0).unwrap(), expected);
        assert!(
            own_instructions(&personal, |path| path == CODEX_RULES).ends_with(".\n\nOverride.")
        );
    }
}
