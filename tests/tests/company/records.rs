//! The commands that agents run, in the audit log, and a group's list of models, with each agent.

use remote_llm_tests::eventually;
use serde_json::{Value, json};

use super::admin;
use crate::agents::real::setting::Setting;

async fn commands_are_recorded_only_on_request_and_only_listed_models_run(agent: &'static str) {
    let setting = Setting::new(agent).await;
    let (server, model) = (&setting.server, setting.model());
    let group = admin(
        server,
        "POST",
        "groups",
        json!({"name": "web", "costLimit": 100, "models": [model]}),
    )
    .await;
    setting.change_user(json!({"groups": [group["id"]]})).await;
    for (is_on, word) in [(false, "unseen"), (true, "seen")] {
        admin(server, "PATCH", "settings", json!({"recordCommands": is_on})).await;
        setting.script([setting.runs(&format!("echo {word} > {word}.txt"))]);
        let output = setting.project.run(&["-p", "Go on."]).await.success();
        assert_eq!(setting.project.read(&format!("{word}.txt")).trim(), word);
        assert_eq!(output.stderr.contains("recorded in the audit log"), is_on, "{output:?}");
    }
    let commands = eventually("the command", async || {
        let log = admin(server, "GET", "audit", Value::Null).await;
        let commands = log["items"].as_array().unwrap().iter().filter(|it| it["kind"] == "command");
        Some(Vec::from_iter(commands.cloned())).filter(|commands| !commands.is_empty())
    });
    let [entry] = &commands.await[..] else { panic!("the command is there more than once") };
    assert!(
        entry["who"] == "ann"
            && entry["subject"].as_str().unwrap().contains("echo seen > seen.txt"),
        "{entry}"
    );
    let own = server.get(&setting.token, "/v1/permissions").await.1;
    assert!(own.to_string().contains("echo seen"), "{own}");

    assert!(
        server
            .provider
            .requests()
            .iter()
            .all(|request| format!("{agent}/{}", request.model) == model)
    );
    assert!(server.get(&setting.token, "/v1/me").await.1["costUsed"].as_f64() > Some(0.0));
}

macro_rules! with_each {
    ($($agent:ident),*) => {$(
        #[tokio::test]
        #[ignore = "needs the agents that scripts/install-agents downloads"]
        async fn $agent() {
            commands_are_recorded_only_on_request_and_only_listed_models_run(stringify!($agent)).await;
        }
    )*};
}

with_each!(claude, codex, grok, gpt);
