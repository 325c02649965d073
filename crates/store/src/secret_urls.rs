//! Addresses that the admin sets, and that hold a secret.

use std::fmt;
use std::str::FromStr;

use remote_llm_protocol::Failure;
use serde::{Deserialize, Serialize};
use url::Url;

/// An http, https, socks5 or socks5h proxy. It prints without its password.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProxyUrl(Url);

/// It prints without its path, which is often what lets a sender in.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct WebhookUrl(Url);

impl ProxyUrl {
    /// With the password.
    pub fn expose(&self) -> &Url {
        &self.0
    }
}

impl FromStr for ProxyUrl {
    type Err = Failure;

    /// The error never repeats the text, which may hold a password.
    fn from_str(text: &str) -> Result<Self, Failure> {
        let refuse = |cause: &dyn fmt::Display| {
            Failure::invalid(format!("the proxy URL is not valid: {cause}")).hint(
                "write it like http://user:password@host:3128, with any @ / ? # in the password percent-encoded",
            )
        };
        let url = Url::parse(text.trim()).map_err(|error| refuse(&error))?;
        if !matches!(url.scheme(), "http" | "https" | "socks5" | "socks5h") {
            return Err(refuse(&"it must start with http://, https://, socks5:// or socks5h://"));
        }
        let more = !matches!(url.path(), "" | "/") || url.query().or(url.fragment()).is_some();
        if url.host().is_none() || more || text.len() > 2048 {
            return Err(refuse(&"it must end with a host or a port, within 2048 bytes"));
        }
        Ok(Self(url))
    }
}

impl fmt::Display for ProxyUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A name without a password is usually a token.
        let credentials = match (self.0.username(), self.0.password()) {
            ("", None) => String::new(),
            (_, None) => "***@".to_owned(),
            (name, Some(_)) => format!("{name}:***@"),
        };
        let address = &self.0[url::Position::BeforeHost..url::Position::AfterPort];
        write!(formatter, "{}://{credentials}{address}", self.0.scheme())
    }
}

impl fmt::Debug for ProxyUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl WebhookUrl {
    pub fn expose(&self) -> &Url {
        &self.0
    }
}

impl FromStr for WebhookUrl {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        let url =
            Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.filter(|_| text.len() <= 2048).map(Self).ok_or_else(|| {
            Failure::invalid("a webhook is an https:// or http:// address of up to 2048 bytes")
        })
    }
}

impl fmt::Display for WebhookUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/***", self.0.origin().ascii_serialization())
    }
}

impl fmt::Debug for WebhookUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxy_never_shows_its_password() {
        for (typed, shown) in [
            (" http://ops:hunter2@proxy.test:3128/ ", "http://ops:***@proxy.test:3128"),
            ("SOCKS5H://hunter2@proxy.test:1080", "socks5h://***@proxy.test:1080"),
            ("https://proxy.test", "https://proxy.test"),
        ] {
            assert_eq!(format!("{:?}", typed.parse::<ProxyUrl>().unwrap()), shown);
        }
        for bad in ["", "proxy.test:3128", "ftp://a:hunter2@b", "http://a:1/hunter2@b", "socks5://"]
        {
            let failure = bad.parse::<ProxyUrl>().unwrap_err();
            assert!(!failure.to_string().contains("hunter2"), "{failure}");
        }
    }
}
