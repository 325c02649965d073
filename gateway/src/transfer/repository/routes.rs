//! The routes by which a repository arrives. A delivery counts only once a sync names its state.

use axum::Json;
use remote_llm_history::wire::{Catalog, Delivery, Lacking, Question, Stage};
use remote_llm_protocol::{Failure, FailureKind};
use remote_llm_web::{ApiError, JsonBody};

use crate::transfer::CopyOf;
use crate::transfer::blocking;
use crate::transfer::session_copy::Shared;

pub async fn ask(
    CopyOf(copy): CopyOf,
    JsonBody(question): JsonBody<Question>,
) -> Result<Json<Catalog>, ApiError> {
    let answer = move || {
        check_session(&copy.0)?;
        let (shelf, most_bytes) = (copy.0.shelf(), copy.0.transfer.0.settings.history_bytes);
        let name = shelf.name(question.state);
        shelf.hear_of(&name)?;
        let has_state = shelf.has(&name, Stage::Whole);
        let mut catalog = Catalog { has_state, most_bytes, ..Catalog::default() };
        copy.0.pool().answer(&question, &mut catalog).map(|()| catalog)
    };
    Ok(Json(blocking(answer).await?))
}

pub async fn deliver(
    CopyOf(copy): CopyOf,
    JsonBody(delivery): JsonBody<Delivery>,
) -> Result<Json<Lacking>, ApiError> {
    copy.note_sync();
    let shared = copy.0.clone();
    let take = move || {
        check_session(&shared)?;
        let (pool, shelf) = (shared.pool(), shared.shelf());
        let lacking = pool.take(&delivery, &*shared.store()?)?;
        if lacking.is_empty() {
            shelf.put(&delivery, &pool)?;
        }
        Ok(lacking)
    };
    let lacking = blocking(take).await?;
    if lacking.is_empty() {
        copy.set_up_git_soon();
    }
    Ok(Json(lacking))
}

/// A new session's prompt may be behind its repository.
fn check_session(shared: &Shared) -> Result<(), Failure> {
    let absent = || Failure::new(FailureKind::Unavailable, "the session has no copy yet");
    shared.directory.exists().then_some(()).ok_or_else(absent)
}
