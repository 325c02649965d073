//! `browser`.

use qrcode::render::unicode::Dense1x2;
use qrcode::{EcLevel, QrCode};
use remote_llm_client::Setup;
use remote_llm_protocol::Failure;
use remote_llm_protocol::http::is_loopback;
use serde_json::json;

use crate::output::{self, Exit};
use crate::text::one_line;

pub async fn run(setup: &Setup) -> Result<Exit, Failure> {
    let http = setup.http()?;
    let link = http.browser_link().await?;
    let url = format!("{}/{}", http.gateway().as_str(), link.path.trim_start_matches('/'));
    if setup.options.json {
        return output::json(&json!({"url": url, "expiresIn": link.expires_in}));
    }
    let minutes = link.expires_in / 60;
    let mut lines = qr_code(&url)?;
    lines.push(one_line(&url).into());
    lines.push(format!(
        "It signs one browser in as you, within {minutes} minutes. Do not share it."
    ));
    if url::Url::parse(&url).is_ok_and(|url| url.host_str().is_some_and(is_loopback)) {
        lines.push("Only this machine can open it, since the gateway's address is local.".into());
    }
    output::lines(lines)
}

/// The light parts are drawn, which suits a dark terminal where there are no colours to force.
fn qr_code(url: &str) -> Result<Vec<String>, Failure> {
    let code = QrCode::with_error_correction_level(url, EcLevel::L)
        .map_err(|error| Failure::because("the link does not fit in a QR code", &error))?;
    let picture = code.render().dark_color(Dense1x2::Light).light_color(Dense1x2::Dark).build();
    let paint = |line: &str| console::style(line).color256(231).on_color256(16).to_string();
    Ok(picture.lines().map(paint).collect())
}
