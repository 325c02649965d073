//! The ways in: a provider's own API, or a cloud. Each has its paths, credentials and model ids.

use axum::http::HeaderMap;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::Value;

use super::wire::{self, Checked, Rejection, bearer, header, require};
use super::{Format, Request, State, signature};

pub const VERTEX_PROJECT: &str = "mock-project";
pub const SERVICE_ACCOUNT: &str = "remote-llm@mock-project.iam.example.com";

/// A cloud is chosen by the first segment of the path, which stands for its host.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Entrance {
    Direct,
    Azure,
    Bedrock,
    Foundry,
    Vertex,
}

impl Entrance {
    pub fn find(path: &str) -> Option<(Self, Format)> {
        let below = |prefix: &str| path.strip_prefix(prefix);
        let openai = |rest| match rest {
            "/v1/responses" => Some(Format::Responses),
            "/v1/chat/completions" => Some(Format::ChatCompletions),
            _ => None,
        };
        let anthropic = |rest| {
            matches!(rest, "/v1/messages" | "/v1/messages/count_tokens")
                .then_some(Format::Anthropic)
        };
        let vertex = |version: &str, publisher: &str| {
            let rest = below(&format!("/vertex/{version}/projects/{VERTEX_PROJECT}/locations/"))?;
            rest.split_once('/')?.1.strip_prefix(&format!("publishers/{publisher}/models/"))
        };
        let found = [
            (Self::Direct, openai(path).or(anthropic(path))),
            (Self::Direct, below("/v1beta/models/").map(|_| Format::Gemini)),
            (Self::Azure, below("/azure/openai").and_then(openai)),
            (Self::Bedrock, below("/bedrock/openai").and_then(openai)),
            (Self::Bedrock, below("/bedrock/anthropic").and_then(anthropic)),
            (Self::Foundry, below("/foundry/anthropic").and_then(anthropic)),
            (Self::Vertex, vertex("v1", "anthropic").map(|_| Format::Anthropic)),
            (Self::Vertex, vertex("v1beta1", "google").map(|_| Format::Gemini)),
        ];
        found.into_iter().find_map(|(entrance, format)| Some((entrance, format?)))
    }

    pub(super) fn authorize(self, request: &Request, state: &State) -> Checked {
        let (headers, key) = (&request.headers, Some(state.key.as_str()));
        let is_bare = |name| !state.key_is_token && header(headers, name) == key;
        let is_bearer = bearer(headers) == key;
        let is_token = state.key_is_token && is_bearer;
        let is_right = match (self, request.format) {
            (Self::Direct | Self::Vertex, Format::Gemini) => is_token || is_bare("x-goog-api-key"),
            (Self::Direct, Format::Anthropic) if state.key_is_token => {
                is_token && has_oauth(headers)
            }
            (Self::Direct, format) => return authorize_directly(format, headers, state),
            (Self::Azure, _) => is_bearer || is_bare("api-key"),
            (Self::Bedrock, _) if bearer(headers).is_none() => {
                signature::check(request).map(|()| true)?
            }
            (Self::Bedrock, _) => is_bearer,
            (Self::Foundry, _) => is_token || is_bare("x-api-key"),
            (Self::Vertex, _) => is_bearer || is_service_account(headers),
        };
        if !is_right {
            return Err(Rejection::new(401, "Request had invalid authentication credentials."));
        }
        let needs_version = request.format == Format::Anthropic && self != Self::Vertex;
        let has_version = headers.contains_key("anthropic-version");
        require(has_version || !needs_version, "anthropic-version: header is required")
    }

    /// Checks what a cloud asks of a request beyond its format. Takes Vertex's model from the path.
    pub(super) fn read(self, request: &mut Request) -> Checked {
        let body = &request.body;
        let model = body["model"].as_str().unwrap_or_default();
        match (self, request.format) {
            (Self::Bedrock, format) => {
                let maker = if format == Format::Anthropic { "anthropic." } else { "openai." };
                let unknown = || Rejection::new(404, format!("The model '{model}' does not exist"));
                model
                    .strip_prefix(maker)
                    .filter(|id| !id.starts_with(maker))
                    .ok_or_else(unknown)?;
            }
            (Self::Vertex, Format::Anthropic) => {
                require(
                    body["anthropic_version"].is_string(),
                    "anthropic_version: Field required",
                )?;
                let call = request.path.rsplit('/').next().and_then(|it| it.rsplit_once(':'));
                let method = if body["stream"] == true { "streamRawPredict" } else { "rawPredict" };
                let id = call.filter(|call| call.1 == method).map(|call| call.0);
                let id = id.ok_or_else(|| Rejection::new(404, "no such method"))?;
                match id {
                    "count-tokens" => require(!model.is_empty(), "model: Field required")?,
                    _ => require(model.is_empty(), "model: Extra inputs are not permitted")?,
                }
                request.model = id.to_owned();
            }
            _ => {
                let is_absent = body["anthropic_version"].is_null();
                require(is_absent, "anthropic_version: Extra inputs are not permitted")?;
            }
        }
        Ok(())
    }
}

fn authorize_directly(format: Format, headers: &HeaderMap, state: &State) -> Checked {
    wire::of(format).authorize(headers, &state.key)?;
    state.required_headers.iter().try_for_each(|(name, value)| {
        require(header(headers, name) == Some(value), format!("{name} is required for this key"))
    })
}

/// A token that the account has signed itself. Its signature is not checked.
fn is_service_account(headers: &HeaderMap) -> bool {
    let claims = bearer(headers).and_then(|token| token.split('.').nth(1));
    let claims = claims.and_then(|claims| BASE64_URL_SAFE_NO_PAD.decode(claims).ok());
    let claims: Value = serde_json::from_slice(&claims.unwrap_or_default()).unwrap_or_default();
    claims["iss"] == SERVICE_ACCOUNT
        && claims["scope"] == "https://www.googleapis.com/auth/cloud-platform"
}

fn has_oauth(headers: &HeaderMap) -> bool {
    let betas = header(headers, "anthropic-beta").unwrap_or_default();
    betas.split(',').any(|beta| beta == "oauth-2025-04-20")
}
