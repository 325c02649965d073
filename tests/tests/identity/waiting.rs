//! Changes wait at the server, and the client's own state does not tell of them.

use remote_llm_tests::terminal::Terminal;
use remote_llm_tests::{AcpClient, World, eventually};
use serde_json::json;

use super::{Folder, KINDS, beside, used_project};

#[tokio::test]
async fn after_the_state_is_lost_status_shows_the_changes_and_one_command_brings_them() {
    let world = used_project(KINDS[1]).await;
    beside(&world, "rm -r home/.local/state").await;
    let project = Folder::named(&world, "project");
    project.exec("true").await;

    let status = project.run(&["status"]).await.success().stdout;
    let command = status.split_once("`remote-llm ").unwrap().1.split_once('`').unwrap().0;
    assert!(command.starts_with("fetch ") && status.contains("1 file of project"), "{status}");
    project.run(&command.split(' ').collect::<Vec<_>>()).await.success();

    assert_eq!(world.project.read("late.txt"), "yes\n");
    assert_eq!(project.offered().await, []);
    project.run(&["undo"]).await.success();
    assert!(!world.project.exists("late.txt"));
}

#[tokio::test]
async fn so_it_is_for_a_job_and_a_turn_that_was_to_be_reviewed_is_still_held() {
    let world = World::start().await;
    let project = Folder::named(&world, "project");
    let start = ["jobs", "start", "--model", "scripted", "--write", "write job.txt yes"];
    let job = project.run(&start).await.success().stdout.trim().to_owned();
    project.run(&["jobs", "wait", &job]).await.success();
    assert_eq!(project.offered().await, [("job".to_owned(), job.clone())]);
    project.leave_changes(&world, &["--review"]).await;
    beside(&world, "rm -r home/.local/state").await;

    assert!(project.run(&["jobs", "apply", &job]).await.exits(1).stderr.contains("fetch"));
    project.run(&["fetch", &job[..8]]).await.success();
    let [(_, session)] = project.offered().await.try_into().unwrap();
    project.run(&["fetch", &session]).await.exits(3);

    assert!(world.project.exists("job.txt") && !world.project.exists("late.txt"));
    project.run(&["apply"]).await.success();
    assert!(world.project.exists("late.txt"));
}

/// Copies the state and the project, and gives the second machine the first one's path.
async fn second_machine(world: &World) -> Folder<'_> {
    beside(world, "cp -a home second-home; mv project first; cp -a first project").await;
    let project = Folder::named(world, "project");
    Folder { home: project.home.with_file_name("second-home"), ..project }
}

async fn first_machine(world: &World) -> Folder<'_> {
    beside(world, "mv project second; mv first project").await;
    Folder::named(world, "project")
}

#[tokio::test]
async fn a_second_machine_with_a_copy_of_the_state_confirms_nothing_of_the_first() {
    let world = used_project(KINDS[1]).await;
    let second = second_machine(&world).await;

    let output = second.exec("echo $TOKEN; touch second.txt").await;
    assert_eq!(output.stdout, "made-up\n");
    assert_eq!(second.read("late.txt"), None);
    let [(whose, session)] = second.offered().await.try_into().unwrap();
    assert_eq!(whose, "elsewhere");
    assert!(output.stderr.contains(&format!("remote-llm fetch {session}")), "{output:?}");
    second.run(&["fetch"]).await.success();
    assert_eq!(second.read("late.txt"), None);

    second.run(&["fetch", &session]).await.success();
    assert_eq!(second.read("late.txt").as_deref(), Some("yes\n"));
    let refused = second.run(&["--continue", "-p", "say hello"]).await.exits(1);
    assert!(refused.stderr.contains("fetch --take"), "{refused:?}");
    assert!(!second.exec("true").await.stderr.contains("fetch"));
    let before = world.relay.traffic().connections;
    second.exec("true").await;
    assert_eq!(world.relay.traffic().connections, before + 1);

    let first = first_machine(&world).await;
    first.assert_has_everything().await;
    assert_eq!(first.read("second.txt"), None);
}

#[tokio::test]
async fn the_first_machine_confirms_nothing_of_the_second() {
    let world = World::start().await;
    Folder::named(&world, "project").settle_in().await;
    second_machine(&world).await.leave_changes(&world, &[]).await;

    let first = first_machine(&world).await;
    first.exec("true").await;

    assert_eq!(first.read("late.txt"), None);
    assert_eq!(first.offered().await[0].0, "elsewhere");
}

#[tokio::test]
async fn a_machine_that_replaces_the_first_takes_its_changes_and_goes_on() {
    let world = used_project(KINDS[1]).await;
    let second = second_machine(&world).await;
    let [(_, session)] = second.offered().await.try_into().unwrap();

    second.run(&["fetch", "--take", &session]).await.success();

    assert_eq!(world.items("/v1/sessions").await[0]["waiting"], json!(null));
    second.assert_has_everything().await;
}

/// A client without sync runs a command in a sibling, so nothing here marks its changes.
async fn offer_in_a_sibling(world: &World, line: &str) {
    let project = Folder::named(world, "project");
    let busy = project.start_late_turn(&[]).await;
    project.exec("true").await;
    world.go();
    busy.finish().await.success();
    let sessions = world.items("/v1/sessions").await;
    let sibling = sessions.iter().filter_map(|it| it["id"].as_str()).find(|id| id.ends_with("-2"));
    let mut client = AcpClient::connect(&world.server, &world.token, sibling.unwrap()).await;
    let chat = client.new_chat(json!({})).await;
    client.prompt(&chat, line).await.unwrap();
    world.until_no_turn_runs().await;
    assert_eq!(project.offered().await, [("here".to_owned(), sibling.unwrap().to_owned())]);
}

#[tokio::test]
async fn a_run_and_fetch_collect_what_a_sibling_offers() {
    for command in [&["exec", "true"][..], &["fetch"]] {
        let world = World::start().await;
        offer_in_a_sibling(&world, "!echo theirs >>notes.txt").await;

        world.project.run(command).await.success();

        assert_eq!(world.project.read("notes.txt"), "mine\ntheirs\n");
        let project = Folder::named(&world, "project");
        eventually("the confirmation", async || project.offered().await.is_empty().then_some(()))
            .await;
    }
}

#[tokio::test]
async fn a_chat_collects_it_before_any_prompt() {
    let world = World::start().await;
    offer_in_a_sibling(&world, "!echo theirs >>notes.txt").await;

    let terminal = Terminal::chat(&world.project, &[]).await;

    terminal.shows("have come back").await;
    assert_eq!(world.project.read("notes.txt"), "mine\ntheirs\n");
}

#[tokio::test]
async fn what_a_background_process_wrote_in_a_named_session_is_collected_after_a_restart() {
    let mut world = World::start().await;
    let line = "setsid sh -c 'until [ -e go ]; do sleep 0.05; done; echo yes >late.txt' >&- 2>&- &";
    world.project.run(&["--session", "side", "exec", "--", "sh", "-c", line]).await.success();
    world.go();
    let late = world.copy().join("late.txt");
    eventually("the write", async || std::fs::read(&late).ok().filter(|it| !it.is_empty())).await;

    world.server.terminate().await;
    world.server.restart().await;

    let project = Folder::named(&world, "project");
    eventually("the offer", async || project.offered().await.pop()).await;
    project.exec("true").await;
    assert_eq!(world.project.read("late.txt"), "yes\n");
}
