use std::sync::atomic::{AtomicUsize, Ordering};

use remote_llm_tests::{Reply, Request, Server};
use serde_json::json;

use super::{Setting, says};

const TWO_MEGABYTES: &str = "seq 300000";

fn asks_for_summary(request: &Request) -> bool {
    request.prompt().contains("Write that summary now")
}

/// A model with a window of 8,000 tokens, which runs a loud command 12 times in its first turn.
async fn small_model(server: Server, summary: fn() -> Reply) -> Setting {
    let setting = Setting::on(server).await;
    setting.server.provider.set_context_window(8000);
    let steps = AtomicUsize::new(0);
    setting.server.provider.respond_with(move |request| {
        Some(match request {
            _ if asks_for_summary(request) => summary(),
            _ if steps.fetch_add(1, Ordering::Relaxed) < 12 => Reply::new()
                .reasoning("Count.")
                .tool_call("run_command", json!({"command": TWO_MEGABYTES})),
            _ => says("Done."),
        })
    });
    setting
}

async fn two_prompts_work(setting: &Setting) {
    let (mut client, chat) = setting.chat("auto").await;
    for prompt in ["Count a lot", "And now?"] {
        assert_eq!(client.prompt(&chat, prompt).await.unwrap()["stopReason"], "end_turn");
    }
    assert_eq!(client.text(), "Done.Done.");
    assert!(setting.last_request().mentions("Count a lot"));
}

async fn told_of_the_window() -> Server {
    Server::builder().variable("GPT_CONTEXT_WINDOW", 8000).start().await
}

#[tokio::test]
async fn output_is_clipped_and_the_chat_is_summarised_before_the_window_is_full() {
    let setting = small_model(told_of_the_window().await, || says("I counted.")).await;

    two_prompts_work(&setting).await;

    let calls = setting.server.provider.calls();
    let output = calls[1].request.tool_results()[0];
    assert!(output.starts_with("1\n2\n") && output.ends_with("300000\n[exit status 0]"));
    assert!(output.contains("bytes left out"));
    assert!(calls.iter().all(|call| call.status == 200));
    assert!(setting.last_request().mentions("I counted."));
}

#[tokio::test]
async fn the_summary_request_starts_as_the_call_before_it_did_so_that_it_is_cached() {
    let setting = small_model(told_of_the_window().await, || says("I counted.")).await;
    two_prompts_work(&setting).await;

    let requests = setting.server.provider.requests();
    let at = requests.iter().position(asks_for_summary).unwrap();
    let (before, summary) = (&requests[at - 1].body, &requests[at].body);
    for field in ["instructions", "tools", "reasoning", "prompt_cache_key"] {
        assert_eq!(before[field], summary[field], "{field}");
    }
    assert_eq!(summary["tool_choice"], "none");
    let (_, older) = summary["input"].as_array().unwrap().split_last().unwrap();
    assert!(older.len() > 3 && before["input"].as_array().unwrap().starts_with(older));
}

#[tokio::test]
async fn a_server_that_ignores_tool_choice_is_asked_for_the_summary_without_tools() {
    let setting = Setting::on(told_of_the_window().await).await;
    setting.server.provider.respond_with(|request| {
        Some(match (asks_for_summary(request), request.tools.is_empty()) {
            (true, true) => says("It was long."),
            (true, false) => Reply::new().tool_call("list_dir", json!({})),
            (false, _) => says(&"Long. ".repeat(4000)),
        })
    });
    let (mut client, chat) = setting.chat("auto").await;
    for prompt in ["Talk", "Again"] {
        client.prompt(&chat, prompt).await.unwrap();
    }
    assert!(setting.last_request().mentions("It was long."));
}

#[tokio::test]
async fn the_size_that_an_overflow_names_is_used_and_a_prompt_that_then_fits_is_answered() {
    let wordings: [fn(u64) -> String; 3] = [
        |size| format!("The engine prompt length {size} exceeds the max_model_len 6000."),
        |size| {
            format!(
                "This model's maximum prompt length is 6000 but the request contains {size} tokens."
            )
        },
        |size| format!("request ({size} tokens) exceeds the available context size (6000 tokens)"),
    ];
    for wording in wordings {
        let setting = Setting::new().await;
        setting.server.provider.respond_with(move |request| {
            Some(match request.tokens() {
                size @ 6001.. => Reply::error(400, &wording(size)),
                _ if asks_for_summary(request) => says("It was long."),
                _ => says("Noted."),
            })
        });
        let mut client = setting.connect().await;
        let chat = client.new_chat(json!({"model": "gpt/qwen3"})).await;

        for word in ["one ", "two "] {
            client.prompt(&chat, &word.repeat(2700)).await.unwrap();
        }

        let calls = setting.server.provider.calls();
        let statuses: Vec<_> = calls.iter().map(|call| call.status).collect();
        assert_eq!(statuses, [200, 400, 200, 200]);
        assert!(setting.last_request().mentions("It was long."));
        assert_eq!(super::updates(&client, "usage_update").pop().unwrap()["size"], 6000);
    }
}

#[tokio::test]
async fn a_prompt_that_never_fits_gives_back_what_was_compacted_for_it() {
    let setting = Setting::new().await;
    setting.server.provider.respond_with(|request| {
        Some(match request.mentions("dense") {
            true => Reply::error(400, "Your input exceeds the context window of this model."),
            false if asks_for_summary(request) => says("It was long."),
            false => says(&"Quince. ".repeat(1000)),
        })
    });
    let (mut client, chat) = setting.chat("auto").await;
    client.prompt(&chat, "Talk").await.unwrap();

    client.prompt(&chat, "dense").await.unwrap_err();
    assert!(setting.server.provider.requests().iter().any(asks_for_summary));
    client.prompt(&chat, "Again").await.unwrap();

    assert!(setting.last_request().mentions(&"Quince. ".repeat(1000)));
}

#[tokio::test]
async fn when_the_summary_request_is_too_long_the_chat_is_trimmed() {
    let too_long = || Reply::error(400, "Your input exceeds the context window of this model.");
    let setting = small_model(told_of_the_window().await, too_long).await;
    two_prompts_work(&setting).await;
    assert!(setting.last_request().mentions("the earlier conversation was dropped"));
}

#[tokio::test]
async fn a_window_that_nobody_named_is_learned_from_the_providers_refusals() {
    let setting = small_model(Server::start().await, || says("I counted.")).await;
    two_prompts_work(&setting).await;
    let refused = setting.server.provider.calls().into_iter().filter(|call| call.status != 200);
    assert!((1..=3).contains(&refused.count()));
}

#[tokio::test]
async fn a_prompt_beyond_the_window_is_refused_and_costs_no_history() {
    for server in [told_of_the_window().await, Server::start().await] {
        let setting = Setting::on(server).await;
        setting.server.provider.set_context_window(8000);
        setting.script([says("Noted."), says("Quince.")]);
        let (mut client, chat) = setting.chat("auto").await;
        client.prompt(&chat, "The word is quince").await.unwrap();

        let error = client.prompt(&chat, &"long ".repeat(20_000)).await.unwrap_err();
        assert!(error.to_string().contains("put long text in a file"), "{error}");

        client.prompt(&chat, "Which word?").await.unwrap();
        assert!(setting.last_request().mentions("The word is quince"));
    }
}
