//! What is taken out of requests, and what the operator lets pass all the same.

use std::fmt;

use http::HeaderName;

/// These belong to one connection or carry a key, so the broker sets its own.
pub(crate) const TRANSPORT_HEADERS: [&str; 15] = [
    "accept-encoding",
    "api-key",
    "authorization",
    "connection",
    "content-encoding",
    "content-length",
    "content-type",
    "expect",
    "host",
    "keep-alive",
    "proxy-authorization",
    "transfer-encoding",
    "upgrade",
    "x-api-key",
    "x-goog-api-key",
];

/// Something that a request had and the provider did not get.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Removal {
    pub kind: RemovalKind,
    /// A sandbox chose it, so it is cut short and holds only plain characters.
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::AsRefStr)]
#[strum(serialize_all = "lowercase")]
pub enum RemovalKind {
    Field,
    Tool,
    Header,
}

/// What passes to one provider beyond its format's rules, unchecked.
#[derive(Default)]
pub(crate) struct PassThrough {
    pub fields: Vec<String>,
    /// By their type.
    pub tools: Vec<String>,
    pub headers: Vec<HeaderName>,
}

impl Removal {
    pub(crate) fn new(kind: RemovalKind, name: &str) -> Self {
        let plain = |letter: char| letter.is_ascii_alphanumeric() || " _-.[]".contains(letter);
        let name = name.chars().take(64).map(|letter| if plain(letter) { letter } else { '?' });
        Self { kind, name: name.collect() }
    }
}

impl fmt::Display for Removal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "the {} {}", self.kind.as_ref(), self.name)
    }
}
