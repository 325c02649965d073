//! An agent's commits, branches, tags, stashes and index in the developer's repository.

mod branches;
mod held;
mod kills;
mod operations;
mod random;
mod returning;
mod signing;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use remote_llm_tests::Project;

use super::Desk;

const TWO_COMMITS: &str = "git switch -qc feature
    echo one >>a && git commit -qam One
    echo two >c && git add c && git commit -qm Two";

/// A repository with the files `a` and `b`.
async fn desk() -> Desk {
    Desk::with(&[("a", "a\n"), ("b", "b\n")]).await
}

/// Runs a script on the developer's machine. Gives whether it worked, and its output.
fn try_at_home(project: &Project, script: &str) -> (bool, String) {
    let mut command = Command::new("sh");
    command.args(["-ec", script]).current_dir(project.root()).env_clear().envs(project.variables());
    let output = command.output().unwrap();
    let worked = output.status.success();
    let text = [output.stdout, if worked { Vec::new() } else { output.stderr }].concat();
    (worked, String::from_utf8_lossy(&text).trim_end().to_owned())
}

#[track_caller]
fn at_home(project: &Project, script: &str) -> String {
    let (worked, text) = try_at_home(project, script);
    assert!(worked, "{script}: {text}");
    text
}

/// All that a turn may change in a repository, apart from objects and our own refs.
const STATE: &str = "git symbolic-ref -q HEAD || git rev-parse HEAD
    git for-each-ref refs/heads; git tag --merged HEAD 2>/dev/null || true
    git ls-files --stage; git status --porcelain";

impl Desk {
    #[track_caller]
    fn home(&self, script: &str) -> String {
        at_home(&self.project, script)
    }

    fn state(&self) -> String {
        self.home(&format!("{STATE}; git stash list; git show-ref --tags || true"))
    }

    fn subjects(&self, revision: &str) -> String {
        self.home(&format!("git log --format=%s {revision}")).replace('\n', " ")
    }

    /// The copy has followed the project, whatever became of the agent's work.
    async fn agrees_with_the_copy(&self) {
        assert_eq!(self.exec(STATE).await.success().stdout.trim_end(), self.home(STATE));
        self.home("git fsck --strict --no-dangling");
    }

    /// Puts a `git` in front of the client's that kills the client, once [`Self::kill_at`] says when.
    fn prepare_kills(&mut self) {
        let (directory, real) = (self.project.home().join("bin"), self.home("command -v git"));
        let script = format!(
            r#"#!/bin/sh
            count=$HOME/kill-at
            if [ -f "$count" ]; then case " $* " in
            *" index-pack "* | *" update-ref "* | *" update-index "* | *" -m "* | *" store "* | *" drop "*)
              left=$(($(cat "$count") - 1))
              echo $left >"$count"
              if [ $left -lt 0 ]; then rm "$count"; kill -KILL $PPID; exit 1; fi
            esac; fi
            exec {real} "$@""#
        );
        fs::create_dir(&directory).unwrap();
        fs::write(directory.join("git"), script).unwrap();
        fs::set_permissions(directory.join("git"), fs::Permissions::from_mode(0o755)).unwrap();
        let path = std::env::var("PATH").unwrap();
        self.project.set_variable("PATH", format!("{}:{path}", directory.display()));
    }

    /// The client is killed in place of its git command with this number, of those that write.
    fn kill_at(&self, step: Option<usize>) {
        let file = self.project.home().join("kill-at");
        match step {
            Some(step) => fs::write(file, step.to_string()).unwrap(),
            None => drop(fs::remove_file(file)),
        }
    }
}
