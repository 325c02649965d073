//! What the page asks of the gateway, without a browser.

use remote_llm_tests::World;
use serde_json::{Value, json};

use super::link_of;

#[tokio::test]
async fn the_link_is_shown_as_a_qr_code_and_holds_no_token() {
    let world = World::start().await;

    let printed = world.project.run(&["browser"]).await.success().stdout;

    let picture: Vec<_> = printed.lines().take_while(|line| line.starts_with('█')).collect();
    assert!(picture.len() > 15 && picture.iter().any(|line| line.contains('▀')), "{printed}");
    assert!(printed.contains("/app/#/link/") && !printed.contains("rllm_"), "{printed}");
}

#[tokio::test]
async fn the_cookie_opens_only_the_pages_routes_and_makes_no_further_link() {
    let world = World::start().await;
    world.play(&["say Hello."]).finish().await.success();
    let [chat] = world.items("/v1/chats").await.try_into().unwrap();
    let (session, chat) = (chat["session"].as_str().unwrap(), chat["id"].as_str().unwrap());
    let (link, origin) = (link_of(&world.project).await, world.server.url());
    let ask = |method: &str, path: &str| {
        let request =
            world.server.http().request(method.parse().unwrap(), format!("{origin}{path}"));
        request.header("origin", &origin)
    };
    let followed = json!({"code": link.rsplit('/').next().unwrap(), "confirmed": true});
    let answer = ask("POST", "/app/sign-in/link").json(&followed).send().await.unwrap();
    let (cookie, rules) = answer.headers()["set-cookie"].to_str().unwrap().split_once(';').unwrap();
    assert!(rules.contains("HttpOnly") && rules.contains("SameSite=Strict"), "{rules}");

    for (method, path, status) in [
        ("GET", format!("/app/v1/sessions/{session}/details"), 200),
        ("GET", format!("/v1/sessions/{session}/details"), 401),
        ("POST", format!("/app/v1/sessions/{session}/chats/{chat}/local"), 404),
        ("POST", format!("/app/v1/sessions/{session}/offer"), 404),
        ("GET", format!("/app/ws/{session}/link"), 404),
        ("GET", format!("/app/ws/{session}%2Flink"), 404),
        ("GET", "/app/v1/personal".into(), 404),
    ] {
        let answer = ask(method, &path).header("cookie", cookie).send().await.unwrap();
        assert_eq!(answer.status(), status, "{method} {path}");
    }
    let (server, token) = (&world.server, cookie.split_once('=').unwrap().1);
    let path = "/v1/sign-in/browser-link";
    assert_eq!(server.call(server.gateway, token, "POST", path, Value::Null).await.0, 400);
}

#[tokio::test]
async fn a_jobs_prompt_that_is_sent_again_runs_once() {
    let world = World::start().await;
    world.play(&["say Hello."]).finish().await.success();
    let from = world.items("/v1/sessions").await.remove(0)["id"].take();
    let job = json!({"id": "job", "from": from, "model": "scripted", "prompt": "say One."});
    assert_eq!(world.call("POST", "/v1/jobs", job).await.0, 201);

    for _ in 0..2 {
        world.get("/v1/jobs/job?wait=50").await;
        for _ in 0..2 {
            let again = json!({"prompt": "recall", "turn": "second"});
            assert_eq!(world.call("POST", "/v1/jobs/job/resume", again).await.0, 200);
        }
    }

    assert_eq!(world.get("/v1/jobs/job?wait=50").await["state"], "done");
    let events = world.items("/v1/jobs/job/events").await;
    let starts = events.iter().filter(|it| it["params"]["update"]["kind"] == "turnStarted");
    assert_eq!(starts.count(), 2);
}
