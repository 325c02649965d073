//! What history costs, and what git in the copy does until it is there.

use remote_llm_tests::{AcpClient, Link, Project, Relay, Server, eventually};
use serde_json::{Value, json};

use super::super::{World, shell};
use super::{VIEW, assert_same, here, long_history, run};

const HISTORY_BYTES: u64 = 600 * 3000;

async fn long_project() -> (World, Relay) {
    let mut world = World::new().await;
    let relay = Relay::start(world.server.gateway).await;
    world.project.through(&relay);
    long_history(&world.project, 600, 4000);
    (world, relay)
}

/// The bytes that go up for a script, which must print what it does at home.
async fn cost(relay: &Relay, project: &Project, session: &str) -> u64 {
    let (before, script) = (relay.traffic().up, "git log -p | cksum");
    let output = project.run(&["--session", session, "exec", "--", "sh", "-c", script]).await;
    assert_eq!(output.success().stdout, here(project, script));
    relay.traffic().up - before
}

#[tokio::test]
async fn history_goes_once_for_each_user_and_a_commit_costs_its_own_bytes() {
    let (world, relay) = long_project().await;
    let first = cost(&relay, &world.project, "1").await;
    assert!((HISTORY_BYTES..HISTORY_BYTES * 3 / 2).contains(&first), "{first}");
    assert!(cost(&relay, &world.project, "2").await < 20_000);

    let mut clone = Project::new(&world.server, &world.token);
    clone.through(&relay);
    let script = format!("git pull -q {} main", world.project.root().display());
    here(&clone, &script);
    assert!(cost(&relay, &clone, "1").await < 20_000);

    // Past 16 layers, the small ones are merged.
    for round in 0..17 {
        here(&clone, &format!("echo {round} >note; git add note; git commit -qm Note"));
        let before = relay.traffic().up;
        assert_eq!(shell(&clone, "git show HEAD:note").await.stdout, format!("{round}\n"));
        let bytes = relay.traffic().up - before;
        assert!(bytes < 30_000, "{round}: {bytes}");
    }
    let packs =
        shell(&clone, "ls $(cat ~/.remote-llm/git/objects/info/alternates)/pack/*.pack").await;
    assert!(packs.stdout.lines().count() < 8, "{}", packs.stdout);
}

#[tokio::test]
async fn git_answers_from_the_outline_and_waits_for_the_rest() {
    let (world, _relay) = long_project().await;
    here(&world.project, "ln -s src link; git add link; git commit -qm Link");
    world.project.write("src/0", "edited\n");
    world.shell("git log -p >/dev/null").await;
    take_the_rest_away(&world, "now");
    let (_, sessions) = world.server.get(&world.token, "/v1/sessions").await;
    let session = sessions["items"][0]["id"].as_str().unwrap();
    // Claude and Codex ask the last three before their first call to the model.
    let early = "git status -s; git log --oneline -2; git describe --always
        git worktree list --porcelain | sed 1d
        git remote get-url origin 2>&1 || git config --null --get core.pager || echo $?";
    let script = format!("{early}; timeout 0.5 git log -p; echo $?");
    let expected = format!("{}124\n", here(&world.project, early));
    assert_eq!(without_sync(&world, session, &script).await, expected);

    assert_same(&world, &format!("{VIEW}; git log -p | cksum")).await;
}

#[tokio::test]
async fn a_single_commit_of_many_files_has_an_outline_too() {
    let world = World::new().await;
    here(&world.project, "seq 5001 | split -l1 -a3; git add .; git commit -qm Many");
    world.project.git(&["config", "remote-llm.history", "false"]);
    world.project.write("xaaa", "edited\n");
    assert_eq!(world.shell("git show HEAD:xaaa").await.stdout, "1\n");
    take_the_rest_away(&world, "now");
    let (_, sessions) = world.server.get(&world.token, "/v1/sessions").await;
    let script = "git status -s; timeout 0.5 git show HEAD:xaaa; echo $?";
    let said = without_sync(&world, sessions["items"][0]["id"].as_str().unwrap(), script).await;
    assert_eq!(said, " M xaaa\n124\n");
}

#[tokio::test]
async fn an_upload_that_is_cut_goes_on_in_the_next_run() {
    let mut world = World::new().await;
    let relay = Relay::shaped(world.server.gateway, Link::WAN).await;
    world.project.through(&relay);
    long_history(&world.project, 40, 400_000);
    let whole = 40 * 300_000;
    let running = world.project.spawn(&["exec", "--", "git", "count-objects"]);
    let is_mostly_up = async || (relay.traffic().up > whole + 1_000_000).then_some(());
    eventually("most of the files and the history to go up", is_mostly_up).await;
    running.kill().await;
    let rest = cost(&relay, &world.project, "2").await;
    assert!(rest < whole * 2 / 3, "{rest}");
}

#[tokio::test]
async fn git_says_so_when_no_client_sends_the_history() {
    let world = World::new().await;
    here(&world.project, "echo 1 >file; git add file; git commit -qm One");
    world.shell("git status").await;
    take_the_rest_away(&world, "2 minutes ago");
    let (_, sessions) = world.server.get(&world.token, "/v1/sessions").await;
    let said =
        without_sync(&world, sessions["items"][0]["id"].as_str().unwrap(), "git log 2>&1").await;
    assert!(said.contains("no client is sending it"), "{said}");
    assert_same(&world, VIEW).await;
}

#[tokio::test]
async fn a_job_has_the_history_after_its_client_has_left() {
    let world = World::on(Server::builder().scripted_agent()).await;
    long_history(&world.project, 3, 10);
    let start = ["jobs", "start", "--model", "scripted", "run git log --format=%H"];
    world.project.run(&start).await.success();
    let answer = eventually("the job's answer", async || {
        let (_, jobs) = world.server.get(&world.token, "/v1/jobs").await;
        let path = format!("/v1/jobs/{}", jobs["items"][0]["id"].as_str()?);
        world.server.get(&world.token, &path).await.1["answer"].as_str().map(str::to_owned)
    });
    assert!(answer.await.contains(here(&world.project, "git log --format=%H").trim()));
}

#[tokio::test]
async fn history_counts_against_the_users_disk() {
    let world = World::on(Server::builder().variable("USER_DISK", "3M")).await;
    long_history(&world.project, 600, 4000);
    world.shell("git log -p >/dev/null; head -c 1500K /dev/urandom >~/cache").await;
    eventually("the limit to hold", async || {
        let output = world.project.run(&["exec", "--", "true"]).await;
        output.stderr.contains("over your disk limit").then_some(())
    })
    .await;

    let other = Project::new(&world.server, &world.server.add_user("bob").await);
    long_history(&other, 1200, 4000);
    let output = shell(&other, "git rev-list --count HEAD -- src").await;
    assert!(output.stdout == "1\n" && output.stderr.contains("have reached"), "{}", output.stderr);
}

#[tokio::test]
async fn history_is_deleted_with_its_user() {
    let server = Server::start().await;
    let (user, token) = server.create_user(json!({"name": "ann"})).await;
    let project = Project::new(&server, &token);
    long_history(&project, 3, 10);
    shell(&project, "git log").await;
    let files = || run(&project, server.workspaces(), "find . -path '*/history/*' 2>&1 || :");
    assert!(files().contains(".pack"));
    server.admin_call("DELETE", &format!("/admin/v1/users/{user}"), Value::Null).await;
    eventually("the history to go", async || files().is_empty().then_some(())).await;
}

/// Makes the session look as it does before the whole history has arrived. The lock keeps out the
/// last turn's set-up, which may still run in the background.
fn take_the_rest_away(world: &World, last_heard: &str) {
    let script = format!(
        "flock history rm -r history/states/*/whole home/.remote-llm
         touch -d '{last_heard}' history/heard"
    );
    run(&world.project, &world.copy().with_file_name(""), &script);
}

/// Runs a script in a session as a stock client does, and gives all that it has printed.
async fn without_sync(world: &World, session: &str, script: &str) -> String {
    let mut client = AcpClient::connect(&world.server, &world.token, session).await;
    client.initialize().await;
    let chat = client.new_chat(json!({"mode": "auto"})).await;
    let prompt = json!([{"type": "text", "text": format!("!({script}) >~/printed")}]);
    let _: Value = client
        .request("session/prompt", json!({"sessionId": chat, "prompt": prompt}))
        .await
        .unwrap();
    std::fs::read_to_string(world.copy().with_file_name("home/printed")).unwrap()
}
