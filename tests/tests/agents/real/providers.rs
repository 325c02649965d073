//! What the real agents ask of a provider under the admin's rules, and through the clouds.

use parking_lot::Mutex;
use remote_llm_tests::{Format, PROVIDER_KEY, Reply, Request};
use serde_json::json;

use super::setting::{Setting, side_reply};

const MEMORY: &str = "What the model remembers";

async fn allow_provider_tools(setting: &Setting) {
    let change = json!({"providerTools": true});
    assert_eq!(setting.server.admin_call("PATCH", "/admin/v1/settings", change).await.0, 200);
}

#[tokio::test]
#[ignore = "needs the agents that scripts/install-agents downloads"]
async fn a_search_is_offered_only_while_the_admin_allows_it() {
    for (agent, search) in [
        ("claude", "WebSearch"),
        ("codex", "web_search"),
        ("gemini", "google_web_search"),
        ("grok", "web_search"),
    ] {
        let setting = Setting::new(agent).await;
        // Claude names most of its tools in a message, and declares them once it needs them.
        let offers = |tool: &str| match setting.last_call() {
            call if agent == "claude" => call.mentions(&format!("\n{tool}")),
            call => call.tools.iter().any(|it| it == tool),
        };
        setting.script([]);
        setting.run(&["-p", "Go on."]).await.success();
        assert!(!offers(search), "{agent}");
        assert!(!setting.server.log().contains("removed the tool"), "{agent}");
        let unmetered = ["image_gen", "image_edit", "image_to_video", "reference_to_video"];
        assert!(!unmetered.into_iter().any(offers), "{agent}");

        allow_provider_tools(&setting).await;
        setting.script([]);
        setting.run(&["--continue", "-p", "Go on."]).await.success();
        assert!(offers(search), "{agent}");
    }
}

/// The agent keeps the tool for the rest of its turn.
#[tokio::test]
#[ignore = "needs the agents that scripts/install-agents downloads"]
async fn memory_is_not_shown_as_search_results() {
    for (agent, tool) in [("claude", "WebSearch"), ("gemini", "google_web_search")] {
        let setting = Setting::new(agent).await;
        allow_provider_tools(&setting).await;
        let (provider, hold) = (&setting.server.provider, remote_llm_tests::Hold::new());
        provider
            .respond_with(move |call| side_reply(agent, call).map(|_| Reply::new().text(MEMORY)));
        setting.script([Reply::new().hold(&hold).tool_call(tool, json!({"query": "the news"}))]);
        let running = setting.project.spawn(&["--model", &setting.model(), "-p", "Search."]);
        hold.reached().await;
        let change = json!({"providerTools": false});
        setting.server.admin_call("PATCH", "/admin/v1/settings", change).await;
        hold.release();
        running.finish().await.success();

        let result = setting.last_call().tool_results().concat();
        assert!(result.contains("has not allowed provider tools"), "{agent}: {result}");
        assert!(!result.contains(MEMORY), "{agent}: {result}");
    }
}

#[tokio::test]
#[ignore = "needs the agents that scripts/install-agents downloads"]
async fn claude_fetches_a_page_without_asking_anthropics_site() {
    let setting = Setting::new("claude").await;
    // The broker refuses every host, and tells the user which ones were asked for.
    let change = json!({"networkPolicy": "off"});
    assert_eq!(setting.server.admin_call("PATCH", "/admin/v1/settings", change).await.0, 200);
    let fetch = json!({"url": "https://site.test/", "prompt": "Read it"});
    setting.script([Reply::new().tool_call("WebFetch", fetch)]);

    let output = setting.run(&["-p", "Go on."]).await.success();

    assert!(
        output.stderr.contains("site.test") && !output.stderr.contains("anthropic"),
        "{output:?}"
    );
}

#[tokio::test]
#[ignore = "needs the agents that scripts/install-agents downloads"]
async fn claudes_subagent_asks_only_for_what_the_pinned_model_takes() {
    let setting = Setting::new("claude").await;
    setting.change_user(json!({"pinnedModel": "claude/claude-haiku-4-5"})).await;
    let task = json!({
        "description": "Look", "prompt": "Find the quince.", "subagent_type": "general-purpose",
        "model": "opus", "run_in_background": false,
    });
    let replies = Mutex::new(vec![Reply::new().tool_call("Agent", task)]);
    setting.server.provider.respond_with(move |call| {
        let main = || replies.lock().pop().unwrap_or(Reply::new().text("done"));
        Some(side_reply("claude", call).unwrap_or_else(main))
    });

    setting.project.run(&["-p", "Go on."]).await.success();

    let calls = setting.server.provider.calls();
    assert!(calls.iter().any(|call| call.request.prompt().contains("Find the quince.")));
    assert_eq!(calls.iter().find_map(|call| call.rejection.as_ref()), None);
}

#[tokio::test]
#[ignore = "needs the agents that scripts/install-agents downloads"]
async fn opencode_reasons_through_responses() {
    let setting = Setting::new("opencode").await;
    setting.script([]);
    setting.run(&["-p", "Go on."]).await.success();
    let call = setting.last_call();
    assert_eq!(
        (call.format, &call.body["reasoning"]["effort"]),
        (Format::Responses, &json!("medium"))
    );
}

#[tokio::test]
#[ignore = "needs the agents that scripts/install-agents downloads"]
async fn codexs_own_header_passes_and_the_operator_learns_of_the_rest() {
    let setting = Setting::new("codex").await;
    setting.script([]);
    setting.project.run(&["--model", "codex", "-p", "Go on."]).await.success();
    assert!(setting.last_call().headers.contains_key("x-openai-internal-codex-responses-lite"));
    let log = setting.server.log();
    for removal in ["the field client_metadata", "the header x-codex-exclude"] {
        assert_eq!(log.matches(&format!("removed {removal} from")).count(), 1, "{log}");
    }
    assert!(!log.contains("removed the tool"), "{log}");
}

/// Gives the last of the agent's main calls.
async fn works_through(agent: &'static str, provider: &str, cloud: &str) -> Request {
    let mut setting = Setting::new(agent).await;
    for (name, value) in setting.server.provider.cloud_variables(provider, cloud) {
        setting.server.set_variable(&name, value);
    }
    setting.server.restart().await;
    setting.script([setting.runs("env > seen.txt")]);

    let output = setting.run(&["-p", "Go on."]).await.success();

    assert!(
        output.stdout.trim() == "done" && !output.stderr.contains("--allow-host"),
        "{output:?}"
    );
    assert!(!setting.project.read("seen.txt").contains(PROVIDER_KEY));
    let mock = &setting.server.provider;
    let is_served = |call: &remote_llm_tests::Call| {
        call.status == 200 && call.request.path.starts_with(&format!("/{cloud}/"))
    };
    assert!(mock.calls().iter().all(is_served));
    assert_eq!(setting.tokens_used().await, mock.served().total());
    setting.last_call()
}

#[tokio::test]
#[ignore = "needs the agents that scripts/install-agents downloads"]
async fn claude_works_through_each_cloud() {
    for cloud in ["bedrock", "foundry", "vertex"] {
        let call = works_through("claude", "anthropic", cloud).await;
        assert!(call.model.ends_with("claude-sonnet-5"), "{}", call.model);
        // Claude leaves this beta out once it knows that it is on one of these two.
        let betas = call.headers["anthropic-beta"].to_str().unwrap();
        assert!(cloud == "foundry" || !betas.contains("advanced-tool-use"), "{cloud}: {betas}");
    }
}

#[tokio::test]
#[ignore = "needs the agents that scripts/install-agents downloads"]
async fn codex_keeps_its_tools_through_azure_and_bedrock() {
    for cloud in ["azure", "bedrock"] {
        let call = works_through("codex", "openai", cloud).await;
        assert!(call.tools.iter().any(|tool| tool == "apply_patch"), "{cloud}: {:?}", call.tools);
    }
}

#[tokio::test]
#[ignore = "needs the agents that scripts/install-agents downloads"]
async fn gemini_works_through_vertex() {
    assert_eq!(works_through("gemini", "google", "vertex").await.model, "gemini-2.5-pro");
}
