use std::fmt;
use std::net::Ipv6Addr;
use std::str::FromStr;

use remote_llm_protocol::Failure;
use serde_with::{DeserializeFromStr, SerializeDisplay};
use url::Host;

/// A host that the admin allows: `name`, `*.name` or an address, with or without `:port`.
#[derive(Clone, Debug, PartialEq, Eq, SerializeDisplay, DeserializeFromStr)]
pub struct HostPattern {
    subdomains: bool,
    host: Host,
    port: Option<u16>,
}

impl HostPattern {
    /// `*.name` matches the names below `name`, and not `name` itself.
    pub fn matches(&self, host: &Host, port: u16) -> bool {
        let same_host = match (host, &self.host) {
            (Host::Domain(name), Host::Domain(listed)) => {
                let before = name.trim_end_matches('.').strip_suffix(listed.as_str());
                before.is_some_and(|before| match self.subdomains {
                    true => before.ends_with('.'),
                    false => before.is_empty(),
                })
            }
            _ => *host == self.host,
        };
        same_host && self.port.is_none_or(|listed| listed == port)
    }

    pub fn is_wildcard(&self) -> bool {
        self.subdomains
    }

    fn parse(text: &str) -> Option<Self> {
        if let Ok(address) = text.parse::<Ipv6Addr>() {
            return Some(Self { subdomains: false, host: Host::Ipv6(address), port: None });
        }
        let (name, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((name, port)) => (name, Some(port.parse().ok()?)),
            None => (text, None),
        };
        let below = name.strip_prefix("*.");
        let host = Host::parse(below.unwrap_or(name).trim_end_matches('.')).ok()?;
        let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
        let valid = match &host {
            Host::Domain(name) => name.len() <= 253 && name.bytes().all(plain),
            _ => below.is_none(),
        };
        valid.then_some(Self { subdomains: below.is_some(), host, port })
    }
}

impl FromStr for HostPattern {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        Self::parse(text.trim()).ok_or_else(|| {
            let text: String = text.chars().take(80).collect();
            Failure::invalid(format!(
                "{text:?} is not a host such as example.com, *.example.com or 10.0.0.5:8443"
            ))
        })
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}", if self.subdomains { "*." } else { "" }, self.host)?;
        self.port.map_or(Ok(()), |port| write!(formatter, ":{port}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_whole_labels_and_its_port() {
        for (pattern, host, port, expected) in [
            ("Example.COM.", "example.com", 443, true),
            ("example.com", "example.com.", 80, true),
            ("example.com", "a.example.com", 443, false),
            ("example.com", "badexample.com", 443, false),
            ("*.example.com", "a.b.example.com", 443, true),
            ("*.example.com", "example.com", 443, false),
            ("*.example.com", "badexample.com", 443, false),
            ("bücher.example", "xn--bcher-kva.example", 443, true),
            ("192.0.2.1:8443", "192.0.2.1", 8443, true),
            ("192.0.2.1:8443", "192.0.2.1", 443, false),
            ("2001:db8::1", "[2001:db8::1]", 1, true),
            ("[2001:db8::1]:2", "[2001:db8::1]", 1, false),
        ] {
            let pattern: HostPattern = pattern.parse().unwrap();
            assert_eq!(pattern.to_string().parse(), Ok(pattern.clone()));
            let matches = pattern.matches(&Host::parse(host).unwrap(), port);
            assert_eq!(matches, expected, "{pattern} on {host}:{port}");
        }
    }

    #[test]
    fn what_is_not_a_host_is_refused() {
        for bad in ["", "*", "*.", "a b", "https://example.com", "a/b", "a:99999", "*.192.0.2.1"] {
            assert!(bad.parse::<HostPattern>().is_err(), "{bad}");
        }
    }
}
