//! Access tokens of a Google service account.
//!
//! Google's crate cannot be given the outbound proxy. So only those of its credentials are used
//! that need nothing from beyond this machine.

use google_cloud_auth::credentials::{mds, service_account};
use remote_llm_protocol::Failure;
use serde_json::Value;

/// `key` is the text of a key file, with which the token is signed here. Without one, the token is
/// that of the account which Google has attached to this machine.
pub(super) async fn token(key: Option<&str>) -> Result<String, String> {
    let credentials = match key {
        None => mds::Builder::default().build_access_token_credentials(),
        Some(key) => service_account::Builder::new(parse(key)?).build_access_token_credentials(),
    };
    let credentials = credentials.map_err(|error| error.to_string())?;
    let token = credentials.access_token().await;
    Ok(token.map_err(|error| Failure::because("Google says", &error).message)?.token)
}

fn parse(text: &str) -> Result<Value, String> {
    let key = serde_json::from_str::<Value>(text.trim_start_matches('\u{feff}')).ok();
    key.filter(|key| key["type"] == "service_account").ok_or_else(|| {
        "it is not a service account's JSON key; for another sign-in, set a command that prints a \
         token"
            .to_owned()
    })
}
