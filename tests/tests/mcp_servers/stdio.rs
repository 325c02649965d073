use remote_llm_tests::{MockProvider, Output, Reply, Server};
use serde_json::{Value, json};

use super::{SECRET, Setting, command};

fn fixture(label: &str, tools: &[&str]) -> Value {
    json!({
        "command": "/usr/bin/python3",
        "args": ([&["{dir}/tools/fixture.py", "stdio"], tools].concat()),
        "env": {"LABEL": label, "API_TOKEN": "${DOCS_TOKEN}"},
        "mounts": ["{dir}/tools"],
    })
}

#[tokio::test]
async fn alike_tools_stay_apart_and_a_bad_server_leaves_the_rest_working() {
    let long = [1, 2].map(|end| format!("{}{end}", "x".repeat(89)));
    let tools = ["docs.find", "docs_find", "search", &long[0], &long[1]];
    let servers = json!({
        "a": fixture("a", &tools),
        "b": fixture("b", &["search", "odd"]),
        "absent": {"command": "no-such-program"},
        "broken": {"command": "/bin/sh", "args": ["-c", "echo bad key ${DOCS_TOKEN} >&2"]},
    });
    let setting = Setting::new(Server::builder(), servers).await;
    setting.server.provider.respond_with(|request| {
        let offered = request.tools.iter().filter(|name| name.contains("--"));
        let calls = offered.fold(Reply::new(), |reply, name| reply.tool_call(name, json!({})));
        Some(if request.tool_results().is_empty() { calls } else { Reply::new().text("Done.") })
    });

    let output = setting.project.run(&["--model", "gpt", "-p", "Go"]).await.success();

    let request = setting.server.provider.requests().pop().unwrap();
    let mut results = request.tool_results();
    results.sort();
    assert_eq!(results[..5], tools.map(|tool| format!("a ran {tool}")));
    assert_eq!(results[5..], ["b ran search"]);
    for notice in ["\"absent\" did not start", "\"broken\" did not start: bad key [secret]"] {
        assert!(output.stderr.contains(notice), "{}", output.stderr);
    }
    assert!(output.stdout.contains("without a tool") && output.stdout.contains("b--odd"));
    assert!(!setting.server.log().contains(SECRET));
}

#[tokio::test]
async fn a_server_has_a_home_and_secrets_that_the_agents_commands_do_not() {
    let setting = Setting::new(Server::builder(), json!({"a": fixture("a", &["run"])})).await;
    setting.project.write("notes.txt", "from the user\n");
    let inside =
        "pwd; cat /project/notes.txt; echo $API_TOKEN | tee ~/saved; echo x > /project/made";
    let look = "cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline | tr '\\0' '\\n'; cat ~/saved";

    let calls = [("a--run", command(inside)), ("run_command", command(look))];
    let (results, _) = setting.call(&[], &calls).await;

    assert_eq!(results[0], "/sandbox/home\nfrom the user\n[secret]");
    assert!(results[1].contains("HOME=") && results[1].contains("saved: No such file"));
    assert!(!results[1].contains(SECRET));
    assert_eq!(setting.project.read("made"), "x\n");

    let calls = [("a--run", command("wc -c < ~/saved; touch /project/more"))];
    let (results, _) = setting.call(&["--mode", "read-only"], &calls).await;
    assert!(results[0].starts_with("17\n") && results[0].contains("Read-only"), "{results:?}");
}

#[tokio::test]
async fn a_server_reaches_only_its_own_hosts() {
    let [listed, other] = [MockProvider::start().await, MockProvider::start().await];
    let mut entry = fixture("a", &["run"]);
    entry["allowedHosts"] = json!([listed.url().trim_start_matches("http://")]);
    let setting = Setting::new(Server::builder(), json!({ "a": entry })).await;
    let fetch = |host: &MockProvider| {
        let url = host.url();
        command(&format!("curl -s --noproxy '' -o /dev/null -w '%{{http_code}}' {url}/nothing"))
    };

    let calls =
        [("a--run", fetch(&listed)), ("a--run", fetch(&other)), ("run_command", fetch(&listed))];
    let (results, _) = setting.call(&[], &calls).await;

    assert_eq!(results, ["404", "403", "403\n[exit status 0]"]);
}

#[tokio::test]
async fn a_server_that_ended_is_started_again_and_a_call_needs_consent_in_ask_mode() {
    let servers = json!({"a": fixture("a", &["quit", "search"])});
    let setting = Setting::new(Server::builder(), servers).await;

    let (results, _) = setting.call(&[], &[("a--quit", json!({})), ("a--search", json!({}))]).await;
    assert!(results[0].starts_with("error: the MCP server \"a\" failed"), "{results:?}");
    assert_eq!(results[1], "a ran search");

    let (results, _) = setting.call(&["--mode", "ask"], &[("a--search", json!({}))]).await;
    assert_eq!(results, ["error: consent for this call was not given"]);
}

#[tokio::test]
async fn doctor_tries_each_server_and_shows_no_secret() {
    let servers = json!({
        "sound": fixture("a", &["search", "odd"]),
        "absent": {"command": "no-such-program"},
        "broken": {
            "command": "/bin/sh",
            "args": ["-c", "echo bad key $API_TOKEN >&2"],
            "env": {"API_TOKEN": "${DOCS_TOKEN}"},
        },
    });
    let setting = Setting::new(Server::builder(), servers).await;

    let report = Output::of(setting.server.command(&["doctor"])).await.exits(1).stdout;

    for (name, status, detail) in [
        ("mcp sound", "ok", "tools: 2"),
        ("mcp absent", "fault", "no-such-program"),
        ("mcp broken", "fault", "bad key [secret]"),
    ] {
        let line = report.lines().find(|line| line.contains(name)).expect(&report);
        assert!(line.starts_with(status) && line.contains(detail), "{report}");
    }
}
