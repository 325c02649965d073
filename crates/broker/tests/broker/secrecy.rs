use remote_llm_broker::Wire;
use remote_llm_testkit::{MockProvider, PROVIDER_KEY, Reply};

use crate::rig::{Rig, WIRES, answer, costing, refusal};

#[tokio::test]
async fn only_listed_headers_pass_in_either_direction() {
    let rig = Rig::start().await;
    let _meter = rig.turn(Wire::Anthropic);
    rig.provider
        .push(costing(10).header("anthropic-organization-id", "o").header("request-id", "r"));
    let request = rig.request(Wire::Anthropic, true, "hi").header("anthropic-beta", "a,b");
    let request = request.header("openai-project", "p").header("accept-encoding", "gzip");
    let response = request.send().await.unwrap();
    let names = |headers: &http::HeaderMap| {
        let mut names: Vec<_> = headers.keys().map(http::HeaderName::as_str).collect();
        names.sort_unstable();
        names.join(" ")
    };
    assert_eq!(names(response.headers()), "content-type date request-id transfer-encoding");
    let sent = &rig.provider.requests()[0].headers;
    assert_eq!(
        names(sent),
        "accept anthropic-beta anthropic-version authorization content-length content-type host \
         x-api-key"
    );
    assert_eq!(sent["x-api-key"], PROVIDER_KEY);
}

#[tokio::test]
async fn no_answer_shows_the_key_or_the_account() {
    let rig = Rig::start().await;
    let telling = format!("marker: {PROVIDER_KEY} of org-Secret1 is slow");
    for wire in WIRES {
        let _meter = rig.turn(wire);
        for (reply, stream) in [
            (Reply::error(429, &telling), true),
            (Reply::error(403, &telling), false),
            (Reply::new().text("a").fail("server_error", &telling), true),
            (Reply::new().text(format!("marker: {PROVIDER_KEY}")), true),
            (Reply::new().text(format!("marker: {PROVIDER_KEY}")), false),
        ] {
            rig.provider.push(reply);
            let (_, body) = answer(rig.request(wire, stream, "hi")).await;
            assert!(body.contains("marker: [hidden]"), "{wire:?}: {body}");
            assert!(!body.contains(PROVIDER_KEY) && !body.contains("Secret1"), "{body}");
        }
    }
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let (rig, elsewhere) = (Rig::start().await, MockProvider::start().await);
    let location = format!("{}/v1/responses", elsewhere.url());
    rig.provider.push(Reply::error(307, "moved").header("location", &location));
    let mut meter = rig.turn(Wire::Responses);
    assert_eq!(rig.call(Wire::Responses).await.0, 403);
    assert_eq!(refusal(&mut meter).message, "openai answered with a redirect");
    assert!(elsewhere.calls().is_empty());
}
