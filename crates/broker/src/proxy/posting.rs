//! A request to an address that a user has named. It goes only where a command of theirs could.

use std::time::Duration;

use axum::body::Body;
use http::header::HOST;
use http::{Request, StatusCode};
use hyper_util::rt::TokioIo;
use remote_llm_protocol::Failure;
use remote_llm_store::{NetworkPolicy, Settings};
use tokio_rustls::TlsConnector;
use tokio_util::task::AbortOnDropHandle;
use tower::BoxError;
use url::{Host, Position, Url};

use super::destination::RequestedHost;
use super::parse_host;
use crate::broker::Broker;
use crate::outbound::Stream;

const PATIENCE: Duration = Duration::from_secs(15);

impl Broker {
    /// Refuses what can be told without a lookup.
    pub async fn check_users_address(&self, url: &Url) -> Result<(), Failure> {
        let settings = self.0.store.settings().await?;
        let (host, port) = permitted(url, &settings)?;
        RequestedHost { host: &host, port, listed: &settings.allowed_hosts }
            .check(&self.0.outbound, &settings)
    }

    /// Follows no redirect, and reads nothing of the answer but its status. No error has the path,
    /// which is often a secret.
    pub async fn post_for_user(
        &self,
        url: &Url,
        headers: &[(&str, &str)],
        body: Vec<u8>,
    ) -> Result<StatusCode, Failure> {
        let settings = self.0.store.settings().await?;
        let (host, port) = permitted(url, &settings)?;
        let wanted = RequestedHost { host: &host, port, listed: &settings.allowed_hosts };
        let post = async {
            let stream = wanted.connect(&self.0.outbound, &settings).await?;
            let answer = self.exchange(stream, url, headers, body).await;
            answer.map_err(|error| Failure::because(format!("no answer from {host}"), &*error))
        };
        let late = |_| Err(Failure::other(format!("{host} did not answer in time")));
        tokio::time::timeout(PATIENCE, post).await.unwrap_or_else(late)
    }

    async fn exchange(
        &self,
        mut stream: Box<dyn Stream>,
        url: &Url,
        headers: &[(&str, &str)],
        body: Vec<u8>,
    ) -> Result<StatusCode, BoxError> {
        if url.scheme() == "https" {
            let name = url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned();
            let connector = TlsConnector::from(self.0.outbound.tls()?);
            stream = Box::new(connector.connect(name.try_into()?, stream).await?);
        }
        let request = Request::post(&url[Position::BeforePath..Position::AfterQuery])
            .header(HOST, &url[Position::BeforeHost..Position::AfterPort]);
        let request = headers.iter().fold(request, |it, (name, value)| it.header(*name, *value));
        let (mut sender, driver) =
            hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        let _driver = AbortOnDropHandle::new(tokio::spawn(driver));
        Ok(sender.send_request(request.body(Body::from(body))?).await?.status())
    }
}

/// Under the policy `ask`, naming the address is the user's yes.
fn permitted(url: &Url, settings: &Settings) -> Result<(Host, u16), Failure> {
    let is_plain = matches!(url.scheme(), "http" | "https")
        && url.username().is_empty()
        && url.password().is_none();
    let target = url.host_str().and_then(parse_host).zip(url.port_or_known_default());
    let (host, port) = target.filter(|_| is_plain).ok_or_else(|| {
        Failure::invalid("the address must start with https:// or http://, and have no password")
    })?;
    let is_listed = settings.allowed_hosts.iter().any(|pattern| pattern.matches(&host, port));
    if settings.network_policy == NetworkPolicy::Off && !is_listed {
        return Err(Failure::invalid(format!("the network policy does not allow {host}"))
            .hint("the admin can list it among the allowed hosts"));
    }
    Ok((host, port))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn with_the_network_off_only_a_listed_host_is_permitted() {
        for (network_policy, url, expected) in [
            (NetworkPolicy::Off, "https://listed.test/a", true),
            (NetworkPolicy::Off, "https://other.test/a", false),
            (NetworkPolicy::Off, "https://listed.test@other.test/", false),
            (NetworkPolicy::Ask, "https://other.test/a", true),
            (NetworkPolicy::Open, "ftp://other.test/a", false),
        ] {
            let allowed_hosts = vec!["listed.test".parse().unwrap()];
            let settings = Settings { network_policy, allowed_hosts, ..Settings::default() };
            assert_eq!(permitted(&url.parse().unwrap(), &settings).is_ok(), expected, "{url}");
        }
    }
}
