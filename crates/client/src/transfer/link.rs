//! A session's sync routes.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;
use remote_llm_protocol::files::{ContentHash, CopyFile, Missing, RelativePath};
use remote_llm_protocol::{Failure, FailureKind, SessionId};
use remote_llm_sync::chunk;
use reqwest::{Method, RequestBuilder, Response};

use crate::Http;

/// A download that brings nothing for this long has lost its link.
const SILENCE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Link {
    pub session: SessionId,
    http: Http,
    /// The bytes a second of the quickest chunk so far, which the link carries at least.
    speed: Arc<AtomicU64>,
}

impl Link {
    pub fn new(http: Http, session: SessionId) -> Self {
        Self { session, http, speed: Arc::default() }
    }

    /// The highest compression level at which two cores still pack faster than the link sends.
    pub fn level(&self) -> i32 {
        match self.speed.load(Ordering::Relaxed) {
            0 => chunk::USUAL_LEVEL,
            1..10_000_000 => 9,
            10_000_000..20_000_000 => 6,
            20_000_000..40_000_000 => 3,
            40_000_000..60_000_000 => 1,
            60_000_000..125_000_000 => -3,
            // Past a gigabit, sending a byte is cheaper than looking hard for its like.
            _ => -1000,
        }
    }

    pub async fn send_chunk(&self, chunk: Vec<u8>) -> Result<(), Failure> {
        let (started, bytes) = (Instant::now(), chunk.len());
        self.http.send(self.request(Method::POST, "chunks").body(chunk)).await?;
        let speed = bytes as f64 / started.elapsed().as_secs_f64();
        self.speed.fetch_max(speed as u64, Ordering::Relaxed);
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
