//! The routes that both the gateway and the api answer from the store.

use axum::Json;
use axum::extract::{FromRef, State};
use jiff::Timestamp;
use remote_llm_protocol::http::{Me, Page};
use remote_llm_store::{AuditFilter, Store};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::{Answer, Authenticated, Paging};

pub fn routes<S: Clone + Send + Sync + 'static>() -> OpenApiRouter<S>
where
    Store: FromRef<S>,
{
    OpenApiRouter::new().routes(routes!(me)).routes(routes!(list_permissions))
}

#[derive(Serialize, ToSchema)]
struct PermissionDecision {
    #[schema(value_type = String, format = DateTime)]
    at: Timestamp,
    /// The kind of tool or the host, and the session. The chat's events have the details.
    subject: String,
    outcome: String,
}

/// Your name, pin, limit and usage
#[utoipa::path(get, path = "/v1/me", tag = "account", responses((status = OK, body = Me)))]
async fn me(State(store): State<Store>, Authenticated(caller): Authenticated) -> Answer<Me> {
    Ok(Json(store.me(&caller.user).await?))
}

/// Your permission decisions and any recorded commands, newest first
#[utoipa::path(get, path = "/v1/permissions", tag = "account", params(Paging),
    responses((status = OK, body = Page<PermissionDecision>)))]
async fn list_permissions(
    State(store): State<Store>,
    Authenticated(caller): Authenticated,
    paging: Paging,
) -> Answer<Page<PermissionDecision>> {
    let own = AuditFilter::Permissions(caller.user);
    let Page { items, next } = store.audit_log(Some(&own), paging.cursor, paging.limit()).await?;
    let items = items.into_iter().map(|record| PermissionDecision {
        at: record.at,
        subject: record.entry.subject,
        outcome: record.entry.outcome,
    });
    Ok(Json(Page { items: items.collect(), next }))
}
