//! What all sessions of one user may take together, and what the host keeps back.

use remote_llm_tests::{Project, Server, World, eventually, processes_with};
use serde_json::json;

use super::{names, shell};

async fn with(setting: &str, value: &str) -> World {
    World::with(Server::builder().variable(setting, value)).await
}

async fn bob(world: &World) -> Project {
    Project::new(&world.server, &world.server.add_user("bob").await)
}

/// Leaves `script` running, once it has printed a line.
async fn leave(project: &Project, script: &str) {
    let script = format!("{{ ({script}; sleep 600) 2>&1 & }} | head -n 1");
    assert_eq!(shell(project, &script).await.success().stdout, "ready\n");
}

/// Opens up to `count` inotify instances, says how many it got, and keeps them for `seconds`.
fn watchers(count: u32, say: &str, seconds: u32) -> String {
    let got = format!("sum(ctypes.CDLL(None).inotify_init() >= 0 for _ in range({count}))");
    format!("python3 -uc 'import ctypes, time; got = {got}; print({say}); time.sleep({seconds})'")
}

#[tokio::test]
async fn a_user_with_no_cap_has_the_servers_and_the_longest_idle_gives_way() {
    let world = with("USER_SESSIONS", "2").await;
    let mut chats = Vec::new();
    let marker = |session| format!("60{session}.{}", world.server.pid());
    for session in 0..3 {
        let (mut client, chat) =
            world.chat(&session.to_string(), json!({"model": "scripted"})).await;
        client.prompt(&chat, &format!("detach sleep {}", marker(session))).await.unwrap();
        chats.push((client, chat));
    }
    eventually("the first to rest", async || processes_with(&marker(0)).is_empty().then_some(()))
        .await;
    assert!(!processes_with(&marker(1)).is_empty());

    for (client, chat) in &mut chats[1..] {
        client.start_prompt(chat, "say started\nwait").await;
        client.wait_for_text("started").await;
    }
    names(&shell(&world.project, "true").await.exits(125), "cap of 2");
    shell(&bob(&world).await, "true").await.success();
}

#[tokio::test]
async fn a_users_memory_and_processes_are_counted_over_all_sessions() {
    let memory = |size| {
        format!(r#"perl -e '$| = 1; $a = "x"; $a x= {size} << 20; print "ready\n"; sleep 600'"#)
    };
    let processes = |count| format!("for n in $(seq {count}); do sleep 600 & done; echo ready");
    for (setting, value, small, large) in [
        ("USER_MEMORY", "60M", memory(25), memory(45)),
        ("USER_PROCESSES", "30", processes(10), processes(25)),
    ] {
        let world = with(setting, value).await;
        let (second, bob) = (Project::new(&world.server, &world.token), bob(&world).await);
        leave(&world.project, &format!("touch /tmp/mark; {small}")).await;
        leave(&bob, &format!("touch /tmp/mark; {large}")).await;

        names(&shell(&second, &format!("{large}; sleep 600")).await.exits(125), setting);

        for spared in [&world.project, &bob] {
            shell(spared, "test -e /tmp/mark").await.success();
        }
    }
}

#[tokio::test]
async fn inotify_is_shared_out_and_a_command_cannot_take_more() {
    let server = Server::builder().variable("USER_INOTIFY_WATCHES", 20);
    let world = World::with(server.variable("USER_INOTIFY_INSTANCES", 8)).await;
    let raise = "echo 99 > /proc/sys/user/max_inotify_instances";
    let count = watchers(10, "got", 0);
    let script = format!(
        "grep -E 'Cap(Prm|Eff|Amb)' /proc/self/status /proc/1/status | grep -vc 0000000000000000
         ({raise}) 2>/dev/null; {count}; unshare -Ur {count}; cat /proc/sys/user/max_inotify_watches"
    );
    assert_eq!(shell(&world.project, &script).await.success().stdout, "0\n4\n4\n10\n");

    let [second, third] = [(); 2].map(|()| Project::new(&world.server, &world.token));
    for project in [&world.project, &second] {
        leave(project, &watchers(3, r#""ready""#, 600)).await;
    }
    names(&shell(&third, &watchers(10, "got", 600)).await.exits(125), "USER_INOTIFY_INSTANCES");
    assert_eq!(shell(&bob(&world).await, &count).await.success().stdout, "4\n");
}

#[tokio::test]
async fn many_busy_threads_get_a_lower_priority_and_new_commands_do_not() {
    let world = World::start().await;
    // Each loop ends as soon as its own priority has been lowered, which takes about a second.
    let spin = "perl -le 'sub by { getpriority(0, 0) - $ARGV[0] }
                1 until by or time > $^T + 20; print by' $usual";
    let script = format!("usual=$(nice); echo $usual; for n in 1 2 3 4; do {spin} & done; wait");

    let output = shell(&world.project, &script).await.success().stdout;

    let (usual, lowered) = output.split_once('\n').unwrap();
    assert!(lowered.lines().count() == 4 && lowered.lines().all(|by| by != "0"), "{output}");
    assert_eq!(shell(&world.project, "nice").await.success().stdout.trim(), usual);
}

#[tokio::test]
async fn a_host_that_is_short_of_memory_refuses_a_turn() {
    let world = with("HOST_MEMORY_RESERVE", "1000T").await;
    let refused = shell(&world.project, "true").await.exits(125);
    names(&refused, "the server takes no new work");
    names(&refused, "HOST_MEMORY_RESERVE");
}

#[tokio::test]
async fn a_sandbox_has_only_a_part_of_the_hosts_terminals_and_namespaces() {
    const LIMIT: &str = "/proc/sys/user/max_user_namespaces";
    let world = World::start().await;
    let number = |text: String| text.trim().parse::<u64>().unwrap();
    let inside = shell(&world.project, &format!("cat {LIMIT}")).await.success().stdout;
    assert_eq!(number(inside), number(std::fs::read_to_string(LIMIT).unwrap()).div_ceil(32));

    let open = "python3 -c 'import os, time; [os.openpty() for _ in range(129)]; time.sleep(600)'";
    names(&shell(&world.project, open).await.exits(125), "128 pseudo-terminals");
}
