//! The project's setup script, and what new copies take from it.

use std::fs;

use remote_llm_tests::{Project, eventually};

use super::World;

/// Each run makes another number.
const SCRIPT: &str =
    "mkdir -p made/deep ~/.cache; echo $(od -An -N4 -tu4 /dev/urandom) >made/deep/run
    ln -sf deep/run made/link; cp made/link ~/.cache/run; chmod +x made/deep/run\n";
const SHOW: &str = "test -x made/deep/run && test -L made/link && cat made/link ~/.cache/run";

fn furnish(project: &Project, script: &str) {
    project.write(".gitignore", "made\n");
    project.write(".remote-llm/setup", script);
}

async fn in_copy(project: &Project, session: &str, line: &str) -> String {
    project.run(&["--session", session, "exec", "sh", "-c", line]).await.success().stdout
}

async fn until_kept(world: &World) {
    let folder = world.server.workspaces().join(&world.user).join("setups");
    eventually("the archive", async || {
        let project = fs::read_dir(&folder).ok()?.next()?.ok()?.path();
        let mut files = fs::read_dir(project).ok()?.flatten();
        files.find(|it| it.path().extension().is_some_and(|it| it == "tar"))
    })
    .await;
}

#[tokio::test]
async fn a_new_copy_starts_with_what_the_script_made_and_with_nothing_else_of_another_copy() {
    let world = World::start().await;
    let project = &world.project;
    furnish(project, SCRIPT);
    let spoil = "echo spoiled | tee made/deep/run made/own ~/own >/dev/null";
    let first = in_copy(project, "one", &format!("{SHOW}; {spoil}")).await;
    until_kept(&world).await;

    project.write("code.txt", "edited\n");
    for session in ["two", "three"] {
        let line = format!("{SHOW}; cat made/own ~/own 2>/dev/null; {spoil}");
        assert_eq!(in_copy(project, session, &line).await, first);
    }
    let job = ["--model", "scripted", "jobs", "start", "--write", "run cat made/link"];
    let job = project.run(&job).await.success().stdout;
    project.run(&["jobs", "wait", job.trim()]).await.success();
    let job = project.run(&["jobs", "logs", job.trim()]).await.success();
    assert!(job.stdout.contains(first.lines().next().unwrap()), "{job:?}");

    let others = Project::new(&world.server, &world.server.add_user("bob").await);
    furnish(&others, SCRIPT);
    assert_ne!(in_copy(&others, "one", SHOW).await, first);
    let variables = project.home().join("variables");
    fs::write(&variables, "REGISTRY=other\n").unwrap();
    project.run(&["env", "import", variables.to_str().unwrap()]).await.success();
    let with_variable = in_copy(project, "four", SHOW).await;
    assert_ne!(with_variable, first);
    project.write("web/package.json", "{}");
    assert_ne!(in_copy(project, "five", SHOW).await, with_variable);
}

#[tokio::test]
async fn a_script_runs_in_every_copy_if_its_files_do_not_stand_for_it() {
    for more in
        ["sleep 600 >/dev/null 2>&1 &", "echo a >travels", "# remote-llm: run in every copy"]
    {
        let world = World::start().await;
        furnish(&world.project, &format!("{SCRIPT}{more}\n"));
        let first = in_copy(&world.project, "one", SHOW).await;
        assert_ne!(in_copy(&world.project, "two", SHOW).await, first, "{more}");
    }
}

#[tokio::test]
async fn a_copy_that_was_used_before_gives_nothing() {
    let world = World::start().await;
    world.project.write(".gitignore", "made\n");
    in_copy(&world.project, "one", "mkdir made; touch made/earlier").await;
    furnish(&world.project, SCRIPT);
    let first = in_copy(&world.project, "one", SHOW).await;
    assert_ne!(in_copy(&world.project, "two", SHOW).await, first);
}

#[tokio::test]
async fn the_setup_script_runs_when_it_or_a_lockfile_changes() {
    let world = World::start().await;
    world.project.write(".gitignore", "runs\n");
    world.project.write(".remote-llm/setup", "\u{feff}#!/bin/sh\r\necho x >> runs\r\n");
    let runs = async || world.project.run(&["exec", "--", "cat", "runs"]).await.success().stdout;
    assert_eq!([runs().await, runs().await], ["x\n", "x\n"]);
    world.project.write("Cargo.lock", "version = 4\n");
    assert_eq!(runs().await, "x\nx\n");

    world.project.write(".remote-llm/setup", "exit 3\n");
    let output = world.project.run(&["exec", "--", "true"]).await.success();
    assert!(output.stderr.contains("setup failed with status 3"), "{}", output.stderr);
}
