//! Whose files are whose: what makes a project, and where its waiting changes go.

mod backups;
mod moves;
mod replacements;
mod waiting;

use std::path::PathBuf;
use std::process::Stdio;

use remote_llm_tests::{Output, Project, Running, World};
use serde_json::Value;
use tokio::process::Command;

/// The world's client in one folder, which need not be its project's.
struct Folder<'a> {
    client: &'a Project,
    path: PathBuf,
    /// Another home directory is another machine.
    home: PathBuf,
}

impl<'a> Folder<'a> {
    /// `project` is the world's own, and other names lie beside it.
    fn named(world: &'a World, name: &str) -> Self {
        let client = &world.project;
        Self { client, path: client.root().with_file_name(name), home: client.home().into() }
    }

    fn spawn(&self, arguments: &[&str]) -> Running {
        Running::start(self.command(arguments), Stdio::null())
    }

    async fn run(&self, arguments: &[&str]) -> Output {
        self.spawn(arguments).finish().await
    }

    async fn json(&self, arguments: &[&str]) -> Value {
        let output = self.run(&[arguments, &["--json"]].concat()).await.success();
        serde_json::from_str(&output.stdout).unwrap()
    }

    async fn exec(&self, line: &str) -> Output {
        self.run(&["exec", "--", "sh", "-c", line]).await.success()
    }

    fn read(&self, path: &str) -> Option<String> {
        std::fs::read_to_string(self.path.join(path)).ok()
    }

    /// Gives it a variable, a file in HOME, a chat, and `undoable.txt` from a turn.
    async fn settle_in(&self) {
        let mut piping = Running::start(self.command(&["env", "set", "TOKEN"]), Stdio::piped());
        piping.send("made-up").await;
        piping.finish().await.success();
        let steps = "run echo kept >~/note\nwrite undoable.txt yes\nsay quince";
        self.run(&["--model", "scripted", "-p", steps]).await.success();
    }

    /// Starts a turn that writes `late.txt` once the world lets it go on.
    async fn start_late_turn(&self, options: &[&str]) -> Running {
        let steps = "say working\nwait-for go\nrun rm go\nwrite late.txt yes";
        let client = self.spawn(&[options, &["--model", "scripted", "-p", steps]].concat());
        client.wait_for("working").await;
        client
    }

    /// Leaves `late.txt` waiting at the server.
    async fn leave_changes(&self, world: &World, options: &[&str]) {
        self.start_late_turn(options).await.kill().await;
        world.go();
        world.until_no_turn_runs().await;
    }

    /// What `status` says waits at the server, each as whose it is and its session.
    async fn offered(&self) -> Vec<(String, String)> {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let status = self.json(&["status"]).await;
        let offered = status["offered"].as_array().unwrap().iter();
        offered.map(|it| (text(&it["whose"]), text(&it["session"]))).collect()
    }

    async fn assert_fresh(&self) {
        let output = self.exec("echo \"[$TOKEN]\"; cat ~/note undoable.txt late.txt; true").await;
        assert_eq!(output.stdout, "[]\n");
        assert_eq!(self.json(&["chats"]).await, Value::Array(Vec::new()));
        assert_eq!(self.run(&["diff", "--list"]).await.success().stdout, "");
    }

    async fn assert_has_its_chat_and_variable(&self) {
        assert_eq!(self.exec("echo $TOKEN; cat ~/note").await.stdout, "made-up\nkept\n");
        let chats = self.json(&["chats"]).await;
        let first =
            chats.as_array().unwrap().iter().find(|it| it["title"] == "run echo kept >~/note");
        let first = first.unwrap()["id"].as_str().unwrap();
        let recalled = self.run(&["--resume", first, "-p", "recall"]).await.success();
        assert!(recalled.stdout.contains("quince"), "{recalled:?}");
    }

    /// After `settle_in` and a late turn.
    async fn assert_has_everything(&self) {
        self.assert_has_its_chat_and_variable().await;
        assert_eq!(self.read("late.txt").as_deref(), Some("yes\n"));
        self.run(&["undo", "--turn", "1"]).await.success();
        assert_eq!(self.read("undoable.txt"), None);
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.client.command(arguments);
        command.current_dir(&self.path).env("HOME", &self.home);
        command
    }
}

/// Runs a line on the developer's machine, in the folder that holds `project` and `home`.
async fn beside(world: &World, line: &str) {
    let (mut shell, directory) = (Command::new("sh"), world.project.root().parent().unwrap());
    shell.args(["-ec", line]).current_dir(directory).env_clear().envs(world.project.variables());
    Output::of(shell).await.success();
}

/// What a project can be, each as a line that makes the world's project one.
const KINDS: [&str; 4] = [
    "git -C project remote add origin https://host.test/team/app.git",
    "true",
    "rm -rf project/.git; git init -q project",
    "rm -rf project/.git",
];

/// A project of that kind that has settled in, with changes waiting for it.
async fn used_project(kind: &str) -> World {
    println!("after `{kind}`");
    let world = World::start().await;
    beside(&world, kind).await;
    let project = Folder::named(&world, "project");
    project.settle_in().await;
    project.leave_changes(&world, &[]).await;
    world
}
