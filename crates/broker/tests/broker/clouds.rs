use remote_llm_broker::Wire;
use remote_llm_testkit::{MockProvider, VERTEX_PROJECT};
use serde_json::json;

use crate::rig::{Rig, answer, costing, provider_of, request, settings};

const ROUTES: [(&str, Wire); 7] = [
    ("azure", Wire::Responses),
    ("bedrock", Wire::Anthropic),
    ("bedrock", Wire::Chat),
    ("bedrock", Wire::Responses),
    ("foundry", Wire::Anthropic),
    ("vertex", Wire::Anthropic),
    ("vertex", Wire::Gemini),
];

async fn on_cloud(cloud: &str, wire: Wire, more: &[(&str, &str)]) -> Rig {
    let mut rig = Rig::start().await;
    let variables = rig.provider.cloud_variables(provider_of(wire), cloud);
    let variables = variables.iter().map(|(name, value)| (&**name, &**value));
    rig.restart(&variables.chain(more.iter().copied()).collect::<Vec<_>>(), Vec::new()).await;
    rig.provider.respond_with(|_| Some(costing(100)));
    rig
}

#[tokio::test]
async fn metering_pins_and_limits_hold_on_each_route() {
    for (cloud, wire) in ROUTES {
        let rig = on_cloud(cloud, wire, &[]).await;
        let (pin, maker) = match wire {
            Wire::Anthropic => ("claude-sonnet-5", "anthropic."),
            Wire::Gemini => ("gemini-2.5-pro", ""),
            Wire::Responses | Wire::Chat => ("gpt-6.2-sol", "openai."),
        };
        rig.allow(|allowance| {
            allowance.pinned_model = Some(format!("agent/{pin}").parse().unwrap());
            allowance.token_limit = Some(200);
        })
        .await;
        let mut meter = rig.turn(wire);

        for (stream, status) in [(true, 200), (false, 200), (true, 402)] {
            let answered = answer(rig.request(wire, stream, "hi")).await;
            assert_eq!(answered.0, status, "{cloud} {wire:?}: {}", answered.1);
        }

        let usage = meter.finish().await;
        assert!(usage.total() == 200 && !usage.estimated, "{cloud} {wire:?}: {usage:?}");
        let id = if cloud == "bedrock" { format!("{maker}{pin}") } else { pin.to_owned() };
        assert!(rig.provider.requests().iter().all(|sent| sent.model == id));
        assert!(rig.ledger().await.iter().all(|row| row.charged_to.model == id));
    }
}

#[tokio::test]
async fn a_helpers_token_works_on_azure_foundry_and_vertex() {
    for (cloud, wire) in ROUTES.into_iter().filter(|route| route.0 != "bedrock") {
        let key = format!("{}_API_KEY", provider_of(wire).to_uppercase());
        let rig = on_cloud(cloud, wire, &[(&key, ""), (&format!("{key}_COMMAND"), "echo t")]).await;
        rig.provider.set_token("t");
        let _meter = rig.turn(wire);
        assert_eq!(rig.call(wire).await.0, 200, "{cloud} {wire:?}");
        assert!(!rig.provider.requests()[0].headers.contains_key("anthropic-beta"));
    }
}

#[tokio::test]
async fn a_sandbox_cannot_choose_vertexs_project_or_location() {
    let rig = on_cloud("vertex", Wire::Anthropic, &[("ANTHROPIC_REGION", "eu")]).await;
    let mut meter = rig.turn(Wire::Anthropic);
    let models = "/anthropic/v1/projects/other/locations/us/publishers/anthropic/models";
    let (_, mut body) = request(Wire::Anthropic, true, "hi");
    body["anthropic_version"] = json!("vertex-2023-10-16");

    for call in ["count-tokens:rawPredict", "claude-opus-4-1@20250805:streamRawPredict"] {
        body["stream"] = json!(call.contains("stream"));
        assert_eq!(answer(rig.post(&format!("{models}/{call}"), &body)).await.0, 200, "{call}");
    }

    let sent = &rig.provider.requests()[0];
    let place = format!("/vertex/v1/projects/{VERTEX_PROJECT}/locations/eu");
    let call = "claude-opus-4-1@20250805:streamRawPredict";
    assert_eq!(sent.path, format!("{place}/publishers/anthropic/models/{call}"));
    assert_eq!(sent.body["anthropic_version"], "vertex-2023-10-16");
    assert_eq!((meter.finish().await.total(), meter.removed()), (100, Vec::new()));
}

#[tokio::test]
async fn a_cloud_that_lacks_a_setting_is_refused_by_its_name() {
    let provider = MockProvider::start().await;
    for (cloud, name, value) in [
        ("Foundry", "ANTHROPIC_BASE_URL", ""),
        ("bedrock", "AWS_REGION", ""),
        ("bedrock", "AWS_REGION", "a.test/"),
        ("vertex", "GOOGLE_CLOUD_PROJECT", ""),
        ("vertex", "GOOGLE_CLOUD_PROJECT", "My Project"),
    ] {
        let settings =
            settings(&provider, &[("ANTHROPIC_CLOUD", cloud), (name, value)], Vec::new());
        let failure = settings.err().unwrap().to_string();
        assert!(failure.contains(name), "{failure}");
    }
}
