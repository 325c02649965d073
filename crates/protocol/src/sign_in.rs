//! How a client gets its token: by a code that the user confirms in a browser (RFC 8628), or for
//! an invitation.

use serde::{Deserialize, Serialize};
use ts_rs::TS;

pub const DEVICE_ROUTE: &str = "/v1/sign-in/device";
pub const TOKEN_ROUTE: &str = "/v1/sign-in/token";
pub const BROWSER_LINK_ROUTE: &str = "/v1/sign-in/browser-link";
pub const DEVICE_GRANT: &str = "urn:ietf:params:oauth:grant-type:device_code";
pub const INVITATION_GRANT: &str = "urn:remote-llm:invitation";
pub const INVITATION_PREFIX: &str = "rllm_invite_";
/// The `error` of an answer while the user has not yet confirmed the code.
pub const PENDING: &str = "authorization_pending";

#[derive(Clone, Serialize, Deserialize, TS)]
pub struct DeviceCode {
    /// The client's secret, with which it asks for the token.
    pub device_code: String,
    pub user_code: String,
    pub verification_uri: String,
    pub verification_uri_complete: String,
    /// In seconds.
    pub expires_in: u32,
    /// Seconds between two requests for the token.
    pub interval: u32,
}

/// Signs one browser in to the user's own page.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BrowserLink {
    /// What follows the gateway's address. Its code is in the fragment, which no server is sent.
    pub path: String,
    /// In seconds.
    pub expires_in: u32,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum TokenAnswer {
    Issued { access_token: String, token_type: String },
    Refused { error: String, error_description: String },
}
