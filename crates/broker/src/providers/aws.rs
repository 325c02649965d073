//! AWS credentials from wherever AWS's own tools find them, and requests signed with them.

use std::time::{Duration, SystemTime};

use aws_config::Region;
use aws_config::default_provider::credentials::DefaultCredentialsChain;
use aws_config::provider_config::ProviderConfig;
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_sigv4::http_request::{
    PayloadChecksumKind, SignableBody, SignableRequest, SigningSettings, sign,
};
use aws_sigv4::sign::v4;
use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_types::body::SdkBody;
use bytes::Bytes;
use http::{HeaderMap, HeaderValue};
use remote_llm_protocol::{Failure, Secret};
use tower::BoxError;
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;
use url::{Host, Url};

use crate::wire::error_message;

/// The variables that name a file with a credential in it.
pub(super) const FILE_VARIABLES: [&str; 4] = [
    "AWS_CONFIG_FILE",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
];
const SERVICE: &str = "bedrock-mantle";
/// Credentials are renewed this long before they expire.
const MARGIN: Duration = Duration::from_secs(300);
/// The machine's own services answer at once, or are not there.
const LOCAL_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(crate) struct Signer {
    credentials: Credentials,
    region: String,
}

impl Signer {
    /// What must leave the machine for this, such as a call to STS, goes through `outbound`.
    pub async fn find(region: &str, outbound: &reqwest::Client) -> Result<Self, String> {
        let connector = SharedHttpConnector::new(Connector(outbound.clone()));
        let config = ProviderConfig::default()
            .with_http_client(http_client_fn(move |_, _| connector.clone()));
        let chain = DefaultCredentialsChain::builder().region(Region::new(region.to_owned()));
        let finding = async { chain.configure(config).build().await.provide_credentials().await };
        // AWS's crates would log a helper's standard error, which may hold a secret.
        let found = finding.with_subscriber(NoSubscriber::new()).await;
        let credentials = found.map_err(|error| describe(&error))?;
        Ok(Self { credentials, region: region.to_owned() })
    }

    /// AWS quotes a request's session token in the error for a wrong signature.
    pub fn secret(&self) -> Secret {
        Secret::new(
            self.credentials.session_token().unwrap_or(self.credentials.secret_access_key()),
        )
    }

    /// For how long it can be used before it is renewed, if it expires.
    pub fn lifetime(&self) -> Option<Duration> {
        let left = self.credentials.expiry()?.duration_since(SystemTime::now()).unwrap_or_default();
        Some(left.saturating_sub(MARGIN).max(left / 2))
    }

    pub fn sign(&self, request: &mut reqwest::Request) -> Result<(), Failure> {
        let signature = self.signature(request);
        let signature =
            signature.map_err(|error| Failure::because("cannot sign a call", &*error))?;
        request.headers_mut().extend(signature);
        Ok(())
    }

    fn signature(&self, request: &reqwest::Request) -> Result<HeaderMap, BoxError> {
        let (url, headers) = (request.url(), request.headers());
        let body = request.body().and_then(reqwest::Body::as_bytes).unwrap_or_default();
        let identity = self.credentials.clone().into();
        let mut settings = SigningSettings::default();
        settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
        let parameters = v4::SigningParams::builder()
            .identity(&identity)
            .region(&self.region)
            .name(SERVICE)
            .time(SystemTime::now())
            .settings(settings)
            .build()?
            .into();
        let texts =
            headers.iter().filter_map(|(name, it)| Some((name.as_str(), it.to_str().ok()?)));
        let request = SignableRequest::new("POST", url.as_str(), texts, SignableBody::Bytes(body))?;
        let (instructions, _) = sign(request, &parameters)?.into_parts();
        let mut signature = HeaderMap::new();
        for header in instructions.into_parts().0 {
            let mut value = HeaderValue::try_from(header.value())?;
            value.set_sensitive(true);
            signature.insert(header.name(), value);
        }
        Ok(signature)
    }
}

/// Users read this, so it holds neither the account's id nor a helper's standard error.
fn describe(error: &CredentialsError) -> String {
    let whole = Failure::because("AWS says", error).message;
    let shown = whole.split(". Stderr:").next().unwrap_or_default();
    error_message(shown.as_bytes(), None).unwrap_or_default()
}

/// AWS's crates have no other way to the network than this.
#[derive(Debug)]
struct Connector(reqwest::Client);

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let outbound = self.0.clone();
        HttpConnectorFuture::new(async move {
            send(outbound, request).await.map_err(ConnectorError::io)
        })
    }
}

async fn send(outbound: reqwest::Client, request: HttpRequest) -> Result<HttpResponse, BoxError> {
    let request = request.try_into_http1x()?;
    let request = request.map(|body| Bytes::copy_from_slice(body.bytes().unwrap_or_default()));
    let request = reqwest::Request::try_from(request)?;
    let client = if is_this_machines(request.url()) {
        let direct = reqwest::Client::builder().no_proxy().timeout(LOCAL_TIMEOUT);
        direct.redirect(reqwest::redirect::Policy::none()).build()?
    } else {
        outbound
    };
    let response = client.execute(request).await?;
    let (status, headers) = (response.status(), response.headers().clone());
    let mut answer = http::Response::new(SdkBody::from(response.bytes().await?));
    (*answer.status_mut(), *answer.headers_mut()) = (status, headers);
    Ok(answer.try_into()?)
}

/// The services that give an instance or a container its role. Through a proxy, these addresses
/// would mean the proxy's machine.
fn is_this_machines(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_link_local(),
        Some(Host::Ipv6(address)) => matches!(address.segments(), [0xfd00, 0xec2, ..]),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_machines_own_services_are_asked_without_the_proxy() {
        for (host, expected) in [
            ("169.254.169.254", true),
            ("169.254.170.2", true),
            ("[fd00:ec2::23]", true),
            ("127.0.0.1", false),
            ("sts.us-east-1.amazonaws.com", false),
            ("169.254.169.254.example.com", false),
            ("10.0.0.5", false),
            ("[fd00::1]", false),
        ] {
            let url = format!("http://{host}/").parse().unwrap();
            assert_eq!(is_this_machines(&url), expected, "{host}");
        }
    }
}
