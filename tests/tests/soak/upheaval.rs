//! Many turns in a project that will not keep still. The user and the agent move files across ignore
//! rules and caps, while branches are switched, the folder moves and the server's data is restored.
//!
//! Every file starts with a line of its own, and nobody deletes one. So no such line may ever leave the
//! user's disk, and after each turn the copy must equal the project wherever the user was not told why.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use fastrand::Rng;
use remote_llm_tests::{Output, Running, Server, World, setting};
use serde_json::Value;
use tokio::process::Command;

/// The first is ignored always, and the second while the user's rule for it stands.
const FOLDERS: [&str; 5] = ["build", "sometimes", "src", "src/deep", "docs"];
/// Below the caps, above that of untracked files, and above that of all files.
const SIZES: [usize; 4] = [0, 0, 6_000, 20_000];

#[tokio::test]
async fn the_copy_equals_the_project_or_the_user_was_told_why_not() {
    let (count, seed) = (setting("SOAK_TURNS", 40), setting("SOAK_SEED", 1));
    println!("{count} turns, seed {seed}");
    let mut soak = Soak::start(seed).await;
    for _ in 0..count {
        soak.round().await;
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Upheaval {
    None,
    Commit,
    ToggleRule,
    SwitchBranch,
    NewBranchInTurn,
    Move,
    MoveInTurn,
    MoveAfterKill,
    BackUp,
    Restore,
}

struct Soak {
    world: World,
    root: PathBuf,
    random: Rng,
    /// What stays in the copy is told only once.
    withheld: BTreeSet<String>,
    /// What the agent made in an ignored folder stays there, also once the rule is gone.
    outputs: BTreeSet<String>,
    /// Every path that has been on the user's disk.
    local: BTreeSet<String>,
    names: u64,
}

type Files = BTreeMap<String, Vec<u8>>;

impl Soak {
    async fn start(seed: u64) -> Self {
        let server = Server::builder()
            .variable("SYNC_MAX_FILE_BYTES", 16_000)
            .variable("SYNC_UNTRACKED_MAX_FILE_BYTES", 4_000)
            .variable("SYNC_UNTRACKED_MAX_FILES", 6);
        let world = World::with(server).await;
        world.project.write(".gitignore", "go\nbuild/\n");
        world.project.commit();
        world.project.git(&["branch", "other"]);
        let (root, random) = (world.project.root().to_owned(), Rng::with_seed(seed));
        let (withheld, outputs, local, names) = Default::default();
        let mut soak = Self { world, root, random, withheld, outputs, local, names };
        soak.client(&["exec", "true"]).finish().await.success();
        soak.with_server_stopped("cp -a data backup").await;
        soak
    }

    async fn round(&mut self) {
        use Upheaval::*;
        let calm = [None, None, Commit, Commit, ToggleRule, SwitchBranch, NewBranchInTurn];
        let rough = [Move, MoveInTurn, MoveAfterKill, BackUp, Restore];
        let upheaval = self.random.choice([&calm[..], &rough].concat()).unwrap();
        let users = self.edits();
        println!("{upheaval:?}\n  user: {users}");
        self.shell(&self.root, &users).await.success();
        self.before_turn(upheaval).await;

        let (agents, before) = (self.edits(), first_lines(&read(&self.root)));
        println!("  agent: {agents}");
        let output = self.turn(&agents, upheaval).await;

        assert!(matches!(output.code, 0 | 3), "{output:?}");
        let after = first_lines(&read(&self.root));
        assert_eq!(before.difference(&after).next(), Option::None, "it is lost: {output:?}");
        self.check_copy(&output).await;
        if output.code == 3 {
            self.client(&["apply", "--reject"]).finish().await.success();
        }
    }

    /// A shell line that makes a file, moves one and resizes one, as far as it can see them.
    fn edits(&mut self) -> String {
        let is_ours = |path: &String| path.contains("/file-");
        let files: Vec<_> = read(&self.root).into_keys().filter(is_ours).collect();
        let [made, moved] = [(); 2].map(|()| {
            let folder = self.random.choice(FOLDERS).unwrap();
            (folder, format!("{folder}/{}", self.name("file")))
        });
        let mut steps = vec![format!("mkdir -p {}; echo {} >{1}", made.0, made.1)];
        if let Some(from) = self.random.choice(&files) {
            steps.push(format!(
                "[ ! -f {from} ] || {{ mkdir -p {}; mv {from} {}; }}",
                moved.0, moved.1
            ));
        }
        if let Some(path) = self.random.choice(&files) {
            let size = self.random.choice(SIZES).unwrap();
            steps.push(format!(
                "[ ! -f {path} ] || {{ sed -i 1q {path}; yes padding | head -c {size} >>{path}; }}"
            ));
        }
        steps.join("; ")
    }

    async fn before_turn(&mut self, upheaval: Upheaval) {
        let commit = "git add -A; git commit -q --allow-empty -m Work";
        let line = match upheaval {
            Upheaval::Commit => commit.to_owned(),
            Upheaval::SwitchBranch => format!(
                "{commit}; git checkout -q $(git branch --sort=committerdate | sed -n '/^ /{{p;q}}')"
            ),
            Upheaval::ToggleRule => "if grep -q sometimes .gitignore; \
                then sed -i /sometimes/d .gitignore; else echo sometimes/ >>.gitignore; fi"
                .to_owned(),
            Upheaval::Move => return self.move_project(),
            Upheaval::BackUp => {
                return self.with_server_stopped("rm -r backup; cp -a data backup").await;
            }
            Upheaval::Restore => {
                return self.with_server_stopped("rm -r data; cp -a backup data").await;
            }
            _ => return,
        };
        self.shell(&self.root, &line).await.success();
    }

    async fn turn(&mut self, line: &str, upheaval: Upheaval) -> Output {
        let steps = format!("run {line}\nsay edited\nwait-for go\nrun rm go");
        let client = self.client(&["--json", "--model", "scripted", "-p", &steps]);
        client.wait_for("\"edited\\n\"").await;
        match upheaval {
            Upheaval::NewBranchInTurn => {
                let switch = format!("git checkout -q -b {}", self.name("branch"));
                self.shell(&self.root, &switch).await.success();
            }
            Upheaval::MoveInTurn => self.move_project(),
            Upheaval::MoveAfterKill => {
                client.kill().await;
                self.world.go();
                self.world.until_no_turn_runs().await;
                self.move_project();
                return self.client(&["--json", "exec", "true"]).finish().await;
            }
            _ => {}
        }
        self.world.go();
        client.finish().await
    }

    async fn check_copy(&mut self, output: &Output) {
        let mut told = BTreeSet::new();
        for event in output.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap())
        {
            let paths = |files: &Value| {
                let files = files.as_array().into_iter().flatten();
                let left = files.filter(|file| file["status"] != "applied");
                left.map(|file| file["path"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
            };
            match event["type"].as_str().unwrap() {
                "withheld" => self.withheld.extend(paths(&event["files"])),
                "skipped" => told.extend(paths(&event["files"])),
                "changes" => told.extend(paths(&event["report"]["files"])),
                _ => {}
            }
        }
        told.extend(self.withheld.union(&self.outputs).cloned());
        let (project, copy) = (read(&self.root), read(&self.world.copy()));
        self.local.extend(project.keys().cloned());
        for path in project.keys().chain(copy.keys()) {
            let covers = |it: &String| it == path || it.ends_with('/') && path.starts_with(it);
            if project.get(path) != copy.get(path) && !told.iter().any(covers) {
                let ignored = self.shell(&self.root, &format!("git check-ignore {path}")).await;
                let [here, there] = [&project, &copy].map(|files| files.get(path).map(Vec::len));
                assert!(
                    ignored.code == 0,
                    "{path} has {here:?} bytes here and {there:?} in the copy: {output:?}"
                );
                self.outputs.extend((!self.local.contains(path)).then(|| path.clone()));
            }
        }
    }

    fn move_project(&mut self) {
        let name = self.name("project");
        let place = self.root.with_file_name(name);
        fs::rename(&self.root, &place).unwrap();
        self.root = place;
    }

    async fn with_server_stopped(&mut self, line: &str) {
        self.world.server.terminate().await;
        self.shell(self.world.server.directory(), line).await.success();
        self.world.server.restart().await;
    }

    fn name(&mut self, kind: &str) -> String {
        self.names += 1;
        format!("{kind}-{}", self.names)
    }

    fn client(&self, arguments: &[&str]) -> Running {
        let mut command = self.world.project.command(arguments);
        command.current_dir(&self.root);
        Running::start(command, Stdio::null())
    }

    async fn shell(&self, directory: &Path, line: &str) -> Output {
        let mut shell = Command::new("sh");
        shell.args(["-ec", line]).current_dir(directory);
        shell.env_clear().envs(self.world.project.variables());
        Output::of(shell).await
    }
}

fn read(root: &Path) -> Files {
    let (mut files, mut pending) = (Files::new(), vec![root.to_owned()]);
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            let entries = fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
            pending.extend(entries.filter(|path| !path.ends_with(".git")));
        } else {
            let name = path.strip_prefix(root).unwrap().to_str().unwrap().to_owned();
            files.insert(name, fs::read(path).unwrap());
        }
    }
    files
}

fn first_lines(files: &Files) -> BTreeSet<String> {
    let first = |content: &Vec<u8>| Some(str::from_utf8(content).ok()?.lines().next()?.to_owned());
    files.values().filter_map(first).collect()
}
