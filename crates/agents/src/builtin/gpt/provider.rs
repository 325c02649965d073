//! Calls the Responses API through the broker, and tries again where that may help.

use async_openai::Client;
use async_openai::config::OpenAIConfig;
use async_openai::error::OpenAIError;
use async_openai::middleware::HttpRequestFactory;
use axum::body::Body;
use remote_llm_broker::Gate;
use remote_llm_protocol::ChatId;

use super::fault::{Fault, Remedy};
use super::reply::{self, LONGEST_SILENCE, Reply, ReplyText};
use super::request::{CallOptions, ModelInput, Request};
use super::retry::{Retries, wait_in_headers};
use crate::Launch;

const MAX_ERROR_BYTES: usize = 1 << 20;
const GO_ON: &str = "The connection broke there. The developer has seen that text: go on from its \
    last character, and repeat none of it.";

pub struct ModelClient {
    client: Client<OpenAIConfig>,
    terms: CallOptions,
}

impl ModelClient {
    pub fn new(launch: &Launch, model: &str, chat: &ChatId) -> Self {
        // Each of these has a default from the server's environment, which must not get through.
        let config = OpenAIConfig::new()
            .with_api_base(launch.gate.base_url(launch.broker_address, "openai"))
            .with_api_key(launch.gate.key().expose())
            .with_org_id("")
            .with_project_id("");
        // It only builds requests, so it need not spend time on loading certificates.
        let builder = reqwest::Client::builder().no_proxy().tls_certs_only([]).build();
        let gate = launch.gate.clone();
        let client = Client::build(builder.expect("no setting can fail"), config)
            .with_http_service(tower::service_fn(move |request| send(gate.clone(), request)));
        let (model, effort, chat) = (model.into(), launch.effort.clone(), chat.clone());
        Self { client, terms: CallOptions { model, effort, chat, omitted: Vec::new() } }
    }

    pub async fn call(
        &mut self,
        question: ModelInput<'_>,
        words: &mut ReplyText<'_>,
    ) -> Result<Reply, Fault> {
        let mut retries = Retries::default();
        loop {
            let unfinished = words.unfinished(GO_ON);
            let request = self.terms.request(question, &unfinished);
            let fault = match self.attempt(request, words).await {
                Ok(mut reply) => {
                    reply.items.splice(..0, unfinished);
                    return Ok(reply);
                }
                Err(fault) => fault,
            };
            words.expect_repetition();
            match fault.remedy {
                Remedy::Omit(extra) if self.terms.omit(extra) => {}
                Remedy::Wait(transient) => {
                    let Some(retry) = retries.next(transient) else { return Err(fault) };
                    words.turn.notice(format!("{retry}: {fault}")).await;
                    tokio::time::sleep(retry.wait).await;
                }
                _ => return Err(fault),
            }
        }
    }

    async fn attempt(
        &self,
        request: Request<'_>,
        words: &mut ReplyText<'_>,
    ) -> Result<Reply, Fault> {
        let responses = self.client.responses();
        let start = responses.create_stream_byot(request);
        match tokio::time::timeout(LONGEST_SILENCE, start).await {
            Ok(Ok(events)) => reply::read(events, words).await,
            Ok(Err(OpenAIError::Boxed(error))) => {
                Err(error.downcast().map_or_else(Fault::transient, |fault| *fault))
            }
            Ok(Err(error)) => Err(Fault::transient(error)),
            Err(_) => Err(Fault::transient("it never began")),
        }
    }
}

/// Failures are read here, because the library would drop `Retry-After` and log their bodies.
async fn send(gate: Gate, factory: HttpRequestFactory) -> Result<reqwest::Response, OpenAIError> {
    let request = http::Request::try_from(factory.build().await?)?;
    let response = gate.call(request.map(Body::new)).await;
    if response.status().is_success() {
        return Ok(response.map(|body| reqwest::Body::wrap_stream(body.into_data_stream())).into());
    }
    let (head, body) = response.into_parts();
    let retry_after = wait_in_headers(&head.headers);
    let body = axum::body::to_bytes(body, MAX_ERROR_BYTES).await.unwrap_or_default();
    Err(OpenAIError::Boxed(Fault::from_response(head.status.as_u16(), retry_after, &body).into()))
}
