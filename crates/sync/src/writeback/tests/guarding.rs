use std::fs;
use std::process::Command;

use super::outcome;
use super::project::{GONE, Project};
use crate::writeback::guards::names::{forbidden, sensitive};
use crate::writeback::{Decision, Reason, Resolution};

const ACCEPT: Decision = Decision::Accept(Resolution::Report);

fn git(project: &Project, arguments: &str) {
    let mut git = Command::new("git");
    let output = git.args(arguments.split(' ')).current_dir(&project.root).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

#[test]
fn settings_are_known_in_every_spelling_and_at_any_depth() {
    for path in [
        ".vscode/tasks.json",
        "web/.vscode/settings.json",
        ".VSCode/launch.json",
        ".vscode",
        ".vscode./x",
        ".v\u{17f}code/x",
        ".vs\u{200c}code/x",
        ".envrc",
        "a/.ENVRC ",
        ".envrc::$DATA",
        "app.code-workspace",
        ".husky/pre-commit",
        ".githooks/x",
        ".mcp.json",
        ".cursor/mcp.json",
        ".claude/settings.json",
        ".claude/hooks/run.sh",
        ".claude",
        ".codex/config.toml",
        ".remotellmignore",
        "bare/HEAD",
        ".GITIGNORE",
        "a/.gitignore.",
    ] {
        assert!(sensitive(path, &[]).is_some(), "{path}");
    }
    for path in [
        "src/main.rs",
        "vscode/x",
        "my.vscode/x",
        ".vscodeignore",
        ".envrc.example",
        "CLAUDE.md",
        ".claude/commands/x.md",
        ".github/workflows/ci.yml",
        "src/hooks/use.ts",
        "head.html",
        "src/head/mod.rs",
    ] {
        assert_eq!(sensitive(path, &[]), None, "{path}");
    }
}

#[test]
fn names_that_windows_forbids_are_refused_only_there() {
    let refused = |path: &str, windows| forbidden(&path.parse().unwrap(), None, windows).is_some();
    for path in [
        "aux.c",
        "a/NUL",
        "COM1.txt",
        "lpt\u{b2}",
        "con .x",
        "a:b",
        "a\\b",
        "a?",
        "a.",
        "a /b",
        "a\tb",
        "VSCODE~1/x",
    ] {
        assert!(refused(path, true) && !refused(path, false), "{path}");
    }
    for path in ["auxiliary.c", "com10", "a b", ".a", "notes~", "é", "release-notes~1"] {
        assert!(!refused(path, true), "{path}");
    }
}

#[test]
fn settings_wait_for_the_users_word_also_on_undo() {
    let mut project = Project::with(&[]);
    let report = project.turn(&[(".envrc", "run"), ("a", "a")]);
    assert_eq!(outcome(&report), [r#".envrc Waiting Sensitive("shell settings")"#, "a Applied"]);
    project.holds(&[("a", "a")]);
    project.decide(1, ACCEPT);
    project.undo(1);
    project.holds(&[(".envrc", "run")]);
    assert_eq!(project.open().undoable_turns().unwrap(), [1]);
    project.decide(1, Decision::Undo { consent: true, markers: false });
    project.holds(&[]);
}

#[cfg(unix)]
#[test]
fn hooks_and_settings_are_known_under_the_names_that_lead_to_them() {
    let mut project =
        Project::with(&[(".envrc", "->env.sh"), ("env.sh", "1"), ("tools/check", "1")]);
    git(&project, "init -q --template=");
    project.write(".git/hooks/pre-commit", "->../../tools/check");
    project.upload();
    let report = project.turn(&[("env.sh", "2"), ("tools/check", "2"), ("tools/other", "2")]);
    let held = [
        r#"env.sh Waiting Sensitive("shell settings")"#,
        r#"tools/check Waiting Sensitive("git hooks")"#,
    ];
    assert_eq!(outcome(&report), [held[0], held[1], "tools/other Applied"]);
    for directory in ["tools", "not-yet-made"] {
        git(&project, &format!("config core.hooksPath ./{directory}"));
        assert!(project.turn(&[(&format!("{directory}/pre-push"), "2")]).waits());
    }
}

#[cfg(unix)]
#[test]
fn a_link_to_settings_counts_before_they_exist() {
    let links = [(".claude", "->agents"), (".envrc", "->tools/env.sh"), (".vimrc", "->.vimrc")];
    let mut project = Project::with(&links);
    let report = project.turn(&[
        ("agents/notes", "1"),
        ("agents/settings.json", "1"),
        ("tools/env.sh", "1"),
    ]);
    let held = [
        r#"agents/settings.json Waiting Sensitive("agent settings")"#,
        r#"tools/env.sh Waiting Sensitive("shell settings")"#,
    ];
    assert_eq!(outcome(&report), ["agents/notes Applied", held[0], held[1]]);
}

#[test]
fn a_hook_directory_is_known_from_included_settings() {
    let mut project = Project::with(&[("settings", "[core]\nhooksPath = checks\n")]);
    for arguments in ["init -q", "add settings", "config include.path ../settings"] {
        git(&project, arguments);
    }
    project.upload();
    let report = project.turn(&[("checks/pre-push", "1")]);
    assert_eq!(outcome(&report), [r#"checks/pre-push Waiting Sensitive("git hooks")"#]);
}

#[test]
fn a_hook_directory_is_named_from_the_top_of_the_repository() {
    let mut project = Project::with(&[("a", "1")]);
    for arguments in ["init -q ..", "add a", "config core.hooksPath project/checks"] {
        git(&project, arguments);
    }
    project.upload();
    let report = project.turn(&[("checks/pre-push", "1")]);
    assert_eq!(outcome(&report), [r#"checks/pre-push Waiting Sensitive("git hooks")"#]);
}

#[test]
fn the_repositorys_directory_is_known_under_another_name() {
    let mut project = Project::with(&[]);
    git(&project, "init -q --template= --separate-git-dir=.store");
    project.upload();
    let reason = project.turn(&[(".store/config", "[core]")]).files.remove(0).reason;
    assert_eq!(reason, Some(Reason::Sensitive("a git repository's files".into())));
}

#[test]
fn rules_in_conflict_are_judged_as_the_agents_version_would_leave_them() {
    let mut project = Project::with(&[(".gitignore", "build/\n")]);
    project.write(".gitignore", "build/\ndiary\n");
    project.write("diary", "secret");
    let report = project.turn(&[(".gitignore", "build/\ndist/\n")]);
    assert_eq!(outcome(&report), [r#".gitignore Waiting Exposes("diary")"#]);
}

#[cfg(unix)]
#[test]
fn nothing_is_written_through_a_link_and_no_link_leads_out() {
    let mut project = Project::with(&[("inside/a", "1"), ("link", "->inside"), ("swapped/b", "1")]);
    let outside = tempfile::tempdir().unwrap();
    fs::write(outside.path().join("b"), "1").unwrap();
    project.write("swapped", GONE);
    std::os::unix::fs::symlink(outside.path(), project.root.join("swapped")).unwrap();
    let before = project.tree();
    let links = [("git", "->.git/hooks"), ("up", "->../x")];
    let report = project.turn(&[links[0], links[1], ("link/new", "2"), ("swapped/b", "2")]);
    assert!(
        report
            .files
            .iter()
            .all(|file| matches!(file.reason, Some(Reason::Obstructed | Reason::Forbidden(_))))
    );
    project.decide(1, Decision::Accept(Resolution::Theirs));
    project.decide(1, Decision::Redo(Resolution::Theirs));
    project.turn(&[("swapped/b", GONE)]);
    assert_eq!(project.tree(), before);
    assert_eq!(fs::read(outside.path().join("b")).unwrap(), b"1");
}

#[cfg(unix)]
#[test]
fn a_link_from_the_same_turn_is_not_followed_either() {
    let mut project = Project::with(&[(".vscode/settings.json", "1")]);
    project.turn(&[("a", "->.vscode"), ("a/tasks.json", "run")]);
    assert!(!project.root.join(".vscode/tasks.json").exists());
}

#[test]
fn the_clients_own_state_is_not_written_when_the_project_contains_it() {
    let mut project = Project::with(&[]);
    project.state = project.root.join("state/remote-llm/projects/key");
    let report = project.turn(&[("state/other", "1"), ("state/remote-llm/logins.json", "1")]);
    let refused =
        r#"state/remote-llm/logins.json Rejected Forbidden("it is in remote-llm's own state")"#;
    assert_eq!(outcome(&report), ["state/other Applied", refused]);
}

#[test]
fn new_ignore_rules_wait_only_if_they_expose_a_file() {
    const RULES: &str = "*.key\nbuild/\n*.unused\n";
    for (about, path, text, exposed) in [
        ("a rule added", ".gitignore", "*.key\nnotes.txt\nbuild/\n*.unused\n", None),
        ("a rule that hides nothing removed", ".gitignore", "*.key\nbuild/\n", None),
        ("a rule respelled", ".gitignore", "**/*.key\r\n/build\r\n", None),
        ("an exception for no file", "sub/.gitignore", "!other.key\n", None),
        ("an exception in an ignored directory", ".gitignore", "*.key\nbuild/\n!build/out\n", None),
        (
            "braces, which are no alternatives",
            ".gitignore",
            "*.{key,x}\nbuild/\n",
            Some("sub/a.key"),
        ),
        ("a rule removed", ".gitignore", "build/\n", Some("sub/a.key")),
        ("a directory's rule removed", ".gitignore", "*.key\n", Some("build/out")),
        ("an exception", ".gitignore", "*.key\nbuild/\n*.unused\n!a.key\n", Some("sub/a.key")),
        ("an exception further down", "sub/.gitignore", "\u{feff}!*.key\n", Some("sub/a.key")),
        (
            "an exception to the repository's own list",
            "sub/.gitignore",
            "!private\n",
            Some("sub/private"),
        ),
        ("the rules deleted", "logs/.gitignore", GONE, Some("logs/today")),
        ("the rules replaced by a link", "logs/.gitignore", "->../.gitignore", Some("logs/today")),
    ] {
        let mut project = Project::with(&[
            (".gitignore", RULES),
            ("logs/.gitignore", "today\n"),
            ("notes.txt", ""),
        ]);
        git(&project, "init -q");
        project.upload();
        for ignored in ["sub/a.key", "sub/private", "build/out", "logs/today"] {
            project.write(ignored, "secret");
        }
        project.write(".git/info/exclude", "private\n");
        let reason = project.turn(&[(path, text)]).files.remove(0).reason;
        assert_eq!(reason, exposed.map(|path| Reason::Exposes(path.into())), "{about}");
    }
}

#[test]
fn rules_are_judged_also_if_a_deletion_first_makes_room_for_them() {
    let mut project = Project::with(&[(".gitignore", "*.key\n"), ("sub/.gitignore/x", "")]);
    project.write("sub/a.key", "secret");
    let report = project.turn(&[("sub/.gitignore/x", GONE), ("sub/.gitignore", "!*.key\n")]);
    assert_eq!(report.files[0].reason, Some(Reason::Exposes("sub/a.key".into())));
}

#[test]
fn a_repository_above_that_tracks_nothing_here_is_no_switch() {
    let mut project = Project::with(&[("a", "1")]);
    git(&project, "init -q ..");
    assert!(!project.turn(&[("a", "2")]).waits());
}

#[test]
fn undo_does_not_expose_a_file_either() {
    let mut project = Project::with(&[]);
    project.turn(&[(".gitignore", "secret\n")]);
    project.write("secret", "1");
    assert_eq!(outcome(&project.undo(1)), [r#".gitignore Applied Exposes("secret")"#]);
}

#[test]
fn deleting_most_of_the_project_waits_but_moving_it_does_not() {
    let names = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j"];
    let moved = names.map(|name| format!("moved/{name}"));
    let waits = |deleted: usize, moving: bool| {
        let mut edits = Vec::from_iter(names[..deleted].iter().map(|name| (*name, GONE)));
        edits.extend(moved.iter().map(String::as_str).zip(names).filter(|_| moving));
        let mut project = Project::with(&names.map(|name| (name, name)));
        project.turn(&edits);
        project.open().waiting_files().unwrap()
    };
    assert_eq!([waits(5, false), waits(6, false), waits(10, true)], [0, 6, 0]);
}

#[test]
fn a_turn_waits_after_a_switch_of_branch() {
    let mut project = Project::with(&[("a", "1")]);
    git(&project, "init -q -b main");
    project.upload();
    git(&project, "switch -q -c other");
    let switched = |from, to| format!(r#"BranchSwitched {{ from: "{from}", to: "{to}" }}"#);
    assert_eq!(
        outcome(&project.turn(&[("a", "2")])),
        [format!("a Waiting {}", switched("main", "other"))]
    );
    project.decide(1, ACCEPT);
    git(&project, "switch -q -c third");
    assert_eq!(outcome(&project.undo(1)), [format!("a Applied {}", switched("other", "third"))]);
    project.holds(&[("a", "2")]);
}

#[test]
fn the_branch_of_a_linked_work_tree_is_its_own() {
    let project = Project::with(&[(".git", "gitdir: ../repository/worktrees/one\n")]);
    let directory = project.root.join("../repository/worktrees/one");
    fs::create_dir_all(&directory).unwrap();
    fs::write(directory.join("HEAD"), "ref: refs/heads/topic/one\n").unwrap();
    assert_eq!(project.open().branch().as_deref(), Some("topic/one"));
    fs::write(directory.join("HEAD"), "0123456789abcdef0123456789abcdef01234567\n").unwrap();
    assert_eq!(project.open().branch(), None);
}
