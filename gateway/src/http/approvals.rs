//! The commands that a user has allowed for good in a project.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use remote_llm_protocol::http::Page;
use remote_llm_protocol::{Failure, FailureKind, ProjectKey};
use remote_llm_store::{ProjectSettings, Store};
use remote_llm_web::{ApiError, Authenticated, JsonBody, Paging, PathParameters};

pub async fn list(
    State(store): State<Store>,
    Authenticated(caller): Authenticated,
    PathParameters(project): PathParameters<ProjectKey>,
    paging: Paging,
) -> Result<Json<Page<String>>, ApiError> {
    Ok(Json(paging.page(store.project(&caller.user, &project).await?.commands)))
}

/// The command is the body, since it may hold a secret and addresses are logged.
pub async fn forget(
    State(store): State<Store>,
    Authenticated(caller): Authenticated,
    PathParameters(project): PathParameters<ProjectKey>,
    JsonBody(command): JsonBody<String>,
) -> Result<StatusCode, ApiError> {
    let command = command.trim();
    if !store.project(&caller.user, &project).await?.commands.contains(command) {
        let failure = Failure::new(FailureKind::NotFound, "the project has no such approval");
        return Err(failure.hint("`remote-llm approvals` lists them").into());
    }
    let forget = |settings: &mut ProjectSettings| settings.commands.retain(|it| it != command);
    store.change_project(&caller.user, &project, forget).await?;
    Ok(StatusCode::NO_CONTENT)
}
