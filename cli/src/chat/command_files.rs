//! The commands and skills in the project's folders. An agent lists them only once it has started.

use std::path::Path;

use remote_llm_protocol::acp::AvailableCommand;

/// Each `NAME.md` in one of these is a command.
const COMMAND_FOLDERS: [&str; 2] = [".claude/commands", ".grok/commands"];
/// So is each `NAME/SKILL.md`.
const SKILL_FOLDERS: [&str; 2] = [".claude/skills", ".grok/skills"];

pub fn commands(root: &Path) -> Vec<AvailableCommand> {
    let entries = |folder| {
        let entries = std::fs::read_dir(root.join(folder)).into_iter().flatten().flatten();
        entries.filter_map(move |it| Some((it.file_name().into_string().ok()?, it.path(), folder)))
    };
    let commands = COMMAND_FOLDERS.into_iter().flat_map(entries);
    let commands = commands
        .filter_map(|(name, _, folder)| Some((name.strip_suffix(".md")?.to_owned(), folder)));
    let skills = SKILL_FOLDERS.into_iter().flat_map(entries);
    let skills = skills.filter(|(_, path, _)| path.join("SKILL.md").is_file());
    let found: std::collections::BTreeMap<_, _> =
        commands.chain(skills.map(|(name, _, folder)| (name, folder))).collect();
    let command = |(name, folder)| AvailableCommand::new(name, format!("From {folder}"));
    found.into_iter().map(command).collect()
}
