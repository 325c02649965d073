//! What the model is told before the chat, and what a slash command stands for.

use std::path::PathBuf;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use remote_llm_protocol::personal::Kind;
use remote_llm_protocol::{Failure, Mode, acp};

use crate::Launch;
use crate::builtin::files::{self, Entry, Library, Operation};

const INSTRUCTIONS: &str = include_str!("instructions.md");
static ARGUMENT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$(ARGUMENTS|[1-9])\b").expect("the pattern is valid"));

/// Made for each turn, as the last one or the user may have changed any of its files.
pub struct Briefing {
    pub instructions: String,
    entries: Vec<Entry>,
}

impl Briefing {
    pub async fn read(launch: &Launch, budget: usize) -> Self {
        let Launch { sandbox, mode, instructions, .. } = launch;
        let root = sandbox.project_path();
        let roots = vec![root.to_owned(), sandbox.home_path().to_owned()];
        let memory_file = sandbox.memory_path().map(|folder| folder.join("gpt.md"));
        let operation = Operation::Library { roots, memory: memory_file.clone(), budget };
        let Library { project_rules, memory, entries } =
            files::run(sandbox, &operation).await.unwrap_or_else(|failure| Library {
                project_rules: Err(failure),
                memory: String::new(),
                entries: Vec::new(),
            });
        let (root, consent) = (root.display(), consent(*mode));
        let sections = [
            format!("{INSTRUCTIONS}\n# This chat\nThe project is at {root}. {consent}"),
            instructions.clone(),
            skills(&entries, budget / 2),
            memory_file.map(|file| remembered(file, &memory)).unwrap_or_default(),
            match project_rules {
                Ok(rules) if rules.trim().is_empty() => String::new(),
                Ok(rules) => format!("# The project's AGENTS.md\n{rules}"),
                Err(failure) => format!("Tell the developer that AGENTS.md is unread: {failure}"),
            },
        ];
        let sections: Vec<_> = sections.into_iter().filter(|text| !text.is_empty()).collect();
        Self { instructions: sections.join("\n\n"), entries }
    }

    pub fn subagents(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.kind == Kind::Subagent)
    }

    pub fn commands(&self) -> Vec<acp::AvailableCommand> {
        self.by_slash().map(|it| acp::AvailableCommand::new(&it.name, &it.description)).collect()
    }

    /// Puts a command's or a skill's own text in the place of its name.
    pub async fn expand(
        &self,
        launch: &Launch,
        prompt: &mut [acp::ContentBlock],
    ) -> Result<(), Failure> {
        let Some(acp::ContentBlock::Text(block)) = prompt.first_mut() else { return Ok(()) };
        let Some(line) = block.text.strip_prefix('/') else { return Ok(()) };
        let (name, arguments) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let Some(entry) = self.by_slash().find(|it| it.name.eq_ignore_ascii_case(name)) else {
            return Ok(());
        };
        let body = body_of(launch, entry).await?;
        let (path, body) = (entry.path.display(), with_arguments(&body, arguments.trim()));
        block.text = format!("{}\n\n<command file=\"{path}\">\n{body}\n</command>", block.text);
        Ok(())
    }

    fn by_slash(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.kind != Kind::Subagent)
    }
}

pub async fn body_of(launch: &Launch, entry: &Entry) -> Result<String, Failure> {
    files::run(&launch.sandbox, &Operation::Body(entry.clone())).await
}

fn consent(mode: Mode) -> &'static str {
    match mode {
        Mode::ReadOnly => "It is read-only: describe a change in place of making it.",
        Mode::Plan => {
            "It is read-only until the developer approves a plan. For a task, study the code, ask \
             what only they can decide, then call `present_plan`. Just answer a question."
        }
        Mode::Ask => "The developer is asked before each edit and command.",
        Mode::Auto => "Your edits and commands run without a question.",
    }
}

fn skills(entries: &[Entry], mut room: usize) -> String {
    let offered = entries.iter().filter(|entry| entry.kind == Kind::Skill && !entry.only_by_name);
    let lines =
        offered.map(|it| format!("\n- {} ({}): {}", it.name, it.path.display(), it.description));
    let fitting =
        lines.filter(|line| room.checked_sub(line.len()).map(|left| room = left).is_some());
    match fitting.collect::<String>().as_str() {
        "" => String::new(),
        list => {
            format!("# Skills\nWhen one fits the task, read its file first and follow it.{list}")
        }
    }
}

fn remembered(file: PathBuf, memory: &str) -> String {
    let (file, memory) = (file.display(), memory.trim());
    format!(
        "# Your memory\nKeep what later chats about this project should know in {file}, \
         briefly.\n{memory}"
    )
}

/// A number with no argument stays, since it may be a price or part of a script.
fn with_arguments(body: &str, arguments: &str) -> String {
    let value = |found: &Captures| match found[1].parse::<usize>() {
        Ok(number) => arguments.split_whitespace().nth(number - 1).unwrap_or(&found[0]).to_owned(),
        Err(_) => arguments.to_owned(),
    };
    ARGUMENT.replace_all(body, value).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_are_put_in_once() {
        let filled = with_arguments("Fix $1 ($ARGUMENTS) for $3 or $10.", "a $1");
        assert_eq!(filled, "Fix a (a $1) for $3 or $10.");
    }
}
