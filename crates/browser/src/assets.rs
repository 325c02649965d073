//! The page's files, which are part of the binary. `npm --prefix editor-plugin run build:browser`
//! writes those in `assets/built`.

use std::io::Write;
use std::sync::{Arc, OnceLock};

use axum::Router;
use axum::body::Bytes;
use axum::http::header::{
    ACCEPT_ENCODING, CACHE_CONTROL, CONTENT_ENCODING, CONTENT_TYPE, ETAG, IF_NONE_MATCH, VARY,
};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use flate2::Compression;
use flate2::write::GzEncoder;

use crate::App;

const SCRIPT: &str = "text/javascript; charset=utf-8";

const FILES: [(&str, &str, &[u8]); 8] = [
    ("", "text/html; charset=utf-8", include_bytes!("../assets/index.html")),
    ("icon.svg", "image/svg+xml", include_bytes!("../assets/icon.svg")),
    ("manifest.json", "application/manifest+json", include_bytes!("../assets/manifest.json")),
    ("app.js", SCRIPT, include_bytes!("../assets/built/app.js")),
    ("worker.js", SCRIPT, include_bytes!("../assets/built/worker.js")),
    ("style.css", "text/css; charset=utf-8", include_bytes!("../assets/built/style.css")),
    ("codicon.ttf", "font/ttf", include_bytes!("../assets/built/codicon.ttf")),
    ("licenses.txt", "text/plain; charset=utf-8", include_bytes!("../assets/built/licenses.txt")),
];

struct Asset {
    kind: &'static str,
    content: &'static [u8],
    tag: String,
    packed: OnceLock<Bytes>,
}

pub fn routes() -> Router<App> {
    let mut router = Router::new().route("/app", get(async || Redirect::permanent("/app/")));
    for (name, kind, content) in FILES {
        let tag = format!("W/\"{:.16}\"", blake3::hash(content).to_hex().as_str());
        let asset = Arc::new(Asset { kind, content, tag, packed: OnceLock::new() });
        let serve = async move |headers: HeaderMap| asset.answer(&headers);
        router = router.route(&format!("/app/{name}"), get(serve));
    }
    router
}

impl Asset {
    /// A browser asks each time whether its copy is current, so an upgrade reaches it at once.
    fn answer(&self, asked: &HeaderMap) -> Response {
        let has = |name, text: &str| {
            asked.get(name).and_then(|it| it.to_str().ok()).is_some_and(|it| it.contains(text))
        };
        let headers = [
            (CONTENT_TYPE, self.kind),
            (ETAG, &self.tag),
            (CACHE_CONTROL, "no-cache"),
            (VARY, "accept-encoding"),
        ];
        if has(IF_NONE_MATCH, &self.tag) {
            (StatusCode::NOT_MODIFIED, headers).into_response()
        } else if has(ACCEPT_ENCODING, "gzip") {
            let packed = self.packed.get_or_init(|| pack(self.content)).clone();
            (headers, [(CONTENT_ENCODING, "gzip")], packed).into_response()
        } else {
            (headers, self.content).into_response()
        }
    }
}

fn pack(content: &[u8]) -> Bytes {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(content).and_then(|()| encoder.finish()).expect("memory takes it").into()
}
