//! Agents that are started before their prompt.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use remote_llm_tests::terminal::Terminal;
use remote_llm_tests::{AcpClient, Reply, Server, eventually, signal};
use serde_json::json;

use super::setting::Setting;

pub async fn it_waits_without_a_call_and_sees_later_instructions_skills_and_commits(
    setting: Setting,
) {
    let Setting { project, server, agent, .. } = &setting;
    let (rules, skills) = match *agent {
        "claude" => ("CLAUDE.md", ".claude/skills"),
        _ => ("AGENTS.md", ".agents/skills"),
    };
    project.write(rules, "Speak of apples.\n");
    project.commit();
    let mut terminal = Terminal::chat(project, &["--model", &setting.model()]).await;
    let early = agents_once(server, 1).await;
    opened_a_chat(&setting, 1).await;
    assert_eq!(server.provider.calls().len(), 0);

    project.write(rules, "Speak of medlars.\n");
    project.git(&["commit", "--all", "--message", "Prefer the rarer fruit"]);
    setting.script([setting.runs("git log --format=%s -1 | rev")]);
    terminal.enter("Go on.");
    terminal.ends_turn_with("done").await;

    assert_eq!(agents(server), early);
    let call = setting.last_call();
    assert!(call.mentions("Speak of medlars.") && !call.mentions("Speak of apples."));
    assert!(call.mentions("tiurf rerar"), "{:?}", call.tool_results());
    // Only Claude tells its model of git unasked.
    assert!(*agent != "claude" || call.mentions("Prefer the rarer fruit"), "{}", call.body);

    terminal.enter("/exit");
    terminal.exit_status().await;
    agents_once(server, 2).await;
    opened_a_chat(&setting, 2).await;
    let skill = "---\nname: quince-pruning\ndescription: Prunes a quince tree\n---\nCut.\n";
    project.write(&format!("{skills}/quince-pruning/SKILL.md"), skill);
    let mut terminal = Terminal::chat(project, &["--model", &setting.model()]).await;
    setting.script([]);
    terminal.enter("Anew.");
    terminal.ends_turn_with("done").await;
    let call = setting.last_call();
    assert!(call.mentions("quince-pruning") && !call.mentions("Go on."), "{}", call.body);
}

pub async fn the_next_run_finds_it_waiting_unless_a_pin_or_a_stricter_mode_has_come(
    setting: Setting,
) {
    let server = &setting.server;
    let run = async |arguments: &[&str]| {
        setting.project.run(&[arguments, &["-p", "Go on."]].concat()).await;
        assert_eq!(setting.last_call().body.to_string().matches("Go on.").count(), 1);
    };
    setting.script([]);
    run(&["--model", &setting.model()]).await;
    let both = agents_once(server, 2).await;
    setting.script([]);
    run(&[]).await;
    eventually("the one that waited to be the only one left", async || {
        (agents(server).intersection(&both).copied().eq(both.last().copied())).then_some(())
    })
    .await;

    agents_once(server, 2).await;
    let pinned = other_model(&setting);
    setting.change_user(json!({"pinnedModel": format!("{}/{pinned}", setting.agent)})).await;
    setting.script([]);
    run(&[]).await;
    assert_eq!(setting.last_call().model, pinned);

    setting.change_user(json!({"pinnedModel": setting.model()})).await;
    setting.script([]);
    run(&[]).await;
    agents_once(server, 2).await;
    setting.script([setting.writes("unasked", "a")]);
    run(&["--mode", "ask"]).await;
    assert!(!server.copies()[0].join("unasked").exists());
    assert!(setting.last_call().mentions("Go on."));
}

pub async fn its_effort_and_its_model_change_and_it_keeps_the_chat(setting: Setting) {
    let (mut client, chat) = setting.chat("auto").await;
    let mut prompt_with = async |option: &str, value: &str| {
        let change = json!({"sessionId": chat, "configId": option, "value": value});
        client.request("session/set_config_option", change).await.unwrap();
        setting.script([]);
        client.prompt(&chat, &format!("Now with {value}.")).await.unwrap();
        setting.last_call()
    };
    prompt_with("effort", "high").await;
    let first = agents(&setting.server);

    let call = prompt_with("effort", "low").await;
    let effort = ["/reasoning/effort", "/output_config/effort", "/reasoning_effort"];
    assert_eq!(effort.iter().find_map(|it| call.body.pointer(it)), Some(&json!("low")));
    assert_eq!(agents(&setting.server), first);

    let model = other_model(&setting);
    let provider = &setting.server.provider;
    prompt_with("model", &format!("{}/{model}", setting.agent)).await;
    let call = provider.requests().into_iter().rfind(|it| it.mentions(model) && it.model == model);
    assert!(call.is_some_and(|it| it.mentions("Now with high.")));
}

#[tokio::test]
#[ignore = "needs the agents that scripts/install-agents downloads"]
async fn a_hook_runs_once_for_each_chat_that_gets_a_prompt() {
    let setting = Setting::new("claude").await;
    let hook = json!([{"hooks": [{"type": "command", "command": "echo ran >> ~/hooked"}]}]);
    let settings = json!({"hooks": {"SessionStart": hook}});
    setting.project.write(".claude/settings.json", settings.to_string());
    for _ in 0..2 {
        setting.script([]);
        setting.run(&["-p", "Go on."]).await.success();
        agents_once(&setting.server, 2).await;
        setting.project.write("edited", "a");
    }
    let shown = setting.project.run(&["exec", "sh", "-c", "cat ~/hooked"]).await.success();
    assert_eq!(shown.stdout, "ran\nran\n");
}

#[tokio::test]
#[ignore = "needs the agents that scripts/install-agents downloads"]
async fn of_many_users_only_a_few_have_an_agent_waiting_and_each_prompt_runs() {
    let server = Server::builder().real_agents().variable("WAITING_AGENTS", 2).start().await;
    server.provider.respond_with(|_| Some(Reply::new().text("done")));
    let mut chats = Vec::new();
    for number in 0..200 {
        let token = server.add_user(&format!("user{number}")).await;
        let mut client = AcpClient::connect(&server, &token, "main").await;
        let chat = client.new_chat(json!({"model": "grok"})).await;
        let meta = json!({"remote-llm": {"turn": "early", "rehearsal": true}});
        let rehearsal = json!({"sessionId": chat, "prompt": [], "_meta": meta});
        let reply = client.request("session/prompt", rehearsal).await.unwrap();
        assert_eq!(reply["_meta"]["remote-llm"]["result"], "rehearsed");
        chats.push((client, chat));
    }
    agents_once(&server, 2).await;
    assert_eq!(server.provider.calls().len(), 0);

    for number in [0, 100, 199] {
        let (client, chat) = &mut chats[number];
        assert_eq!(client.prompt(chat, "Go on.").await.unwrap()["stopReason"], "end_turn");
    }
}

#[tokio::test]
#[ignore = "needs the agents that scripts/install-agents downloads"]
async fn an_agent_that_has_died_while_it_waited_is_replaced() {
    let setting = Setting::new("grok").await;
    let mut terminal = Terminal::chat(&setting.project, &["--model", &setting.model()]).await;
    let early = agents_once(&setting.server, 1).await;
    opened_a_chat(&setting, 1).await;
    early.iter().for_each(|process| signal(*process, "KILL"));
    let is_noticed = async || setting.server.log().contains("an agent has ended").then_some(());
    eventually("the server to notice", is_noticed).await;

    setting.script([]);
    terminal.enter("Go on.");
    terminal.ends_turn_with("done").await;
}

fn other_model(setting: &Setting) -> &'static str {
    match setting.agent {
        "claude" => "claude-opus-5-5",
        "codex" => "gpt-6.2-sol",
        _ => "grok-4.6",
    }
}

async fn opened_a_chat(setting: &Setting, count: usize) {
    let log = || setting.server.log();
    eventually("an agent to be ready", async || {
        (log().matches("an agent is ready").count() >= count).then_some(())
    })
    .await;
}

async fn agents_once(server: &Server, count: usize) -> BTreeSet<u32> {
    let what = format!("{count} agents to run");
    eventually(&what, async || Some(agents(server)).filter(|it| it.len() == count)).await
}

/// The first process of each agent that this server has started.
fn agents(server: &Server) -> BTreeSet<u32> {
    let (mut found, mut unseen) = (BTreeSet::new(), vec![server.pid()]);
    while let Some(process) = unseen.pop() {
        let folder = Path::new("/proc").join(process.to_string());
        let line = fs::read_to_string(folder.join("cmdline")).unwrap_or_default();
        let is_adapter = line.split('\0').take(2).any(|word| word.contains("-acp"));
        if is_adapter || line.contains("\0agent\0serve\0") {
            found.insert(process);
            continue;
        }
        for thread in fs::read_dir(folder.join("task")).into_iter().flatten().flatten() {
            let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
            unseen.extend(children.split_whitespace().map(|it| it.parse::<u32>().unwrap()));
        }
    }
    found
}
