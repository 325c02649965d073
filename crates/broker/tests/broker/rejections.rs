use remote_llm_broker::{ProviderError, Wire};
use remote_llm_protocol::FailureKind;
use remote_llm_testkit::{PROVIDER_KEY, Reply};
use serde_json::json;

use crate::rig::{Rig, WIRES, notices, refusal};

#[tokio::test]
async fn a_rejected_key_or_an_unpaid_bill_ends_the_turn_with_the_providers_own_words() {
    let rig = Rig::start().await;
    let words = format!("{PROVIDER_KEY} of org-Secret1 lacks api.responses.write");
    let scrubbed = "[hidden] of [hidden] lacks api.responses.write";
    for (wire, status) in WIRES.into_iter().flat_map(|wire| [(wire, 401), (wire, 402)]) {
        rig.provider.push(Reply::error(status, &words));
        let mut meter = rig.turn(wire);

        let (answered, body) = rig.call(wire).await;

        // A 402 from the broker would mean the user's own limit.
        assert!(answered == 403 && body.contains(scrubbed), "{body}");
        let failure = refusal(&mut meter);
        assert!(failure.kind == FailureKind::Unavailable && failure.message.ends_with(scrubbed));
        let error = ProviderError { status: Some(status), message: scrubbed.to_owned() };
        assert_eq!(meter.provider_errors(), [error]);
    }
}

#[tokio::test]
async fn openrouters_cause_is_kept_without_the_account() {
    let rig = Rig::start().await;
    let metadata = json!({"raw": "No images for org-Secret1", "headers": {"X-Limit": "Secret2"}});
    let error = json!({"message": "Provider returned error", "metadata": metadata});
    rig.provider.push(Reply::error_with_body(400, json!({"error": error, "user_id": "Secret3"})));
    let meter = rig.turn(Wire::Chat);

    let (status, body) = rig.call(Wire::Chat).await;

    assert!(status == 400 && body.contains("No images") && !body.contains("Secret"), "{body}");
    let message = &meter.provider_errors()[0].message;
    assert_eq!(message, "Provider returned error: No images for [hidden]");
}

#[tokio::test]
async fn the_meter_has_errors_from_within_a_stream() {
    let rig = Rig::start().await;
    for wire in WIRES {
        rig.provider.push(Reply::new().text("a").fail("overloaded", "Too busy"));
        let meter = rig.turn(wire);
        rig.call(wire).await;
        let error = ProviderError { status: Some(200), message: "Too busy".to_owned() };
        assert_eq!(meter.provider_errors(), [error], "{wire:?}");
    }
}

#[tokio::test]
async fn the_user_hears_of_errors_that_an_agent_retries_in_silence() {
    let rig = Rig::start().await;
    let mut meter = rig.turn(Wire::Anthropic);
    for status in [400, 529].into_iter().chain([429; 30]) {
        rig.provider.push(Reply::error(status, "no"));
        rig.call(Wire::Anthropic).await;
    }
    let heard = notices(&mut meter);
    assert_eq!(
        (&*heard[0], heard.len()),
        ("The provider answered 529. The agent may try again.", 19)
    );
}
