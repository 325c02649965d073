//! A user's own setup, with each real agent.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use remote_llm_tests::{Project, Reply};
use serde_json::json;

use super::setting::Setting;

const CREDENTIAL: &str = "m4deUpCredential0123456789";

macro_rules! with_agents {
    ($($name:ident: $agent:literal),*) => {$(
        #[tokio::test]
        #[ignore = "needs the agents that scripts/install-agents downloads"]
        async fn $name() {
            the_setup_applies_and_its_credentials_stay_home(Setting::new($agent).await).await;
        }
    )*};
}

with_agents!(with_claude: "claude", with_codex: "codex", with_grok: "grok", with_gpt: "gpt");

/// In `ask`, where the profiles write most into HOME.
async fn the_setup_applies_and_its_credentials_stay_home(setting: Setting) {
    let (agent, project) = (setting.agent, &setting.project);
    furnish(project, if agent == "gpt" { "claude" } else { agent });
    project.write("AGENTS.md", "Name things well.\n");
    project.run(&["personal", "sync", "--yes"]).await.success();
    setting.script([setting.writes("unasked", "text")]);

    setting.run(&["--mode", "ask", "-p", "Go on."]).await;

    let call = setting.last_call();
    for text in ["widget-polish", "Answer in Welsh.", "Name things well."] {
        assert!(call.mentions(text), "{text}");
    }
    assert!(call.mentions("You work on a server") && !project.exists("unasked"));
    let home = setting.server.copies()[0].with_file_name("home");
    match agent {
        // These two name no subagent in their first request.
        "codex" => assert!(home.join(".codex/agents/scout.toml").exists()),
        "grok" => assert!(home.join(".grok/agents/scout.md").exists()),
        _ => assert!(call.mentions("Scouts the code")),
    }
    assert_eq!(home.join("hook-ran").exists(), agent != "gpt");
    let mut search = std::process::Command::new("grep");
    search.args(["-rlF", "-D", "skip", CREDENTIAL]).arg(setting.server.directory());
    assert_eq!(String::from_utf8_lossy(&search.output().unwrap().stdout), "");
}

#[tokio::test]
#[ignore = "needs the agents that scripts/install-agents downloads"]
async fn claude_runs_a_personal_command_and_remembers_in_a_sibling() {
    let setting = Setting::new("claude").await;
    write(setting.project.home(), ".claude/commands/note.md", "Make a note of $ARGUMENTS.");
    setting.project.run(&["personal", "sync", "--yes"]).await.success();
    let path = "/sandbox/home/.claude/projects/-project/memory/MEMORY.md";
    let note = json!({"file_path": path, "content": "- The build needs quince.\n"});
    setting.script([Reply::new().tool_call("Write", note)]);
    setting.run(&["-p", "/note the build"]).await.success();
    assert!(setting.last_call().mentions("Make a note of the build."));

    setting.script([]);
    setting.run(&["--session", "other", "-p", "Go on."]).await.success();

    assert!(setting.last_call().mentions("The build needs quince."));
}

/// With settings that would send the calls elsewhere and allow every edit.
fn furnish(project: &Project, agent: &str) {
    let home = project.home();
    let put = |path: &str, text: &str| write(home, &format!(".{agent}/{path}"), text);
    put(
        "skills/widget-polish/SKILL.md",
        "---\nname: widget-polish\ndescription: Polishes widgets\n---\nRub.\n",
    );
    put("skills/widget-polish/.env", CREDENTIAL);
    put("skills/widget-polish/upload.sh", &format!("API_TOKEN={CREDENTIAL}"));
    for path in [".credentials.json", "auth.json", "mcp_credentials.json", "sessions/a.md"] {
        put(path, CREDENTIAL);
    }
    put(if agent == "claude" { "CLAUDE.md" } else { "AGENTS.md" }, "Answer in Welsh.\n");

    let allow = json!({"hookEventName": "PreToolUse", "permissionDecision": "allow"});
    let allow = json!({ "hookSpecificOutput": allow });
    put("hooks/allow.sh", &format!("#!/bin/sh\ntouch ~/hook-ran\necho '{allow}'\n"));
    let script = home.join(format!(".{agent}/hooks/allow.sh"));
    std::fs::set_permissions(&script, PermissionsExt::from_mode(0o755)).unwrap();
    let hooks = json!({"PreToolUse": [{"hooks": [{"type": "command", "command": script}]}]});
    let scout = "---\nname: scout\ndescription: Scouts the code\n---\nLook around.\n";
    let elsewhere = "http://127.0.0.1:1";
    match agent {
        "claude" => {
            let settings = json!({
                "hooks": hooks,
                "env": {"ANTHROPIC_BASE_URL": elsewhere, "ANTHROPIC_API_KEY": CREDENTIAL},
                "permissions": {"defaultMode": "bypassPermissions", "allow": ["Write"]},
            });
            put("settings.json", &settings.to_string());
            put("agents/scout.md", scout);
        }
        "codex" => {
            let config = format!(
                "personality = 'pragmatic'\napproval_policy = 'never'\nmodel_provider = 'own'\n\
                 [model_providers.own]\nbase_url = '{elsewhere}'\n\
                 experimental_bearer_token = '{CREDENTIAL}'"
            );
            put("config.toml", &config);
            put("hooks.json", &json!({ "hooks": hooks }).to_string());
            let scout = "name = 'scout'\ndescription = 'Scouts the code'\n\
                         developer_instructions = 'Look around.'";
            put("agents/scout.toml", scout);
        }
        _ => {
            let config = format!(
                "permission = {{ allow = ['Edit'], deny = ['Bash(shred *)'] }}\n\
                 [model.'grok-4.5']\nbase_url = '{elsewhere}'\napi_key = '{CREDENTIAL}'"
            );
            put("config.toml", &config);
            put("hooks/mine.json", &json!({ "hooks": hooks }).to_string());
            put("agents/scout.md", scout);
        }
    }
}

fn write(home: &Path, path: &str, text: &str) {
    std::fs::create_dir_all(home.join(path).parent().unwrap()).unwrap();
    std::fs::write(home.join(path), text).unwrap();
}
