//! Requests and responses that the providers' own SDKs are tested with.

use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use remote_llm_broker::Meter;
use remote_llm_protocol::Usage;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use crate::rig::{Rig, access, answer};

/// These refer to what is stored at the provider, or cannot be metered.
const REFUSED: [&str; 6] =
    ["background", "container", "conversation", "previous_response_id", "prompt", "thread"];

static EXAMPLES: LazyLock<Value> = LazyLock::new(|| {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/sdk-examples.py");
    let output = std::process::Command::new("/usr/bin/python3").arg(script).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
});

/// A provider that gives any body, where the mock would make its own.
struct Replay {
    rig: Rig,
    /// The next response's body, and then that of the request which it answered.
    slot: Arc<Mutex<String>>,
    _serving: AbortOnDropHandle<std::io::Result<()>>,
}

impl Replay {
    async fn start() -> Self {
        let slot = Arc::new(Mutex::new(String::new()));
        let shared = slot.clone();
        let swap =
            move |body: String| std::future::ready(std::mem::replace(&mut *shared.lock(), body));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let serving = axum::serve(listener, axum::Router::new().fallback(swap)).into_future();
        let mut rig = Rig::start().await;
        rig.restart(&[("ANTHROPIC_BASE_URL", &url), ("OPENAI_BASE_URL", &url)], Vec::new()).await;
        rig.set(|settings| settings.provider_tools = true).await;
        Self { rig, slot, _serving: AbortOnDropHandle::new(tokio::spawn(serving)) }
    }

    async fn call(&self, example: &Value, request: &Value, response: &str) -> (Meter, u16, String) {
        let path = example["path"].as_str().unwrap();
        *self.slot.lock() = response.to_owned();
        let meter = self.rig.gate.begin_turn(access(path.split('/').nth(1).unwrap()));
        let (status, body) = answer(self.rig.post(path, request)).await;
        (meter, status, body)
    }
}

#[tokio::test]
#[ignore = "downloads the providers' SDKs"]
async fn each_field_of_an_sdks_request_arrives_or_is_reported() {
    let (replay, examples) = (Replay::start().await, EXAMPLES["requests"].as_array().unwrap());
    assert!(examples.len() >= 16, "{}", examples.len());
    for example in examples {
        let mut request = example["body"].clone();
        request.as_object_mut().unwrap().retain(|name, _| !REFUSED.contains(&name.as_str()));
        if let Some(Value::Object(options)) = request.get_mut("prompt_cache_options") {
            options.remove("comparison_response_id");
        }
        if request != example["body"] {
            assert_eq!(replay.call(example, &example["body"], "{}").await.1, 400, "{example}");
        }

        let (meter, status, body) = replay.call(example, &request, "{}").await;

        assert_eq!(status, 200, "{example}: {body}");
        let sent: Value = serde_json::from_str(&replay.slot.lock()).unwrap();
        for (name, value) in request.as_object().unwrap() {
            let is_reported = meter.removed().iter().any(|removal| removal.name == *name);
            let is_ours_to_set = name == "stream_options";
            assert!(is_ours_to_set || (sent[name] == *value) != is_reported, "{name}: {example}");
        }
    }
}

#[tokio::test]
#[ignore = "downloads the providers' SDKs"]
async fn each_of_an_sdks_responses_passes_unchanged_and_is_metered() {
    let (replay, examples) = (Replay::start().await, EXAMPLES["responses"].as_array().unwrap());
    assert!(examples.len() >= 39, "{}", examples.len());
    for example in examples {
        let request = json!({"model": "m", "stream": example["stream"]});
        let (name, response) = (&example["name"], example["body"].as_str().unwrap());

        let (mut meter, status, body) = replay.call(example, &request, response).await;

        assert_eq!((status, &*body), (200, response), "{name}");
        let expected: Usage = serde_json::from_value(example["usage"].clone()).unwrap();
        assert_eq!(meter.finish().await, expected, "{name}");
    }
}
