//! Sends a call to its provider with the real credential, and sorts out the answer.

use std::time::Instant;

use axum::body::Body;
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode, header};
use remote_llm_protocol::{Failure, Usage};
use url::Url;

use super::admission::Admitted;
use super::{Caller, MAX_BODY_BYTES, ProviderCall, Refusal, headers, relay};
use crate::providers::Key;
use crate::wire::{
    CallEnding, CallKind, Inference, RenderOptions, UsageReader, Wire, scrub_error, without_key,
};

/// For a caller that names none.
const VERTEX_VERSION: &str = "vertex-2023-10-16";

pub(super) struct UpstreamRequest {
    client: reqwest::Client,
    url: Url,
    headers: HeaderMap,
    body: Bytes,
    streamed: bool,
    estimate: Usage,
}

impl ProviderCall {
    pub(super) fn prepare(
        &self,
        inference: Inference,
        admitted: &Admitted,
    ) -> Result<UpstreamRequest, Refusal> {
        let (model, provider) = (&admitted.reservation.charged_to.model, &self.provider);
        let (mut headers, removed) =
            headers::for_provider(&self.headers, &provider.passes.headers, admitted.is_as_asked);
        let is_claude_on_vertex = provider.vertex.is_some() && self.route.wire == Wire::Anthropic;
        let version = is_claude_on_vertex.then(|| headers.remove("anthropic-version"));
        let vertex_version = version.as_ref().map(|version| {
            version.as_ref().and_then(|it| it.to_str().ok()).unwrap_or(VERTEX_VERSION)
        });
        let provider_tools = admitted.settings.provider_tools;
        let terms =
            RenderOptions { model, provider_tools, passes: &provider.passes, vertex_version };
        let streamed = inference.streamed;
        let rendered = inference.render(&terms)?;
        for removal in self.turn.report.note_removed(rendered.removed.into_iter().chain(removed)) {
            let labels = [&*provider.name, removal.kind.as_ref()];
            self.broker.metrics.removals.with_label_values(&labels).inc();
            self.broker.removals.note(&provider.name, removal);
        }
        Ok(UpstreamRequest {
            client: self.broker.outbound.client(&admitted.settings)?,
            url: self.route.url(&provider.base_url, provider.vertex.as_ref(), model, streamed),
            headers,
            body: rendered.body.into(),
            streamed,
            estimate: admitted.reservation.estimate,
        })
    }

    /// Keeps `ending` at what the call would cost if it stopped there.
    pub(super) async fn exchange(
        &self,
        outgoing: UpstreamRequest,
        caller: &mut Caller,
        ending: &mut CallEnding,
    ) -> Result<(), Refusal> {
        let (cut, estimate, streamed) = (&self.turn.cut, outgoing.estimate, outgoing.streamed);
        let (mut response, key) = caller.wait(cut, self.send(outgoing, ending)).await??;
        let (key, status) = (key.as_ref().map(|key| &key.secret), response.status());
        let headers = headers::for_caller(response.headers());
        let answer = |mut response: Response<Body>, caller: &mut Caller| {
            response.headers_mut().extend(headers.clone());
            caller.answer(Ok(response));
        };
        if !status.is_success() {
            let error = caller.wait(cut, self.rejection(response, key)).await??;
            answer(error, caller);
            return Ok(());
        }
        let mut tally = UsageReader::new(self.route.wire);
        let on_error = |error: &[u8]| drop(self.note_error(status, error, key));
        if headers::is_stream(response.headers(), streamed) {
            // The head is of no use alone, and goes out in one write with the first event.
            let first = caller.wait(cut, response.chunk()).await?;
            let (events, body) = relay::channel();
            answer(typed(body, "text/event-stream"), caller);
            let relayed = relay::events(first, response, &mut tally, key, events, &on_error);
            cut.run_until_cancelled(relayed).await;
        } else {
            let body = caller.wait(cut, read(response, MAX_BODY_BYTES)).await?;
            let body = body.map_err(|error| self.unreachable(&error))?;
            let error = Some(&body).filter(|body| tally.read_whole(body));
            let scrubbed = error.inspect(|it| on_error(it)).and_then(|it| scrub_error(it, key));
            let body = scrubbed.map_or_else(|| without_key(body, key), |it| it.to_string().into());
            answer(typed(body.into(), "application/json"), caller);
        }
        *ending = self.ending(&tally, estimate);
        Ok(())
    }

    /// Tries once more with a new credential if the provider rejects the first.
    async fn send(
        &self,
        outgoing: UpstreamRequest,
        ending: &mut CallEnding,
    ) -> Result<(reqwest::Response, Option<Key>), Refusal> {
        let credential = &self.provider.credential;
        let unusable = |failure: Failure| {
            tracing::warn!(provider = self.provider.name, %failure, "no usable credential");
            self.end_turn(StatusCode::FORBIDDEN, failure)
        };
        let key = credential.current(&outgoing.client).await.map_err(unusable)?;
        let response = self.attempt(&outgoing, key.as_ref(), ending).await?;
        if matches!(response.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
            && let Some(rejected) = &key
            && let Some(key) =
                credential.renew(rejected, &outgoing.client).await.map_err(unusable)?
        {
            return Ok((self.attempt(&outgoing, Some(&key), ending).await?, Some(key)));
        }
        Ok((response, key))
    }

    async fn attempt(
        &self,
        outgoing: &UpstreamRequest,
        key: Option<&Key>,
        ending: &mut CallEnding,
    ) -> Result<reqwest::Response, Refusal> {
        let mut request = reqwest::Request::new(Method::POST, outgoing.url.clone());
        *request.headers_mut() = outgoing.headers.clone();
        *request.body_mut() = Some(outgoing.body.clone().into());
        self.provider.authorize(&mut request, key)?;
        *ending = self.ending(&UsageReader::new(self.route.wire), outgoing.estimate);
        let started = Instant::now();
        let sent = outgoing.client.execute(request).await;
        if sent.as_ref().map_or_else(reqwest::Error::is_connect, |it| !it.status().is_success()) {
            *ending = CallEnding::Rejected;
        }
        let response = sent.map_err(|error| self.unreachable(&error.without_url()))?;
        let seconds =
            self.broker.metrics.response_seconds.with_label_values(&[&self.provider.name]);
        seconds.observe(started.elapsed().as_secs_f64());
        Ok(response)
    }

    fn ending(&self, tally: &UsageReader, estimate: Usage) -> CallEnding {
        match self.route.action {
            CallKind::Generate => tally.ending(estimate),
            CallKind::CountTokens => CallEnding::Free,
        }
    }
}

fn typed(body: Body, content_type: &'static str) -> Response<Body> {
    let mut response = Response::new(body);
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

pub(super) async fn read(response: reqwest::Response, limit: usize) -> Result<Bytes, axum::Error> {
    axum::body::to_bytes(Body::new(reqwest::Body::from(response)), limit).await
}
