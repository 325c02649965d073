//! The variables that a project's commands get. Their values are never sent back.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use remote_llm_protocol::http::{Page, VariableValue};
use remote_llm_protocol::{Failure, FailureKind, ProjectKey, variables};
use remote_llm_store::{ProjectSettings, Store};
use remote_llm_web::{ApiError, Authenticated, JsonBody, Paging, PathParameters};

pub async fn list(
    State(store): State<Store>,
    Authenticated(caller): Authenticated,
    PathParameters(project): PathParameters<ProjectKey>,
    paging: Paging,
) -> Result<Json<Page<String>>, ApiError> {
    Ok(Json(paging.page(store.project(&caller.user, &project).await?.variables.into_keys())))
}

pub async fn set(
    State(store): State<Store>,
    Authenticated(caller): Authenticated,
    PathParameters((project, name)): PathParameters<(ProjectKey, String)>,
    JsonBody(VariableValue { value }): JsonBody<VariableValue>,
) -> Result<StatusCode, ApiError> {
    check(&name, &value)?;
    let set = |settings: &mut ProjectSettings| {
        settings.variables.insert(name.clone(), value.clone());
    };
    store.change_project(&caller.user, &project, set).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn unset(
    State(store): State<Store>,
    Authenticated(caller): Authenticated,
    PathParameters((project, name)): PathParameters<(ProjectKey, String)>,
) -> Result<StatusCode, ApiError> {
    if !store.project(&caller.user, &project).await?.variables.contains_key(&name) {
        return Err(Failure::new(FailureKind::NotFound, "the project has no such variable").into());
    }
    let unset = |settings: &mut ProjectSettings| {
        settings.variables.remove(&name);
    };
    store.change_project(&caller.user, &project, unset).await?;
    Ok(StatusCode::NO_CONTENT)
}

fn check(name: &str, value: &str) -> Result<(), Failure> {
    variables::check_name(name)?;
    if variables::is_reserved(name) {
        return Err(Failure::invalid(format!(
            "{name} is set by the sandbox and cannot be changed"
        )));
    }
    variables::check_value(value)
}
