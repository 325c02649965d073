//! The style sheet, the script and the icon, which are part of the binary.

use std::sync::LazyLock;

use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::IntoResponse;
use remote_llm_web::{ApiError, PathParameters};

use super::Rendered;

const STYLE: &str = concat!(
    include_str!("../../assets/style/base.css"),
    include_str!("../../assets/style/forms.css"),
    include_str!("../../assets/style/cards.css"),
    include_str!("../../assets/style/tables.css"),
    include_str!("../../assets/style/charts.css"),
);

const FILES: [(&str, &str, &str); 3] = [
    ("pages.css", "text/css; charset=utf-8", STYLE),
    ("pages.js", "text/javascript; charset=utf-8", include_str!("../../assets/pages.js")),
    ("icon.svg", "image/svg+xml", include_str!("../../assets/icon.svg")),
];

/// It changes with the files, so browsers may keep them for good.
pub fn url(name: &str) -> String {
    static VERSION: LazyLock<blake3::Hash> =
        LazyLock::new(|| blake3::hash(FILES.map(|(.., content)| content).concat().as_bytes()));
    format!("/assets/{name}?{:.12}", VERSION.to_hex())
}

pub async fn serve(PathParameters(name): PathParameters<String>) -> Rendered {
    let file = FILES.into_iter().find(|file| file.0 == name);
    let (_, kind, content) =
        file.ok_or_else(|| ApiError::new(StatusCode::NOT_FOUND, "there is no such file"))?;
    Ok(([(CONTENT_TYPE, kind), (CACHE_CONTROL, "max-age=31536000, immutable")], content)
        .into_response())
}
