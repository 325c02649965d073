use std::fs;

use futures_util::future::join_all;
use remote_llm_broker::{ProviderSpec, Wire};
use remote_llm_testkit::{MockProvider, PROVIDER_KEY};
use serde_json::json;

use crate::rig::{Rig, access, answer, costing, refusal, request, settings};

#[tokio::test]
async fn a_helpers_token_is_renewed_once_for_all_calls_when_it_expires() {
    let mut rig = Rig::start().await;
    let runs = rig.directory.path().join("runs");
    let command = format!("echo >> '{0}'; echo token-$(wc -l < '{0}')", runs.display());
    let variables = [("ANTHROPIC_API_KEY", ""), ("ANTHROPIC_API_KEY_COMMAND", &command)];
    rig.restart(&variables, Vec::new()).await;
    rig.provider.respond_with(|_| Some(costing(10)));
    let mut meter = rig.turn(Wire::Anthropic);
    for token in ["token-1", "token-2"] {
        rig.provider.set_token(token);
        let answers = join_all((0..5).map(|_| rig.call(Wire::Anthropic))).await;
        assert!(answers.iter().all(|answer| answer.0 == 200), "{answers:?}");
    }
    assert_eq!(fs::read_to_string(runs).unwrap().len(), 2);
    assert_eq!(rig.provider.requests()[0].headers["authorization"], "Bearer token-1");
    assert_eq!(meter.finish().await.total(), 100);
}

#[tokio::test]
async fn a_key_file_is_read_as_typed_and_again_when_its_key_is_rejected() {
    let mut rig = Rig::start().await;
    let file = rig.directory.path().join("key");
    let variables = [("OPENAI_API_KEY", ""), ("OPENAI_API_KEY_FILE", file.to_str().unwrap())];
    rig.restart(&variables, Vec::new()).await;
    rig.provider.respond_with(|_| Some(costing(10)));
    let _meter = rig.turn(Wire::Chat);
    for (key, typed) in [("one", "one"), ("two", "\u{feff}two\r\n"), ("three", "\n three \n\n")] {
        fs::write(&file, typed).unwrap();
        rig.provider.set_key(key);
        assert_eq!(rig.call(Wire::Chat).await.0, 200, "{typed:?}");
    }
}

#[tokio::test]
async fn a_key_that_is_missing_or_wrong_ends_the_turn_and_names_the_setting() {
    let mut rig = Rig::start().await;
    for (key, expected) in
        [("", "the server has no key for openai"), ("sk-wrong", "openai rejected the server's key")]
    {
        rig.restart(&[("OPENAI_API_KEY", key)], Vec::new()).await;
        assert_eq!(rig.broker.problem("openai").is_some(), key.is_empty());
        let mut meter = rig.turn(Wire::Responses);
        let (status, body) = rig.call(Wire::Responses).await;
        assert!(
            status == 403 && body.contains("OPENAI_API_KEY") && !body.contains("sk-"),
            "{body}"
        );
        assert!(refusal(&mut meter).message.starts_with(expected));
        assert_eq!(meter.finish().await.total(), 0);
    }
}

#[tokio::test]
async fn a_source_that_gives_no_key_says_why_without_its_output() {
    let mut rig = Rig::start().await;
    for (suffix, value, cause) in [
        ("COMMAND", "echo hunter2; echo hunter2 >&2; exit 3", "exit status: 3"),
        ("COMMAND", "true", "empty"),
        ("COMMAND", "echo Your token: hunter2", "the key alone"),
        ("COMMAND", "yes hunter2", "over 16384 bytes"),
        ("FILE", "/nonexistent/key", "No such file"),
    ] {
        let name = format!("XAI_API_KEY_{suffix}");
        rig.restart(&[("XAI_API_KEY", ""), (&name, value)], Vec::new()).await;
        let failure = rig.broker.check_credential("xai").await.unwrap_err().to_string();
        assert!(failure.contains(&name) && failure.contains(cause), "{failure}");
        assert!(!failure.contains("hunter2"), "{failure}");
    }
}

#[tokio::test]
async fn wrong_settings_are_refused_at_the_start() {
    let provider = MockProvider::start().await;
    for (name, value) in [
        ("XAI_API_KEY_FILE", "beside-the-key"),
        ("XAI_API_KEY", "hunter2 and more"),
        ("XAI_KEY_TYPE", "hunter2"),
        ("ANTHROPIC_WORKSPACE_ID", "hunter2\n3"),
        ("GOOGLE_CLOUD", "bedrock"),
        ("OPENAI_CLOUD", "bedrock"),
        ("XAI_BASE_URL", "localhost:1"),
        ("XAI_BASE_URL", "http://ann:hunter2@localhost:1"),
    ] {
        let failure = settings(&provider, &[(name, value)], Vec::new()).err().unwrap().to_string();
        assert!(failure.contains(name) && !failure.contains("hunter2"), "{failure}");
    }
}

#[tokio::test]
async fn an_operators_provider_has_its_own_address_header_and_fields() {
    let mut rig = Rig::start().await;
    let spec: ProviderSpec = serde_json::from_value(json!({
        "name": "in-house",
        "format": "chat",
        "base_url": format!("{}/v1/?api-version=2", rig.provider.url()),
        "key_header": "api-key",
        "pass_fields": ["top_k"],
    }))
    .unwrap();
    let keyless = ProviderSpec { name: "local".to_owned(), needs_key: Some(false), ..spec.clone() };
    rig.restart(&[("IN_HOUSE_API_KEY", PROVIDER_KEY)], vec![spec, keyless]).await;
    assert_eq!(rig.broker.problem("local"), None);
    let (path, mut body) = request(Wire::Chat, true, "hi");
    (body["top_k"], body["min_p"]) = (json!(5), json!(0));
    for (name, key) in [("in-house", Some(PROVIDER_KEY)), ("local", None)] {
        let _meter = rig.gate.begin_turn(access(name));
        answer(rig.post(&format!("/{name}{path}"), &body)).await;
        let sent = rig.provider.requests().pop().unwrap();
        assert_eq!(sent.path, "/v1/chat/completions?api-version=2");
        assert_eq!(sent.headers.get("api-key").map(|value| value.to_str().unwrap()), key);
        assert_eq!((sent.body.get("top_k"), sent.body.get("min_p")), (Some(&json!(5)), None));
        assert!(!sent.headers.contains_key("authorization"));
    }
}

#[tokio::test]
async fn a_credential_is_sent_as_its_setting_says_and_not_as_it_looks() {
    for (wire, name, printed, kind, is_token) in [
        (Wire::Gemini, "GOOGLE", "AQ.Ab8RN6", "", false),
        (Wire::Gemini, "GOOGLE", "AIzaLooksLikeAKey", "token", true),
        (Wire::Anthropic, "ANTHROPIC", "sk-ant-oat01", "", true),
        (Wire::Anthropic, "ANTHROPIC", "looks-like-a-token", "Key", false),
    ] {
        let mut rig = Rig::start().await;
        let names = ["API_KEY", "API_KEY_COMMAND", "KEY_TYPE"].map(|it| format!("{name}_{it}"));
        let command = format!("echo {printed}");
        rig.restart(&[(&names[0], ""), (&names[1], &command), (&names[2], kind)], Vec::new()).await;
        if is_token {
            rig.provider.set_token(printed)
        } else {
            rig.provider.set_key(printed)
        }
        rig.provider.push(costing(10));
        let _meter = rig.turn(wire);

        let request = rig.request(wire, true, "hi").header("anthropic-beta", "a");
        assert_eq!(answer(request).await.0, 200, "{printed}");

        let sent = &rig.provider.requests()[0].headers;
        let has_bare_key = sent.contains_key("x-api-key") || sent.contains_key("x-goog-api-key");
        assert_eq!(has_bare_key, !is_token, "{printed}");
        let is_oauth = is_token && wire == Wire::Anthropic;
        assert_eq!(sent["anthropic-beta"], if is_oauth { "a,oauth-2025-04-20" } else { "a" });
    }
}

#[tokio::test]
async fn the_server_names_the_workspace_or_project_and_a_sandbox_cannot() {
    for (wire, variable, header) in [
        (Wire::Anthropic, "ANTHROPIC_WORKSPACE_ID", "anthropic-workspace-id"),
        (Wire::Responses, "OPENAI_ORG_ID", "openai-organization"),
        (Wire::Chat, "OPENAI_PROJECT_ID", "openai-project"),
    ] {
        let mut rig = Rig::start().await;
        rig.provider.require_header(header, "ours");
        rig.provider.push(costing(10));
        for (setting, from_sandbox, status) in [("", "ours", 400), ("ours", "theirs", 200)] {
            rig.restart(&[(variable, setting)], Vec::new()).await;
            let _meter = rig.turn(wire);
            let request = rig.request(wire, true, "hi").header(header, from_sandbox);
            assert_eq!(answer(request).await.0, status, "{header}");
        }
    }
}
