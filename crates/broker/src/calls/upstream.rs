//! Sends a call to its provider with the real credential, and sorts out the answer.

use std::time::Instant;

use axum::body::Body;
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Response, StatusCode, header};
use remote_llm_protocol::{Failure, FailureKind, Secret, Usage};
use url::Url;

use super::admission::Admitted;
use super::caller::json_response;
use super::{Caller, MAX_BODY_BYTES, ProviderCall, Refusal, relay};
use crate::wire::{Action, Ending, Inference, Tally, Terms, scrub_error, without_key};

const REQUEST_HEADERS: [&str; 5] =
    ["accept", "user-agent", "anthropic-version", "anthropic-beta", "x-grok-conv-id"];
/// The others name the account, or tell of its quota.
const RESPONSE_HEADERS: [&str; 5] =
    ["retry-after", "retry-after-ms", "x-should-retry", "request-id", "x-request-id"];
const MAX_ERROR_BYTES: usize = 64 << 10;

pub(super) struct Outgoing {
    client: reqwest::Client,
    url: Url,
    body: Bytes,
    estimate: Usage,
}

impl ProviderCall {
    pub(super) fn prepare(
        &self,
        inference: Inference,
        admitted: &mut Admitted,
    ) -> Result<Outgoing, Refusal> {
        self.apply_pin(admitted)?;
        let model = &admitted.reservation.model;
        let provider_tools = admitted.settings.provider_tools;
        let terms = Terms { model, provider_tools, pass_fields: &self.provider.pass_fields };
        Ok(Outgoing {
            client: self.broker.outbound.client(&admitted.settings)?,
            url: self.route.url(&self.provider.base_url, model),
            body: inference.render(&terms)?.into(),
            estimate: admitted.reservation.estimate,
        })
    }

    /// Keeps `ending` at what the call would cost if it stopped there.
    pub(super) async fn exchange(
        &self,
        outgoing: Outgoing,
        caller: &mut Caller,
        ending: &mut Ending,
    ) -> Result<(), Refusal> {
        let (cut, estimate) = (&self.turn.cut, outgoing.estimate);
        let (mut response, key) = caller.wait(cut, self.send(outgoing, ending)).await??;
        let (key, status) = (key.as_ref(), response.status());
        let headers = select(response.headers(), &RESPONSE_HEADERS);
        let answer = |mut response: Response<Body>, caller: &mut Caller| {
            response.headers_mut().extend(headers.clone());
            caller.answer(Ok(response));
        };
        if !status.is_success() {
            let error = caller.wait(cut, self.provider_error(response, key)).await??;
            answer(error, caller);
            return Ok(());
        }
        let mut tally = Tally::new(self.route.wire);
        let content_type = response.headers().get(header::CONTENT_TYPE);
        if content_type.is_some_and(|value| value.as_bytes().starts_with(b"text/event-stream")) {
            // The head is of no use alone, and goes out in one write with the first event.
            let first = caller.wait(cut, response.chunk()).await?;
            let (events, body) = relay::channel();
            answer(typed(body, "text/event-stream"), caller);
            cut.run_until_cancelled(relay::events(first, response, &mut tally, key, events)).await;
        } else {
            let body = caller.wait(cut, read(response, MAX_BODY_BYTES)).await?;
            let body = body.map_err(|error| self.unreachable(&error))?;
            let scrubbed = tally.read_whole(&body).then(|| scrub_error(&body, key)).flatten();
            let body = scrubbed.map_or_else(|| without_key(body, key), |it| it.to_string().into());
            answer(typed(body.into(), "application/json"), caller);
        }
        *ending = self.ending(&tally, estimate);
        Ok(())
    }

    /// Tries once more with a new credential if the provider rejects the first.
    async fn send(
        &self,
        outgoing: Outgoing,
        ending: &mut Ending,
    ) -> Result<(reqwest::Response, Option<Secret>), Refusal> {
        let credential = &self.provider.credential;
        let unusable = |failure: Failure| {
            tracing::warn!(provider = self.provider.name, %failure, "no usable credential");
            self.end_turn(StatusCode::FORBIDDEN, failure)
        };
        let key = credential.current().await.map_err(unusable)?;
        let response = self.attempt(&outgoing, key.as_ref(), ending).await?;
        if matches!(response.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
            && let Some(rejected) = &key
            && let Some(key) = credential.renew(rejected).await.map_err(unusable)?
        {
            return Ok((self.attempt(&outgoing, Some(&key), ending).await?, Some(key)));
        }
        Ok((response, key))
    }

    async fn attempt(
        &self,
        outgoing: &Outgoing,
        key: Option<&Secret>,
        ending: &mut Ending,
    ) -> Result<reqwest::Response, Refusal> {
        let mut headers = select(&self.headers, &REQUEST_HEADERS);
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.extend(key.map(|key| self.provider.authorization(key)));
        let request = outgoing.client.post(outgoing.url.clone()).headers(headers);
        *ending = self.ending(&Tally::new(self.route.wire), outgoing.estimate);
        let started = Instant::now();
        let sent = request.body(outgoing.body.clone()).send().await;
        if sent.as_ref().map_or_else(reqwest::Error::is_connect, |it| !it.status().is_success()) {
            *ending = Ending::Rejected;
        }
        let response = sent.map_err(|error| self.unreachable(&error.without_url()))?;
        let seconds =
            self.broker.metrics.response_seconds.with_label_values(&[&self.provider.name]);
        seconds.observe(started.elapsed().as_secs_f64());
        Ok(response)
    }

    fn ending(&self, tally: &Tally, estimate: Usage) -> Ending {
        match self.route.action {
            Action::Generate => tally.ending(estimate),
            Action::CountTokens => Ending::Free,
        }
    }

    async fn provider_error(
        &self,
        response: reqwest::Response,
        key: Option<&Secret>,
    ) -> Result<Response<Body>, Refusal> {
        let (status, provider) = (response.status(), &self.provider.name);
        tracing::warn!(provider, status = status.as_u16(), "the provider rejected a call");
        let body = read(response, MAX_ERROR_BYTES).await.unwrap_or_default();
        let error = scrub_error(&body, key);
        let (message, setting) = match status.as_u16() {
            300..=399 => {
                (format!("{provider} answered with a redirect"), "its base URL".to_owned())
            }
            407 => ("the outbound proxy refused the server".to_owned(), "its password".to_owned()),
            401 => {
                (format!("{provider} rejected the server's key"), self.provider.credential.origin())
            }
            // From the broker this status means the user's limit, and nothing else.
            402 => (format!("{provider} asks for payment"), "the account's billing".to_owned()),
            _ => {
                let plain = || self.route.wire.error_body(status, &format!("{provider}: {status}"));
                return Ok(json_response(status, &error.unwrap_or_else(plain)));
            }
        };
        let failure = Failure::new(FailureKind::Unavailable, message)
            .hint(format!("the server's operator should check {setting}"));
        Err(self.end_turn(StatusCode::FORBIDDEN, failure))
    }

    fn unreachable(&self, error: &(dyn std::error::Error + 'static)) -> Refusal {
        let what = format!("the server got no answer from {}", self.provider.name);
        let failure = Failure::because(what, error)
            .hint("if this lasts, the operator can run `remote-llm-server doctor`");
        tracing::warn!(cause = failure.message, "a provider call failed");
        Refusal(StatusCode::BAD_GATEWAY, failure)
    }
}

fn select(headers: &HeaderMap, names: &[&str]) -> HeaderMap {
    let listed = headers.iter().filter(|(name, _)| names.contains(&name.as_str()));
    listed.map(|(name, value)| (name.clone(), value.clone())).collect()
}

fn typed(body: Body, content_type: &'static str) -> Response<Body> {
    let mut response = Response::new(body);
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

async fn read(response: reqwest::Response, limit: usize) -> Result<Bytes, axum::Error> {
    axum::body::to_bytes(Body::new(reqwest::Body::from(response)), limit).await
}
