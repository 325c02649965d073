//! Gets a token from a gateway: for a code that the user confirms in a browser, or for an invitation.

use std::path::PathBuf;
use std::time::Duration;

use remote_llm_protocol::http::is_loopback;
use remote_llm_protocol::sign_in::{
    DEVICE_GRANT, DEVICE_ROUTE, DeviceCode, INVITATION_GRANT, INVITATION_PREFIX, PENDING,
    TOKEN_ROUTE, TokenAnswer,
};
use remote_llm_protocol::{Failure, FailureKind, Secret};
use reqwest::Method;
use tokio::time::Instant;
use url::Url;

use crate::{GatewayUrl, Http, Login};

const TIMEOUT: Duration = Duration::from_secs(30);

pub struct SignIn(Http);

impl SignIn {
    pub fn at(gateway: GatewayUrl, ca_cert: Option<PathBuf>) -> Result<Self, Failure> {
        Http::new(&Login { gateway, token: Secret::new(""), ca_cert }).map(Self)
    }

    /// Nothing, if the gateway has no identity provider.
    pub async fn start(&self) -> Result<Option<DeviceCode>, Failure> {
        let request = self.0.request(Method::POST, DEVICE_ROUTE).form(&[("name", machine_name())]);
        match self.0.json::<DeviceCode>(request).await {
            Ok(code) if is_web_page(&code.verification_uri_complete) => Ok(Some(code)),
            Ok(_) => {
                Err(Failure::invalid("the gateway's page for signing in is not an https address")
                    .hint("ask your admin to set PUBLIC_URL"))
            }
            Err(failure) if failure.kind == FailureKind::NotFound => Ok(None),
            Err(failure) => Err(failure),
        }
    }

    /// Waits until the user has confirmed the code. A link that is lost meanwhile may come back.
    pub async fn finish(&self, code: &DeviceCode) -> Result<Secret, Failure> {
        let end = Instant::now() + Duration::from_secs(code.expires_in.into());
        loop {
            match self
                .ask(&[("grant_type", DEVICE_GRANT), ("device_code", &code.device_code)])
                .await
            {
                Err(failure)
                    if failure.kind == FailureKind::Unavailable && Instant::now() < end =>
                {
                    tokio::time::sleep(Duration::from_secs(code.interval.max(1).into())).await;
                }
                result => return result,
            }
        }
    }

    /// An invitation is exchanged for a token. Anything else is taken to be one.
    pub async fn token_for(&self, typed: Secret) -> Result<Secret, Failure> {
        let code = typed.expose().trim();
        if !code.starts_with(INVITATION_PREFIX) {
            return Ok(typed);
        }
        let form = [("grant_type", INVITATION_GRANT), ("code", code), ("name", &machine_name())];
        self.ask(&form).await.map_err(|failure| match failure.kind {
            FailureKind::Unauthorized => failure.hint("ask your admin for a new invitation"),
            _ => failure,
        })
    }

    async fn ask(&self, form: &[(&str, &str)]) -> Result<Secret, Failure> {
        let request = self.0.request(Method::POST, TOKEN_ROUTE).form(form).timeout(TIMEOUT);
        let response = self.0.answer_to(request).await?;
        match response.json().await.map_err(|error| self.0.fault(error))? {
            TokenAnswer::Issued { access_token, .. } => Ok(Secret::new(access_token)),
            TokenAnswer::Refused { error, error_description } => {
                let may_pass = error == PENDING || error == "temporarily_unavailable";
                let kind =
                    if may_pass { FailureKind::Unavailable } else { FailureKind::Unauthorized };
                Err(Failure::new(kind, error_description))
            }
        }
    }
}

/// The system opens this address, so it must be one that only a browser takes.
fn is_web_page(address: &str) -> bool {
    let is_plain =
        address.bytes().all(|byte| byte.is_ascii_alphanumeric() || b":/?=._-[]~".contains(&byte));
    is_plain
        && Url::parse(address).is_ok_and(|url| match url.scheme() {
            "http" => url.host_str().is_some_and(is_loopback),
            scheme => scheme == "https",
        })
}

fn machine_name() -> String {
    gethostname::gethostname().to_string_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gateway_can_have_only_a_web_page_opened() {
        for page in ["https://llm.test/v1/sign-in?code=BCDF-GHJK", "http://[::1]:8080/v1/sign-in"] {
            assert!(is_web_page(page), "{page}");
        }
        for other in
            ["file:///bin/sh", "vscode://x", "http://llm.test", "https://a.test/\"&calc", "-h"]
        {
            assert!(!is_web_page(other), "{other}");
        }
    }
}
