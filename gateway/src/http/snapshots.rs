//! Sync for a session that no socket is attached to.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use remote_llm_protocol::extension::{AddressedOffer, Confirm};
use remote_llm_protocol::files::{SyncRefusal, SyncRequest};
use remote_llm_protocol::{Failure, FailureKind, SessionId};
use remote_llm_web::{ApiError, Authenticated, JsonBody, PathParameters};

use crate::disk_limits::DiskLimits;
use crate::session::Sessions;

pub async fn put(
    State(sessions): State<Arc<Sessions>>,
    State(disk): State<DiskLimits>,
    Authenticated(caller): Authenticated,
    PathParameters(id): PathParameters<SessionId>,
    JsonBody(request): JsonBody<SyncRequest>,
) -> Result<Json<Option<SyncRefusal>>, ApiError> {
    let session = sessions.open(&caller.user, &id).await?;
    let _filling = disk.fill(&session).await?;
    session.save().await?;
    session.publish();
    tokio::select! {
        prepared = session.copy.prepare(&request) => Ok(Json(prepared?.err())),
        _ = session.closing() => Err(Failure::new(FailureKind::Busy, "the session is closing").into()),
    }
}

pub async fn offer(
    State(sessions): State<Arc<Sessions>>,
    Authenticated(caller): Authenticated,
    PathParameters(id): PathParameters<SessionId>,
) -> Result<Json<AddressedOffer>, ApiError> {
    Ok(Json(sessions.open(&caller.user, &id).await?.offer().await?))
}

pub async fn confirm(
    State(sessions): State<Arc<Sessions>>,
    Authenticated(caller): Authenticated,
    PathParameters(id): PathParameters<SessionId>,
    JsonBody(Confirm { confirmed }): JsonBody<Confirm>,
) -> Result<Json<AddressedOffer>, ApiError> {
    let session = sessions.open(&caller.user, &id).await?;
    Ok(Json(session.confirm(&confirmed).await?))
}
