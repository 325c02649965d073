//! A gateway in another process, as a router.

use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use remote_llm_protocol::{Failure, FailureKind};
use remote_llm_web::ApiError;

/// Passes each request on to the gateway at `url`, such as `http://127.0.0.1:8080`.
pub fn remote_gateway(url: &str) -> Result<Router, Failure> {
    let client = reqwest::Client::builder()
        .no_proxy()
        .http1_only()
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(Duration::from_secs(5))
        .read_timeout(Duration::from_secs(90))
        .build()
        .map_err(|error| Failure::because("cannot set up a client for the gateway", &error))?;
    let url = url.trim_end_matches('/').to_owned();
    Ok(Router::new().fallback(async move |request: Request| pass_on(&client, &url, request).await))
}

async fn pass_on(
    client: &reqwest::Client,
    url: &str,
    request: Request,
) -> Result<Response, ApiError> {
    let (parts, body) = request.into_parts();
    let target = parts.uri.path_and_query().map_or("/", |target| target.as_str());
    let sent = client
        .request(parts.method, format!("{url}{target}"))
        .headers(parts.headers)
        .body(reqwest::Body::wrap_stream(body.into_data_stream()))
        .send();
    let response = sent.await.map_err(|error| {
        let failure = Failure::because("the api cannot reach the gateway", &error.without_url());
        Failure { kind: FailureKind::Unavailable, ..failure }.hint("try again in a moment")
    })?;
    Ok(Response::from(response).map(Body::new))
}
