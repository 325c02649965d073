//! A model provider at HTTP level. It answers in four wire formats from one script, and rejects
//! what a real provider would.

mod answer;
mod entrance;
mod request;
mod script;
mod serve;
mod signature;
mod wire;

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use remote_llm_protocol::Usage;

pub use self::entrance::{SERVICE_ACCOUNT, VERTEX_PROJECT};
pub use self::request::{Format, Item, Request};
pub use self::script::{Hold, Reply};
pub use self::signature::{AWS_KEY_ID, AWS_SECRET, AWS_SESSION_TOKEN};
use crate::listen::{Listening, listen};

/// The key that a new mock accepts. It stands for the real one, which no sandbox may see.
pub const PROVIDER_KEY: &str = "sk-mock-provider-key-5f1c9a7e3b";

pub struct MockProvider {
    listening: Listening,
    state: Arc<Mutex<State>>,
}

/// An inference request, and what became of it.
#[derive(Clone, Debug)]
pub struct Call {
    pub request: Request,
    pub status: u16,
    /// Why the mock itself refused. A scripted error is no rejection.
    pub rejection: Option<String>,
    /// What the whole reply costs.
    pub usage: Usage,
    /// The reply was sent to its end.
    pub completed: bool,
}

impl MockProvider {
    pub async fn start() -> Self {
        let state = Arc::new(Mutex::new(State {
            key: PROVIDER_KEY.to_owned(),
            key_is_token: false,
            required_headers: Vec::new(),
            context_window: 1_000_000,
            key_generation: 0,
            responder: None,
            queue: VecDeque::new(),
            calls: Vec::new(),
        }));
        let shared = state.clone();
        let listening = listen(move |stream| {
            let state = shared.clone();
            let service = service_fn(move |request| serve::serve(state.clone(), request));
            http1::Builder::new().serve_connection(TokioIo::new(stream), service)
        })
        .await;
        Self { listening, state }
    }

    pub fn address(&self) -> SocketAddr {
        self.listening.address
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address())
    }

    /// The server's settings that put every built-in provider on this mock.
    pub fn variables(&self) -> Vec<(String, String)> {
        let providers = [("OPENAI", "/v1"), ("XAI", "/v1"), ("ANTHROPIC", ""), ("GOOGLE", "")];
        let settings = providers.into_iter().flat_map(|(name, path)| {
            [
                (format!("{name}_API_KEY"), PROVIDER_KEY.to_owned()),
                (format!("{name}_BASE_URL"), format!("{}{path}", self.url())),
            ]
        });
        settings.collect()
    }

    /// The further settings that reach `provider` through `cloud`, on this mock.
    pub fn cloud_variables(&self, provider: &str, cloud: &str) -> Vec<(String, String)> {
        let path = match (provider, cloud) {
            ("anthropic", "vertex") => "/v1",
            ("anthropic", _) => "/anthropic",
            ("openai", _) => "/openai/v1",
            _ => "",
        };
        let name = provider.to_uppercase();
        let mut variables = vec![
            (format!("{name}_CLOUD"), cloud.to_owned()),
            (format!("{name}_BASE_URL"), format!("{}/{cloud}{path}", self.url())),
        ];
        variables.extend(match cloud {
            "bedrock" => Some(("AWS_REGION".to_owned(), "us-east-1".to_owned())),
            "vertex" => Some(("GOOGLE_CLOUD_PROJECT".to_owned(), VERTEX_PROJECT.to_owned())),
            _ => None,
        });
        variables
    }

    /// Queues the reply to one request. A request that finds no reply is rejected.
    pub fn push(&self, reply: Reply) {
        self.state.lock().queue.push_back(reply);
    }

    /// `responder` is asked before the queue, which gets the request if it gives `None`.
    pub fn respond_with(&self, responder: impl FnMut(&Request) -> Option<Reply> + Send + 'static) {
        self.state.lock().responder = Some(Box::new(responder));
    }

    pub fn set_key(&self, key: &str) {
        self.state.lock().key = key.to_owned();
    }

    /// From now on the credential is this access token, which cannot be sent as an API key.
    pub fn set_token(&self, token: &str) {
        let mut state = self.state.lock();
        (state.key, state.key_is_token) = (token.to_owned(), true);
    }

    /// As for a key that spans workspaces or projects.
    pub fn require_header(&self, name: &str, value: &str) {
        self.state.lock().required_headers.push((name.to_owned(), value.to_owned()));
    }

    /// A token is four bytes of the request's strings.
    pub fn set_context_window(&self, tokens: u64) {
        self.state.lock().context_window = tokens;
    }

    /// Rejects from now on the reasoning that was given out so far, as after a change of account.
    pub fn invalidate_reasoning(&self) {
        self.state.lock().key_generation += 1;
    }

    pub fn calls(&self) -> Vec<Call> {
        self.state.lock().calls.clone()
    }

    pub fn requests(&self) -> Vec<Request> {
        self.state.lock().calls.iter().map(|call| call.request.clone()).collect()
    }

    /// The tokens of all completed calls.
    pub fn served(&self) -> Usage {
        let mut served = Usage::default();
        for call in self.state.lock().calls.iter().filter(|call| call.completed) {
            served += call.usage;
        }
        served
    }
}

impl Drop for MockProvider {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for Call { request, rejection, .. } in &self.state.lock().calls {
                if let Some(rejection) = rejection {
                    eprintln!("the mock provider rejected {}: {rejection}", request.path);
                }
            }
        }
    }
}

type Responder = Box<dyn FnMut(&Request) -> Option<Reply> + Send>;

struct State {
    key: String,
    key_is_token: bool,
    required_headers: Vec<(String, String)>,
    context_window: u64,
    key_generation: u32,
    responder: Option<Responder>,
    queue: VecDeque<Reply>,
    calls: Vec<Call>,
}

impl State {
    /// What stands for encrypted reasoning and for signatures. It is valid base64.
    fn seal(&self) -> String {
        format!("sealedReasoning{:05}", self.key_generation)
    }
}
