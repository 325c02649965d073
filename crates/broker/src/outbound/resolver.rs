//! Finds the addresses of a host that commands may reach and the admin has not vouched for.
//!
//! They must be known, so that private ones can be refused. But with an outbound proxy nothing may
//! leave directly, and a query to the server's own resolver does.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;
use std::time::Duration;

use http::header::{ACCEPT, CONTENT_TYPE};
use remote_llm_protocol::Failure;
use simple_dns::rdata::RData;
use simple_dns::{CLASS, Name, Packet, PacketFlag, Question, RCODE, TYPE};
use tower::BoxError;
use url::Url;

const QUERY_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_MESSAGE_BYTES: usize = 64 << 10;
const MEDIA_TYPE: &str = "application/dns-message";

/// The values of `OUTBOUND_DNS`.
pub enum Resolver {
    /// DNS over HTTPS (RFC 8484), asked through the proxy.
    Https(Url),
    Server,
    /// The proxy is given the name, so only it can refuse a private address.
    Proxy,
}

impl FromStr for Resolver {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        match (text.trim(), Url::parse(text)) {
            ("server", _) => Ok(Self::Server),
            ("proxy", _) => Ok(Self::Proxy),
            (_, Ok(url)) if matches!(url.scheme(), "https" | "http") => Ok(Self::Https(url)),
            _ => Err(Failure::invalid("expected a DNS-over-HTTPS URL, `server` or `proxy`")),
        }
    }
}

pub async fn ask_server(name: &str) -> Result<Vec<IpAddr>, BoxError> {
    Ok(tokio::net::lookup_host((name, 0)).await?.map(|found| found.ip()).collect())
}

/// Gives IPv6 addresses only for a name that has no others.
pub async fn ask_over_https(
    client: &reqwest::Client,
    url: &Url,
    name: &str,
) -> Result<Vec<IpAddr>, BoxError> {
    for kind in [TYPE::A, TYPE::AAAA] {
        let mut query = Packet::new_query(0);
        query.set_flags(PacketFlag::RECURSION_DESIRED);
        let name = Name::new_unchecked(name);
        query.questions.push(Question::new(name, kind.into(), CLASS::IN.into(), false));
        let addresses = addresses_in(&exchange(client, url, query.build_bytes_vec()?).await?)?;
        if !addresses.is_empty() {
            return Ok(addresses);
        }
    }
    Err("the name has no address".into())
}

async fn exchange(
    client: &reqwest::Client,
    url: &Url,
    query: Vec<u8>,
) -> Result<Vec<u8>, BoxError> {
    // The URL may hold an account's key, and the user sees the error.
    let conceal = reqwest::Error::without_url;
    let request = client.post(url.clone()).timeout(QUERY_TIMEOUT).body(query);
    let sent = request.header(CONTENT_TYPE, MEDIA_TYPE).header(ACCEPT, MEDIA_TYPE).send().await;
    let mut response = sent.and_then(reqwest::Response::error_for_status).map_err(conceal)?;
    let mut message = Vec::new();
    while let Some(piece) = response.chunk().await.map_err(conceal)? {
        message.extend(piece);
        if message.len() > MAX_MESSAGE_BYTES {
            return Err("the resolver's answer is too long".into());
        }
    }
    Ok(message)
}

fn addresses_in(message: &[u8]) -> Result<Vec<IpAddr>, BoxError> {
    let reply = Packet::parse(message).map_err(|_| "the resolver's answer is not DNS")?;
    let address = |data: &RData| match data {
        RData::A(record) => Some(IpAddr::from(Ipv4Addr::from(record.address))),
        RData::AAAA(record) => Some(Ipv6Addr::from(record.address).into()),
        _ => None,
    };
    match reply.rcode() {
        RCODE::NoError => Ok(reply.answers.iter().filter_map(|it| address(&it.rdata)).collect()),
        RCODE::NameError => Err("there is no such name".into()),
        code => Err(format!("the resolver answered {code:?}").into()),
    }
}
