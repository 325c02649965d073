//! Sends each request to an HTTP server by the route that the broker has at that moment, so that a
//! change of the outbound proxy holds for servers that are already connected.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::stream::BoxStream;
use http::{HeaderName, HeaderValue};
use remote_llm_broker::Broker;
use rmcp::model::ClientJsonRpcMessage;
use rmcp::transport::streamable_http_client::{
    SseError, StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse,
};
use sse_stream::Sse;

type Error = StreamableHttpError<reqwest::Error>;
type Headers = HashMap<HeaderName, HeaderValue>;

#[derive(Clone)]
pub struct BrokerClient(pub Broker);

impl BrokerClient {
    async fn client(&self) -> Result<reqwest::Client, Error> {
        Ok(self.0.http_client().await.map_err(std::io::Error::other)?)
    }
}

impl StreamableHttpClient for BrokerClient {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, Error> {
        let client = self.client().await?;
        client.post_message(uri, message, session, token, headers).await.map_err(without_url)
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<(), Error> {
        self.client().await?.delete_session(uri, session, token, headers).await.map_err(without_url)
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<BoxStream<'static, Result<Sse, SseError>>, Error> {
        let client = self.client().await?;
        client.get_stream(uri, session, last_event, token, headers).await.map_err(without_url)
    }
}

/// Some servers take their key in the URL.
fn without_url(error: Error) -> Error {
    match error {
        Error::Client(error) => Error::Client(error.without_url()),
        other => other,
    }
}
