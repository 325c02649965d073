use remote_llm_tests::{ADMIN_TOKEN, Project, Reply, Server, World};
use serde_json::{Value, json};

use super::{PICTURES, finish, link_of, phone, runs_with_gpt};

#[tokio::test]
async fn a_reload_a_lost_link_a_second_tab_and_a_restart_lose_and_double_nothing() {
    let mut world = World::start().await;
    world.play(&["say Hello."]).finish().await.success();
    let copy = world.copy();

    let mut script =
        phone("page-once.js", &world.project, &[("COPY", copy.to_str().unwrap())]).await;
    for step in ["reload", "lost link", "second tab", "queue"] {
        script.wait_for(&format!("done: {step}")).await;
    }
    script.wait_for("paused at restart").await;
    world.server.restart().await;
    script.send("\n").await;
    finish(script, &["restart"]).await;

    world.project.run(&["exec", "true"]).await.success();
    let ran = "reloaded\nunheard\nunanswered\nallowed\nqueued\nresumed\nrestarted\n";
    assert_eq!(world.project.read("ran"), ran);
}

#[tokio::test]
async fn no_other_user_origin_or_agents_text_reaches_into_the_page() {
    let world = World::start().await;
    let text = "say <img src=x onerror=alert(1)> <script>alert(2)</script> \
        [a script](javascript:alert(3)) ![a picture](http://127.0.0.1:9/p.png) The end.";
    let name = "<img src=x onerror=alert(4)>.html";
    let steps = [text, &format!("run echo '<script>alert(5)</script>' > '{name}'")];
    world.play(&steps).finish().await.success();
    let other = Project::new(&world.server, &world.server.add_user("bob").await);

    let (bobs, second) = (link_of(&other).await, link_of(&world.project).await);
    let admin = world.server.url_of(world.server.admin);
    let variables = [
        ("BOBS_LINK", &*bobs),
        ("SECOND_LINK", &second),
        ("ADMIN_URL", &admin),
        ("ADMIN_TOKEN", ADMIN_TOKEN),
        ("USER_ID", &world.user),
    ];
    let script = phone("page-guards.js", &world.project, &variables).await;
    finish(script, &["inert text", "other user", "other origin", "sign-out", "revocation"]).await;

    assert!(!world.copy().join("intruder").exists());
}

#[tokio::test]
async fn a_new_chat_takes_a_plan_and_a_message_and_cannot_approve_a_local_command() {
    let server = Server::start().await;
    let project = Project::new(&server, &server.add_user("ann").await);
    project.write("notes.txt", "mine\n");
    project.run(&["exec", "true"]).await.success();
    let plans = |plan: &str| Reply::new().tool_call("present_plan", json!({ "plan": plan }));
    let local = json!({"command": "touch ran-at-home"});
    for reply in [
        plans("## Plan\n\n1. Rewrite everything."),
        plans("## Plan\n\n1. Make one file.\n2. Check it."),
        runs_with_gpt("until [ -e go ]; do sleep 0.05; done; rm go; echo planned > made"),
        Reply::new().text("It is made."),
        Reply::new().tool_call("run_on_user_machine", local),
    ] {
        server.provider.push(reply);
    }
    let copy = server.copies().remove(0);

    let variables = [("COPY", copy.to_str().unwrap()), ("PICTURES", PICTURES)];
    finish(phone("page-plan.js", &project, &variables).await, &["plan", "steering", "local"]).await;

    let last = server.provider.requests().pop().unwrap();
    assert!(last.mentions("Do less."));
    assert_eq!(last.body.to_string().matches("Mind the tests.").count(), 1);
    project.run(&["exec", "true"]).await.success();
    assert_eq!(project.read("made"), "planned\n");
    assert!(!project.exists("ran-at-home"));
}

#[tokio::test]
async fn jobs_usage_tokens_and_notifications() {
    let world = World::start().await;
    world.change_user(json!({"tokenLimit": 2_000_000, "costLimit": 50})).await;
    world.server.provider.push(Reply::new().text("Hello."));
    world.project.run(&["--model", "gpt", "-p", "Say hello"]).await.success();

    let admin = world.server.url_of(world.server.admin);
    let variables = [("ADMIN_URL", &*admin), ("ADMIN_TOKEN", ADMIN_TOKEN), ("PICTURES", PICTURES)];
    let script = phone("page-account.js", &world.project, &variables).await;
    finish(script, &["job", "tokens", "channels", "notifications"]).await;

    let [job] = world.items("/v1/jobs").await.try_into().unwrap();
    world.project.run(&["jobs", "apply", job["id"].as_str().unwrap()]).await.success();
    assert_eq!(world.project.read("notes.txt"), "mine\nfirst\nsecond\n");
}

/// With `PAGE_OPENINGS=7` and `--nocapture`, this is the benchmark.
#[tokio::test]
async fn a_chat_of_5000_messages_opens_at_its_end_and_scrolls_back() {
    let world = World::start().await;
    let (mut client, chat) = world.chat("long", json!({"model": "scripted"})).await;
    for number in 1..=100 {
        client.prompt(&chat, &turn_of_50_messages(number)).await.unwrap();
        client.frames.clear();
    }
    drop(client);

    let openings = std::env::var("PAGE_OPENINGS").unwrap_or("1".into());
    let direct = Project::new(&world.server, &world.token);
    let script = phone("page-long.js", &direct, &[("OPENINGS", &openings)]).await;
    print!("{}", script.finish().await.success().stdout);
}

/// The prompt, 25 answers that come in six chunks each, and 24 commands.
fn turn_of_50_messages(number: usize) -> String {
    let answer = "The **subtotal** in `src/cart.ts:4` ignores quantities, so two teas cost as much as \
        one.\n\n```ts\nconst total = items.reduce((sum, item) => sum + item.price, 0);\n```\n\n";
    let text = |text: &str| json!({"type": "text", "text": text});
    let say = |it: &str| json!({"sessionUpdate": "agent_message_chunk", "content": text(it)});
    let mut updates: Vec<Value> = Vec::new();
    for id in (0..24).map(|id| id.to_string()) {
        updates.extend(answer.as_bytes().chunks(28).map(|it| say(str::from_utf8(it).unwrap())));
        let content = json!([{"type": "content", "content": text(&"ok\n".repeat(20))}]);
        updates.extend([
            json!({"sessionUpdate": "tool_call", "toolCallId": id, "title": "npm test", "kind": "execute"}),
            json!({"sessionUpdate": "tool_call_update", "toolCallId": id, "status": "completed", "content": content}),
        ]);
    }
    updates.push(say(&format!("End of turn {number}.")));
    updates.iter().map(|update| format!("update {update}\n")).collect()
}
