//! The JSON bodies of the `/v1` routes. `docs/internals/protocol.md` lists the routes.

use std::collections::HashSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use ts_rs::TS;
use utoipa::ToSchema;

use crate::extension::Recipient;
use crate::files::Offer;
use crate::{ChatId, Dollars, Failure, FailureKind, Mode, Model, ProjectKey, SessionId};

/// Whether a URL's host is this machine, which alone may be sent a token in clear text.
pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.is_loopback())
}

/// `GET /v1/me`
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, TS)]
#[serde(rename_all = "camelCase")]
pub struct Me {
    pub name: String,
    /// The names of your groups.
    #[serde(default)]
    pub groups: Vec<String>,
    pub pinned_model: Option<Model>,
    pub token_limit: Option<u64>,
    pub tokens_used: u64,
    /// In US dollars.
    #[serde(default)]
    #[ts(as = "Option<f64>")]
    pub cost_limit: Option<Dollars>,
    #[serde(default)]
    #[ts(as = "f64")]
    pub cost_used: Dollars,
    /// The admin has the commands of your agents recorded.
    #[serde(default)]
    pub records_commands: bool,
    /// 80% or more is used of a limit that applies to you.
    #[serde(default)]
    pub near_limit: bool,
    #[schema(value_type = String, format = DateTime)]
    #[ts(type = "string")]
    pub reset_at: Timestamp,
}

impl Me {
    pub fn is_spent(&self) -> bool {
        self.token_limit.is_some_and(|limit| self.tokens_used >= limit)
            || self.cost_limit.is_some_and(|limit| self.cost_used >= limit)
    }
}

/// One page of a list. `next` is the `cursor` parameter for the page after it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    pub next: Option<String>,
}

/// An item of `GET /v1/models`: something that this user can pick.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, TS)]
#[serde(rename_all = "camelCase")]
pub struct ModelInfo {
    pub model: Model,
    pub title: String,
    /// A new chat gets this one.
    pub default: bool,
    /// Why it cannot run on this server.
    pub problem: Option<Failure>,
}

/// An item of `GET /v1/sessions`, newest first.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionInfo {
    pub id: SessionId,
    pub project: Option<ProjectKey>,
    pub label: String,
    /// The chat whose turn runs now.
    pub running: Option<ChatId>,
    #[schema(value_type = String, format = DateTime)]
    pub active_at: Timestamp,
    pub disk_bytes: u64,
    pub waiting: Option<Waiting>,
}

/// The changes that a session offers, and that no client has confirmed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Waiting {
    pub files: usize,
    pub recipient: Option<Recipient>,
    /// Names the newest change set.
    pub last: String,
}

impl Waiting {
    pub fn of(offer: &Offer) -> Option<Self> {
        let changes = offer.change_sets.iter().flat_map(|set| &set.changes);
        (!offer.is_empty()).then(|| Self {
            files: changes.map(|change| &change.path).collect::<HashSet<_>>().len(),
            recipient: None,
            last: format!("{}-{}", offer.last.copy, offer.last.number),
        })
    }
}

/// An item of `GET /v1/chats`, newest first. `?project=KEY` narrows the list.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChatInfo {
    pub id: ChatId,
    pub session: SessionId,
    pub title: String,
    pub model: Option<Model>,
    pub mode: Mode,
    pub running: bool,
    /// A question, a permission request or a plan waits for your answer.
    #[serde(default)]
    pub asks: bool,
    #[schema(value_type = String, format = DateTime)]
    pub active_at: Timestamp,
}

/// `PUT /v1/projects/{key}/variables/{name}`. A `GET` of `variables` gives a page of names only.
#[derive(Clone, Serialize, Deserialize)]
pub struct VariableValue {
    pub value: String,
}

/// An item of `GET /v1/projects/{key}/hosts`: whether the user lets commands reach a host.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HostAnswer {
    pub host: String,
    pub allowed: bool,
}

/// An error body, as RFC 9457 has it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    pub title: String,
    pub status: u16,
    pub detail: String,
    pub kind: FailureKind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
}

impl Problem {
    pub const CONTENT_TYPE: &str = "application/problem+json";
}

impl From<Failure> for Problem {
    fn from(failure: Failure) -> Self {
        let (status, title) = match failure.kind {
            FailureKind::Invalid => (400, "Bad Request"),
            FailureKind::Unauthorized => (401, "Unauthorized"),
            FailureKind::LimitSpent => (402, "Payment Required"),
            FailureKind::NotFound => (404, "Not Found"),
            FailureKind::Busy | FailureKind::Conflict => (409, "Conflict"),
            FailureKind::Interrupted | FailureKind::Unavailable => (503, "Service Unavailable"),
            FailureKind::Other => (500, "Internal Server Error"),
        };
        let Failure { kind, message, hint } = failure;
        Self { title: title.to_owned(), status, detail: message, kind, hint }
    }
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self { kind: problem.kind, message: problem.detail, hint: problem.hint }
    }
}
