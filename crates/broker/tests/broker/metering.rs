use remote_llm_broker::{TurnAccess, Wire};
use remote_llm_protocol::Usage;
use remote_llm_testkit::{Hold, Reply, eventually, within};
use serde_json::json;

use crate::rig::{Rig, WIRES, access, answer, costing, read_until, request};

#[tokio::test]
async fn every_format_gives_the_same_figures_streamed_or_not() {
    let rig = Rig::start().await;
    let usage = Usage { input: 100, cache_read: 900, output: 50, ..Usage::default() };
    for (wire, stream) in WIRES.into_iter().flat_map(|wire| [(wire, true), (wire, false)]) {
        rig.provider.push(Reply::new().text("hello").usage(usage).reasoning_tokens(30));
        let mut meter = rig.turn(wire);
        let (status, body) = answer(rig.request(wire, stream, "hi")).await;
        assert!(status == 200 && body.contains("hello"), "{wire:?}: {body}");
        assert_eq!(meter.finish().await, usage, "{wire:?}, stream {stream}");
    }
    let ledger = rig.ledger().await;
    assert_eq!(ledger.len(), 8);
    assert!(ledger.iter().all(|row| row.usage == usage && row.charged_to.model == "asked"));
    let metrics = rig.metrics();
    assert!(metrics.contains(r#"tokens_total{kind="cache_read",provider="openai"} 3600"#));
    assert!(metrics.contains(r#"calls_total{outcome="metered",provider="google"} 2"#));
}

#[tokio::test]
async fn text_arrives_while_the_provider_is_still_writing() {
    let rig = Rig::start().await;
    for wire in WIRES {
        let hold = Hold::new();
        rig.provider.push(Reply::new().text("first").hold(&hold).text("second"));
        let _meter = rig.turn(wire);
        let mut response = rig.request(wire, true, "hi").send().await.unwrap();
        read_until(&mut response, "first").await;
        hold.release();
        read_until(&mut response, "second").await;
    }
}

#[tokio::test]
async fn ten_cancelled_calls_are_ten_estimates() {
    let rig = Rig::start().await;
    let _meter = rig.turn(Wire::Responses);
    for _ in 0..10 {
        rig.provider.push(Reply::new().text("word".repeat(199) + "last").hold(&Hold::new()));
        let request = rig.request(Wire::Responses, true, &"word".repeat(5000));
        read_until(&mut request.send().await.unwrap(), "last").await;
    }
    let ten_rows = async || Some(rig.ledger().await).filter(|rows| rows.len() == 10);
    for row in eventually("ten rows", ten_rows).await {
        assert!(row.usage.estimated && (5000..5100).contains(&row.usage.input), "{row:?}");
        assert_eq!(row.usage.output, 200);
    }
}

#[tokio::test]
async fn a_stream_that_breaks_or_has_no_usage_is_never_free() {
    let rig = Rig::start().await;
    let text = || Reply::new().text("some text");
    for wire in WIRES {
        for (reply, whole) in
            [(text().cut(), false), (text().end_early(), true), (text().without_usage(), true)]
        {
            rig.provider.push(reply);
            let mut meter = rig.turn(wire);
            let mut response = rig.request(wire, true, "hi").send().await.unwrap();
            read_until(&mut response, "some text").await;
            assert_eq!(response.text().await.is_ok(), whole, "{wire:?}");
            let usage = meter.finish().await;
            assert!(usage.estimated && usage.input > 0 && usage.output > 0, "{wire:?}: {usage:?}");
        }
    }
}

#[tokio::test]
async fn a_rejected_call_costs_nothing_and_keeps_its_retry_advice() {
    let rig = Rig::start().await;
    for wire in WIRES {
        rig.provider.push(Reply::error(429, "slow down").header("retry-after", "7"));
        let mut meter = rig.turn(wire);
        let response = rig.request(wire, true, "hi").send().await.unwrap();
        assert_eq!(response.status(), 429);
        assert_eq!(response.headers()["retry-after"], "7");
        assert!(response.text().await.unwrap().contains("slow down"));
        assert_eq!(meter.finish().await, Usage::default());
    }
    assert!(rig.ledger().await.is_empty());
}

#[tokio::test]
async fn the_end_of_a_turn_cuts_and_settles_its_calls() {
    let rig = Rig::start().await;
    let hold = Hold::new();
    let mut meter = rig.turn(Wire::Anthropic);
    let calls = [true, false].map(|stream| {
        rig.provider.push(Reply::new().text("begun").hold(&hold));
        let request = rig.request(Wire::Anthropic, stream, "hi");
        tokio::spawn(async { request.send().await?.error_for_status()?.text().await })
    });
    hold.reached_by(2).await;
    assert!(within("the turn's end", meter.finish()).await.estimated);
    assert_eq!(rig.ledger().await.len(), 2);
    for call in calls {
        assert!(within("the caller's error", call).await.unwrap().is_err());
    }
}

#[tokio::test]
async fn calls_pass_only_in_a_model_turn_with_the_gates_key() {
    let rig = Rig::start().await;
    assert_eq!(rig.call(Wire::Responses).await.0, 403);
    for access in [TurnAccess::default(), access("anthropic")] {
        let _meter = rig.gate.begin_turn(access);
        assert_eq!(rig.call(Wire::Responses).await.0, 403);
    }
    let mut meter = rig.turn(Wire::Responses);
    let url = format!("{}/responses", rig.gate.base_url(rig.serving.address(), "openai"));
    assert_eq!(answer(rig.http.post(url).bearer_auth("guess").body("{}")).await.0, 401);
    for (path, body, status) in [
        ("/openai/v1/files", json!({}), 404),
        ("/openai/v1/messages", json!({}), 404),
        ("/nobody/v1/responses", json!({}), 404),
        ("/openai/v1/responses", json!({"model": "m", "background": true}), 400),
        ("/openai/v1/responses", json!({"model": "=1+1"}), 400),
    ] {
        assert_eq!(answer(rig.post(path, &body)).await.0, status, "{path} {body}");
    }
    meter.finish().await;
    assert_eq!(rig.call(Wire::Responses).await.0, 403);
    assert!(rig.provider.calls().is_empty());
    assert!(!rig.metrics().contains("nobody"));
}

#[tokio::test]
async fn a_call_from_within_the_server_is_metered_and_bounded_too() {
    let rig = Rig::start().await;
    let mut meter = rig.turn(Wire::Responses);
    let call = |body: String| {
        rig.gate.call(http::Request::post("/openai/v1/responses").body(body.into()).unwrap())
    };
    rig.provider.push(costing(70));
    assert_eq!(call(request(Wire::Responses, false, "hi").1.to_string()).await.status(), 200);
    assert_eq!(call(" ".repeat((32 << 20) + 1)).await.status(), 413);
    assert_eq!(meter.finish().await.total(), 70);
}

#[tokio::test]
async fn counting_tokens_is_free() {
    let rig = Rig::start().await;
    let mut meter = rig.turn(Wire::Anthropic);
    let body = json!({"model": "m", "messages": [{"role": "user", "content": "hi"}]});
    let count = rig.post("/anthropic/v1/messages/count_tokens", &body);
    let (status, body) = answer(count.header("anthropic-version", "2023-06-01")).await;
    assert!(status == 200 && body.contains("input_tokens"), "{body}");
    assert_eq!(meter.finish().await, Usage::default());
    assert!(rig.ledger().await.is_empty());
}

#[tokio::test]
async fn a_stream_is_metered_whatever_a_proxy_has_done_to_its_content_type() {
    let rig = Rig::start().await;
    for wire in WIRES {
        for reply in
            [costing(70).without_content_type(), costing(70).header("content-type", "text/plain")]
        {
            rig.provider.push(reply);
            let mut meter = rig.turn(wire);
            let response = rig.request(wire, true, "hi").send().await.unwrap();
            assert_eq!(response.headers()["content-type"], "text/event-stream");
            assert!(response.text().await.unwrap().contains("done"));
            assert_eq!(meter.finish().await, Usage { input: 69, output: 1, ..Usage::default() });
        }
    }
}

#[tokio::test]
async fn a_cancel_is_estimated_from_the_chats_last_metered_call() {
    let rig = Rig::start().await;
    let pdf = format!("data:application/pdf;base64,{}", "JVBE".repeat(2_500_000 / 3));
    let file = json!({"type": "input_file", "filename": "a.pdf", "file_data": pdf});
    let mut input =
        vec![json!({"role": "user", "content": [file, {"type": "input_text", "text": "Read"}]})];
    let call = async |input: &[serde_json::Value], reply: Reply| {
        rig.provider.push(reply);
        let mut meter = rig.turn(Wire::Responses);
        let body = json!({"model": "m", "stream": true, "input": input});
        let mut response = rig.post("/openai/v1/responses", &body).send().await.unwrap();
        read_until(&mut response, "done").await;
        meter.finish().await
    };
    let cancelled = || Reply::new().text("done").hold(&Hold::new());

    let first = call(&input, cancelled()).await;
    assert!(first.estimated && (50_000..55_000).contains(&first.input), "{first:?}");
    assert!(!call(&input, costing(9001)).await.estimated);
    input.push(json!({"role": "user", "content": "word".repeat(500)}));
    let later = call(&input, cancelled()).await;

    assert!(later.estimated && (500..520).contains(&later.input), "{later:?}");
    assert_eq!(later.cache_read, 9000);
}
