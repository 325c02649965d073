//! The sign-in of MCP hosts: OAuth 2.1 with PKCE, for clients that register themselves.

use askama::Template;
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use jiff::SignedDuration;
use openidconnect::{PkceCodeChallenge, PkceCodeVerifier};
use remote_llm_protocol::http::is_loopback;
use remote_llm_protocol::sign_in::{DEVICE_GRANT, DEVICE_ROUTE, TOKEN_ROUTE};
use remote_llm_protocol::{Failure, Secret};
use remote_llm_store::{Coded, User, UserId, seal};
use remote_llm_web::{Answer, ApiError, JsonBody, PeerAddress, QueryParameters};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use crate::pages::{self, label};
use crate::tokens::Refusal;
use crate::{CALLBACK, Purpose, SignIn};

pub const AUTHORIZE: &str = "/v1/sign-in/authorize";
pub const REGISTER: &str = "/v1/sign-in/register";

const CLIENT_KEY: &str = "MCP clients";
const MAX_REDIRECT_BYTES: usize = 2000;

/// Its id is this, sealed, so that nothing is stored for a stranger.
#[derive(Serialize, Deserialize)]
pub struct Registration {
    #[serde(default)]
    client_name: String,
    redirect_uris: Vec<Url>,
}

#[derive(Serialize, Deserialize)]
pub struct HostRequest {
    response_type: String,
    client_id: String,
    redirect_uri: Url,
    code_challenge: String,
    code_challenge_method: String,
    state: Option<String>,
    resource: Option<Url>,
}

/// It is found by the authorization code.
#[derive(Serialize, Deserialize)]
struct Authorization {
    request: HostRequest,
    user: UserId,
}

impl Coded for Authorization {
    const KIND: &str = "authorization";
    const LIFETIME: SignedDuration = SignedDuration::from_mins(2);
}

#[derive(Deserialize)]
pub struct Redemption {
    code: String,
    code_verifier: String,
    client_id: String,
    redirect_uri: Option<Url>,
}

#[derive(Template)]
#[template(path = "host.html")]
struct HostPage {
    name: String,
    /// Where the access goes.
    destination: String,
}

/// RFC 8414
pub async fn describe(State(sign_in): State<SignIn>) -> Answer<Value> {
    sign_in.provider()?;
    Ok(Json(json!({
        "issuer": &*sign_in.public_url,
        "authorization_endpoint": sign_in.address(AUTHORIZE),
        "token_endpoint": sign_in.address(TOKEN_ROUTE),
        "registration_endpoint": sign_in.address(REGISTER),
        "device_authorization_endpoint": sign_in.address(DEVICE_ROUTE),
        "response_types_supported": ["code"],
        "grant_types_supported": ["authorization_code", DEVICE_GRANT],
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": ["none"],
        "authorization_response_iss_parameter_supported": true,
    })))
}

/// RFC 7591
pub async fn register(
    State(sign_in): State<SignIn>,
    JsonBody(mut client): JsonBody<Registration>,
) -> Result<(StatusCode, Json<Value>), Refusal> {
    sign_in.provider()?;
    let uris = &client.redirect_uris;
    let bytes: usize = uris.iter().map(|uri| uri.as_str().len()).sum();
    if !(1..=MAX_REDIRECT_BYTES).contains(&bytes) || !uris.iter().all(is_safe_destination) {
        let rule =
            "a redirect URI must be https, loopback or an application's own, with no fragment";
        return Err(Refusal::new("invalid_redirect_uri", rule));
    }
    client.client_name = label(&client.client_name, "an MCP host");
    let mut answer = json!(client);
    answer["client_id"] =
        seal::seal(&sign_in.store.key_for(CLIENT_KEY), &answer.to_string()).into();
    answer["token_endpoint_auth_method"] = "none".into();
    answer["grant_types"] = json!(["authorization_code"]);
    answer["response_types"] = json!(["code"]);
    Ok((StatusCode::CREATED, Json(answer)))
}

/// The user is asked each time, since the provider would let any host through without a word.
pub async fn show(
    State(sign_in): State<SignIn>,
    QueryParameters(request): QueryParameters<HostRequest>,
) -> Result<Response, ApiError> {
    let (name, uri) = (check(&sign_in, &request)?.client_name, &request.redirect_uri);
    let destination = match (uri.scheme(), uri.host_str()) {
        ("http", _) => "a program on this computer".to_owned(),
        ("https", Some(host)) => host.to_owned(),
        (scheme, _) => format!("the program that opens {scheme}: links"),
    };
    pages::render(&HostPage { name, destination })
}

pub async fn confirm(
    State(sign_in): State<SignIn>,
    peer: PeerAddress,
    QueryParameters(request): QueryParameters<HostRequest>,
) -> Result<Response, ApiError> {
    check(&sign_in, &request)?;
    sign_in.begin(peer, Purpose::Host(Box::new(request)), &sign_in.address(CALLBACK)).await
}

pub async fn settle(
    sign_in: &SignIn,
    request: HostRequest,
    user: User,
) -> Result<Response, ApiError> {
    let (code, mut destination) = (Secret::generate(""), request.redirect_uri.clone());
    destination
        .query_pairs_mut()
        .extend_pairs([("code", code.expose()), ("iss", &sign_in.public_url)])
        .extend_pairs(request.state.iter().map(|state| ("state", state)));
    sign_in.store.keep_code(code.expose(), &Authorization { request, user: user.id }).await?;
    Ok(Redirect::to(destination.as_str()).into_response())
}

/// The user and the host's name, once and only for the host that asked.
pub async fn redeem(sign_in: &SignIn, offered: Redemption) -> Result<(UserId, String), Refusal> {
    let client = registration(sign_in, &offered.client_id);
    let client = client.map_err(|failure| Refusal::new("invalid_client", failure.message))?;
    let challenge = (43..=128).contains(&offered.code_verifier.len()).then(|| {
        PkceCodeChallenge::from_code_verifier_sha256(&PkceCodeVerifier::new(offered.code_verifier))
    });
    let is_same = |Authorization { request, .. }: &Authorization| {
        request.client_id == offered.client_id
            && offered.redirect_uri.as_ref().is_none_or(|uri| *uri == request.redirect_uri)
            && challenge
                .as_ref()
                .is_some_and(|challenge| challenge.as_str() == request.code_challenge)
    };
    match sign_in.store.take_code(&offered.code).await?.filter(is_same) {
        Some(authorization) => Ok((authorization.user, client.client_name)),
        None => Err(Refusal::new("invalid_grant", "the code is used, has expired or is another's")),
    }
}

fn registration(sign_in: &SignIn, client_id: &str) -> Result<Registration, Failure> {
    let opened = seal::open(&sign_in.store.key_for(CLIENT_KEY), client_id);
    opened.and_then(|json| serde_json::from_str(&json).ok()).ok_or_else(|| {
        Failure::invalid("this MCP host is not registered here")
            .hint("clear its saved sign-in for this server, and connect again")
    })
}

fn check(sign_in: &SignIn, request: &HostRequest) -> Result<Registration, Failure> {
    sign_in.provider()?;
    let client = registration(sign_in, &request.client_id)?;
    let fault = if !client
        .redirect_uris
        .iter()
        .any(|uri| is_same_destination(uri, &request.redirect_uri))
    {
        "the host has not registered that redirect URI"
    } else if request.response_type != "code" || request.code_challenge_method != "S256" {
        "the host must ask for a code, with PKCE and S256"
    } else if request.resource.as_ref().is_some_and(|it| !is_our_resource(&sign_in.public_url, it))
    {
        "the host asks for access to another MCP server than this one"
    } else {
        return Ok(client);
    };
    Err(Failure::invalid(fault))
}

fn is_safe_destination(uri: &Url) -> bool {
    let is_safe = match uri.scheme() {
        "http" => uri.host_str().is_some_and(is_loopback),
        scheme => !["javascript", "data", "file", "blob", "vbscript", "about"].contains(&scheme),
    };
    is_safe && uri.fragment().is_none()
}

/// A program on loopback takes any port that is free (RFC 8252).
fn is_same_destination(registered: &Url, asked: &Url) -> bool {
    let mut asked = asked.clone();
    if registered.scheme() == "http" {
        asked.set_port(registered.port()).ok();
    }
    *registered == asked
}

/// Otherwise any MCP server could name us as its authority, and be sent a token of ours.
fn is_our_resource(public_url: &str, resource: &Url) -> bool {
    let ours = Url::parse(public_url).ok();
    let hosts = ours.as_ref().and_then(Url::host_str).zip(resource.host_str());
    hosts.is_some_and(|(ours, theirs)| ours == theirs || is_loopback(ours) && is_loopback(theirs))
        && resource.path().ends_with("/mcp")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(text: &str) -> Url {
        text.parse().unwrap()
    }

    #[test]
    fn a_code_goes_only_where_the_host_has_said() {
        for safe in ["https://host.test/back", "http://127.0.0.1:3/back", "cursor://mcp/back"] {
            assert!(is_safe_destination(&url(safe)), "{safe}");
        }
        for other in ["http://host.test/back", "javascript:alert(1)", "https://host.test/#a"] {
            assert!(!is_safe_destination(&url(other)), "{other}");
        }
        for (registered, asked, is_same) in [
            ("http://127.0.0.1:3/back", "http://127.0.0.1:4/back", true),
            ("http://127.0.0.1:3/back", "http://127.0.0.1:3/back/more", false),
            ("https://host.test/back", "https://host.test:444/back", false),
        ] {
            assert_eq!(is_same_destination(&url(registered), &url(asked)), is_same, "{asked}");
        }
    }

    #[test]
    fn a_token_is_made_only_for_our_own_mcp_server() {
        let resources =
            ["https://llm.test/api/mcp", "https://llm.test:8082/mcp", "https://other.test/mcp"];
        assert_eq!(
            resources.map(|it| is_our_resource("https://llm.test", &url(it))),
            [true, true, false]
        );
    }
}
