//! Seeded runs of edits on both ends, across ignore rules, caps, branches, moves and restores. After
//! each turn, the copy equals the project, or the user has been told why not.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use fastrand::Rng;
use remote_llm_tests::{Output, Server};

use super::World;

const PATHS: [&str; 9] =
    ["a", "b", "src/c", "src/d", "build/e", "build/f", "src/g.log", ".env", "node_modules/h"];
/// Each with the start of the paths that it matches.
const RULES: [(&str, &str); 3] = [("build/", "build/"), ("*.log", "src/g.log"), ("/b", "b")];
const ROUNDS: usize = 30;

struct Run {
    world: World,
    root: PathBuf,
    random: Rng,
    /// All that the client has printed.
    said: String,
    /// The files that only the copy has, and that were ignored when they were made.
    ignored: BTreeSet<String>,
    /// For the message of a failure.
    steps: Vec<String>,
}

impl Run {
    /// A command that either end can run.
    fn edit(&mut self, rule_files: &[&str]) -> String {
        let random = &mut self.random;
        let [path, other] = [(); 2].map(|()| PATHS[random.usize(..PATHS.len())]);
        let make = |path| format!("mkdir -p $(dirname {path})");
        match random.u8(..12) {
            0..4 => format!("{}; echo {} >>{path}", make(path), random.u32(..)),
            4..7 => format!("{}; mv {path} {other}", make(other)),
            7 => format!("rm -f {path}"),
            // Past the cap for untracked files, or past both.
            8 => format!("{}; seq {} >>{path}", make(path), [700, 1500][random.usize(..2)]),
            9 => format!("mkdir -p empty/{0}; rmdir empty/{1}", random.u8(..3), random.u8(..3)),
            _ => {
                let rules =
                    RULES.iter().filter(|_| random.bool()).map(|(rule, _)| format!("{rule}\\n"));
                let rules: String = rules.collect();
                format!("printf '{rules}' >{}", rule_files[random.usize(..rule_files.len())])
            }
        }
    }

    fn here(&mut self, script: String) {
        let mut shell = Command::new("sh");
        shell.args(["-c", &script]).current_dir(&self.root).env_clear();
        shell.envs(self.world.project.variables()).output().unwrap();
        self.steps.push(format!("here: {script}"));
    }

    async fn client(&mut self, arguments: &[&str]) -> Output {
        let mut command = self.world.project.command(arguments);
        command.current_dir(&self.root);
        let output = Output::of(command).await;
        self.steps.push(format!("{arguments:?}\n{}", output.stderr));
        assert!(!output.stderr.contains("error:"), "{}", self.steps.join("\n"));
        self.said += &output.stderr;
        output
    }

    async fn upheaval(&mut self, round: usize) {
        match self.random.u8(..10) {
            0..3 => {
                let branch = self.random.u8(..2);
                let commit = "git add --all; git commit -m Work";
                self.here(format!("{commit}; git switch {branch} || git switch -c {branch}"));
            }
            3 => {
                let moved = self.root.with_file_name(format!("moved-{round}"));
                fs::rename(std::mem::replace(&mut self.root, moved), &self.root).unwrap();
                self.steps.push("move the project".into());
            }
            4 => {
                self.world.server.terminate().await;
                let data = self.world.server.workspaces().display().to_string();
                self.here(format!("mv {data} {data}.{round}; cp -a {data}.{round} {data}"));
                self.world.server.restart().await;
            }
            _ => {}
        }
    }

    async fn round(&mut self) {
        for _ in 0..self.random.usize(..4) {
            let edit = self.edit(&[".gitignore", ".git/info/exclude", ".remotellmignore"]);
            self.here(edit);
        }
        let edits: Vec<_> =
            (0..self.random.usize(1..4)).map(|_| self.edit(&[".gitignore"])).collect();
        self.client(&["exec", "--", "sh", "-c", &format!("{}; true", edits.join("; "))]).await;
        let copy = self.world.copy();
        let rule_files = [
            copy.join(".gitignore"),
            self.root.join(".git/info/exclude"),
            self.root.join(".remotellmignore"),
        ];
        let rules = rule_files.map(|file| fs::read_to_string(file).unwrap_or_default()).concat();
        let in_force = RULES.iter().filter(|(rule, _)| rules.lines().any(|line| line == *rule));
        for (_, start) in in_force {
            let matches =
                |path: &String| path == start || start.ends_with('/') && path.starts_with(start);
            self.ignored.extend(files(&copy).into_keys().filter(matches));
        }
        self.check(&copy).await;
    }

    async fn check(&mut self, copy: &Path) {
        let local = files(&self.root);
        self.client(&["exec", "true"]).await;
        let travelling = self.client(&["files"]).await.stdout;
        let skipped = self.client(&["files", "--skipped"]).await.stdout;
        let (remote, steps) = (files(copy), self.steps.join("\n"));
        assert!(files(&self.root) == local, "a turn that did nothing changed the project\n{steps}");
        let is_named = |text: &str, path: &str, end: char| {
            let directories = path.match_indices('/').map(|(at, _)| &path[..=at]);
            let names: Vec<_> =
                directories.chain([path]).map(|name| format!("{name}{end}")).collect();
            text.lines().any(|line| names.iter().any(|name| line.trim_start().starts_with(name)))
        };
        let travels = |path: &String| travelling.lines().any(|line| line == path);
        for (path, content) in &local {
            match travels(path) {
                true => assert!(remote.get(path) == Some(content), "{path} differs\n{steps}"),
                false => assert!(is_named(&skipped, path, '\t'), "{path} is not listed\n{steps}"),
            }
        }
        for path in remote.keys().filter(|path| !travels(path)) {
            let is_known = self.ignored.contains(path) || is_named(&self.said, path, ':');
            assert!(is_known, "only the copy has {path}\n{steps}");
        }
        self.ignored.retain(|path| remote.contains_key(path));
    }
}

/// Without `.git`.
fn files(root: &Path) -> BTreeMap<String, Vec<u8>> {
    let mut find = Command::new("find");
    find.args(["-name", ".git", "-prune", "-o", "-type", "f", "-printf", "%P\\n"])
        .current_dir(root);
    let paths = String::from_utf8(find.output().unwrap().stdout).unwrap();
    paths.lines().map(|path| (path.to_owned(), fs::read(root.join(path)).unwrap())).collect()
}

async fn run(seed: u64) {
    let server = Server::builder()
        .variable("SYNC_MAX_FILE_BYTES", "4K")
        .variable("SYNC_UNTRACKED_MAX_FILE_BYTES", "2K");
    let world = World::on(server).await;
    world.project.write("readme", "Hello\n");
    world.project.commit();
    let (root, random) = (world.project.root().to_owned(), Rng::with_seed(seed));
    let (said, ignored, steps) = (String::new(), BTreeSet::new(), vec![format!("seed {seed}")]);
    let mut run = Run { world, root, random, said, ignored, steps };
    for round in 0..ROUNDS {
        run.round().await;
        run.upheaval(round).await;
    }
}

/// `SYNC_SEEDS=50` makes a longer run.
#[tokio::test]
async fn the_copy_equals_the_project_or_the_user_has_been_told_why_not() {
    for seed in 0..std::env::var("SYNC_SEEDS").map_or(3, |seeds| seeds.parse().unwrap()) {
        run(seed).await;
    }
}
