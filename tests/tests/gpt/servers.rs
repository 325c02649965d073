//! What differs between providers. The mock plays vLLM for `qwen` and Ollama for `gemma`.

use remote_llm_tests::{Hold, Item, Reply};
use serde_json::{Value, json};

use super::{Setting, says};

fn statuses(setting: &Setting) -> Vec<u16> {
    setting.server.provider.calls().iter().map(|call| call.status).collect()
}

#[tokio::test]
async fn the_effort_is_medium_unless_the_model_has_none_and_a_chosen_one_is_never_dropped() {
    let setting = Setting::new().await;
    for (model, effort) in
        [("gpt-5.4", json!("medium")), ("gpt-4.1", Value::Null), ("gemma3", Value::Null)]
    {
        setting.script([says("Hi.")]);
        setting.project.run(&["--model", &format!("gpt/{model}"), "-p", "Hi"]).await.success();
        assert_eq!(setting.last_request().body["reasoning"]["effort"], effort, "{model}");
    }
    let chosen = ["--model", "gpt/gpt-4.1", "--effort", "high", "-p", "Hi"];
    let output = setting.project.run(&chosen).await;
    assert!(output.stderr.contains("Unsupported parameter: 'reasoning.effort'"), "{output:?}");
}

#[tokio::test]
async fn a_chat_goes_on_after_a_cancel_whatever_the_template_demands() {
    for (model, refusals) in [("gpt/qwen3", 0), ("gpt/gemma3", 2)] {
        let setting = Setting::new().await;
        let mut client = setting.connect().await;
        let chat = client.new_chat(json!({ "model": model })).await;
        setting.script([says("Half").hold(&Hold::new()), says("Stopped.")]);

        let first = client.start_prompt(&chat, "Talk").await;
        client.wait_for_text("Half").await;
        client.notify("session/cancel", json!({"sessionId": chat})).await;
        client.response(first).await.unwrap();
        client.prompt(&chat, "What happened?").await.unwrap();

        let request = setting.last_request();
        assert_eq!(request.items[1], Item::Assistant("Half".into()));
        assert!(request.mentions("<agent_note>\nThe answer was interrupted there."));
        assert_eq!(statuses(&setting).iter().filter(|it| **it != 200).count(), refusals);
    }
}

#[tokio::test]
async fn vllm_gets_back_its_plain_reasoning_and_ids_but_not_broken_arguments() {
    let setting = Setting::new().await;
    let broken =
        Reply::new().reasoning("Look.").text("I look.").tool_call("list_dir", json!("{\"pa"));
    setting.script([broken, says("Done.")]);

    setting.project.run(&["--model", "gpt/qwen3", "-p", "Go"]).await.success();

    let request = setting.last_request();
    assert_eq!(request.items[1], Item::Reasoning("Look.".into()));
    let message = &request.body["input"][2];
    assert!(message["id"].is_string() && message["status"] == "completed", "{message}");
    assert!(request.tool_results()[0].contains("the arguments do not fit"));
    assert_eq!(statuses(&setting), [200, 200]);
}

#[tokio::test]
async fn a_chat_moves_between_openai_and_vllm() {
    let setting = Setting::new().await;
    let patch = "*** Begin Patch\n*** Add File: a\n+quince\n*** End Patch";
    let thinks = || Reply::new().reasoning("Hm.");
    setting.script([thinks().tool_call("apply_patch", patch.into())]);
    setting.script(["One.", "Two.", "Three."].map(|text| thinks().text(text)));

    setting.prompt("Go").await.success();
    for model in ["gpt/qwen3", "gpt/gpt-5.5"] {
        setting.project.run(&["--continue", "--model", model, "-p", "More"]).await.success();
        assert!(setting.last_request().mentions("+quince"), "{model}");
    }

    assert_eq!(statuses(&setting), [200, 200, 400, 200, 400, 200]);
}
