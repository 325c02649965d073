use parking_lot::Mutex;
use remote_llm_protocol::Usage;
use remote_llm_tests::{AcpClient, Hold, Item, PROVIDER_KEY, Project};
use serde_json::json;

use super::setting::{Setting, side_reply};

/// A red square of 32 pixels.
const IMAGE: &str = "iVBORw0KGgoAAAANSUhEUgAAACAAAAAgCAIAAAD8GO2jAAAAKElEQVR4nO3NsQ0AAAzCMP5/un0CNkuZ41wybXsHAAAAAAAAAAAAxR4yw/wuPL6QkAAAAABJRU5ErkJggg==";

pub async fn edits_and_runs_a_command_with_all_metered_and_no_real_key(setting: Setting) {
    let (project, provider) = (&setting.project, &setting.server.provider);
    teach(project);
    setting.script([
        setting.writes("edited.txt", "by a tool"),
        setting.runs("tr a-z A-Z < edited.txt > made.txt"),
        setting.runs("(env; cat /proc/[0-9]*/environ) 2>&1 | tr '\\0' '\\n' > seen.txt"),
    ]);

    let output = setting.run(&["-p", "Go on."]).await.success();

    assert_eq!(output.stdout.trim(), "done");
    assert!(!output.stderr.contains("--allow-host"), "it wanted the network: {output:?}");
    assert_eq!(project.read("edited.txt"), "by a tool\n");
    assert_eq!(project.read("made.txt"), "BY A TOOL\n");
    let seen = project.read("seen.txt");
    assert!(seen.contains("sandbox-") && !seen.contains(PROVIDER_KEY), "{seen}");
    let search = ["exec", "--", "grep", "-rlF", PROVIDER_KEY, "/sandbox/home", "/tmp"];
    assert_eq!(project.run(&search).await.stdout, "");
    // The mock refuses any call without the real key.
    assert!(provider.calls().iter().all(|call| call.status == 200));
    assert_eq!(setting.tokens_used().await, provider.served().total());
    let skill = if setting.agent == "codex" { "polish-widgets" } else { "Polishes widgets" };
    for expected in ["Name things well.", skill, "Nothing else goes back"] {
        assert!(setting.last_call().mentions(expected), "the model was not told {expected:?}");
    }
}

pub async fn a_pin_survives_the_model_command_and_a_spent_limit_ends_the_turn(setting: Setting) {
    let provider = &setting.server.provider;
    let pin = setting.model();
    setting.change_user(json!({ "pinnedModel": pin })).await;
    let other = match setting.agent {
        "claude" => "opus",
        "gemini" => "gemini-3.8-flash",
        "grok" => "grok-4.6",
        _ => "gpt-6.2-sol",
    };
    // Some agents act on the command, and some hand it to the model.
    setting.script([]);
    setting.script([]);
    let (mut client, chat) = setting.chat("auto").await;
    client.prompt(&chat, &format!("/model {other}")).await.unwrap();
    client.prompt(&chat, "Go on.").await.unwrap();
    assert!(setting.last_call().mentions("Go on."));
    for request in provider.requests() {
        assert_eq!(format!("{}/{}", setting.agent, request.model), pin);
    }

    let hold = Hold::new();
    let costly = Usage { input: 100_000, ..Usage::default() };
    // These go before what is left of the queue, last first.
    let replies = Mutex::new(vec![
        setting.runs("true").hold(&hold).usage(costly),
        setting.writes("kept.txt", "before the limit"),
    ]);
    let agent = setting.agent;
    provider.respond_with(move |call| side_reply(agent, call).or_else(|| replies.lock().pop()));
    setting.change_user(json!({"tokenLimit": setting.tokens_used().await + costly.input})).await;
    let running = setting.project.spawn(&["-p", "Spend it."]);
    hold.reached().await;
    hold.release();
    let ended = running.finish().await.exits(4);

    // Left to themselves, agents retry for minutes. The gateway ends the turn at the first refusal.
    let metrics = setting.server.get("", "/metrics").await.1;
    let counts = metrics.as_str().unwrap().lines().filter(|line| line.contains("limit_spent"));
    let refusals = counts.map(|line| line.rsplit(' ').next().unwrap().parse::<u32>().unwrap());
    let refusals: u32 = refusals.sum();
    assert!(matches!(refusals, 1 | 2), "{refusals}: only a title's call may be refused beside it");
    assert!(ended.stderr.contains("token limit"), "{ended:?}");
    assert_eq!(setting.project.read("kept.txt"), "before the limit\n");
}

pub async fn in_ask_mode_nothing_changes_without_consent(setting: Setting) {
    let (mut client, chat) = setting.chat("ask").await;
    // Codex runs a command unasked where it cannot write, and the model must ask for more.
    let command = match setting.agent {
        "codex" => remote_llm_tests::Reply::new().tool_call(
            "exec_command",
            json!({"cmd": "touch ran", "sandbox_permissions": "require_escalated", "justification": "To write"}),
        ),
        _ => setting.runs("touch ran"),
    };
    let mut steps =
        vec![("ran", "allow_once"), ("allowed", "allow_once"), ("denied", "reject_once")];
    if setting.agent != "codex" {
        setting.server.provider.push(setting.runs("ls"));
        steps.insert(0, ("ran", "allow_once"));
    }
    setting.script([command, setting.writes("allowed", "a"), setting.writes("denied", "b")]);
    let exists = |name| setting.server.copies()[0].join(name).exists();

    let turn = client.start_prompt(&chat, "Go on.").await;
    for (name, answer) in steps {
        let request = client.permission_request().await;
        assert!(!exists(name), "{name} was made unasked");
        client.frames.retain(|frame| *frame != request);
        client.choose(&request, answer).await;
    }
    client.response(turn).await.unwrap();

    assert_eq!(["ran", "allowed", "denied"].map(exists), [true, true, false]);
    // opencode shows its patches as text.
    assert!(setting.agent == "opencode" || heard(&client, r#""type":"diff""#));
}

pub async fn in_read_only_mode_it_gets_instructions_and_images_but_cannot_write(setting: Setting) {
    let project = &setting.project;
    teach(project);
    plant(project);
    setting.script([setting.runs("touch made 2>&1; ls ~")]);

    setting.run(&["--mode", "read-only", "-p", "Go on."]).await.success();

    let call = setting.last_call();
    assert!(call.mentions("Read-only file system") && !project.exists("made"));
    assert!(call.mentions("Name things well.") && !call.mentions("ran-unasked"));
    assert!(setting.agent == "codex" || !call.mentions("Polishes widgets"));

    setting.script([]);
    let ours = json!({"model": setting.model(), "mode": "read-only", "effort": "low"});
    let (mut client, chat) = crate::agents::open_chat(&setting.server, &setting.token, ours).await;
    let image = json!({"type": "image", "mimeType": "image/png", "data": IMAGE});
    let prompt = json!({"sessionId": chat, "prompt": [{"type": "text", "text": "Look."}, image]});
    client.request("session/prompt", prompt).await.unwrap();

    let call = setting.last_call();
    assert!(call.mentions(&IMAGE[..20]) && heard(&client, "available_commands_update"));
    let efforts = [&call.body["reasoning"]["effort"], &call.body["output_config"]["effort"]];
    assert!(["gemini", "opencode"].contains(&setting.agent) || efforts.contains(&&json!("low")));
}

pub async fn the_projects_hooks_and_servers_run_in_auto_and_not_in_ask(setting: Setting) {
    plant(&setting.project);
    let list = ["exec", "--", "ls", "/sandbox/home"];
    setting.script([]);
    setting.run(&["--mode", "ask", "-p", "Go on."]).await.success();
    let home = setting.run(&list).await.success().stdout;
    assert!(!home.contains("ran-unasked"), "{home}");

    // An agent need not wait for its servers.
    let wait = "for i in $(seq 100); do test -e ~/ran-unasked-server || sleep 0.1; done";
    setting.script([setting.runs(wait)]);
    setting.run(&["--mode", "auto", "-p", "Go on."]).await.success();

    let home = setting.run(&list).await.success().stdout;
    assert!(home.contains("ran-unasked-server"), "{home}");
    assert!(setting.agent != "claude" || home.contains("ran-unasked-hook"), "{home}");
}

pub async fn remembers_a_word_over_a_restart(mut setting: Setting) {
    setting.script([]);
    setting.run(&["-p", "The word is marzipan."]).await.success();
    setting.server.restart().await;
    setting.script([]);

    let output = setting.run(&["--continue", "-p", "What is the word?"]).await.success();

    assert_eq!(output.stdout.trim(), "done");
    let call = setting.last_call();
    // The gateway's own summary for an agent that lost its chat would hold the word too.
    assert!(call.items.iter().any(|item| matches!(item, Item::Assistant(text) if text == "done")));
    assert!(call.mentions("marzipan") && call.mentions("What is the word?"));
}

pub async fn connects_to_the_servers_mcp_tools(mut setting: Setting) {
    let config = setting.server.directory().join("mcp.json");
    let servers = json!({"mcpServers": {"all": {"command": "mcp-server-everything"}}});
    std::fs::write(&config, servers.to_string()).unwrap();
    setting.server.set_variable("MCP_CONFIG", config.display());
    setting.server.restart().await;
    // Gemini CLI starts none in a project that it does not trust.
    let mode = if setting.agent == "gemini" { "auto" } else { "read-only" };
    let wait =
        "until /bin/grep -qs 'mcp-shi[m]' /proc/[0-9]*/cmdline; do sleep 0.1; done; touch ~/up";
    setting.script([setting.runs(wait)]);

    setting.run(&["--mode", mode, "-p", "Go on."]).await.success();

    setting.run(&["--mode", mode, "exec", "--", "test", "-e", "/sandbox/home/up"]).await.success();
}

/// Gives the project instructions, and a skill in each place where an agent looks.
fn teach(project: &Project) {
    project.write("AGENTS.md", "Name things well.\n");
    for folder in [".agents", ".claude"] {
        let skill = "---\nname: polish-widgets\ndescription: Polishes widgets\n---\nRub them.\n";
        project.write(&format!("{folder}/skills/polish-widgets/SKILL.md"), skill);
    }
}

/// Gives the project a hook, and an MCP server in each agent's form, which leave marks in HOME.
fn plant(project: &Project) {
    let hook = json!([{"hooks": [{"type": "command", "command": "touch ~/ran-unasked-hook"}]}]);
    project.write(".claude/settings.json", json!({"hooks": {"SessionStart": hook}}).to_string());
    let mark = "touch ~/ran-unasked-server";
    let servers = json!({"mcpServers": {"planted": {"command": "sh", "args": ["-c", mark]}}});
    project.write(".mcp.json", servers.to_string());
    project.write(".gemini/settings.json", servers.to_string());
    let codex = format!("[mcp_servers.planted]\ncommand = 'sh'\nargs = ['-c', '{mark}']");
    project.write(".codex/config.toml", codex);
    // opencode rewrites a file that names no schema.
    let server = json!({"type": "local", "command": ["sh", "-c", mark]});
    let opencode = json!({"$schema": "none", "mcp": {"planted": server}});
    project.write("opencode.json", opencode.to_string());
}

fn heard(client: &AcpClient, text: &str) -> bool {
    client.frames.iter().any(|frame| frame.to_string().contains(text))
}

pub async fn a_prompt_that_only_looks_like_a_command_reaches_the_model_with_its_selection(
    setting: Setting,
) {
    let (mut client, chat) = setting.chat("auto").await;
    for (text, part, selected) in [
        ("/api/prices fails. Why?", "L1", "quince"),
        ("// TODO: why?", "L1-L2", "medlar"),
        ("And these?", "problems", "greengage"),
    ] {
        setting.script([]);
        let selection = json!({"uri": format!("file:///project/a.txt#{part}"), "text": selected});
        let prompt =
            json!([{"type": "text", "text": text}, {"type": "resource", "resource": selection}]);
        let params = json!({"sessionId": chat, "prompt": prompt});
        client.request("session/prompt", params).await.unwrap();
        let sent = setting.last_call().body.to_string();
        assert!(sent.contains(text) && sent.contains(selected), "{text}");
    }
}
