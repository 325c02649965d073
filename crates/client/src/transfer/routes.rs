//! A session's sync routes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use remote_llm_history::wire::{Catalog, Delivery, Lacking, Question};
use remote_llm_protocol::files::{ContentHash, CopyFile, Missing, RelativePath};
use remote_llm_protocol::{Failure, FailureKind, SessionId};
use reqwest::{Method, RequestBuilder, Response};

use super::speed::Speed;
use crate::Http;

/// A download that brings nothing for this long has lost its link.
const SILENCE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct SyncRoutes {
    pub session: SessionId,
    http: Http,
    speed: Arc<Mutex<Speed>>,
}

impl SyncRoutes {
    pub fn new(http: Http, session: SessionId) -> Self {
        Self { session, http, speed: Arc::default() }
    }

    pub fn level(&self) -> i32 {
        self.speed.lock().level()
    }

    pub async fn send_chunk(&self, chunk: Vec<u8>) -> Result<(), Failure> {
        let (started, bytes) = (Instant::now(), chunk.len());
        self.http.send(self.request(Method::POST, "chunks").body(chunk)).await?;
        self.speed.lock().note(bytes, started.elapsed());
        Ok(())
    }

    pub async fn missing(&self, pages: &[ContentHash]) -> Result<Missing, Failure> {
        self.http.json(self.request(Method::POST, "missing").json(pages)).await
    }

    pub async fn held(&self, hashes: &[ContentHash]) -> Result<Vec<bool>, Failure> {
        self.http.json(self.request(Method::POST, "held").json(hashes)).await
    }

    pub async fn abandon(&self, upload: u32) -> Result<(), Failure> {
        self.http.send(self.request(Method::POST, "abandon").json(&upload)).await.map(drop)
    }

    pub async fn layers(&self, question: &Question) -> Result<Catalog, Failure> {
        self.http.json(self.request(Method::POST, "layers").json(question)).await
    }

    /// The gateway answers once it has put the files together, however large they are.
    pub async fn deliver(&self, delivery: &Delivery) -> Result<Lacking, Failure> {
        self.http.json_whenever(self.request(Method::PUT, "repository").json(delivery)).await
    }

    /// A chunk with some of this content. It is empty only if the gateway has none of it.
    pub async fn contents(&self, hashes: &[ContentHash]) -> Result<Response, Failure> {
        self.http.send(self.request(Method::POST, "contents").json(hashes)).await
    }

    pub async fn files(&self, path: &RelativePath) -> Result<Vec<CopyFile>, Failure> {
        self.http.json(self.request(Method::GET, "files").query(&[("path", path)])).await
    }

    pub async fn file(&self, path: &RelativePath) -> Result<Response, Failure> {
        self.http.send(self.request(Method::GET, "file").query(&[("path", path)])).await
    }

    /// The next piece of a response's body.
    pub async fn read(&self, response: &mut Response) -> Result<Option<Bytes>, Failure> {
        match tokio::time::timeout(SILENCE, self.http.piece(response)).await {
            Ok(piece) => piece,
            Err(_) => Err(Failure::new(FailureKind::Unavailable, "a download has stalled")),
        }
    }

    fn request(&self, method: Method, route: &str) -> RequestBuilder {
        self.http.request(method, &format!("/v1/sessions/{}/sync/{route}", self.session))
    }
}
