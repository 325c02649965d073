//! The admin's JSON API.

use remote_llm_protocol::Usage;
use remote_llm_tests::{AcpClient, Project, Reply, Server, eventually};
use serde_json::{Value, json};

async fn read(server: &Server, path: &str) -> Value {
    let (status, body) = server.admin_call("GET", &format!("/admin/v1/{path}"), Value::Null).await;
    assert_eq!(status, 200, "{body}");
    body
}

fn column(page: &Value, name: &str) -> Value {
    page["items"].as_array().unwrap().iter().map(|item| item[name].clone()).collect()
}

#[tokio::test]
async fn an_absent_field_takes_the_default_or_stays_and_null_clears_it() {
    let server = Server::start().await;
    let defaults =
        json!({"newUsers": {"tokenLimit": 500, "resetEvery": "12h", "pinnedModel": "gpt"}});
    server.admin_call("PATCH", "/admin/v1/settings", defaults).await;
    let (id, token) = server.create_user(json!({"name": "ci", "pinnedModel": null})).await;
    let terms = |user: Value| json!([user["tokenLimit"], user["resetEvery"], user["pinnedModel"]]);
    let path = format!("/admin/v1/users/{id}");
    for (change, expected) in [
        (json!({}), json!([500, "12h", null])),
        (json!({"pinnedModel": "claude"}), json!([500, "12h", "claude"])),
        (json!({"tokenLimit": null}), json!([null, "12h", "claude"])),
    ] {
        assert_eq!(terms(server.admin_call("PATCH", &path, change).await.1), expected);
    }
    let log = read(&server, "audit?only=changes&limit=2").await;
    assert_eq!(column(&log, "outcome"), json!(["limit: 500 → none", "pin: none → claude"]));

    for (disabled, status) in [(true, 401), (false, 200)] {
        server.admin_call("PATCH", &path, json!({"disabled": disabled})).await;
        assert_eq!(server.get(&token, "/v1/me").await.0, status);
    }
}

#[tokio::test]
async fn bad_input_is_a_problem_that_names_its_cause() {
    let server = Server::start().await;
    let user = format!("users/{}", server.create_user(json!({"name": "ci"})).await.0);
    for (method, path, body, status, cause) in [
        ("POST", "users", json!({"name": "CI"}), 409, "is taken"),
        ("POST", "users", json!({}), 400, "1 to 64"),
        ("POST", "users", json!({"name": "a", "token_limit": 1}), 400, "token_limit"),
        ("POST", "users", json!({"name": "a", "tokenLimit": -1}), 400, "tokenLimit"),
        ("POST", "users", json!({"name": "a", "tokenLimit": u64::MAX}), 400, "at most"),
        ("POST", "users", json!({"name": "a", "resetEvery": "0s"}), 400, "day, week, month"),
        ("POST", "users", json!({"name": "a", "resetEvery": "3M"}), 400, "minutes or months"),
        ("POST", "users", json!({"name": "a", "pinnedModel": "gtp/gpt-5.5"}), 400, "called gtp"),
        ("PATCH", &user, json!({"pinnedModel": "gtp/gpt-5.5"}), 400, "called gtp"),
        ("PATCH", "settings", json!({"newUsers": {"pinnedModel": "gtp"}}), 400, "called gtp"),
        ("POST", "users", json!({"name": "a".repeat(520 << 10)}), 413, "limit"),
        ("PATCH", "users/0000000000000000", json!({}), 404, "no such user"),
        ("PATCH", "settings", json!({"timeZone": "Mars/Olympus"}), 400, "time zone"),
        ("PATCH", "settings", json!({"allowedHosts": ["https://a.test"]}), 400, "not a host"),
        ("PATCH", "settings", json!({"cacheReadWeight": 2}), 400, "0 to 1"),
        ("PATCH", "settings", json!({"newUsers": {"limit": 2}}), 400, "limit"),
        ("PUT", "proxy", json!({"url": "ftp://a.test"}), 400, "socks5h"),
        ("PUT", "proxy", json!({}), 400, "url"),
        ("GET", "usage?from=2027-02-01&to=2027-01-01", Value::Null, 400, "in order"),
        ("PUT", "users", json!({}), 405, "method"),
    ] {
        let (actual, problem) = server.admin_call(method, &format!("/admin/v1/{path}"), body).await;
        let detail = problem["detail"].as_str().unwrap_or_default();
        assert!(actual == status && detail.contains(cause), "{method} {path}: {actual} {problem}");
    }
}

#[tokio::test]
async fn a_top_up_is_taken_back_in_part_or_whole() {
    let server = Server::start().await;
    let (id, token) = server.create_user(json!({"name": "ci", "tokenLimit": 100})).await;
    let path = format!("/admin/v1/users/{id}/top-up");
    server.admin_call("POST", &path, json!({"tokens": 50})).await;
    for (query, status, limit) in
        [("?tokens=51", 400, 150), ("?token=1", 400, 150), ("?tokens=20", 200, 130), ("", 200, 100)]
    {
        assert_eq!(
            server.admin_call("DELETE", &format!("{path}{query}"), Value::Null).await.0,
            status
        );
        assert_eq!(server.get(&token, "/v1/me").await.1["tokenLimit"], limit);
    }
    let log = read(&server, "audit?only=changes&limit=2").await;
    assert_eq!(column(&log, "outcome"), json!(["top-up: 30 → 0", "top-up: 50 → 30"]));

    for (limit, stopped_by) in [(Value::Null, Value::Null), (json!(0), json!("account"))] {
        server.admin_call("PATCH", "/admin/v1/settings", json!({"accountLimit": limit})).await;
        assert_eq!(read(&server, &format!("users/{id}")).await["stoppedBy"], stopped_by);
    }
}

#[tokio::test]
async fn the_audit_log_cuts_no_change_however_many_there_are() {
    let server = Server::start().await;
    for numbers in [0..500, 1..501] {
        let hosts = Vec::from_iter(numbers.map(|number| format!("host-{number}.test")));
        server.admin_call("PATCH", "/admin/v1/settings", json!({"allowedHosts": hosts})).await;
    }
    let outcomes = column(&read(&server, "audit?only=changes").await, "outcome");
    assert_eq!(outcomes[0], "added host-500.test, removed host-0.test");
    let all = outcomes.to_string();
    assert!((0..500).all(|number| all.contains(&format!("added host-{number}.test"))));
}

#[tokio::test]
async fn users_are_searched_and_paged_by_name() {
    let server = Server::start().await;
    for name in ["web-team", "Build-BOT", "review-bot", "audit-bot"] {
        server.create_user(json!({"name": name})).await;
    }
    let first = read(&server, "users?search=Bot&limit=2").await;
    let second =
        read(&server, &format!("users?search=Bot&cursor={}", first["next"].as_str().unwrap()))
            .await;
    assert_eq!(column(&first, "name"), json!(["audit-bot", "Build-BOT"]));
    assert_eq!((column(&second, "name"), &second["next"]), (json!(["review-bot"]), &Value::Null));
}

#[tokio::test]
async fn usage_is_split_priced_and_exported_as_text() {
    let server = Server::start().await;
    let price = json!({"input": 2, "cacheRead": 0.5, "cacheWrite": 0, "output": 10});
    let settings = json!({"prices": {"priced": price}, "cacheReadWeight": 0.5});
    server.admin_call("PATCH", "/admin/v1/settings", settings).await;
    let mut ids = Vec::new();
    for (name, model, output) in [
        ("=1+1", "gpt/priced", 3000),
        ("Ünï 名, \"x\"", "gpt/free", 2000),
        ("<script>", "gpt/free", 1000),
    ] {
        let (id, token) = server.create_user(json!({"name": name, "resetEvery": "3660d"})).await;
        let usage = Usage { input: 1000, cache_read: 4000, output, ..Usage::default() };
        server.provider.push(Reply::new().text("Done").usage(usage));
        Project::new(&server, &token).run(&["--model", model, "-p", "hi"]).await.success();
        let (_, own) = server.call(server.api, &token, "GET", "/v1/usage", Value::Null).await;
        assert_eq!(column(&own, "counted"), json!([3000 + output]));
        ids.push(id);
    }
    server.admin_call("DELETE", &format!("/admin/v1/users/{}", ids[2]), Value::Null).await;

    let days = "from=2020-01-01&to=2200-01-01";
    let account = read(&server, &format!("usage?{days}")).await;
    assert_eq!(
        json!([account["total"], account["unpriced"], account["cost"]]),
        json!([21_000, 13_000, 0.034])
    );
    let csv = read(&server, &format!("usage.csv?{days}")).await;
    let csv = csv
        .as_str()
        .unwrap()
        .replace("2020-01-01T00:00:00+00:00,2200-01-02T00:00:00+00:00", "SPAN");
    let expected = [
        "'=1+1,SPAN,priced,1,1000,4000,0,3000,8000,0,0.034000",
        "\"Ünï 名, \"\"x\"\"\",SPAN,free,1,1000,4000,0,2000,7000,0,",
        "<script> (deleted),SPAN,free,1,1000,4000,0,1000,6000,0,",
    ];
    assert_eq!(Vec::from_iter(csv.lines().skip(1)), expected);
}

#[tokio::test]
async fn every_model_of_a_built_in_agent_has_a_shipped_price() {
    let server = Server::start().await;
    let (overview, shipped) =
        (read(&server, "overview").await, read(&server, "shipped-prices").await);
    let agents = overview["nodes"][0]["agents"].as_array().unwrap().iter();
    let ids = Vec::from_iter(
        agents.filter_map(|agent| Some(agent["model"].as_str()?.split_once('/')?.1)),
    );
    assert!(ids.len() >= 10, "{ids:?}");
    // Codex and Claude call these for titles and summaries.
    for id in ids.into_iter().chain(["gpt-5.6-luna", "claude-haiku-4-5"]) {
        assert!(shipped["models"][id]["price"]["output"].as_f64() > Some(0.0), "{id}");
    }
}

#[tokio::test]
async fn a_users_export_has_every_call_however_short_the_period() {
    let (server, user) = super::team::start().await;
    server.change_user(user.as_str(), json!({"resetEvery": "1s"})).await;
    let csv = read(&server, &format!("users/{user}/usage.csv")).await;
    let calls = read(&server, &format!("ledger?user={user}&limit=1000")).await;
    assert_eq!(csv.as_str().unwrap().lines().count() - 1, calls["items"].as_array().unwrap().len());
}

#[tokio::test]
async fn a_running_session_is_stopped_and_then_deleted() {
    let server = Server::builder().scripted_agent().start().await;
    let (id, token) = server.create_user(json!({"name": "ci"})).await;
    let mut client = AcpClient::connect(&server, &token, "work").await;
    client.initialize().await;
    let chat = client.new_chat(json!({"model": "scripted"})).await;
    let turn = client.start_prompt(&chat, "say started\nwait").await;
    let listed = async |running: Value| {
        let matches =
            async || (column(&read(&server, "sessions").await, "running") == running).then_some(());
        eventually(&format!("the sessions to be {running}"), matches).await;
    };
    listed(json!([true])).await;

    let path = format!("/admin/v1/users/{id}/sessions/work");
    assert_eq!(server.admin_call("POST", &format!("{path}/stop"), Value::Null).await.0, 202);
    assert_eq!(client.response(turn).await.unwrap_err()["message"], "an admin stopped the session");
    listed(json!([false])).await;

    assert_eq!(server.admin_call("DELETE", &path, Value::Null).await.0, 202);
    assert_eq!(client.closed().await, Some(4404));
    listed(json!([])).await;
}
