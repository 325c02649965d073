//! The gateway's routes. Every one finds its data through the token's user.

mod approvals;
mod details;
mod diffs;
mod hosts;
mod instructions;
mod jobs;
mod local;
mod personal;
mod rewind;
mod routing;
mod scope;
mod sessions;
mod snapshots;
mod so_far;
mod variables;

use std::sync::Arc;

use axum::extract::{FromRef, FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get, post, put};
use axum::{Json, Router};
use remote_llm_protocol::http::{ModelInfo, Page, Problem};
use remote_llm_protocol::{Failure, SessionId, VERSION, VERSION_HEADER};
use remote_llm_store::Store;
use remote_llm_web::{self as web, ApiError, Authenticated, Paging, PathParameters};
use serde::Deserialize;
use tokio_util::sync::CancellationToken;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use self::routing::Routing;
use crate::disk_limits::DiskLimits;
use crate::jobs::Jobs;
use crate::models::Models;
use crate::residence::Residence;
use crate::session::Sessions;
use crate::socket::{self, Sockets};
use crate::streams::{self, Streams};
use crate::transfer::{self, CopyOf};

/// Each handler takes only the fields that it names as its `State`.
macro_rules! services {
    ($($field:ident: $type:ty,)*) => {
        #[derive(Clone)]
        pub struct Services {
            $(pub $field: $type,)*
        }

        $(impl FromRef<Services> for $type {
            fn from_ref(services: &Services) -> Self {
                services.$field.clone()
            }
        })*
    };
}

services! {
    store: Store,
    sessions: Arc<Sessions>,
    models: Arc<Models>,
    jobs: Jobs,
    sockets: Arc<Sockets>,
    streams: Arc<Streams>,
    disk: DiskLimits,
    residence: Arc<Residence>,
    stopped: CancellationToken,
}

pub fn router(services: Services) -> Router {
    let routes = Router::new()
        .route("/ws/{id}", get(socket::accept))
        .route("/ws/{id}/link", get(streams::accept))
        .route("/v1/sessions/{id}/exchange", post(streams::exchange))
        .route("/v1/projects/{key}/variables", get(variables::list))
        .route("/v1/projects/{key}/variables/{name}", put(variables::set).delete(variables::unset))
        .route("/v1/projects/{key}/approvals", get(approvals::list).delete(approvals::forget))
        .route("/v1/projects/{key}/hosts", get(hosts::list))
        .route("/v1/projects/{key}/hosts/{host}", delete(hosts::forget))
        .route("/v1/sessions/{id}/snapshot", put(snapshots::put))
        .route("/v1/sessions/{id}/offer", get(snapshots::offer).post(snapshots::confirm))
        .route(so_far::ROUTE, get(so_far::show).post(so_far::offer))
        .route(details::ROUTE, get(details::show))
        .route(diffs::ROUTE, get(diffs::show))
        .merge(local::routes())
        .merge(web::account::routes())
        .merge(rewind::routes())
        .merge(user_routes())
        .merge(personal::routes())
        .merge(transfer::routes());
    let conceal = middleware::map_response_with_state(services.sessions.clone(), conceal_paths);
    let mut routes = web::with_problem_fallbacks(routes).layer(conceal);
    if !services.sessions.residents.has_everyone {
        let (residence, stopped) = (services.residence.clone(), services.stopped.clone());
        let routing = Routing { residence, stopped };
        routes = routes.layer(middleware::from_fn_with_state(routing, routing::route));
    }
    routes.layer(middleware::from_fn(agree_on_version)).with_state(services)
}

/// Describes the routes that the user API offers too, by passing them on to a gateway.
pub fn user_api() -> utoipa::openapi::OpenApi {
    user_routes().into_openapi()
}

fn user_routes() -> OpenApiRouter<Services> {
    OpenApiRouter::new()
        .routes(routes!(list_models))
        .merge(sessions::routes())
        .merge(jobs::routes())
        .merge(instructions::routes())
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

async fn conceal_paths(State(sessions): State<Arc<Sessions>>, response: Response) -> Response {
    let Some(problem) = response.extensions().get::<Problem>() else { return response };
    let detail = sessions.workspaces.conceal(problem.clone().into()).message;
    if detail == problem.detail {
        return response;
    }
    ApiError(Problem { detail, ..problem.clone() }).into_response()
}

/// The models that you can pick
#[utoipa::path(get, path = "/v1/models", tag = "chats", params(Paging),
    responses((status = OK, body = Page<ModelInfo>)))]
async fn list_models(
    State(models): State<Arc<Models>>,
    Authenticated(caller): Authenticated,
    paging: Paging,
) -> Result<Json<Page<ModelInfo>>, ApiError> {
    Ok(Json(paging.page(models.read_catalog(&caller.user).await?.list())))
}

impl FromRequestParts<Services> for CopyOf {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, services: &Services) -> Result<Self, ApiError> {
        #[derive(Deserialize)]
        struct Named {
            id: SessionId,
        }
        let Authenticated(caller) = Authenticated::from_request_parts(parts, services).await?;
        let PathParameters(Named { id }) =
            PathParameters::from_request_parts(parts, services).await?;
        Ok(Self(services.sessions.copy(&caller.user, &id)))
    }
}
