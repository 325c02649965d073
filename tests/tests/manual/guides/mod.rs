//! Follows each guide, with the commands that its page has.

mod developers;
mod operators;

use std::collections::VecDeque;
use std::fs;

use remote_llm_tests::{Output, Project, Reply, Request, Server, binary};
use serde_json::json;
use tokio::process::Command;

use super::in_repository;

/// The lines of a guide's `sh` blocks that have not been run yet. Each step names a part of its
/// line, so that a test fails where the page has changed.
struct Guide(VecDeque<String>);

impl Guide {
    fn open(name: &str) -> Self {
        let page = fs::read_to_string(in_repository(format!("docs/guides/{name}.md"))).unwrap();
        let blocks = page.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
        let lines = blocks.flat_map(str::lines).map(|line| line.split(" # ").next().unwrap());
        Self(lines.map(|line| line.trim().to_owned()).collect())
    }

    #[track_caller]
    fn line(&mut self, part: &str) -> String {
        let line = self.0.pop_front().expect("the guide has another command");
        assert!(line.contains(part), "the guide's next command is `{line}`, not `…{part}…`");
        line
    }

    async fn run(&mut self, project: &Project, part: &str) -> Output {
        in_shell(project, &self.line(part)).await
    }

    /// The arguments of the next line, for a program that needs a terminal or does not end.
    #[track_caller]
    fn arguments(&mut self, line: &'static str) -> Vec<&'static str> {
        assert_eq!(self.line(""), line);
        line.split(' ').skip(1).collect()
    }

    #[track_caller]
    fn finish(self) {
        assert!(self.0.is_empty(), "these were not run: {:?}", self.0);
    }
}

async fn in_shell(project: &Project, line: &str) -> Output {
    let programs = binary("remote-llm").with_file_name("");
    let mut command = Command::new("bash");
    command.arg("-c").arg(format!("PATH='{}':$PATH\n{line}", programs.display()));
    command.current_dir(project.root()).env_clear().envs(project.variables());
    Output::of(command).await
}

/// Has every agent's model carry out each of these prompts with its shell command, and then answer.
fn script(server: &Server, tasks: &'static [(&str, &str, &str)]) {
    server.provider.respond_with(move |request| {
        let task = tasks.iter().rfind(|(prompt, ..)| request.mentions(prompt));
        Some(match (task, task.and_then(|(_, command, _)| shell_call(request, command))) {
            (_, Some(call)) if request.tool_results().is_empty() => call,
            (Some((.., answer)), _) => Reply::new().text(*answer),
            (None, _) => Reply::new().text("Hello."),
        })
    });
}

/// `None` for an agent's side calls, such as that for a chat's title.
fn shell_call(request: &Request, command: &str) -> Option<Reply> {
    let for_codex = format!("text(await tools.exec_command({}))", json!({ "cmd": command }));
    let calls = [
        ("run_command", json!({ "command": command })),
        ("Bash", json!({"command": command, "description": "Work"})),
        ("exec", json!(for_codex)),
    ];
    let (tool, input) =
        calls.into_iter().find(|(tool, _)| request.tools.iter().any(|it| it == tool))?;
    (!request.model.ends_with("luna")).then(|| Reply::new().tool_call(tool, input))
}

#[test]
fn each_guide_with_commands_has_a_test() {
    let tests = [include_str!("developers.rs"), include_str!("operators.rs")].concat();
    for page in fs::read_dir(in_repository("docs/guides")).unwrap() {
        let name = page.unwrap().path().file_stem().unwrap().to_str().unwrap().to_owned();
        let is_followed = tests.contains(&format!("Guide::open({name:?})"));
        assert!(is_followed || Guide::open(&name).0.is_empty(), "no test follows {name}");
    }
}
