//! Damage to what a server has stored costs the damaged record and nothing else.

use std::fs;
use std::path::{Path, PathBuf};

use remote_llm_tests::World;
use serde_json::{Value, json};

/// Changes the first letter of `text`, so that the file is still valid JSON.
fn damage(file: &Path, text: &str) {
    let mut bytes = fs::read(file).unwrap();
    let at = bytes.windows(text.len()).rposition(|it| it == text.as_bytes()).unwrap();
    bytes[at] ^= 1;
    fs::write(file, bytes).unwrap();
}

fn session_directory(world: &World, id: &Value) -> PathBuf {
    world.server.workspaces().join(&world.user).join("sessions").join(id.as_str().unwrap())
}

fn chat_directory(world: &World, chat: &Value) -> PathBuf {
    session_directory(world, &chat["session"]).join("chats").join(chat["id"].as_str().unwrap())
}

fn events_route(chat: &Value) -> String {
    let [session, id] = [&chat["session"], &chat["id"]].map(|it| it.as_str().unwrap());
    format!("/v1/sessions/{session}/chats/{id}/events")
}

async fn chats(world: &World) -> Vec<Value> {
    let listed = world.project.run(&["chats", "--json"]).await.success();
    serde_json::from_str(&listed.stdout).unwrap()
}

#[tokio::test]
async fn a_damaged_event_is_reported_in_its_place_and_the_chat_goes_on() {
    let mut world = World::start().await;
    world.play(&["say first", "say second", "say third"]).finish().await.success();
    let chat = chats(&world).await.remove(0);
    let before = world.items(&events_route(&chat)).await;
    world.server.terminate().await;
    damage(&chat_directory(&world, &chat).join("events.log"), "second");
    world.server.restart().await;

    world.project.run(&["--continue", "-p", "say fourth"]).await.success();

    let after = world.items(&events_route(&chat)).await;
    let changed: Vec<_> = before.iter().zip(&after).filter(|(old, new)| old != new).collect();
    let [(old, new)] = changed[..] else { panic!("{changed:?}") };
    assert_eq!(old["params"]["_meta"], new["params"]["_meta"]);
    assert!(new.to_string().contains("One event of this chat is missing"), "{new}");
    assert!(json!(after[before.len()..]).to_string().contains("fourth"));
}

#[tokio::test]
async fn a_chat_with_a_damaged_record_hides_no_other_and_goes_on_in_ask() {
    let mut world = World::start().await;
    for prompt in ["say older", "say newer"] {
        world.play(&[prompt]).finish().await.success();
    }
    let older = chats(&world).await.remove(1);
    world.server.terminate().await;
    damage(&chat_directory(&world, &older).join("chat.json"), "older");
    world.server.restart().await;

    let listed = chats(&world).await;
    assert_eq!(listed[0]["title"], "say newer");
    assert!(listed[1]["title"].as_str().unwrap().contains("damaged"), "{listed:?}");
    assert_eq!(listed[1]["mode"], "ask");
    let whole = world.project.run(&["--continue", "-p", "say fine"]).await.success();
    assert!(!whole.stderr.contains("damage"), "{whole:?}");

    let again = ["--resume", older["id"].as_str().unwrap(), "--model", "scripted", "-p", "recall"];
    let told = world.project.run(&again).await.success();
    assert!(told.stderr.contains("lost to damage") && told.stdout.contains("older"), "{told:?}");
    assert!(!world.project.run(&again).await.success().stderr.contains("damage"));
}

#[tokio::test]
async fn a_damaged_session_record_is_made_again() {
    let mut world = World::start().await;
    world.play(&["say first"]).finish().await.success();
    let chat = chats(&world).await.remove(0);
    world.server.terminate().await;
    damage(&session_directory(&world, &chat["session"]).join("session.json"), "project");
    world.server.restart().await;

    assert_eq!(chats(&world).await, [chat]);
    let next = ["--continue", "-p", "append notes.txt theirs"];
    let told = world.project.run(&next).await.success();
    assert!(told.stderr.contains("record was damaged"), "{told:?}");
    assert_eq!(world.project.read("notes.txt"), "mine\ntheirs\n");
    assert!(!world.project.run(&next).await.success().stderr.contains("damage"));
}

#[tokio::test]
async fn a_job_with_a_damaged_record_is_listed_as_failed_and_its_edits_can_be_taken() {
    let mut world = World::start().await;
    for prompt in ["say fine", "append notes.txt theirs"] {
        let start = ["jobs", "start", "--write", "--model", "scripted", prompt];
        let id = world.project.run(&start).await.success().stdout;
        world.get(&format!("/v1/jobs/{}?wait=50", id.trim())).await;
    }
    let id = world.items("/v1/jobs").await[0]["id"].take();
    world.server.terminate().await;
    damage(&session_directory(&world, &id).join("job.json"), "theirs");
    world.server.restart().await;

    let jobs = world.items("/v1/jobs").await;
    assert_eq!([&jobs[0]["state"], &jobs[1]["state"]], ["failed", "done"]);
    assert!(jobs[0]["failure"]["message"].as_str().unwrap().contains("damaged"), "{jobs:?}");
    let id = id.as_str().unwrap();
    assert!(!world.items(&format!("/v1/jobs/{id}/events")).await.is_empty());
    world.project.run(&["jobs", "apply", id]).await.success();
    assert_eq!(world.project.read("notes.txt"), "mine\ntheirs\n");
}

#[tokio::test]
async fn paging_through_a_long_log_reads_it_a_few_times_and_not_once_for_each_page() {
    let mut world = World::start().await;
    let line = format!("say {}", "x".repeat(500));
    let (mut client, id) = world.chat("one", json!({"model": "scripted"})).await;
    client.prompt(&id, &vec![line; 4000].join("\n")).await.unwrap();
    world.server.terminate().await;
    world.server.restart().await;
    let chat = json!({"session": "one", "id": id});
    let length = chat_directory(&world, &chat).join("events.log").metadata().unwrap().len();
    let bytes_read = || -> u64 {
        let counts = fs::read_to_string(format!("/proc/{}/io", world.server.pid())).unwrap();
        counts.split_whitespace().nth(1).unwrap().parse().unwrap()
    };

    let (start, mut cursor, mut events) = (bytes_read(), json!("0"), 0);
    while let Some(after) = cursor.as_str() {
        let mut page =
            world.get(&format!("{}?limit=100&cursor={after}", events_route(&chat))).await;
        for event in page["items"].as_array().unwrap() {
            events += 1;
            assert_eq!(event["params"]["_meta"]["remote-llm"]["event"], events);
        }
        cursor = page["next"].take();
    }

    let read = bytes_read() - start;
    assert!(events > 4000 && (length..4 * length).contains(&read), "{read} of {length} bytes");
}
