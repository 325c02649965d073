//! What the providers' four formats look like. Nothing here does I/O.

mod errors;
mod estimate;
mod json;
mod removal;
mod request;
mod route;
mod rules;
mod tools;
mod usage;

#[cfg(test)]
mod fuzz_tests;
#[cfg(test)]
mod request_tests;
#[cfg(test)]
mod usage_tests;

use serde::Deserialize;

pub(crate) use errors::{error_message, scrub_error, without_key};
pub(crate) use estimate::{RecentCalls, RequestOutline};
pub(crate) use removal::{PassThrough, TRANSPORT_HEADERS};
pub use removal::{Removal, RemovalKind};
pub(crate) use request::{Inference, RenderOptions};
pub(crate) use route::{CallKind, Route, VertexPlace};
pub(crate) use usage::{CallEnding, UsageReader};

/// Estimates count this many bytes of text as one token.
const BYTES_PER_TOKEN: u64 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Wire {
    /// Anthropic's Messages.
    Anthropic,
    /// OpenAI's Responses.
    Responses,
    /// OpenAI's chat completions.
    Chat,
    /// Google's `generateContent`.
    Gemini,
}

impl Wire {
    /// The start of the path that this format's SDKs expect in their base URL.
    pub(crate) fn base_path(self) -> &'static str {
        match self {
            Self::Responses | Self::Chat => "/v1",
            Self::Anthropic | Self::Gemini => "",
        }
    }
}
