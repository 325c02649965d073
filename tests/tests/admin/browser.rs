//! The pages in headless Chromium. The browser's side of each scenario is in `tests/node/admin-*.js`.
//! They leave pictures in `target/tmp/admin`.

use std::path::Path;
use std::process::Stdio;

use remote_llm_protocol::Usage;
use remote_llm_tests::{
    ADMIN_TOKEN, AcpClient, Hold, Item, Project, Proxy, ProxyKind, Reply, Running, Server,
    ServerBuilder, World, eventually, node_script,
};
use serde_json::{Value, json};

#[tokio::test]
async fn from_a_fresh_server_to_a_refused_and_a_revoked_client() {
    first_day(&Server::start().await).await;
}

#[tokio::test]
async fn the_same_with_three_processes_on_one_data_file() {
    let mut server = Server::start().await;
    let _services = start_apart(&mut server).await;
    first_day(&server).await;
}

#[tokio::test]
async fn forms_keep_what_was_typed_and_names_stay_text() {
    let server = Server::start().await;
    let proxy = Proxy::start(ProxyKind::Http, "ops", "made-up-password").await;
    let browser = browser(&server, "admin-forms.js", &[&proxy.url()]);
    browser.wait_for("users done").await;
    finish(browser).await;
    assert_eq!(proxy.targets().len(), 1, "only the test with the right password gets through");
}

#[tokio::test]
async fn each_form_acts_once_on_two_processes_with_and_without_scripts() {
    let server = Server::start().await;
    let mut command = server.command(&["--services", "admin"]);
    command.env("ADMIN_ADDR", "127.0.0.1:0");
    let second = Running::start(command, Stdio::null());
    let address = eventually("the second admin", async || {
        let log = second.stderr();
        let (line, _) = log.split_once("service=admin address=")?.1.split_once('\n')?;
        line.split(' ').next()?.parse().ok()
    });
    let browser = browser(&server, "admin-once.js", &[&server.url_of(address.await)]);
    for round in 1..=4 {
        browser.wait_for(&format!("round {round}")).await;
    }
    finish(browser).await;
}

#[tokio::test]
async fn no_typing_and_no_newer_value_is_lost() {
    for scripts in ["scripts", "none"] {
        let server = Server::start().await;
        let browser = browser(&server, "admin-typing.js", &[scripts]);
        browser.wait_for("older tab done").await;
        finish(browser).await;
    }
}

#[tokio::test]
async fn doubts_are_questions_and_mistakes_can_be_taken_back() {
    let server = Server::start().await;
    let browser = browser(&server, "admin-doubts.js", &[]);
    browser.wait_for("user done").await;
    finish(browser).await;
}

#[tokio::test]
async fn a_group_a_viewer_and_the_records_are_set_up_on_the_pages() {
    let server = Server::start().await;
    let browser = browser(&server, "admin-groups.js", &[]);
    browser.wait_for("group done").await;
    browser.wait_for("user done").await;
    finish(browser).await;
}

#[tokio::test]
async fn lists_keep_their_place_and_links_lead_somewhere() {
    let (server, user) = super::team::start().await;
    super::team::add_sessions_with_long_names(&server, &user).await;
    let browser = browser(&server, "admin-lists.js", &[user.as_str()]);
    browser.wait_for("sessions done").await;
    finish(browser).await;
}

#[tokio::test]
async fn shipped_prices_apply_until_the_admin_sets_one() {
    let server = Server::start().await;
    let usage = Usage { input: 300_000, output: 100_000, ..Usage::default() };
    server.provider.push(Reply::new().text("Done").usage(usage));
    let project = Project::new(&server, &server.add_user("ci").await);
    project.run(&["--model", "gpt/openai.gpt-5.5", "-p", "hi"]).await.success();
    finish(browser(&server, "admin-prices.js", &[])).await;
}

#[tokio::test]
async fn the_overview_of_a_separate_admin_runs_the_live_check() {
    let others = ["ANTHROPIC_API_KEY", "XAI_API_KEY"].into_iter();
    let mut server = others
        .fold(Server::builder(), ServerBuilder::without)
        .variable("CODEX_COMMAND", "/absent")
        .start()
        .await;
    let _services = start_apart(&mut server).await;
    let (hold, read) = (Hold::new(), json!({"command": "cat word.txt"}));
    let first = Reply::new().hold(&hold).tool_call("run_command", read);
    server.provider.respond_with(move |request| match request.items.last() {
        Some(Item::ToolResult { output, .. }) => Some(Reply::new().text(output)),
        _ if request.tools.is_empty() => Some(Reply::new().text("OK")),
        _ => Some(first.clone()),
    });
    let mut browser = browser(&server, "admin-live.js", &[]);
    pause(&browser, "started").await;
    hold.release();
    browser.send("\n").await;

    pause(&browser, "passed").await;
    server.provider.respond_with(|_| Some(Reply::error(401, "<b>No such key</b>")));
    browser.send("\n").await;
    finish(browser).await;
    let (_, checks) = server.admin_call("GET", "/admin/v1/live-checks", Value::Null).await;
    assert_eq!(checks["items"][0]["checks"][0]["status"], "fault");
    for (node, status) in [(&json!("absent"), 404), (&checks["items"][0]["node"], 202)] {
        let asked = server.admin_call("POST", "/admin/v1/live-checks", json!({ "node": node }));
        assert_eq!(asked.await.0, status);
    }
}

#[tokio::test]
async fn the_pages_show_a_running_turns_disk_and_what_a_script_denied() {
    let world = World::start().await;
    let mut browser = browser(&world.server, "admin-turns.js", &[]);
    let _turn = world.play(&["run fallocate -l 400MB ~/large", "wait"]);
    let other = Project::new(&world.server, &world.server.add_user("bob").await);
    other.run(&["--model", "scripted", "--mode", "ask", "-p", "ask Edit"]).await;
    eventually("the size", async || {
        let (_, page) =
            world.server.admin_call("GET", "/admin/v1/sessions?sort=disk", Value::Null).await;
        (page["items"][0]["diskBytes"].as_u64()? >= 400_000_000).then_some(())
    })
    .await;
    pause(&browser, "written").await;
    browser.send("\n").await;
    finish(browser).await;
}

#[tokio::test]
async fn every_page_passes_axe_and_fits_light_and_dark_wide_and_narrow() {
    let (server, user) = super::team::start().await;
    let browser = browser(&server, "admin-looks.js", &[user.as_str()]);
    // Each look gets a deadline of its own.
    for look in ["light-wide", "dark-wide", "light-narrow", "dark-narrow"] {
        browser.wait_for(look).await;
    }
    finish(browser).await;
}

async fn start_apart(server: &mut Server) -> [Running; 3] {
    server.terminate().await;
    let services = ["gateway", "admin", "api"]
        .map(|service| Running::start(server.command(&["--services", service]), Stdio::null()));
    for service in &services {
        service.wait_for("listening").await;
    }
    services
}

async fn first_day(server: &Server) {
    let mut browser = browser(server, "admin-first-day.js", &[]);
    let login = pause(&browser, "created").await;
    let words: Vec<_> = login.split(' ').collect();
    let (project, token) = (Project::offline(), words[4]);
    project.run(&words[1..]).await.success();
    let usage = Usage { input: 1200, cache_read: 3000, output: 800, ..Usage::default() };
    server.provider.push(Reply::new().text("Hello there").usage(usage));
    assert!(
        project.run(&["--model", "gpt", "-p", "hi"]).await.success().stdout.contains("Hello there")
    );
    let (_, chats) = server.call(server.api, token, "GET", "/v1/chats", Value::Null).await;
    assert_eq!(chats["items"][0]["title"], "hi");
    browser.send("\n").await;

    pause(&browser, "limited").await;
    project.run(&["--model", "gpt", "-p", "more"]).await.exits(4);
    let mut socket = AcpClient::connect(server, token, "open").await;
    socket.initialize().await;
    browser.send("\n").await;

    let new_token = pause(&browser, "rotated").await;
    assert_eq!(socket.closed().await, Some(4401));
    for (token, status) in [(token, 401), (&new_token, 200)] {
        assert_eq!(server.call(server.api, token, "GET", "/v1/me", Value::Null).await.0, status);
    }
    browser.send("\n").await;
    finish(browser).await;
}

fn browser(server: &Server, script: &str, arguments: &[&str]) -> Running {
    let mut node = node_script(script);
    node.args(arguments).env("HOME", server.directory().join("home"));
    node.env("ADMIN_URL", server.url_of(server.admin)).env("ADMIN_TOKEN", ADMIN_TOKEN);
    node.env("API_URL", server.url_of(server.api));
    node.env("PICTURES", Path::new(env!("CARGO_TARGET_TMPDIR")).join("admin"));
    Running::start(node, Stdio::piped())
}

/// Waits until the script stops at `step`, and gives what it has to say there.
async fn pause(browser: &Running, step: &str) -> String {
    browser.wait_for(&format!("\tpaused at {step}")).await;
    let output = browser.stdout();
    output.lines().last().unwrap().split('\t').next().unwrap().to_owned()
}

async fn finish(browser: Running) {
    browser.finish().await.success();
}
