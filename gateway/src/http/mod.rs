//! The gateway's routes. Every one finds its data through the token's user.

pub mod sessions;

mod hosts;
mod instructions;
mod scope;
mod snapshots;
mod variables;

use axum::extract::{FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get, put};
use axum::{Json, Router};
use remote_llm_protocol::http::{Me, ModelInfo, Page, Problem};
use remote_llm_protocol::{Failure, SessionId, VERSION, VERSION_HEADER};
use remote_llm_web::{self as web, ApiError, Authenticated, Paging, PathParameters};
use serde::Deserialize;

pub use self::scope::ListScope;
use crate::models::Menu;
use crate::transfer::{self, SessionCopy};
use crate::{Gateway, cluster, jobs, socket};

/// The copy of the caller's session that the route's `{id}` names.
pub struct CopyOf(pub SessionCopy);

pub fn router(gateway: Gateway) -> Router {
    let routes = Router::new()
        .route("/ws/{id}", get(socket::accept))
        .route("/v1/me", get(me))
        .route("/v1/models", get(models))
        .route("/v1/chats", get(sessions::chats))
        .route("/v1/permissions", get(web::account::list_permissions))
        .route("/v1/sessions", get(sessions::list))
        .route("/v1/sessions/{id}", delete(sessions::delete))
        .route("/v1/sessions/{id}/chats/{chat}/events", get(sessions::events))
        .route("/v1/projects/{key}/variables", get(variables::list))
        .route("/v1/projects/{key}/variables/{name}", put(variables::set).delete(variables::unset))
        .route("/v1/projects/{key}/hosts", get(hosts::list))
        .route("/v1/projects/{key}/hosts/{host}", delete(hosts::forget))
        .route("/v1/sessions/{id}/snapshot", put(snapshots::put))
        .route("/v1/sessions/{id}/offer", get(snapshots::offer).post(snapshots::confirm))
        .route("/v1/instructions", get(instructions::show).put(instructions::save))
        .route("/v1/instructions/history", get(instructions::history))
        .merge(jobs::routes())
        .merge(transfer::routes());
    web::with_problem_fallbacks(routes)
        .layer(middleware::map_response_with_state(gateway.clone(), conceal_paths))
        .layer(middleware::from_fn_with_state(gateway.clone(), cluster::route))
        .layer(middleware::from_fn(agree_on_version))
        .with_state(gateway)
}

async fn agree_on_version(request: Request, next: Next) -> Response {
    let mut response = match request.headers().get(VERSION_HEADER) {
        Some(theirs) if *theirs != VERSION.to_string() => {
            let message = format!("this gateway speaks protocol {VERSION} and the client another");
            let failure = Failure::invalid(message).hint("install the same release on both");
            ApiError::from(failure).into_response()
        }
        _ => next.run(request).await,
    };
    response.headers_mut().insert(VERSION_HEADER, VERSION.into());
    response
}

async fn conceal_paths(State(gateway): State<Gateway>, response: Response) -> Response {
    let Some(problem) = response.extensions().get::<Problem>() else { return response };
    let detail = gateway.workspaces.conceal(problem.clone().into()).message;
    if detail == problem.detail {
        return response;
    }
    ApiError(Problem { detail, ..problem.clone() }).into_response()
}

async fn me(
    State(gateway): State<Gateway>,
    Authenticated(caller): Authenticated,
) -> Result<Json<Me>, ApiError> {
    Ok(Json(gateway.store.me(&caller.user).await?))
}

async fn models(
    State(gateway): State<Gateway>,
    Authenticated(caller): Authenticated,
    paging: Paging,
) -> Result<Json<Page<ModelInfo>>, ApiError> {
    Ok(Json(paging.page(Menu::read(&gateway, &caller.user).await?.list())))
}

impl FromRequestParts<Gateway> for CopyOf {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, gateway: &Gateway) -> Result<Self, ApiError> {
        #[derive(Deserialize)]
        struct Named {
            id: SessionId,
        }
        let Authenticated(caller) = Authenticated::from_request_parts(parts, gateway).await?;
        let PathParameters(Named { id }) =
            PathParameters::from_request_parts(parts, gateway).await?;
        Ok(Self(gateway.copy(&caller.user, &id)))
    }
}
