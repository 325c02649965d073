use remote_llm_tests::{Item, Reply};
use serde_json::json;

use super::{Setting, runs, says, updates};

#[tokio::test]
async fn passing_faults_are_retried_and_no_text_or_call_is_doubled() {
    let setting = Setting::new().await;
    setting.script([
        Reply::error(429, "Slow down").header("retry-after", "0"),
        says("One, ").text("tw").end_early(),
        says("One, two, ").tool_call("run_command", json!({"command": "touch early"})).end_early(),
        says("three").fail("server_error", "Oops"),
        says(".").raw("response.new_kind", json!({"type": "response.new_kind"})).without_usage(),
    ]);

    let output = setting.prompt("Count").await.success();

    assert_eq!(output.stdout.trim(), "One, two, three.");
    assert!(!setting.project.exists("early"));
    assert_eq!(setting.last_request().items[1], Item::Assistant("One, two, three".into()));
}

#[tokio::test]
async fn a_rate_limit_is_waited_out_as_long_as_the_provider_says_and_the_user_is_told() {
    let setting = Setting::new().await;
    setting.script([
        Reply::new().fail("rate_limit_exceeded", "Rate limit reached. Please try again in 700ms."),
        Reply::error(429, "Slow down").header("retry-after-ms", "1200").header("retry-after", "2"),
        says("Hello."),
    ]);

    let output = setting.prompt("Hello").await.success();

    assert_eq!(output.stdout.trim(), "Hello.");
    for told in [
        "Retry 1 of 10 in 0.7 s: the model call failed: Rate limit reached.",
        "Retry 2 of 10 in 1.2 s: the model call failed with HTTP 429: Slow down",
    ] {
        assert!(output.stderr.contains(told), "{}", output.stderr);
    }
}

#[tokio::test]
async fn a_wait_of_over_a_minute_is_kept_until_the_user_cancels() {
    let setting = Setting::new().await;
    let (mut client, chat) = setting.chat("auto").await;
    setting.script([Reply::new().fail("rate_limit_exceeded", "Please try again in 1m30s.")]);

    let prompt = client.start_prompt(&chat, "Hello").await;
    client.wait_for(|frame| frame.to_string().contains("Retry 1 of 10 in 90 s")).await;
    client.notify("session/cancel", json!({"sessionId": chat})).await;

    assert_eq!(client.response(prompt).await.unwrap()["stopReason"], "cancelled");
    assert_eq!(setting.server.provider.calls().len(), 1);
}

#[tokio::test]
async fn a_fault_that_lasts_ends_the_turn_with_the_providers_words() {
    let setting = Setting::new().await;
    let busy = || Reply::error(503, "Overloaded").header("retry-after", "0");
    setting.server.provider.respond_with(move |_| Some(busy()));
    let output = setting.prompt("Hello").await.exits(1);
    assert!(output.stderr.contains("HTTP 503: Overloaded"), "{}", output.stderr);
    assert_eq!(setting.server.provider.calls().len(), 6);
}

#[tokio::test]
async fn a_refused_prompt_is_not_sent_again_with_the_next() {
    let setting = Setting::new().await;
    let (mut client, chat) = setting.chat("auto").await;
    setting.script([Reply::error(400, "Flagged"), says("Fine.")]);
    assert!(client.prompt(&chat, "Bad").await.unwrap_err().to_string().contains("Flagged"));
    client.prompt(&chat, "Good").await.unwrap();
    assert!(!setting.last_request().mentions("Bad"));
}

#[tokio::test]
async fn reasoning_is_shown_and_replayed_in_order_until_the_provider_rejects_it() {
    let setting = Setting::new().await;
    let mut client = setting.connect().await;
    let chat = client.new_chat(json!({"model": "gpt/gpt-5.4", "effort": "high"})).await;
    let first = Reply::new().reasoning("First.").tool_call("list_dir", json!({}));
    setting.script([first, Reply::new().reasoning("Second.").text("A"), says("B"), says("C")]);

    client.prompt(&chat, "One").await.unwrap();
    client.prompt(&chat, "Two").await.unwrap();

    assert_eq!(updates(&client, "agent_thought_chunk")[0]["content"]["text"], "First.");
    let request = setting.last_request();
    assert_eq!(
        (request.model.as_str(), &request.body["reasoning"]["effort"]),
        ("gpt-5.4", &json!("high"))
    );
    assert_eq!(request.items[1], Item::Reasoning("First.".into()));
    assert_eq!(request.items[4], Item::Reasoning("Second.".into()));

    setting.server.provider.invalidate_reasoning();
    client.prompt(&chat, "Three").await.unwrap();

    let statuses: Vec<_> = setting.server.provider.calls().iter().map(|call| call.status).collect();
    assert_eq!(statuses, [200, 200, 200, 400, 200]);
    assert_eq!(client.text(), "ABC");
}

#[tokio::test]
async fn a_call_in_a_reply_that_was_cut_short_does_not_run() {
    let setting = Setting::new().await;
    let (mut client, chat) = setting.chat("auto").await;
    setting.script([runs("touch a").truncated()]);
    assert_eq!(client.prompt(&chat, "Go").await.unwrap()["stopReason"], "max_tokens");
    assert!(updates(&client, "tool_call").is_empty());
}

#[tokio::test]
async fn a_spent_limit_ends_the_turn_and_its_edits_come_back() {
    let mut setting = Setting::new().await;
    let user = json!({"name": "bo", "tokenLimit": 100, "pinnedModel": "gpt/gpt-5.4-mini"});
    let (_, token) = setting.server.create_user(user).await;
    setting.project.set_variable("GATEWAY_TOKEN", token);
    setting.script([runs("echo kept > a.txt"), says("Never asked for.")]);

    let output = setting.project.run(&["-p", "/model gpt-5.5"]).await.exits(4);

    assert!(output.stderr.contains("limit"), "{}", output.stderr);
    assert_eq!(setting.project.read("a.txt"), "kept\n");
    assert_eq!(setting.server.provider.calls().len(), 1);
    assert_eq!(setting.last_request().model, "gpt-5.4-mini");
}
