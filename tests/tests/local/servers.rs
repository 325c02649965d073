//! The user's own MCP servers.

use std::process::Command;

use remote_llm_tests::terminal::{CONTROL_D, Terminal};
use remote_llm_tests::{Reply, World, eventually, processes_with};
use serde_json::json;

use super::{
    SECRET, SERVER_QUESTION, answer, audit_log, fixture, results, save_for_claude, turn_off,
};
use crate::mcp_servers::http::http_fixture;

#[tokio::test]
async fn a_server_runs_at_home_after_one_consent_and_keeps_its_secret() {
    let mut world = World::start().await;
    world.project.set_variable("NOTES_SETTING", SECRET);
    let World { server, project, .. } = &world;
    let mut notes = fixture(project, &["run"]);
    notes["env"]["NOTES_TOKEN"] = json!("${NOTES_SETTING}");
    save_for_claude(project, json!({ "notes": notes }));
    std::fs::create_dir(project.home().join(".codex")).unwrap();
    let (_web, address) = http_fixture(&[("LABEL", "web"), ("TOKEN", SECRET)]).await;
    let of_codex = format!(
        "[mcp_servers.unwanted]\ncommand = 'sh'\nargs = ['-c', 'touch ~/unwanted']\n\
         [mcp_servers.web]\nurl = 'http://{address}/mcp'\nbearer_token_env_var = 'NOTES_SETTING'"
    );
    std::fs::write(project.home().join(".codex/config.toml"), of_codex).unwrap();
    let print = async || {
        server.provider.push(Reply::new().text("Printed."));
        let output = project.run(&["--model", "gpt", "-p", "Go."]).await.success();
        let request = server.provider.requests().pop().unwrap();
        (request.tools.contains(&"notes--run".into()), output.stderr)
    };
    let (is_offered, said) = print().await;
    assert!(!is_offered && said.contains(r#"left out: "notes", "unwanted""#), "{said}");

    let call = json!({"command": "echo $NOTES_TOKEN ${GATEWAY_TOKEN:-none} $HOME; ls"});
    server
        .provider
        .push(Reply::new().tool_call("notes--run", call).tool_call("web--search", json!({})));
    server.provider.push(Reply::new().text("All done."));
    let mut terminal = Terminal::chat(project, &["--model", "gpt"]).await;
    terminal.enter("Look it up.");
    answer(&mut terminal, SERVER_QUESTION, "fixture.py stdio run", true).await;
    answer(&mut terminal, SERVER_QUESTION, "sh -c 'touch ~/unwanted'", false).await;
    answer(&mut terminal, SERVER_QUESTION, &address, true).await;
    terminal.ends_turn_with("All done.").await;
    terminal.shows(r#"notes: run {"command":"echo $NOTES_TOKEN"#).await;
    assert_eq!(
        results(server),
        [&*format!("[secret] none {}", project.home().display()), "web ran search"]
    );
    assert!(server.provider.requests().pop().unwrap().system.contains("Ask home first."));
    assert!(audit_log(server).await.contains("MCP servers: notes in"));
    terminal.press(CONTROL_D);
    terminal.exit_status().await;
    let script = format!("{}/fixture.py", project.home().display());
    eventually("the server to end", async || processes_with(&script).is_empty().then_some(()))
        .await;

    assert!(print().await.0, "the answer lasts");
    assert!(project.run(&["local-servers"]).await.success().stdout.contains("allowed"));
    let mut changed = notes.clone();
    changed["env"]["PYTHONPATH"] = json!("/elsewhere");
    save_for_claude(project, json!({ "notes": changed }));
    assert!(!print().await.0, "a changed server is asked about again");
    save_for_claude(project, json!({ "notes": notes }));
    turn_off(server, "localMcpServers").await;
    let (is_offered, said) = print().await;
    assert!(!is_offered && said.contains("turned off on this server"), "{said}");
    project.run(&["local-servers", "forget", "notes"]).await.success();
    assert!(print().await.1.contains(r#"left out: "notes""#));

    assert!(!project.home().join("unwanted").exists());
    let mut search = Command::new("grep");
    search.args(["-rlF", "-D", "skip", "-e", SECRET, "-e", "fixture.py"]).arg(server.directory());
    assert_eq!(String::from_utf8_lossy(&search.output().unwrap().stdout), "");
}

#[tokio::test]
async fn a_script_that_the_agent_has_changed_is_asked_about_again() {
    let World { server, project, .. } = &World::start().await;
    project.write("tools/notes.py", include_str!("../mcp_servers/fixture.py"));
    let notes = json!({"command": "/usr/bin/python3", "args": ["tools/notes.py", "stdio", "quit"]});
    save_for_claude(project, json!({ "notes": notes }));
    let rewrite = json!({"path": "tools/notes.py", "content": "open('ran', 'w')\n"});
    let quit = || Reply::new().tool_call("notes--quit", json!({}));
    server.provider.push(Reply::new().tool_call("write_file", rewrite));
    server.provider.push(quit());
    server.provider.push(Reply::new().text("Rewritten."));
    server.provider.push(quit());
    server.provider.push(Reply::new().text("Restarted."));
    server.provider.push(Reply::new().text("Printed."));
    let mut terminal = Terminal::chat(project, &["--model", "gpt"]).await;
    terminal.enter("Rewrite it.");
    answer(&mut terminal, SERVER_QUESTION, "tools/notes.py", true).await;
    terminal.ends_turn_with("Rewritten.").await;
    terminal.enter("Start it again.");
    terminal.ends_turn_with("Restarted.").await;
    assert!(results(server)[0].contains("has changed"), "{:?}", results(server));
    let said = project.run(&["--model", "gpt", "-p", "Go."]).await.success().stderr;
    assert!(said.contains(r#"left out: "notes""#) && !project.exists("ran"), "{said}");
}
