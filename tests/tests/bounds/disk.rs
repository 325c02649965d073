use remote_llm_tests::{Project, Server, World, eventually, in_own_namespaces};
use serde_json::{Value, json};

use super::{MIB, bytes_of, names, shell};

const FILL: &str = "head -c 5M /dev/zero > ~/big";

async fn sizes(world: &World) -> Vec<u64> {
    let sessions = world.items("/v1/sessions").await;
    sessions.iter().map(|session| session["diskBytes"].as_u64().unwrap()).collect()
}

#[tokio::test]
async fn a_running_sessions_size_is_listed() {
    let world = World::start().await;
    let _running = world.play(&[&format!("run {FILL}"), "wait"]);
    eventually("the size", async || sizes(&world).await.pop().filter(|it| *it >= 5 * MIB)).await;
}

#[tokio::test]
async fn old_commands_output_is_dropped_and_they_do_not_run_again() {
    let world = World::with(Server::builder().variable("SESSION_DISK", "2M")).await;
    let exec = async |chat: &str| {
        let (mut client, chat) = world.chat("one", json!({"chat": chat})).await;
        let script = "echo ran >> ~/runs; head -c 2M /dev/zero";
        let ours = json!({"remote-llm": {"turn": chat, "exec": ["sh", "-c", script]}});
        let params = json!({"sessionId": chat, "prompt": [], "_meta": ours});
        let mut reply = client.request("session/prompt", params).await.unwrap();
        reply["_meta"]["remote-llm"]["end"].take()
    };
    for chat in ["a", "b", "c"] {
        let end = exec(chat).await;
        assert_eq!((&end["exitCode"], &end["failure"]), (&json!(0), &Value::Null));
    }

    let logs = || bytes_of(world.server.workspaces(), "events.log");
    eventually("only the last to be kept", async || (logs() < 3 * MIB).then_some(())).await;

    let end = exec("a").await;
    assert!(end["failure"]["message"].as_str().unwrap().contains("output has been removed"));
    assert_eq!(bytes_of(world.server.workspaces(), "runs"), 3 * "ran\n".len() as u64);
}

#[tokio::test]
async fn a_chats_log_counts_until_the_chat_is_deleted() {
    let world = World::with(Server::builder().variable("SESSION_DISK", "2M")).await;
    let (mut client, chat) = world.chat("one", json!({"model": "scripted"})).await;

    let ended = client.prompt(&chat, "big 3000000\nwait").await.unwrap_err();
    assert!(ended.to_string().contains("over its disk limit of 2 MiB"), "{}", ended["message"]);
    let other = client.new_chat(json!({"model": "scripted"})).await;
    let refused = client.prompt(&other, "say hello").await.unwrap_err();
    assert!(refused.to_string().contains("remote-llm chats delete"), "{refused}");

    client.request("session/delete", json!({"sessionId": chat})).await.unwrap();
    client.prompt(&other, "say hello").await.unwrap();
}

#[tokio::test]
async fn so_does_a_jobs() {
    let world = World::with(Server::builder().variable("SESSION_DISK", "2M")).await;
    shell(&world.project, "true").await.success();
    let from = world.items("/v1/sessions").await[0]["id"].clone();
    let job =
        json!({"id": "job", "from": from, "model": "scripted", "prompt": "big 3000000\nwait"});
    assert_eq!(world.call("POST", "/v1/jobs", job).await.0, 201);
    let failure = eventually("the job to fail", async || {
        Some(world.get("/v1/jobs/job").await["failure"].take()).filter(Value::is_object)
    });
    assert!(failure.await.to_string().contains("SESSION_DISK"));
}

#[tokio::test]
async fn a_user_over_the_disk_limit_can_only_delete_and_others_go_on() {
    let world = World::with(Server::builder().variable("USER_DISK", "8M")).await;
    let (first, second) = (&world.project, Project::new(&world.server, &world.token));
    shell(first, FILL).await.success();
    eventually("the size", async || sizes(&world).await.pop().filter(|it| *it >= 5 * MIB)).await;

    names(&shell(&second, &format!("{FILL}; sleep 600")).await.exits(125), "USER_DISK");

    names(&world.play(&["say hello"]).finish().await.exits(1), "USER_DISK");
    assert_ne!(shell(first, "echo more > ~/more").await.code, 0);
    let third = Project::new(&world.server, &world.token);
    names(&shell(&third, "true").await.exits(125), "USER_DISK");
    names(&third.run(&["jobs", "start", "--model", "scripted", "say hello"]).await, "USER_DISK");
    let bob = Project::new(&world.server, &world.server.add_user("bob").await);
    shell(&bob, FILL).await.success();

    shell(first, "rm ~/big").await.success();
    world.play(&["say hello"]).finish().await.success();
}

#[tokio::test]
async fn the_host_keeps_a_reserve_of_disk() {
    let small = ["--size", "33554432", "--tmpfs", "/tmp/small"];
    if !in_own_namespaces(&small).await {
        return;
    }
    let server = Server::builder().variable("WORKSPACES_DIR", "/tmp/small/workspaces");
    let world = World::with(server.variable("HOST_DISK_RESERVE", "20M")).await;

    let ended = shell(&world.project, "head -c 24M /dev/zero > ~/big; sleep 600").await;

    names(&ended.exits(125), "HOST_DISK_RESERVE");
    names(&world.play(&["say hello"]).finish().await.exits(1), "HOST_DISK_RESERVE");
    shell(&world.project, "rm ~/big").await.success();
    world.play(&["say hello"]).finish().await.success();
}
