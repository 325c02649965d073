//! Sends each request about sessions to the gateway that has the caller's, and answers one that
//! changes them only when the object store has the change.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{FromRequestParts, Request, State};
use axum::http::Method;
use axum::middleware::Next;
use axum::response::Response;
use remote_llm_protocol::{Failure, FailureKind, SessionId};
use remote_llm_store::UserId;
use remote_llm_web::{ApiError, Authenticated};
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::cluster::{FORWARDED_HEADER, Forwardable};
use crate::residence::{Location, Residence};

/// Longer than a dead gateway's lease, so that a request sees its sessions taken over.
const PATIENCE: Duration = Duration::from_secs(25);
const RETRY: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct Routing {
    pub residence: Arc<Residence>,
    pub stopped: CancellationToken,
}

/// What a request does to the caller's sessions.
#[derive(Debug, PartialEq)]
enum Effect {
    /// It is not about them.
    None,
    /// It changes nothing that the caller could not send again.
    Uses,
    /// With the session that its path names.
    Changes(Option<SessionId>),
}

pub async fn route(
    State(routing): State<Routing>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let effect = effect_of(request.method(), request.uri().path());
    if effect == Effect::None {
        return Ok(next.run(request).await);
    }
    let (residence, (mut parts, body)) = (&routing.residence, request.into_parts());
    let Authenticated(caller) =
        Authenticated::from_request_parts(&mut parts, &residence.sessions.store).await?;
    let was_forwarded = parts.headers.contains_key(FORWARDED_HEADER);
    let mut request = Forwardable::new(parts, body);
    let deadline = Instant::now() + PATIENCE;
    let mut cause = None;
    while Instant::now() < deadline {
        let located = timeout_at(deadline, residence.locate(&caller.user)).await;
        match located.unwrap_or(Ok(Location::Undecided))? {
            Location::Here => {
                let request = request.into_request();
                return Ok(serve(residence, &caller.user, effect, request, next).await?);
            }
            Location::At(_) if was_forwarded => break,
            Location::At(node) => {
                let cluster = residence.cluster.as_ref().expect("only a cluster has other places");
                let sent = request.send(cluster, &routing.stopped, node.name, &node.url);
                if let Some(response) = sent.await? {
                    return Ok(response);
                }
            }
            Location::Undecided => {}
            Location::Unreachable(failure) => cause = Some(failure),
        }
        tokio::time::sleep(RETRY).await;
    }
    let moving = Failure::new(FailureKind::Unavailable, "your sessions are changing gateways");
    Err(cause.unwrap_or(moving.hint("try again")).into())
}

async fn serve(
    residence: &Residence,
    user: &UserId,
    effect: Effect,
    request: Request,
    next: Next,
) -> Result<Response, Failure> {
    let saver = residence.sessions.residents.saver(user)?;
    let response = next.run(request).await;
    if let (Effect::Changes(session), true) = (effect, response.status().is_success()) {
        session.inspect(|session| saver.note_change(session));
        saver.save_changes().await.map_err(|_| {
            let message = "the change is made, but the server's object store has not saved it yet";
            Failure::new(FailureKind::Unavailable, message)
                .hint("the server keeps trying; the change is lost only if the server is")
        })?;
    }
    Ok(response)
}

fn effect_of(method: &Method, path: &str) -> Effect {
    match path.split('/').skip(1).collect::<Vec<_>>()[..] {
        ["ws", ..] => Effect::Uses,
        ["v1", "sessions" | "jobs" | "chats", ..] if method.is_safe() => Effect::Uses,
        ["v1", "sessions", _, "sync" | "offer" | "exchange", ..]
        | ["v1", "sessions", _, "chats", _, "local", ..] => Effect::Uses,
        ["v1", "sessions" | "jobs", id, ..] => {
            // The handlers decode the path, so this must name the same session as they do.
            let id = percent_encoding::percent_decode_str(id).decode_utf8_lossy();
            Effect::Changes(id.parse().ok())
        }
        ["v1", "jobs"] => Effect::Changes(None),
        _ => Effect::None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_cannot_be_sent_again_waits_for_the_object_store() {
        let changes = |id: &str| Effect::Changes(id.parse().ok());
        for (method, path, expected) in [
            (Method::GET, "/v1/me", Effect::None),
            (Method::GET, "/ws/one/link", Effect::Uses),
            (Method::GET, "/v1/chats", Effect::Uses),
            (Method::POST, "/v1/sessions/one/sync/chunks", Effect::Uses),
            (Method::POST, "/v1/jobs", Effect::Changes(None)),
            (Method::POST, "/v1/jobs/one/cancel", changes("one")),
            (Method::DELETE, "/v1/sessions/%6Fne", changes("one")),
            (Method::POST, "/v1/sessions/one/chats/c/rewind", changes("one")),
        ] {
            assert_eq!(effect_of(&method, path), expected, "{path}");
        }
    }
}
