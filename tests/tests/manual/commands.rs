//! The command reference is what the two programs print for `--help`.

use std::process::Command;

use remote_llm_tests::binary;

use super::assert_current;

const INTRODUCTION: &str = "# Commands

This page has what `--help` prints for each command of [the client](#remote-llm) and of
[the server](#remote-llm-server). The client's common options are listed once, and go before or after
any command. A command that takes no argument of its own is only listed under its parent.
[The terminal client](client.md#the-chat) has the keys and the slash commands of a chat.
";

#[test]
fn the_command_reference_is_current() {
    let mut page = INTRODUCTION.to_owned();
    for program in ["remote-llm", "remote-llm-server"] {
        describe(&[program], &mut page);
    }
    assert_current("docs/commands.md", "the programs' --help", &page);
}

#[test]
fn each_argument_of_the_client_says_what_it_is() {
    let mut page = String::new();
    describe(&["remote-llm"], &mut page);
    let is_bare = |line: &&str| line.starts_with("  ") && !line.trim().contains("  ");
    let is_argument = |line: &&str| line.trim_start().starts_with(['<', '[', '-']);
    let is_wrapped = |line: &&str| line.starts_with("       ");
    let bare = page.lines().filter(is_bare).filter(is_argument).filter(|line| !is_wrapped(line));
    assert_eq!(Vec::from_iter(bare), [""; 0]);
}

/// Adds the command that `words` names to the page, and then those below it.
fn describe(words: &[&str], page: &mut String) {
    let help = help(words);
    let (purpose, rest) = help.split_once("\n\n").unwrap();
    let is_program = words.len() == 1;
    let parts = Vec::from_iter(rest.split("\n\n").filter(|part| {
        !matches!(part.trim(), "" | "Options:")
            && (is_program || !part.starts_with("Common options:"))
    }));
    let has_more_than_usage = parts.len() > 1;
    if has_more_than_usage {
        let level = "#".repeat(words.len() + 1);
        let (name, text) = (words.join(" "), parts.join("\n\n"));
        *page += &format!("\n{level} {name}\n\n{purpose}\n\n```text\n{}\n```\n", text.trim_end());
    }
    let listed = parts.iter().filter_map(|part| part.strip_prefix("Commands:\n"));
    let names = listed.flat_map(str::lines).filter_map(|line| line[2..].split(' ').next());
    for name in names.filter(|name| !name.is_empty()) {
        describe(&[words, &[name]].concat(), page);
    }
}

/// Without the lines about the help itself.
fn help(words: &[&str]) -> String {
    let mut command = Command::new(binary(words[0]));
    let output = command.args(&words[1..]).arg("-h").env_clear().output().unwrap();
    assert!(output.status.success(), "{words:?}: {}", String::from_utf8_lossy(&output.stderr));
    let text = String::from_utf8(output.stdout).unwrap();
    let is_about_help = |line: &str| line.starts_with("  -h, ") || line.starts_with("  help ");
    Vec::from_iter(text.lines().filter(|line| !is_about_help(line)).map(str::trim_end)).join("\n")
}
