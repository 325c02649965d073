use remote_llm_broker::{Meter, ProviderSpec, Wire};
use remote_llm_testkit::{MockProvider, Request};
use serde_json::{Value, json};

use crate::rig::{Rig, answer, costing, request, settings};

const LITE: &str = "x-openai-internal-codex-responses-lite";

/// Makes a call that has one of each kind of thing to remove, twice.
async fn call(rig: &Rig) -> (Meter, Request) {
    let meter = rig.turn(Wire::Responses);
    let (_, mut body) = request(Wire::Responses, true, "hi");
    body["service_tier"] = json!("priority");
    body["prompt_cache_options"] = json!({"mode": "explicit"});
    body["tools"] = json!([{"type": "file_search"}, {"type": "function", "name": "f"}]);
    body["a\u{1b}[2J\nb"] = json!(1);
    for _ in 0..2 {
        rig.provider.push(costing(10));
        let request = rig.post("/openai/v1/responses", &body).header("x-trace", "1");
        assert_eq!(answer(request.header(LITE, "true")).await.0, 200);
    }
    (meter, rig.provider.requests().pop().unwrap())
}

fn removed(meter: &Meter) -> String {
    meter.removed().iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

fn openai(changes: Value) -> Vec<ProviderSpec> {
    vec![ProviderSpec { name: "openai".to_owned(), ..serde_json::from_value(changes).unwrap() }]
}

#[tokio::test]
async fn each_removal_is_on_the_meter_and_in_the_metrics() {
    let rig = Rig::start().await;

    let (meter, sent) = call(&rig).await;

    assert_eq!(
        removed(&meter),
        "the field a?[2J?b, the field service_tier, the tool file_search, the header x-trace"
    );
    assert!(sent.headers.contains_key(LITE) && sent.body["prompt_cache_options"].is_object());
    assert!(rig.metrics().contains(r#"removals_total{kind="field",provider="openai"} 2"#));
    assert_eq!(removed(&rig.turn(Wire::Responses)), "");
}

#[tokio::test]
async fn a_header_for_the_asked_model_does_not_go_to_the_pinned_one() {
    let rig = Rig::start().await;
    rig.allow(|allowance| allowance.pinned_model = Some("agent/pinned".parse().unwrap())).await;
    let (meter, sent) = call(&rig).await;
    assert!(!sent.headers.contains_key(LITE) && removed(&meter).contains(LITE));
}

#[tokio::test]
async fn the_operator_extends_a_built_in_provider_without_replacing_it() {
    let mut rig = Rig::start().await;
    let changes = json!({
        "pass_fields": ["service_tier"], "pass_tools": ["file_search"], "pass_headers": ["X-Trace"],
        "headers": {"X-Team": "shop"},
    });
    rig.restart(&[], openai(changes)).await;

    let (meter, sent) = call(&rig).await;

    assert_eq!(removed(&meter), "the field a?[2J?b");
    assert_eq!((&sent.body["service_tier"], &*sent.tools[0]), (&json!("priority"), "file_search"));
    assert!(sent.headers["x-trace"] == "1" && sent.headers["x-team"] == "shop");
    rig.provider.push(costing(10));
    assert_eq!(rig.call(Wire::Chat).await.0, 200, "it has lost its second format");
}

#[tokio::test]
async fn a_header_that_would_break_the_meter_or_the_key_cannot_be_added() {
    let provider = MockProvider::start().await;
    for changes in [
        json!({"pass_headers": ["Accept-Encoding"]}),
        json!({"pass_headers": ["a b"]}),
        json!({"headers": {"Authorization": "hunter2"}}),
        json!({"headers": {"a": "hunter2\n"}}),
    ] {
        let failure = settings(&provider, &[], openai(changes)).err().unwrap().to_string();
        assert!(failure.contains("header") && !failure.contains("hunter2"), "{failure}");
    }
}
