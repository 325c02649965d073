//! Seeded runs of git commands on both ends, with kills between the steps. The repository stays
//! valid, nothing of the user's is lost, and what is withheld never reaches the server.

use std::fs;
use std::path::Path;

use fastrand::Rng;
use remote_llm_tests::{Hold, Reply};
use serde_json::{Value, json};

use super::{Desk, try_at_home};

const ROUNDS: usize = 12;
const WITHHELD: &str = "withheld-content";

struct Run {
    desk: Desk,
    random: Rng,
    /// The lines that the user has written, and the subjects of their commits.
    lines: Vec<String>,
    subjects: Vec<String>,
    /// For the message of a failure.
    steps: Vec<String>,
}

impl Run {
    /// A command that destroys nothing. `word` is what it writes, or calls its commit.
    fn command(&mut self, word: &str) -> String {
        let file = self.random.choice(["a", "b", "c", "dir/d"]).unwrap();
        let branch = self.random.choice(["main", "one", "two"]).unwrap();
        match self.random.u8(..14) {
            0..4 => format!("mkdir -p dir; echo {word} >>{file}"),
            4..7 => {
                format!("mkdir -p dir; echo {word} >>{file}; git add {file}; git commit -qm {word}")
            }
            7 => "git add -A".to_owned(),
            8 | 9 => format!("git switch -q {branch} || git switch -qc {branch}"),
            10 => "git stash -qu".to_owned(),
            11 => format!("git tag -am {word} {word}"),
            12 => format!("git merge -q --no-edit {branch} || git merge --abort"),
            _ => "git reset -q".to_owned(),
        }
    }

    fn user_acts(&mut self) {
        for _ in 0..self.random.u8(..3) {
            let word = format!("user-{}-", self.steps.len());
            let command = match self.random.u8(..8) {
                0 => format!(
                    "echo {WITHHELD}{} >>private; git commit -qm {word} private",
                    self.steps.len()
                ),
                _ => self.command(&word),
            };
            let (worked, _) = try_at_home(&self.desk.project, &command);
            self.lines.extend(command.contains(&format!("echo {word}")).then(|| word.clone()));
            self.subjects.extend((worked && command.contains("git commit")).then_some(word));
            self.steps.push(format!("user: {command}"));
        }
    }

    fn agents_script(&mut self) -> String {
        let commands = 0..self.random.u8(1..4);
        let word = format!("agent-{}", self.steps.len());
        let mut script: Vec<_> = commands.map(|at| self.command(&format!("{word}-{at}"))).collect();
        let branch = self.random.choice(["main", "one", "two"]).unwrap();
        script.push(match self.random.u8(..14) {
            0 => "git reset -q --hard HEAD~1".to_owned(),
            1 => "git checkout -q .; git clean -qfd".to_owned(),
            2 => format!("git branch -qD {branch}"),
            3 => format!("git checkout -qf {branch}"),
            4 | 5 => format!("git rebase -q {branch} || git rebase --abort"),
            6 => "git commit -qa --amend --no-edit".to_owned(),
            _ => "true".to_owned(),
        });
        script.join("\n")
    }

    async fn turn(&mut self) {
        let (script, hold) = (self.agents_script(), Hold::new());
        self.steps.push(format!("agent: {script}"));
        let provider = &self.desk.server.provider;
        provider.push(Reply::new().tool_call("run_command", json!({ "command": script })));
        provider.push(Reply::new().hold(&hold).text("Done."));
        let client = self.desk.project.spawn(&["--model", "gpt", "-p", "Go on."]);
        hold.reached().await;
        if self.random.u8(..3) == 0 {
            self.user_acts();
        }
        let (fault, step) = (self.random.u8(..8), self.random.usize(..7));
        self.steps.push(format!("fault {fault}, step {step}"));
        if fault == 0 {
            client.kill().await;
            self.desk.server.kill().await;
            self.desk.server.restart().await;
        } else {
            self.desk.kill_at((fault < 4).then_some(step));
            hold.release();
            self.steps.push(client.finish().await.stderr);
            self.desk.kill_at(None);
        }
    }

    /// The user never accepts what is held, and so never agrees to a loss.
    async fn decide(&mut self) {
        self.steps.push(self.desk.exec("true").await.stderr);
        self.steps.push(self.desk.run("apply --reject").await.success().stdout);
        if self.random.u8(..4) == 0 {
            self.desk.kill_at(self.random.bool().then(|| self.random.usize(..5)));
            self.steps.push(format!("undo: {:?}", self.desk.run("undo").await));
            self.desk.kill_at(None);
            let last = self.desk.run("--json diff --list").await.success().stdout;
            let reports = last.lines().map(|line| line.parse::<Value>().unwrap());
            assert!(reports.into_iter().all(|report| report["git"]["status"] != "waiting"));
        }
    }

    fn check(&self, seed: u64) {
        let fail = |what: String| panic!("seed {seed}: {what}\n{}", self.steps.join("\n"));
        let (is_valid, faults) = try_at_home(&self.desk.project, "git fsck --strict");
        if !is_valid {
            fail(faults);
        }
        let subjects = self.desk.home("git log --format=%s --branches --tags HEAD");
        if let Some(subject) = self.subjects.iter().find(|subject| !subjects.contains(*subject)) {
            fail(format!("the commit {subject} is on no branch"));
        }
        let texts = self.desk.home(
            "cat a b c dir/d 2>/dev/null || true
             git rev-list --objects --no-object-names --filter=object:type=blob --filter-provided-objects \
               --all --indexed-objects $(git stash list --format=%H) | git cat-file --batch",
        );
        if let Some(line) = self.lines.iter().find(|line| !texts.contains(*line)) {
            fail(format!("the line {line} is lost"));
        }
    }
}

/// Looks into files as they are, into chunks of content, and into git's packs.
fn holds(desk: &Desk, path: &Path, text: &str) -> bool {
    if let Ok(entries) = fs::read_dir(path) {
        let entries = entries
            .flatten()
            .filter(|entry| entry.file_type().is_ok_and(|it| it.is_file() || it.is_dir()));
        return entries.into_iter().any(|entry| holds(desk, &entry.path(), text));
    }
    let mut bytes = fs::read(path).unwrap_or_default();
    if bytes.starts_with(b"PACK") {
        // Only the objects matter here, and they are written before the checksum is read.
        let script = format!(
            "cd $(mktemp -d -p ~); git init -q --bare; git unpack-objects -q <{} || true
             git cat-file --batch-all-objects --batch",
            path.display()
        );
        bytes = desk.home(&script).into_bytes();
    } else if let Some(start) = bytes.windows(4).position(|it| it == b"\x28\xb5\x2f\xfd") {
        bytes.extend(zstd::decode_all(&bytes[start..]).unwrap_or_default());
    }
    String::from_utf8_lossy(&bytes).contains(text)
}

async fn run(seed: u64) {
    let files =
        [("a", "a\n"), ("b", "b\n"), ("private", WITHHELD), (".remotellmignore", "private\n")];
    let mut desk = Desk::with(&files).await;
    desk.prepare_kills();
    let (lines, subjects, steps) = Default::default();
    let mut run = Run { desk, random: Rng::with_seed(seed), lines, subjects, steps };
    for _ in 0..ROUNDS {
        run.user_acts();
        run.turn().await;
        run.check(seed);
        run.decide().await;
        run.check(seed);
    }
    let desk = &run.desk;
    desk.agrees_with_the_copy().await;
    assert!(desk.subjects("--all").contains("agent-"), "seed {seed}: no commit came back");
    let objects = desk.exec("git --no-replace-objects cat-file --batch-all-objects --batch").await;
    assert!(objects.stdout.contains("author Ann") && !objects.stdout.contains(WITHHELD));
    assert!(holds(desk, desk.server.workspaces(), "author Ann"), "the search sees no object");
    assert!(!holds(desk, desk.server.workspaces(), WITHHELD), "seed {seed}");
}

#[tokio::test]
async fn random_git_commands_and_kills_lose_and_leak_nothing() {
    let seeds = std::env::var("GIT_SEEDS").map_or(1, |count| count.parse().unwrap());
    let first = std::env::var("GIT_FIRST_SEED").map_or(1, |seed| seed.parse().unwrap());
    for seed in first..first + seeds {
        run(seed).await;
    }
}
