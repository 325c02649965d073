//! Sends each request about a session to the gateway that has it.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{FromRequestParts, Request, State};
use axum::http::Method;
use axum::middleware::Next;
use axum::response::Response;
use remote_llm_protocol::jobs::NewJob;
use remote_llm_protocol::{Failure, FailureKind, SessionId};
use remote_llm_store::{Store, UserId};
use remote_llm_web::{ApiError, Authenticated};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::forward::Forwardable;
use super::{Cluster, FORWARDED_HEADER};

/// Longer than a dead gateway's lease, so that a request sees its session taken over.
const PATIENCE: Duration = Duration::from_secs(20);
const RETRY: Duration = Duration::from_millis(250);
const MAX_JOB_BYTES: usize = 2 << 20;

#[derive(Clone)]
pub struct Routing {
    pub cluster: Arc<Cluster>,
    pub store: Store,
    /// This gateway.
    pub node: String,
    pub stopped: CancellationToken,
}

struct Target {
    session: SessionId,
    /// The client can rebuild the session, so only a job's must wait for a dead gateway to return.
    may_move: bool,
}

enum Location {
    Here,
    At {
        node: String,
        url: String,
    },
    /// Its gateway has no lease, and may be about to renew it.
    Undecided,
}

pub async fn route(
    State(routing): State<Routing>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let cluster = &routing.cluster;
    let (mut parts, mut body) = request.into_parts();
    let starts_job = parts.method == Method::POST && parts.uri.path() == "/v1/jobs";
    let mut target = target_of(parts.uri.path());
    if target.is_none() && !starts_job {
        return Ok(next.run(Request::from_parts(parts, body)).await);
    }
    let Authenticated(caller) =
        Authenticated::from_request_parts(&mut parts, &routing.store).await?;
    if starts_job {
        let bytes = axum::body::to_bytes(body, MAX_JOB_BYTES).await;
        let bytes =
            bytes.map_err(|error| Failure::invalid(format!("cannot read the job: {error}")))?;
        let job: NewJob = serde_json::from_slice(&bytes).unwrap_or_default();
        target = job.from.or(job.id).map(|session| Target { session, may_move: false });
        body = Body::from(bytes);
    }
    let Some(target) = target else { return Ok(next.run(Request::from_parts(parts, body)).await) };

    let forwarded = parts.headers.contains_key(FORWARDED_HEADER);
    let mut request = Forwardable::new(parts, body);
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline {
        match locate(&routing, &caller.user, &target).await? {
            Location::Here if cluster.has_lease() => {
                return Ok(next.run(request.into_request()).await);
            }
            Location::Here | Location::Undecided => {}
            Location::At { .. } if forwarded => break,
            Location::At { node, url } => {
                if let Some(response) = request.send(cluster, &routing.stopped, node, &url).await? {
                    return Ok(response);
                }
            }
        }
        tokio::time::sleep(RETRY).await;
    }
    Err(out_of_reach().into())
}

fn target_of(path: &str) -> Option<Target> {
    let (id, may_move) = match path.split('/').skip(1).collect::<Vec<_>>()[..] {
        ["ws", id, ..] | ["v1", "sessions", id, "sync" | "snapshot", ..] => (id, true),
        ["v1", "sessions" | "jobs", id, ..] => (id, false),
        _ => return None,
    };
    // The handlers decode the path, so this must name the same session as they will.
    let id = percent_encoding::percent_decode_str(id).decode_utf8().ok()?;
    Some(Target { session: id.parse().ok()?, may_move })
}

async fn locate(routing: &Routing, user: &UserId, target: &Target) -> Result<Location, Failure> {
    let (cluster, store, here) = (&routing.cluster, &routing.store, routing.node.as_str());
    let mut owner = store.owner(user, &target.session).await?.map(|owner| owner.node);
    if owner.as_deref() == Some(here) {
        return Ok(Location::Here);
    }
    let live = store.live_nodes().await?;
    let find = |node: &str| live.iter().find(|(name, _)| name == node).cloned();
    if owner.as_deref().is_some_and(|node| find(node).is_none()) && !cluster.can_tell_who_failed() {
        return Ok(Location::Undecided);
    }
    if target.may_move && owner.as_deref().and_then(find).is_none() {
        let sessions = store.sessions(Some(user)).await?;
        if owner.is_some() && sessions.iter().any(|it| it.is_job && it.info.id == target.session) {
            return Err(out_of_reach());
        }
        // Uploaded content is kept by each gateway, so a user's sessions do best on one.
        let usual = sessions.iter().map(|it| it.node.as_str()).find(|node| find(node).is_some());
        owner = Some(store.claim(user, &target.session, usual.unwrap_or(here)).await?.node);
    }
    match owner {
        Some(node) if node != here => {
            find(&node).map(|(node, url)| Location::At { node, url }).ok_or_else(out_of_reach)
        }
        _ => Ok(Location::Here),
    }
}

fn out_of_reach() -> Failure {
    Failure::new(FailureKind::Unavailable, "the gateway that has this session is out of reach")
        .hint("try again when it has returned")
}
