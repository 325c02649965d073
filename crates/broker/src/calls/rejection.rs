//! What the caller, the user and the operator learn when a provider gives an error or no answer.

use axum::body::Body;
use http::{Response, StatusCode};
use remote_llm_protocol::{Failure, FailureKind, Secret};

use super::caller::json_response;
use super::upstream::read;
use super::{CallOrigin, ProviderCall, Refusal};
use crate::report::ProviderError;
use crate::turn::BrokerEvent;
use crate::wire::{error_message, scrub_error};

const MAX_ERROR_BYTES: usize = 64 << 10;

impl ProviderCall {
    pub(super) async fn rejection(
        &self,
        response: reqwest::Response,
        key: Option<&Secret>,
    ) -> Result<Response<Body>, Refusal> {
        let (status, provider) = (response.status(), &self.provider.name);
        // Its words stay out of the log, since they may quote the prompt.
        tracing::warn!(provider, status = status.as_u16(), "the provider rejected a call");
        let body = read(response, MAX_ERROR_BYTES).await.unwrap_or_default();
        let cause = self.note_error(status, &body, key);
        let cause = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
        let (message, setting) = match status.as_u16() {
            300..=399 => {
                (format!("{provider} answered with a redirect"), "its base URL".to_owned())
            }
            407 => ("the outbound proxy refused the server".to_owned(), "its password".to_owned()),
            401 => (
                format!("{provider} rejected the server's key{cause}"),
                self.provider.key_settings(),
            ),
            // From the broker this status means the user's limit, and nothing else.
            402 => {
                (format!("{provider} asks for payment{cause}"), "the account's billing".to_owned())
            }
            _ => {
                let plain =
                    || self.route.wire.error_body(status, &format!("{provider}: {status}{cause}"));
                return Ok(json_response(status, &scrub_error(&body, key).unwrap_or_else(plain)));
            }
        };
        let failure = Failure::new(FailureKind::Unavailable, message)
            .hint(format!("the server's operator should check {setting}"));
        Err(self.end_turn(StatusCode::FORBIDDEN, failure))
    }

    pub(super) fn unreachable(&self, error: &(dyn std::error::Error + 'static)) -> Refusal {
        let what = format!("the server got no answer from {}", self.provider.name);
        let failure = Failure::because(what, error)
            .hint("if this lasts, the operator can run `remote-llm-server doctor`");
        tracing::warn!(cause = failure.message, "a provider call failed");
        self.report(ProviderError { status: None, message: failure.message.clone() });
        Refusal(StatusCode::BAD_GATEWAY, failure)
    }

    /// Gives the provider's own words, if the error has any.
    pub(super) fn note_error(
        &self,
        status: StatusCode,
        error: &[u8],
        key: Option<&Secret>,
    ) -> Option<String> {
        let words = error_message(error, key);
        let message = words.clone().unwrap_or_else(|| status.to_string());
        self.report(ProviderError { status: Some(status.as_u16()), message });
        words
    }

    /// Agents in a sandbox retry for minutes without a word. The built-in one tells of its own.
    fn report(&self, error: ProviderError) {
        let news = match error.status {
            None => Some("gave no answer".to_owned()),
            Some(status @ (408 | 429 | 500..)) => Some(format!("answered {status}")),
            Some(_) => None,
        };
        if self.turn.report.note_error(error)
            && let (Some(news), CallOrigin::Sandbox) = (news, self.origin)
        {
            let text = format!("The provider {news}. The agent may try again.");
            self.turn.send(BrokerEvent::Notice(text));
        }
    }
}
