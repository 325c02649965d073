//! The routes under `/v1/sessions/{id}/sync`. None of them changes a copy.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{DefaultBodyLimit, FromRequestParts};
use axum::http::StatusCode;
use axum::routing::{get, post, put};
use axum::{Json, Router};
use futures_util::StreamExt;
use remote_llm_protocol::files::{ContentHash, CopyFile, Missing, RelativePath};
use remote_llm_protocol::{Failure, FailureKind};
use remote_llm_sync::content::ContentStore;
use remote_llm_sync::copy::ASIDE_DIRECTORY;
use remote_llm_sync::folder::Folder;
use remote_llm_web::{ApiError, JsonBody, QueryParameters};
use serde::Deserialize;
use tokio_util::io::ReaderStream;

use super::{SessionCopy, blocking, repository};

/// A chunk that brings nothing for this long has lost its link.
const SILENCE: Duration = Duration::from_secs(60);
/// A delivery lists the id of each withheld blob.
const MOST_DELIVERY_BYTES: usize = 32 << 20;
const MOST_LISTED_FILES: usize = 20_000;

type Hashes = JsonBody<Vec<ContentHash>>;

/// The copy of the caller's session that the route's `{id}` names.
pub struct CopyOf(pub SessionCopy);

#[derive(Deserialize)]
struct AtPath {
    path: RelativePath,
}

pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S>
where
    CopyOf: FromRequestParts<S>,
{
    Router::new()
        .route("/v1/sessions/{id}/sync/chunks", post(add_chunk))
        .route("/v1/sessions/{id}/sync/missing", post(missing))
        .route("/v1/sessions/{id}/sync/held", post(held))
        .route("/v1/sessions/{id}/sync/abandon", post(abandon))
        .route("/v1/sessions/{id}/sync/contents", post(contents))
        .route("/v1/sessions/{id}/sync/layers", post(repository::ask))
        .route(
            "/v1/sessions/{id}/sync/repository",
            put(repository::deliver).layer(DefaultBodyLimit::max(MOST_DELIVERY_BYTES)),
        )
        .route("/v1/sessions/{id}/sync/files", get(files))
        .route("/v1/sessions/{id}/sync/file", get(file))
}

async fn add_chunk(CopyOf(copy): CopyOf, body: Body) -> Result<StatusCode, ApiError> {
    copy.note_sync();
    let store = with_store(&copy, |store| Ok(store.clone())).await?;
    let (_receiving, most_bytes) = (store.receiving(), store.most_chunk_bytes());
    let _turn = copy.0.slot.chunks.acquire().await;
    let mut chunk = Vec::with_capacity(most_bytes.min(body.size_hint().lower() as usize));
    let mut pieces = body.into_data_stream();
    let cut = || Failure::new(FailureKind::Unavailable, "a chunk was cut off");
    while let Some(piece) = tokio::time::timeout(SILENCE, pieces.next()).await.map_err(|_| cut())? {
        chunk.extend_from_slice(&piece.map_err(|_| cut())?);
        if chunk.len() > most_bytes {
            let message = format!("a chunk may have {most_bytes} bytes");
            return Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, message));
        }
    }
    copy.0.transfer.count_bytes("up", chunk.len());
    let shared = copy.0.clone();
    let add = move || {
        let again = |_| shared.make_room(chunk.len()).and_then(|()| store.add_upload(&chunk));
        store.add_upload(&chunk).or_else(again)
    };
    blocking(add).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn missing(CopyOf(copy): CopyOf, JsonBody(pages): Hashes) -> Result<Json<Missing>, ApiError> {
    copy.note_sync();
    Ok(Json(with_store(&copy, move |store| store.missing(&pages)).await?))
}

async fn held(CopyOf(copy): CopyOf, JsonBody(hashes): Hashes) -> Result<Json<Vec<bool>>, ApiError> {
    copy.note_sync();
    Ok(Json(with_store(&copy, move |store| Ok(store.holds(hashes))).await?))
}

async fn abandon(
    CopyOf(copy): CopyOf,
    JsonBody(upload): JsonBody<u32>,
) -> Result<StatusCode, ApiError> {
    with_store(&copy, |store| Ok(store.clone())).await?.abandon(upload);
    Ok(StatusCode::NO_CONTENT)
}

async fn contents(CopyOf(copy): CopyOf, JsonBody(hashes): Hashes) -> Result<Vec<u8>, ApiError> {
    let _turn = copy.0.slot.chunks.acquire().await;
    let chunk = with_store(&copy, move |store| store.pack(&hashes)).await?;
    copy.0.transfer.count_bytes("down", chunk.len());
    Ok(chunk)
}

async fn files(
    CopyOf(copy): CopyOf,
    QueryParameters(at): QueryParameters<AtPath>,
) -> Result<Json<Vec<CopyFile>>, ApiError> {
    let list = |root: &Folder, path: &RelativePath| match root.files_at(path, MOST_LISTED_FILES)? {
        files if files.is_empty() => Err(std::io::Error::other(match root.link_target(path) {
            Ok(target) => format!("it is a link to {}", target.display()),
            Err(_) => "it holds no regular file".to_owned(),
        })),
        files => Ok(files),
    };
    Ok(Json(in_copy(&copy, at.path, list).await?))
}

async fn file(
    CopyOf(copy): CopyOf,
    QueryParameters(at): QueryParameters<AtPath>,
) -> Result<Body, ApiError> {
    let open =
        |root: &Folder, path: &RelativePath| root.descend(path.split().0)?.open_file(path.name());
    let (file, _) = in_copy(&copy, at.path, open).await?;
    let file = tokio::fs::File::from_std(file.into_std());
    Ok(Body::from_stream(ReaderStream::with_capacity(file, 256 << 10)))
}

async fn with_store<T: Send + 'static>(
    copy: &SessionCopy,
    work: impl FnOnce(&Arc<ContentStore>) -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    let shared = copy.0.clone();
    blocking(move || work(&shared.store()?)).await
}

/// An agent's version of a file that has been set aside comes before the copy's.
async fn in_copy<T: Send + 'static>(
    copy: &SessionCopy,
    path: RelativePath,
    work: impl FnOnce(&Folder, &RelativePath) -> std::io::Result<T> + Send + 'static,
) -> Result<T, Failure> {
    let session = copy.0.directory.clone();
    blocking(move || {
        let not_found = |cause: &dyn std::fmt::Display| {
            Failure::new(FailureKind::NotFound, format!("cannot get {path} from the copy: {cause}"))
                .hint("`remote-llm exec -- ls -la` shows what is there; links are not followed")
        };
        let aside = Folder::open(&session.join(ASIDE_DIRECTORY))
            .ok()
            .filter(|it| it.has_file_or_link(&path));
        let root = aside.map_or_else(|| Folder::open(&session.join("project")), Ok);
        let root = root.map_err(|_| not_found(&"the session has none"))?;
        work(&root, &path).map_err(|error| not_found(&error))
    })
    .await
}
