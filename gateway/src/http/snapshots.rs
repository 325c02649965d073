//! Sync for a session that no socket is attached to.

use axum::Json;
use axum::extract::State;
use remote_llm_protocol::extension::{AddressedOffer, Confirm};
use remote_llm_protocol::files::{SyncRefusal, SyncRequest};
use remote_llm_protocol::{Failure, FailureKind, SessionId};
use remote_llm_web::{ApiError, Authenticated, JsonBody, PathParameters};

use crate::{Gateway, disk_limits};

pub async fn put(
    State(gateway): State<Gateway>,
    Authenticated(caller): Authenticated,
    PathParameters(id): PathParameters<SessionId>,
    JsonBody(request): JsonBody<SyncRequest>,
) -> Result<Json<Option<SyncRefusal>>, ApiError> {
    let session = gateway.session(&caller.user, &id).await?;
    let busy = || Failure::new(FailureKind::Busy, "the session is running a turn");
    let _no_turn = session.in_turn.try_lock().map_err(|_| busy())?;
    let _filling = disk_limits::fill(&gateway, &session).await?;
    session.save().await?;
    gateway.directory.publish(&session);
    tokio::select! {
        prepared = session.copy.prepare(&request) => Ok(Json(prepared?.err())),
        () = session.closed.cancelled() => Err(busy().into()),
    }
}

pub async fn offer(
    State(gateway): State<Gateway>,
    Authenticated(caller): Authenticated,
    PathParameters(id): PathParameters<SessionId>,
) -> Result<Json<AddressedOffer>, ApiError> {
    Ok(Json(gateway.session(&caller.user, &id).await?.offer().await?))
}

pub async fn confirm(
    State(gateway): State<Gateway>,
    Authenticated(caller): Authenticated,
    PathParameters(id): PathParameters<SessionId>,
    JsonBody(Confirm { confirmed }): JsonBody<Confirm>,
) -> Result<Json<AddressedOffer>, ApiError> {
    let session = gateway.session(&caller.user, &id).await?;
    Ok(Json(gateway.confirm(&session, &confirmed).await?))
}
