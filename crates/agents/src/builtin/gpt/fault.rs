//! Why a provider call failed, and so what may mend it.

use std::time::Duration;

use remote_llm_protocol::{Failure, FailureKind};
use serde_json::Value;

use super::overflow::Overflow;
use super::request::OptionalPart;
use super::retry::{Transient, wait_in_message};
use crate::clip::clip;

#[derive(Debug, thiserror::Error)]
#[error("{failure}")]
pub struct Fault {
    pub remedy: Remedy,
    pub failure: Failure,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// The same call may work later.
    Wait(Transient),
    Shorten(Overflow),
    /// Reasoning and the ids of items are tied to the account and the model that made them.
    DropReasoning,
    DropImages,
    /// The model or the account has no use for this part of the request.
    Omit(OptionalPart),
    /// The provider does not take the schema of the tool that its message names.
    DropTool,
    None,
}

impl Fault {
    pub fn transient(cause: impl std::fmt::Display) -> Self {
        let message = format!("the provider's answer broke off: {cause}");
        Self {
            remedy: Remedy::Wait(Transient::default()),
            failure: Failure::new(FailureKind::Unavailable, message),
        }
    }

    /// From a response that is not a success.
    pub fn from_response(status: u16, retry_after: Option<Duration>, body: &[u8]) -> Self {
        let body = serde_json::from_slice(body)
            .unwrap_or_else(|_| Value::from(String::from_utf8_lossy(body)));
        let report = ErrorBody::new(body.get("error").unwrap_or(&body));
        let (remedy, kind) = match status {
            402 => {
                let failure = Failure::new(FailureKind::LimitSpent, report.message);
                return Self { remedy: Remedy::None, failure };
            }
            _ if report.code == "insufficient_quota" => (Remedy::None, FailureKind::Other),
            408 | 409 | 429 | 500.. => report.transient(status == 429, retry_after),
            413 => (Remedy::Shorten(report.overflow().unwrap_or_default()), FailureKind::Invalid),
            400 | 404 | 422 => (report.remedy(), FailureKind::Invalid),
            _ => (Remedy::None, FailureKind::Other),
        };
        let message = format!("the model call failed with HTTP {status}: {}", report.message);
        Self { remedy, failure: Failure::new(kind, message) }
    }

    /// From the error in a stream that had begun well.
    pub fn from_event(error: &Value) -> Self {
        let report = ErrorBody::new(error);
        let lasting = ["invalid", "quota", "policy"].iter().any(|word| report.code.contains(word));
        let (remedy, kind) = match report.remedy() {
            Remedy::None if !lasting => report.transient(false, None),
            remedy => (remedy, FailureKind::Invalid),
        };
        let message = format!("the model call failed: {}", report.message);
        Self { remedy, failure: Failure::new(kind, message) }
    }
}

struct ErrorBody<'a> {
    code: &'a str,
    parameter: &'a str,
    message: String,
    /// The code and the message, in lower case and with spaces for underscores.
    words: String,
}

impl<'a> ErrorBody<'a> {
    fn new(error: &'a Value) -> Self {
        let field = |name| error[name].as_str().unwrap_or_default();
        let message = error["message"].as_str().or(error.as_str());
        let message = clip(message.map_or(error.to_string(), str::to_owned).trim(), 1000);
        let words = format!("{} {message}", field("code")).to_lowercase().replace('_', " ");
        Self { code: field("code"), parameter: field("param"), message, words }
    }

    fn has(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.words.contains(phrase))
    }

    fn overflow(&self) -> Option<Overflow> {
        Overflow::read(&self.words)
    }

    /// For a status that says "later", which llama.cpp also gives to what it will never take.
    fn transient(&self, is_rate_limit: bool, asked: Option<Duration>) -> (Remedy, FailureKind) {
        if let Some(remedy) = self.certain_remedy() {
            return (remedy, FailureKind::Invalid);
        }
        let is_rate_limit = is_rate_limit || self.has(&["rate limit", "too many requests"]);
        let asked = asked.or_else(|| wait_in_message(&self.message));
        (Remedy::Wait(Transient { is_rate_limit, asked }), FailureKind::Unavailable)
    }

    fn certain_remedy(&self) -> Option<Remedy> {
        match self.overflow() {
            Some(overflow) => Some(Remedy::Shorten(overflow)),
            None if self.has(&["must alternate"]) => {
                Some(Remedy::Omit(OptionalPart::UnansweredMessages))
            }
            None => self.has(&["image input is not supported"]).then_some(Remedy::DropImages),
        }
    }

    /// Only OpenAI has codes for these, so other servers' words count too.
    fn remedy(&self) -> Remedy {
        self.certain_remedy().unwrap_or_else(|| match self.parameter {
            "reasoning" | "reasoning.summary" => Remedy::Omit(OptionalPart::ReasoningSummary),
            "include" => Remedy::Omit(OptionalPart::EncryptedReasoning),
            "reasoning.effort" => Remedy::Omit(OptionalPart::Effort),
            _ if self.has(&EFFORT) => Remedy::Omit(OptionalPart::Effort),
            _ if self.has(&FREEFORM_TOOLS) => Remedy::Omit(OptionalPart::FreeformTools),
            _ if self.has(&FOREIGN_ITEMS) => Remedy::DropReasoning,
            _ if self.has(&["invalid function parameters"]) => Remedy::DropTool,
            _ if self.has(&["image"]) => Remedy::DropImages,
            _ => Remedy::None,
        })
    }
}

const EFFORT: [&str; 4] =
    ["reasoning.effort", "reasoning effort", "reasoningeffort", "does not support thinking"];
const FREEFORM_TOOLS: [&str; 4] =
    ["'custom'", "custom tool", "tool must be 'function'", "cannot determine type of 'item'"];
const FOREIGN_ITEMS: [&str; 7] = [
    "encrypted content",
    "of type 'reasoning'",
    "required 'reasoning' item",
    "item with id",
    "].id'",
    "].content': array too long",
    "item['content'] is",
];

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_response_is_told_by_its_status_code_and_words() {
        let wait = Some(Duration::from_secs(2));
        let later = |is_rate_limit| Remedy::Wait(Transient { is_rate_limit, asked: wait });
        let shorten = |limit| Remedy::Shorten(Overflow { limit, requested: None });
        let cases = [
            (429, json!({"code": "rate_limit_exceeded"}), later(true)),
            (429, json!({"code": "insufficient_quota"}), Remedy::None),
            (429, json!("Request too large on tokens per min: Limit 9"), shorten(Some(9))),
            (503, json!("busy"), later(false)),
            (500, json!("the image service is down"), later(false)),
            (500, json!("image input is not supported - hint: mmproj"), Remedy::DropImages),
            (500, json!("Context size has been exceeded."), shorten(None)),
            (400, json!("Invalid 'input[2].id': 'x'."), Remedy::DropReasoning),
            (403, json!({"message": "no image for you"}), Remedy::None),
            (400, json!({"code": "context_length_exceeded"}), shorten(None)),
            (400, json!({"code": 400, "message": "Maximum context length is 8"}), shorten(Some(8))),
            (400, json!({"code": "invalid_encrypted_content"}), Remedy::DropReasoning),
            (400, json!({"code": "image_parse_error"}), Remedy::DropImages),
            (
                400,
                json!({"param": "reasoning.summary"}),
                Remedy::Omit(OptionalPart::ReasoningSummary),
            ),
            (400, json!({"param": "reasoning.effort"}), Remedy::Omit(OptionalPart::Effort)),
            (400, json!({"code": "invalid_function_parameters"}), Remedy::DropTool),
        ];
        for (status, error, expected) in cases {
            let body = json!({ "error": error }).to_string();
            assert_eq!(
                Fault::from_response(status, wait, body.as_bytes()).remedy,
                expected,
                "{body}"
            );
        }
    }

    #[test]
    fn a_page_from_a_proxy_is_quoted() {
        let fault = Fault::from_response(502, None, b"Bad Gateway\n");
        assert_eq!(fault.failure.message, "the model call failed with HTTP 502: Bad Gateway");
    }

    #[test]
    fn an_error_in_a_stream_passes_unless_the_request_is_at_fault() {
        let remedy = |code| Fault::from_event(&json!({ "code": code })).remedy;
        assert_eq!(remedy("server_error"), Remedy::Wait(Transient::default()));
        assert_eq!(remedy("invalid_prompt"), Remedy::None);
        assert_eq!(remedy("context_length_exceeded"), Remedy::Shorten(Overflow::default()));
    }
}
