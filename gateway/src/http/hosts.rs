//! The user's remembered answers to whether a project's commands may reach a host.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use remote_llm_protocol::http::{HostAnswer, Page};
use remote_llm_protocol::{Failure, FailureKind, ProjectKey};
use remote_llm_store::{HostPattern, ProjectSettings, Store};
use remote_llm_web::{ApiError, Authenticated, Paging, PathParameters};

pub async fn list(
    State(store): State<Store>,
    Authenticated(caller): Authenticated,
    PathParameters(project): PathParameters<ProjectKey>,
    paging: Paging,
) -> Result<Json<Page<HostAnswer>>, ApiError> {
    let answers = store.project(&caller.user, &project).await?.hosts.into_iter();
    Ok(Json(paging.page(answers.map(|(host, allowed)| HostAnswer { host, allowed }))))
}

pub async fn forget(
    State(store): State<Store>,
    Authenticated(caller): Authenticated,
    PathParameters((project, host)): PathParameters<(ProjectKey, String)>,
) -> Result<StatusCode, ApiError> {
    // Answers are kept under a host's one spelling.
    let host = host.parse::<HostPattern>()?.to_string();
    if !store.project(&caller.user, &project).await?.hosts.contains_key(&host) {
        let message = format!("the project has no answer for {host}");
        let failure = Failure::new(FailureKind::NotFound, message);
        return Err(failure.hint("`remote-llm hosts` lists the answers").into());
    }
    let forget = |settings: &mut ProjectSettings| {
        settings.hosts.remove(&host);
    };
    store.change_project(&caller.user, &project, forget).await?;
    Ok(StatusCode::NO_CONTENT)
}
