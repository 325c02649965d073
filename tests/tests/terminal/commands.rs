//! The commands that run no turn.

use std::os::unix::fs::PermissionsExt;

use remote_llm_tests::{Project, Server};
use serde_json::{Value, json};

use super::start;
use remote_llm_tests::terminal::Terminal;

#[tokio::test]
async fn after_a_login_nothing_else_is_needed() {
    let server = Server::builder().tls().start().await;
    let token = server.add_user("ann").await;
    let project = Project::offline();
    let (url, authority) = (server.url(), server.certificate().unwrap());
    let login = ["login", &url, "--ca-cert", authority.to_str().unwrap()];
    project.run(&[&login[..], &["--token", "wrong"]].concat()).await.exits(1);
    let refused = project.run(&[&login[..], &["--token", "rllm_admin_1"]].concat()).await;
    assert!(refused.exits(1).stderr.contains("admin token"));
    let saved = project.home().join(".local/state/remote-llm/logins.json");
    assert!(!saved.exists(), "a token that does not work is not saved");

    let mut terminal = Terminal::start(&project, &login);
    terminal.shows("Token for ").await;
    terminal.stops_echoing().await;
    terminal.press(&format!("{token}\r"));
    assert_eq!(terminal.exit_status().await, 0);
    assert!(terminal.text().contains("as ann") && !terminal.raw().contains(&token));
    assert_eq!(saved.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    project.run(&["exec", "true"]).await.success();
    let status: Value = project.run(&["status", "--json"]).await.success().stdout.parse().unwrap();
    assert_eq!((&status["me"]["name"], &status["waitingFiles"]), (&json!("ann"), &json!(0)));
    project.run(&["logout"]).await.success();
    assert!(project.run(&["status"]).await.exits(1).stderr.contains("not logged in"));
}

#[tokio::test]
async fn a_login_elsewhere_does_not_take_the_environments_token() {
    let (_server, project) = start().await;
    let other = Server::start().await;
    let mut login = project.spawn_with_input(&["login", &other.url()]);
    login.send(&other.add_user("bob").await).await;
    assert!(login.finish().await.success().stdout.contains("as bob"));
}

#[tokio::test]
async fn an_empty_certificate_variable_counts_as_none() {
    let (_server, mut project) = start().await;
    project.set_variable("GATEWAY_CA_CERT", "");
    project.run(&["status"]).await.success();
}

#[tokio::test]
async fn without_sync_a_chat_with_a_copy_is_not_reopened() {
    let (_server, project) = start().await;
    project.run(&["-m", "scripted", "-p", "say hello"]).await.success();
    let chats: Value = project.run(&["chats", "--json"]).await.success().stdout.parse().unwrap();
    for way in ["attach", "--resume"] {
        let output = project.run(&["--no-sync", way, chats[0]["id"].as_str().unwrap()]).await;
        assert!(output.exits(1).stderr.contains("without --no-sync"));
    }
}

#[tokio::test]
async fn doctor_names_what_is_wrong_and_leaves_no_session() {
    let (mut server, project) = start().await;
    assert!(!project.run(&["doctor"]).await.success().stdout.contains("FAIL"));
    assert_eq!(project.run(&["sessions", "--json"]).await.stdout, "[]\n");
    server.kill().await;
    let report: Value = project.run(&["doctor", "--json"]).await.exits(1).stdout.parse().unwrap();
    let failed = report["checks"].as_array().unwrap().iter().find(|check| check["ok"] == false);
    assert_eq!(failed.unwrap()["name"], "gateway");
    assert!(failed.unwrap()["hint"].is_string());
}

#[tokio::test]
async fn a_refused_prompt_is_not_taken_for_an_abandoned_turn() {
    let (server, mut project) = start().await;
    let (_, token) = server.create_user(json!({"name": "ci", "tokenLimit": 0})).await;
    project.set_variable("GATEWAY_TOKEN", token);
    project.run(&["-m", "gpt", "-p", "hi"]).await.exits(4);
    let status = project.run(&["status"]).await.success().stdout;
    assert!(!status.contains("earlier turn"), "{status}");
}

#[tokio::test]
async fn a_pinned_user_is_offered_one_model() {
    let (server, project) = start().await;
    let listed = project.run(&["models"]).await.success().stdout;
    assert!(listed.contains("\ngpt") && listed.contains("\nscripted"), "{listed}");
    let (_, token) =
        server.create_user(json!({"name": "bob", "pinnedModel": "gpt/gpt-test"})).await;
    let listed = project.run(&["models", "--token", &token]).await.success().stdout;
    let names: Vec<_> = listed.lines().filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(names, ["MODEL", "gpt/gpt-test"]);
}

#[tokio::test]
async fn a_variable_reaches_commands_until_it_is_removed() {
    let (_server, project) = start().await;
    let mut setting = project.spawn_with_input(&["env", "set", "REGISTRY_TOKEN"]);
    setting.send("made up\r\n").await;
    setting.finish().await.success();
    assert_eq!(project.run(&["env"]).await.success().stdout, "REGISTRY_TOKEN\n");
    let print = ["exec", "printenv", "REGISTRY_TOKEN"];
    assert_eq!(project.run(&print).await.success().stdout, "made up\n");
    project.run(&["env", "unset", "REGISTRY_TOKEN"]).await.success();
    project.run(&print).await.exits(1);
    assert!(!project.run(&["env", "set", "A=hunter2"]).await.exits(1).stderr.contains("hunter2"));
}

#[tokio::test]
async fn a_chat_is_resumed_by_the_start_of_its_id_and_deleted() {
    let (_server, project) = start().await;
    project.run(&["-m", "scripted", "-p", "say marmalade"]).await.success();
    project.run(&["-m", "scripted", "-p", "say other"]).await.success();
    let chats: Value = project.run(&["chats", "--json"]).await.success().stdout.parse().unwrap();
    let (id, session) = (chats[1]["id"].as_str().unwrap(), chats[1]["session"].as_str().unwrap());
    let recalled = project.run(&["--resume", &id[..8], "-p", "recall"]).await.success().stdout;
    assert!(recalled.contains("marmalade") && !recalled.contains("other"), "{recalled}");

    project.run(&["chats", "delete", &id[..8]]).await.success();
    let listed = project.run(&["chats"]).await.success().stdout;
    assert!(listed.contains("say other") && !listed.contains("marmalade"), "{listed}");

    project.run(&["sessions", "delete", session]).await.success();
    assert!(project.run(&["--continue", "-p", "x"]).await.exits(1).stderr.contains("no chat"));
    assert_eq!(project.run(&["exec", "cat", "notes.txt"]).await.success().stdout, "one\ntwo\n");
}

#[tokio::test]
async fn a_chat_that_is_open_elsewhere_is_not_deleted_and_keeps_its_turn() {
    let (server, project) = start().await;
    let running = project.spawn(&["-m", "scripted", "-p", "say working\nwait-for go\nsay done"]);
    running.wait_for("working").await;
    let chats: Value = project.run(&["chats", "--json"]).await.success().stdout.parse().unwrap();

    let refused = project.run(&["chats", "delete", chats[0]["id"].as_str().unwrap()]).await;

    assert!(refused.exits(1).stderr.contains("open in another client"));
    std::fs::write(server.copies()[0].join("go"), "").unwrap();
    assert!(running.finish().await.success().stdout.contains("done"));
}

#[tokio::test]
async fn an_ignored_file_is_fetched_by_name() {
    let (_server, project) = start().await;
    project.write(".gitignore", "out/\n");
    project.run(&["exec", "sh", "-c", "mkdir out; echo built > out/app"]).await.success();
    assert!(!project.exists("out/app"));
    project.run(&["get", "./x/../out/app"]).await.success();
    assert_eq!(project.read("out/app"), "built\n");
    std::fs::remove_file(project.root().join("out/app")).unwrap();
    project.run(&["get", "/project/out/app"]).await.success();
    assert_eq!(project.read("out/app"), "built\n");
    assert!(project.run(&["get", "../x"]).await.exits(1).stderr.contains("not in the project"));
}

#[tokio::test]
async fn completions_name_the_commands() {
    let script = Project::offline().run(&["completions", "bash"]).await.success().stdout;
    assert!(script.contains("attach") && script.contains("--allow-host"));
}
