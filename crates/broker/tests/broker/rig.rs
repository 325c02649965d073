use std::collections::HashMap;
use std::net::TcpListener;

use remote_llm_broker::{
    Broker, BrokerEvent, BrokerSettings, Gate, Meter, ProviderSpec, Providers, Serving, TurnAccess,
    Wire,
};
use remote_llm_protocol::{Failure, SessionId, Usage};
use remote_llm_store::{Allowance, LedgerRow, NewUser, Settings, Store, StoreLocation, UserId};
use remote_llm_testkit::{MockProvider, Reply, within};
use serde_json::{Value, json};
use tempfile::TempDir;

pub const WIRES: [Wire; 4] = [Wire::Anthropic, Wire::Responses, Wire::Chat, Wire::Gemini];

/// One user's gate, with every provider on the mock.
pub struct Rig {
    pub provider: MockProvider,
    pub directory: TempDir,
    pub store: Store,
    pub user: UserId,
    pub registry: prometheus::Registry,
    pub broker: Broker,
    pub gate: Gate,
    pub serving: Serving,
    pub http: reqwest::Client,
}

impl Rig {
    pub async fn start() -> Self {
        let provider = MockProvider::start().await;
        let directory = tempfile::tempdir().unwrap();
        let store = Store::open(&StoreLocation::File(directory.path().join("data"))).await.unwrap();
        let new_user = NewUser { name: "ann".to_owned(), ..NewUser::default() };
        let user = store.create_user(new_user).await.unwrap().0.id;
        let registry = prometheus::Registry::new();
        let settings = settings(&provider, &[], Vec::new()).unwrap();
        let broker = Broker::new(store.clone(), settings, &registry).await.unwrap();
        let gate = broker.open_gate(user.clone(), SessionId::random());
        let (serving, http) =
            (serve(&gate), reqwest::Client::builder().no_proxy().build().unwrap());
        Self { provider, directory, store, user, registry, broker, gate, serving, http }
    }

    /// Starts the same node anew, with these variables on top of the mock's.
    pub async fn restart(&mut self, variables: &[(&str, &str)], extra: Vec<ProviderSpec>) {
        let settings = settings(&self.provider, variables, extra).unwrap();
        self.registry = prometheus::Registry::new();
        self.broker = Broker::new(self.store.clone(), settings, &self.registry).await.unwrap();
        self.gate = self.broker.open_gate(self.user.clone(), SessionId::random());
        self.serving = serve(&self.gate);
    }

    pub fn turn(&self, wire: Wire) -> Meter {
        self.gate.begin_turn(access(provider_of(wire)))
    }

    pub fn post(&self, path: &str, body: &Value) -> reqwest::RequestBuilder {
        let request = self.http.post(format!("http://{}{path}", self.serving.address()));
        request.bearer_auth(self.gate.key().expose()).json(body)
    }

    pub fn request(&self, wire: Wire, stream: bool, prompt: &str) -> reqwest::RequestBuilder {
        let (path, body) = request(wire, stream, prompt);
        let path = format!("/{}{path}", provider_of(wire));
        self.post(&path, &body).header("anthropic-version", "2023-06-01")
    }

    /// The status and the whole body of a streamed call.
    pub async fn call(&self, wire: Wire) -> (u16, String) {
        answer(self.request(wire, true, "hi")).await
    }

    pub async fn allow(&self, change: impl Fn(&mut Allowance)) {
        let changed = self.store.change_user(&self.user, |user| {
            change(&mut user.allowance);
            Ok(())
        });
        changed.await.unwrap();
    }

    pub async fn set(&self, change: impl Fn(&mut Settings)) {
        self.store.change_settings(change).await.unwrap();
    }

    /// Newest first.
    pub async fn ledger(&self) -> Vec<LedgerRow> {
        self.store.ledger(None, None, 100).await.unwrap().items
    }

    pub fn metrics(&self) -> String {
        prometheus::TextEncoder::new().encode_to_string(&self.registry.gather()).unwrap()
    }
}

pub fn settings(
    provider: &MockProvider,
    variables: &[(&str, &str)],
    extra: Vec<ProviderSpec>,
) -> Result<BrokerSettings, Failure> {
    let mut all: HashMap<_, _> = provider.variables().into_iter().collect();
    all.extend(variables.iter().map(|(name, value)| (name.to_string(), value.to_string())));
    Ok(BrokerSettings {
        providers: Providers::from_variables(&|name| all.get(name).cloned(), extra)?,
        outbound_proxy: all.get("OUTBOUND_PROXY").cloned(),
        outbound_dns: all.get("OUTBOUND_DNS").cloned(),
        node: "node".to_owned(),
    })
}

pub fn serve(gate: &Gate) -> Serving {
    gate.serve(TcpListener::bind("127.0.0.1:0").unwrap()).unwrap()
}

pub fn access(provider: &str) -> TurnAccess {
    let (model, provider) = (Some("agent".parse().unwrap()), Some(provider.to_owned()));
    TurnAccess { model, provider, ..TurnAccess::default() }
}

pub fn provider_of(wire: Wire) -> &'static str {
    match wire {
        Wire::Anthropic => "anthropic",
        Wire::Responses | Wire::Chat => "openai",
        Wire::Gemini => "google",
    }
}

/// A path below the provider's name, and a body that asks for at most 400 tokens.
pub fn request(wire: Wire, stream: bool, prompt: &str) -> (&'static str, Value) {
    let messages = json!([{"role": "user", "content": prompt}]);
    let chat = json!({"model": "asked", "stream": stream, "max_tokens": 400, "messages": messages});
    let gemini = json!({
        "contents": [{"role": "user", "parts": [{"text": prompt}]}],
        "generationConfig": {"maxOutputTokens": 400},
    });
    match wire {
        Wire::Anthropic => ("/v1/messages", chat),
        Wire::Chat => ("/v1/chat/completions", chat),
        Wire::Responses => (
            "/v1/responses",
            json!({"model": "asked", "stream": stream, "max_output_tokens": 400, "input": messages}),
        ),
        Wire::Gemini if stream => ("/v1beta/models/asked:streamGenerateContent?alt=sse", gemini),
        Wire::Gemini => ("/v1beta/models/asked:generateContent", gemini),
    }
}

pub async fn answer(request: reqwest::RequestBuilder) -> (u16, String) {
    let response = within("a response", request.send()).await.unwrap();
    (response.status().as_u16(), within("its body", response.text()).await.unwrap())
}

pub async fn read_until(response: &mut reqwest::Response, marker: &str) {
    let mut seen = String::new();
    while !seen.contains(marker) {
        let chunk = within(marker, response.chunk()).await.unwrap().expect("more of the stream");
        seen += &String::from_utf8_lossy(&chunk);
    }
}

pub fn costing(tokens: u64) -> Reply {
    Reply::new().text("done").usage(Usage { input: tokens - 1, output: 1, ..Usage::default() })
}

pub fn refusal(meter: &mut Meter) -> Failure {
    let found = std::iter::from_fn(|| meter.try_next()).find_map(|event| match event {
        BrokerEvent::Refused(failure) => Some(failure),
        _ => None,
    });
    found.expect("a refusal")
}

pub fn notices(meter: &mut Meter) -> Vec<String> {
    let texts = std::iter::from_fn(|| meter.try_next()).map(|event| match event {
        BrokerEvent::Notice(text) => text,
        other => panic!("expected only notices, got {other:?}"),
    });
    texts.collect()
}
