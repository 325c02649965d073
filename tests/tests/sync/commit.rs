//! The made-up commit in the copy.

use std::fs;
use std::os::unix::fs::symlink;

use super::{World, noise, write_all};

const STATE: &str = "git branch --show-current; git rev-list --count --all; git status --short";

#[tokio::test]
async fn git_in_the_copy_shows_the_users_uncommitted_changes() {
    let world = World::new().await;
    let project = &world.project;
    project.write(".remotellmignore", "private*\n");
    write_all(project, &["edited", "deleted", "dir/same", "private", "private-deleted", "q\"\\\n"]);
    symlink("edited", project.root().join("link")).unwrap();
    project.commit();
    project.commit();
    project.git(&["switch", "--quiet", "--create", "topic/one"]);
    project.write("edited", "new\n");
    project.write("private", "new\n");
    write_all(project, &["staged", "untracked"]);
    project.git(&["add", "staged"]);
    project.git(&["rm", "--quiet", "deleted", "private-deleted"]);

    let expected = "topic/one\n1\n D deleted\n M edited\n?? staged\n?? untracked\n";
    assert_eq!(world.shell(STATE).await.stdout, expected);
    let diff = world.shell("git diff edited").await.stdout;
    assert!(diff.ends_with("-edited\n+new\n"), "{diff}");
    assert!(!world.shell("git ls-tree -r HEAD").await.stdout.contains("private"));
}

#[tokio::test]
async fn the_commit_follows_the_users_head_and_the_agents_commits_stay_behind() {
    let world = World::new().await;
    let project = &world.project;
    write_all(project, &["a", "b"]);
    assert_eq!(world.shell(STATE).await.stdout, "main\n1\n?? a\n?? b\n");
    project.commit();
    let head = project.git(&["rev-parse", "HEAD"]);
    world.shell("git switch -qc mine; echo 1 >c; git add c; git commit -qm mine").await;
    assert_eq!(project.git(&["rev-parse", "HEAD"]), head);
    assert_eq!(project.git(&["status", "--short"]), "?? c\n");

    fs::remove_file(project.root().join("a")).unwrap();
    write_all(project, &["a/now a directory"]);
    project.commit();
    project.git(&["switch", "--quiet", "--detach"]);
    project.write("b", "edited");
    assert_eq!(
        world.shell(&format!("{STATE}; rm -rf .git ~/.remote-llm")).await.stdout,
        "1\n M b\n"
    );
    project.git(&["switch", "--quiet", "--create", "next"]);
    assert_eq!(world.shell(STATE).await.stdout, "next\n1\n M b\n");
}

#[tokio::test]
async fn a_script_that_calls_git_at_once_waits_for_the_commit() {
    let world = World::new().await;
    (0..2000).for_each(|at| world.project.write(&format!("files/{at}"), noise(at, 4000)));
    world.project.write("build", "git status --short --branch");
    world.project.commit();
    assert_eq!(world.shell("sh build").await.stdout, "## main\n");
}

#[tokio::test]
async fn a_read_only_turn_has_the_commit_too() {
    let world = World::new().await;
    write_all(&world.project, &["file"]);
    world.project.commit();
    world.project.write("file", "edited");
    let output = world.project.run(&["--mode=read-only", "exec", "git", "status", "--short"]).await;
    assert_eq!(output.success().stdout, " M file\n");
}

#[tokio::test]
async fn converted_line_endings_are_no_change() {
    let world = World::new().await;
    let project = &world.project;
    project.git(&["config", "core.autocrlf", "true"]);
    project.write(".gitattributes", "same text eol=crlf\n");
    project.write("same", "1\r\n2\r\n");
    project.write("edited", "1\r\n2\r\n");
    project.commit();
    project.write("edited", "1\r\ntwo\r\n");
    assert_eq!(world.shell("git diff --numstat").await.stdout, "1\t1\tedited\n");
}
