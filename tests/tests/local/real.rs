//! The real agents push with the user's credentials, and call the user's MCP server.

use remote_llm_tests::terminal::Terminal;
use remote_llm_tests::{Project, Reply, Request, Server};
use serde_json::{Value, json};

use super::{COMMAND_QUESTION, SERVER_QUESTION, TOOL, answer, fixture, save_for_claude};

/// What the model says at each step. Some agents show it a tool only once it has searched for that.
fn steps(agent: &str) -> Vec<Reply> {
    let call = |name: &str, input| Reply::new().tool_call(name, input);
    let script = |name: &str, input: Value| {
        call("exec", json!(format!("text(await tools.{name}({input}))")))
    };
    let team = |name: &str, input: Value| match agent {
        "claude" => call(&format!("mcp__team__{name}"), input),
        "codex" => script(&format!("mcp__team__{}", name.replace('-', "_")), input),
        _ => call("use_tool", json!({"tool_name": format!("team__{name}"), "tool_input": input})),
    };
    let commit = "echo fixed >>a && git commit -qam Fix";
    let shell = json!({"command": commit, "description": "Commit"});
    let mut steps = match agent {
        "claude" => {
            vec![
                call("Bash", shell),
                call("ToolSearch", json!({"query": "select:mcp__team__notes--find"})),
            ]
        }
        "codex" => vec![script("exec_command", json!({ "cmd": commit }))],
        _ => {
            vec![call("run_terminal_command", shell), call("search_tool", json!({"query": "team"}))]
        }
    };
    steps.extend([
        team(TOOL, json!({"command": "git push origin main:declined"})),
        team(TOOL, json!({"command": "git push origin main"})),
        team("notes--find", json!({})),
        Reply::new().text("All done."),
    ]);
    steps
}

/// Codex asks a small model for a title, and offers it tools too.
fn is_main_call(request: &Request) -> bool {
    !request.model.ends_with("luna")
        && request
            .tools
            .iter()
            .any(|tool| ["Bash", "exec", "run_terminal_command"].contains(&&**tool))
}

async fn pushes_after_a_yes_and_calls_the_users_server(agent: &str) {
    let server = Server::builder().real_agents().start().await;
    server.provider.respond_with(|it| (!is_main_call(it)).then(|| Reply::new().text("A title")));
    steps(agent).into_iter().for_each(|reply| server.provider.push(reply));
    let project = Project::new(&server, &server.add_user("ann").await);
    let remote = format!("{}/remote.git", project.home().display());
    project.git(&["init", "--quiet", "--bare", &remote]);
    project.git(&["remote", "add", "origin", &remote]);
    project.write("a", "a\n");
    project.commit();
    save_for_claude(&project, json!({"notes": fixture(&project, &["find"])}));
    let pushed = || project.git(&["-C", &remote, "for-each-ref", "--format=%(refname) %(subject)"]);

    let mut terminal = Terminal::chat(&project, &["--model", agent]).await;
    terminal.enter("Commit and push.");
    answer(&mut terminal, SERVER_QUESTION, "stdio find", true).await;
    answer(&mut terminal, COMMAND_QUESTION, "1 line, 29 characters", false).await;
    terminal.shows("1 line, 20 characters").await;
    assert_eq!(pushed(), "");
    answer(&mut terminal, COMMAND_QUESTION, "1 line, 20 characters", true).await;
    terminal.ends_turn_with("All done.").await;

    assert_eq!(pushed(), "refs/heads/main Fix\n");
    assert_eq!(project.git(&["status", "--short"]), "");
    let last = server.provider.requests().into_iter().rfind(is_main_call).unwrap();
    for told in [
        "commit here and then",
        "Ask home first.",
        "declined, and",
        "[new branch]",
        "home ran find",
    ] {
        assert!(last.mentions(told), "{agent} was not told {told:?}: {:?}", last.tool_results());
    }
}

#[tokio::test]
#[ignore = "needs the agents that scripts/install-agents downloads"]
async fn claude() {
    pushes_after_a_yes_and_calls_the_users_server("claude").await;
}

#[tokio::test]
#[ignore = "needs the agents that scripts/install-agents downloads"]
async fn codex() {
    pushes_after_a_yes_and_calls_the_users_server("codex").await;
}

#[tokio::test]
#[ignore = "needs the agents that scripts/install-agents downloads"]
async fn grok() {
    pushes_after_a_yes_and_calls_the_users_server("grok").await;
}
