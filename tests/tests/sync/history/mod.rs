//! The user's repository in the copy.

mod arrival;
mod kinds;
mod state;
mod withholding;

use std::fmt::Write as _;
use std::path::Path;
use std::process::Command;

use remote_llm_tests::Project;

use super::World;

/// What must print the same on both ends.
const VIEW: &str =
    "git status --porcelain=v2 --branch; git ls-files --stage; git diff; git diff --cached
    git for-each-ref --format='%(objectname) %(refname) %(upstream)' refs/heads
    git log --branches --date-order --format='%h %H %an %s %p' || :";

/// Runs a script in the project.
#[track_caller]
fn here(project: &Project, script: &str) -> String {
    run(project, project.root(), script)
}

#[track_caller]
fn run(project: &Project, directory: &Path, script: &str) -> String {
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).current_dir(directory).env_clear().envs(project.variables());
    let output = shell.output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// Gives what both ends have printed.
async fn assert_same(world: &World, script: &str) -> String {
    let there = world.shell(script).await.stdout;
    assert_eq!(there, here(&world.project, script), "{script}");
    there
}

/// Makes a commit a minute on `main`, each of which writes about `bytes` that do not compress.
fn long_history(project: &Project, commits: u64, bytes: usize) {
    let mut stream = String::new();
    for number in 0..commits {
        let mut random = fastrand::Rng::with_seed(number);
        let text: String = std::iter::repeat_with(|| random.alphanumeric()).take(bytes).collect();
        let (time, file) = (1_700_000_000 + 60 * number, number % 7);
        let header =
            format!("commit refs/heads/main\ncommitter Ann <ann@example.test> {time} +0000");
        let change = format!("M 644 inline src/{file}\ndata {}\n{text}\n", bytes + 1);
        write!(stream, "{header}\ndata <<END\nChange {number}\nEND\n{change}").unwrap();
    }
    std::fs::write(project.home().join("stream"), stream).unwrap();
    here(project, "git fast-import --quiet <~/stream; git reset -q --hard");
}
