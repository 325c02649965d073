use axum::Json;
use axum::http::StatusCode;
use futures_util::future::join_all;
use remote_llm_protocol::Usage;
use remote_llm_tests::{AcpClient, Reply, Server, World, within};
use serde_json::{Value, json};

use super::admin;

/// A thousand tokens of output cost ten cents.
async fn set_price(server: &Server, model: &str) {
    let price = json!({"input": 0, "cacheRead": 0, "cacheWrite": 0, "output": 100});
    admin(server, "PATCH", "settings", json!({"prices": {model: price}})).await;
}

fn costing_cents(cents: u64) -> Reply {
    Reply::new().text("ok").usage(Usage { input: 1, output: 100 * cents, ..Usage::default() })
}

/// Ann's world, with her in the group `web`.
async fn with_group(mut fields: Value) -> (World, String) {
    let world = World::start().await;
    set_price(&world.server, "gpt-5.5").await;
    fields["name"] = "web".into();
    let group = admin(&world.server, "POST", "groups", fields).await;
    world.change_user(json!({"groups": [group["id"]]})).await;
    (world, group["id"].as_str().unwrap().to_owned())
}

/// Both gateways call the first one's mock provider.
pub async fn fifty_calls_overshoot_a_groups_budget_by_at_most_one(first: &Server, second: &Server) {
    set_price(first, "gpt-5.5").await;
    let group = admin(second, "POST", "groups", json!({"name": "web", "costLimit": 0.25})).await;
    first.provider.respond_with(|_| Some(costing_cents(10)));
    let mut chats = Vec::new();
    for member in 0..5 {
        let (_, token) =
            first.create_user(json!({"name": format!("u{member}"), "groups": [group["id"]]})).await;
        for number in 0..10 {
            let mut client =
                AcpClient::connect([first, second][member % 2], &token, &format!("s{number}"))
                    .await;
            let chat = client.new_chat(json!({"model": "gpt/gpt-5.5"})).await;
            chats.push((client, chat));
        }
    }
    let answers = join_all(chats.iter_mut().map(|(client, chat)| client.prompt(chat, "hi"))).await;

    assert_eq!((first.copies().len(), second.copies().len()), (30, 20));
    let refused = answers.iter().filter_map(|answer| answer.as_ref().err());
    assert_eq!(refused.filter(|it| it["data"]["failure"]["kind"] == "limitSpent").count(), 47);
    assert_eq!(first.provider.served().output, 3000);
    assert_eq!(admin(second, "GET", "groups", Value::Null).await["items"][0]["costUsed"], 0.3);
}

#[tokio::test]
async fn fifty_calls_on_sqlite() {
    let first = Server::start().await;
    let second = Server::builder()
        .variable("DATA_FILE", first.directory().join("data/store.db").display())
        .variable("OPENAI_BASE_URL", first.provider.url() + "/v1");
    fifty_calls_overshoot_a_groups_budget_by_at_most_one(&first, &second.start().await).await;
}

#[tokio::test]
async fn a_budget_warns_moves_new_chats_to_the_cheaper_model_and_stops() {
    let (World { server, project, .. }, group) = &with_group(json!({"costLimit": 1})).await;
    let (hook, mut alerts) = webhook().await;
    admin(
        server,
        "PATCH",
        "settings",
        json!({"webhook": hook, "cheaperModel": "gpt/gpt-5.4-mini"}),
    )
    .await;

    server.provider.push(costing_cents(85));
    let near = project.run(&["--model", "gpt/gpt-5.5", "-p", "hi"]).await.success();
    assert!(
        near.stderr.contains("85% of the budget of $1.00 of your group web is used"),
        "{near:?}"
    );
    let alert = within("an alert", alerts.recv()).await.unwrap();
    assert_eq!(
        json!([alert["event"], alert["scopeId"], alert["costUsed"]]),
        json!(["budget.near", group, 0.85])
    );

    set_price(server, "gpt-5.4-mini").await;
    server.provider.push(costing_cents(20));
    let cheaper = project.run(&["-p", "hi"]).await.success();
    assert!(cheaper.stderr.contains("this chat starts on gpt/gpt-5.4-mini"), "{cheaper:?}");
    assert_eq!(server.provider.requests().last().unwrap().model, "gpt-5.4-mini");
    assert_eq!(within("an alert", alerts.recv()).await.unwrap()["event"], "budget.spent");

    let stopped = project.run(&["--model", "gpt/gpt-5.5", "-p", "hi"]).await;
    assert!(
        stopped.code != 0 && stopped.stderr.contains("of your group web is spent"),
        "{stopped:?}"
    );
    for (part, name) in [("groups", "web"), ("projects", "project")] {
        let usage = admin(server, "GET", &format!("usage/{part}"), Value::Null).await;
        assert_eq!(
            json!([usage["items"][0]["name"], usage["items"][0]["cost"]]),
            json!([name, 1.05])
        );
    }
    let csv = admin(server, "GET", "usage.csv?by=group", Value::Null).await;
    assert!(csv.as_str().unwrap().ends_with(",1.050000\r\n"), "{csv}");
}

#[tokio::test]
async fn a_members_own_budget_comes_from_the_group_and_can_be_topped_up() {
    let (world, _) = with_group(json!({"memberDefaults": {"costLimit": 0.1}})).await;
    let World { server, project, user, .. } = &world;
    server.provider.respond_with(|_| Some(costing_cents(10)));
    let job = project.run(&["jobs", "start", "--model", "gpt/gpt-5.5", "hi"]).await.success();
    project.run(&["jobs", "wait", job.stdout.trim()]).await.success();
    assert_eq!(
        admin(server, "GET", "usage/projects", Value::Null).await["items"][0]["name"],
        "project"
    );
    let prompt = async |model| project.run(&["--model", model, "-p", "hi"]).await;
    assert!(prompt("gpt/gpt-5.5").await.stderr.contains("your budget of $0.10 is spent"));

    admin(server, "POST", &format!("users/{user}/top-up"), json!({"cost": 0.2})).await;
    let me = world.get("/v1/me").await;
    assert_eq!(json!([me["costLimit"], me["costUsed"], me["tokenLimit"]]), json!([0.3, 0.1, null]));
    assert!(prompt("gpt/in-house").await.stderr.contains("in-house has no price"));
    prompt("gpt/gpt-5.5").await.success();
    assert_eq!(server.provider.requests().len(), 2);
}

#[tokio::test]
async fn a_groups_list_decides_which_models_are_offered_and_run() {
    let (world, _) = with_group(json!({"models": ["gpt/gpt-5.4-mini", "echo"]})).await;
    let models = world.items("/v1/models").await;
    assert_eq!(Vec::from_iter(models.iter().map(|it| &it["model"])), ["gpt/gpt-5.4-mini", "echo"]);
    let refused = world.project.run(&["--model", "gpt/gpt-5.5", "-p", "hi"]).await;
    assert!(refused.stderr.contains("your groups do not allow gpt/gpt-5.5"), "{refused:?}");
    world.server.provider.push(costing_cents(1));
    world.project.run(&["--model", "gpt", "-p", "hi"]).await.success();
    assert_eq!(world.server.provider.requests()[0].model, "gpt-5.4-mini");
}

async fn webhook() -> (String, tokio::sync::mpsc::UnboundedReceiver<Value>) {
    let (sender, alerts) = tokio::sync::mpsc::unbounded_channel();
    let take = async move |Json(alert): Json<Value>| {
        sender.send(alert).map_or(StatusCode::GONE, |()| StatusCode::OK)
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/hook", listener.local_addr().unwrap());
    tokio::spawn(
        axum::serve(listener, axum::Router::new().route("/hook", axum::routing::post(take)))
            .into_future(),
    );
    (url, alerts)
}
