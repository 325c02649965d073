use std::path::Path;

use remote_llm_tests::{Reply, eventually};
use serde_json::{Value, json};

use super::stack::{DOOR, Stack, client, in_own_network};
use super::{program, repository, start};

#[tokio::test]
async fn a_team_works_through_nginx_and_the_dashboard_shows_it() {
    if !in_own_network().await {
        return;
    }
    let mut stack = Stack::start(&[]).await;
    let (project, token) = stack.new_project("ann").await;
    let token = &*token;
    let settings =
        format!("--config.file={}/deploy/prometheus/prometheus.yml", repository().display());
    let arguments = [&*settings, "--storage.tsdb.path=.", "--log.level=error"];
    let _prometheus = start(program("prometheus", Path::new("/tmp/prometheus"), &arguments));

    // Ten chunks' worth, which nginx spreads over both gateways.
    for number in 0..80 {
        project.write(&format!("data/{number}"), remote_llm_protocol::random_hex::<250_000>());
    }
    stack.provider.push(
        Reply::new().tool_call("run_command", json!({"command": "cat data/* | wc -c > size"})),
    );
    stack.provider.push(Reply::new().text("Counted."));
    project.run(&["--model", "gpt", "-p", "Count."]).await.success();
    assert_eq!(project.read("size"), "40000000\n");
    let (_, chats) = stack.call("GET", "/api/v1/chats", token, Value::Null).await;
    assert_eq!(chats["items"][0]["title"], "Count.");

    for path in ["/metrics", "/api/metrics", "/api/%6detrics", "//metrics", "/v1/metrics"] {
        assert_eq!(stack.call("GET", path, token, Value::Null).await.0, 404, "{path}");
    }
    let guesser = client([127, 0, 0, 9]);
    let guess =
        async || guesser.get(format!("{DOOR}/admin/v1/users")).bearer_auth("wrong").send().await;
    eventually("a throttle", async || (guess().await.unwrap().status() == 429).then_some(())).await;
    assert_eq!(stack.call("GET", "/admin/v1/users", &stack.admin_token, Value::Null).await.0, 200);

    stack.provider.respond_with(|_| Some(Reply::new().text("Hello.")));
    let dashboard = include_str!("../../../deploy/grafana/dashboards/remote-llm.json");
    let dashboard: Value = serde_json::from_str(dashboard).unwrap();
    let queries =
        dashboard["panels"].as_array().unwrap().iter().map(|panel| &panel["targets"][0]["expr"]);
    let queries = queries.map(|query| query.as_str().unwrap().replace("$__rate_interval", "1m"));
    project.run(&["exec", "--", "curl", "-s", "http://refused.test"]).await.success();
    for query in queries.chain([r#"sum(up{job="remote-llm"}) == 4"#.to_owned()]) {
        eventually(&query, async || {
            if has_data(&stack, &query).await {
                return Some(());
            }
            project.run(&["--model", "gpt", "-p", "Hello."]).await.success();
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
            None
        })
        .await;
    }

    stack.kill(stack.gateways_with_users()[0]).await;
    assert_eq!(project.run(&["exec", "--", "cat", "size"]).await.success().stdout, "40000000\n");
}

async fn has_data(stack: &Stack, query: &str) -> bool {
    let request = stack.http.get("http://localhost:9090/api/v1/query").query(&[("query", query)]);
    let Ok(response) = request.send().await else { return false };
    let answer: Value = response.json().await.unwrap_or_default();
    let mut series = answer["data"]["result"].as_array().into_iter().flatten();
    series.any(|series| series["value"][1] != "NaN")
}
