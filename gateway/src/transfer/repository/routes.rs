//! The routes by which a repository arrives. A delivery counts only once a sync names its state.

use std::io;
use std::path::Path;
use std::time::Duration;

use axum::Json;
use remote_llm_history::wire::{Catalog, Delivery, Lacking, Question, Stage};
use remote_llm_protocol::{Failure, FailureKind};
use remote_llm_web::{ApiError, JsonBody};
use rustix::fs::{CWD, Mode};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

use crate::transfer::CopyOf;
use crate::transfer::blocking;
use crate::transfer::session_copy::Shared;

/// A command that ends within this time and calls no git costs no packing.
const PATIENCE: Duration = Duration::from_secs(2);

pub async fn ask(
    CopyOf(copy): CopyOf,
    JsonBody(question): JsonBody<Question>,
) -> Result<Json<Catalog>, ApiError> {
    let (shared, shelf) = (copy.0.clone(), copy.0.shelf());
    let (name, demand) = (shelf.name(question.state), shelf.directory().join("demand"));
    let has_state = blocking(move || {
        check_session(&shared)?;
        shelf.hear_of(&name).map(|()| shelf.has(&name, Stage::Whole))
    });
    let has_state = has_state.await?;
    if question.is_patient && !has_state {
        // If the pipe cannot be used, the history simply goes at once.
        tokio::time::timeout(PATIENCE, until_git_is_called(&demand)).await.ok();
    }
    let most_bytes = copy.0.transfer.0.settings.history_bytes;
    let mut catalog = Catalog { has_state, most_bytes, ..Catalog::default() };
    let answer = move || copy.0.pool().answer(&question, &mut catalog).map(|()| catalog);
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

/// The wrapper writes to this named pipe while it waits, which a read-only mount allows.
async fn until_git_is_called(demand: &Path) -> io::Result<()> {
    let for_all = Mode::from_raw_mode(0o666);
    if rustix::fs::mkfifoat(CWD, demand, for_all).is_ok() {
        rustix::fs::chmod(demand, for_all)?;
    }
    pipe::OpenOptions::new().read_write(true).open_receiver(demand)?.read_u8().await.map(drop)
}
