//! The headers that pass, in each direction.

use http::{HeaderMap, HeaderName, HeaderValue, header};

use crate::wire::{Removal, RemovalKind, TRANSPORT_HEADERS};

const FOR_PROVIDER: [&str; 5] =
    ["accept", "user-agent", "anthropic-version", "anthropic-beta", "x-grok-conv-id"];
/// Codex sends this for the models that take it. OpenAI rejects it with any other.
const FOR_ASKED_MODEL: &str = "x-openai-internal-codex-responses-lite";
/// The others name the account, or tell of its quota.
const FOR_CALLER: [&str; 5] =
    ["retry-after", "retry-after-ms", "x-should-retry", "request-id", "x-request-id"];

/// `added` are those that the operator passes too.
pub(super) fn for_provider(
    given: &HeaderMap,
    added: &[HeaderName],
    is_asked_model: bool,
) -> (HeaderMap, Vec<Removal>) {
    let (mut headers, mut removed) = (HeaderMap::new(), Vec::new());
    for (name, value) in given {
        if FOR_PROVIDER.contains(&name.as_str())
            || added.contains(name)
            || is_asked_model && name == FOR_ASKED_MODEL
        {
            headers.append(name, value.clone());
        } else if !TRANSPORT_HEADERS.contains(&name.as_str()) {
            removed.push(Removal::new(RemovalKind::Header, name.as_str()));
        }
    }
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    (headers, removed)
}

pub(super) fn for_caller(given: &HeaderMap) -> HeaderMap {
    let listed = given.iter().filter(|(name, _)| FOR_CALLER.contains(&name.as_str()));
    listed.map(|(name, value)| (name.clone(), value.clone())).collect()
}

/// Proxies lose the content type or put their own. Then the response is what the request asked for.
pub(super) fn is_stream(response: &HeaderMap, asked: bool) -> bool {
    let content_type = response.get(header::CONTENT_TYPE).map_or(&[][..], HeaderValue::as_bytes);
    let is = |media: &[u8]| content_type.to_ascii_lowercase().starts_with(media);
    is(b"text/event-stream") || asked && !is(b"application/json")
}
