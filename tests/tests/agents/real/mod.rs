//! The real agents at their pinned versions, through our client, against the mock provider. Each
//! runs only in the server's sandbox.

mod commits;
mod conversation;
mod early;
mod personal;
mod providers;
mod scenarios;
pub mod setting;
mod terminal;

macro_rules! scenarios {
    ($agent:ident: $($scenario:ident),*) => {
        scenarios!($agent, $agent, scenarios: $($scenario),*);
    };
    ($name:ident, $agent:ident, $module:ident: $($scenario:ident),*) => {
        mod $name {
            $(
                #[tokio::test]
                #[ignore = "needs the agents that scripts/install-agents downloads"]
                async fn $scenario() {
                    let setting = super::setting::Setting::new(stringify!($agent)).await;
                    super::$module::$scenario(setting).await;
                }
            )*
        }
    };
}

macro_rules! every_scenario {
    ($($agent:ident),*) => {
        $(scenarios!($agent:
            edits_and_runs_a_command_with_all_metered_and_no_real_key,
            a_pin_survives_the_model_command_and_a_spent_limit_ends_the_turn,
            in_ask_mode_nothing_changes_without_consent,
            in_read_only_mode_it_gets_instructions_and_images_but_cannot_write,
            the_projects_hooks_and_servers_run_in_auto_and_not_in_ask,
            connects_to_the_servers_mcp_tools,
            a_prompt_that_only_looks_like_a_command_reaches_the_model_with_its_selection,
            remembers_a_word_over_a_restart
        );)*
    };
}

#[tokio::test]
#[ignore = "needs the agents that scripts/install-agents downloads"]
async fn doctor_shows_each_version() {
    let server = setting::Setting::new("gpt").await.server;
    let output =
        remote_llm_tests::Output::of(server.command(&["doctor", "--json"])).await.success();
    for (agent, version) in [("claude", "0.117.1"), ("codex", "2.14.1"), ("grok", "1.0.41")] {
        let found = crate::agents::doctor::findings(&output, &format!("agent {agent}"));
        assert!(found.starts_with("ok: ") && found.contains(version), "{found}");
    }
}

/// Codex's default model calls its tools from a script, which runs in a further program.
#[tokio::test]
#[ignore = "needs the agents that scripts/install-agents downloads"]
async fn codex_runs_a_command_with_its_default_model() {
    let setting = setting::Setting::new("codex").await;
    let script = r#"text(await tools.exec_command({cmd: "echo made > a"}))"#;
    setting.script([remote_llm_tests::Reply::new().tool_call("exec", script.into())]);
    setting.project.run(&["--model", "codex", "-p", "Go on."]).await.success();
    assert_eq!(setting.project.read("a"), "made\n");
}

/// No setting makes Codex ask for every command, so what it runs unasked must only be able to read.
#[tokio::test]
#[ignore = "needs the agents that scripts/install-agents downloads"]
async fn what_codex_runs_unasked_in_ask_mode_neither_writes_nor_connects() {
    let setting = setting::Setting::new("codex").await;
    setting.project.write("notes.txt", "quince\n");
    setting.script([setting.runs(
        r#"cat notes.txt
        for place in . ~ /tmp; do touch $place/made 2>/dev/null; echo "touch=$?"; done
        curl --silent --output /dev/null "${HTTP_PROXY:?}"; echo "curl=$?""#,
    )]);

    setting.run(&["--mode", "ask", "-p", "Go on."]).await.success();

    let call = setting.last_call();
    assert!(["quince", "touch=1", "curl=7"].iter().all(|it| call.mentions(it)), "{:?}", call.items);
    assert!(!call.mentions("touch=0"), "{:?}", call.items);
}

#[tokio::test]
#[ignore = "needs the agents that scripts/install-agents downloads"]
async fn groks_plan_reaches_the_client() {
    let setting = setting::Setting::new("grok").await;
    let todos = serde_json::json!({"todos": [{"id": "1", "content": "Look", "status": "pending"}]});
    setting.script([remote_llm_tests::Reply::new().tool_call("todo_write", todos)]);
    let (mut client, chat) = setting.chat("auto").await;
    client.prompt(&chat, "Go on.").await.unwrap();
    let plan = client.wait_for(|frame| frame["params"]["update"]["sessionUpdate"] == "plan").await;
    assert_eq!(plan["params"]["update"]["entries"][0]["content"], "Look");
}

macro_rules! early_starts {
    ($($name:ident, $agent:ident;)*) => {
        $(scenarios!($name, $agent, early:
            it_waits_without_a_call_and_sees_later_instructions_skills_and_commits,
            the_next_run_finds_it_waiting_unless_a_pin_or_a_stricter_mode_has_come,
            its_effort_and_its_model_change_and_it_keeps_the_chat
        );)*
    };
}

early_starts!(early_claude, claude; early_codex, codex; early_grok, grok;);

macro_rules! conversations {
    ($name:ident, $agent:ident: $($own:ident),*) => {
        scenarios!($name, $agent, conversation:
            a_question_is_answered_after_a_reconnect_and_a_message_joins_the_turn,
            a_question_is_answered_on_the_page_after_the_terminal_is_killed,
            a_plan_is_revised_and_rejected_with_nothing_edited_and_then_approved,
            with_nobody_to_ask_the_agent_is_told_and_a_plan_is_the_answer,
            it_goes_on_after_a_background_command_and_another_is_stopped,
            an_approval_is_remembered_for_the_project_until_it_is_forgotten,
            a_subagent_speaks_under_its_task_and_the_turn_waits_for_it
            $(, $own)*
        );
    };
}

conversations!(conversation_with_claude, claude:
    a_plan_of_its_own_waits_for_the_user_and_leaves_the_mode_as_shown,
    what_the_project_denies_holds_in_every_mode
);
conversations!(conversation_with_codex, codex:);
conversations!(conversation_with_grok, grok:
    a_plan_of_its_own_waits_for_the_user_and_leaves_the_mode_as_shown
);

every_scenario!(claude, codex, gemini, grok, opencode);
scenarios!(gpt:
    a_pin_survives_the_model_command_and_a_spent_limit_ends_the_turn,
    in_ask_mode_nothing_changes_without_consent
);

#[tokio::test]
#[ignore = "needs the agents that scripts/install-agents downloads"]
async fn claudes_commits_come_back() {
    let setting = setting::Setting::new("claude").await;
    commits::commits_and_a_rebase_come_back_and_can_be_undone(setting).await;
}

#[tokio::test]
#[ignore = "needs the agents that scripts/install-agents downloads"]
async fn codexs_commits_come_back() {
    let setting = setting::Setting::new("codex").await;
    commits::commits_and_a_rebase_come_back_and_can_be_undone(setting).await;
}
