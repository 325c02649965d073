//! Settings with which the server runs, but hardly as its operator means it to.

use remote_llm_protocol::Failure;
use remote_llm_protocol::http::is_loopback;

use crate::settings::Settings;
use crate::variables::{self, Lookup};

/// They are logged at the start, and `doctor` lists them.
pub fn of(settings: &Settings) -> Vec<Failure> {
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    names
        .filter_map(|name| misspelling(&name, &variables::get))
        .chain(address(settings))
        .chain(key(settings))
        .chain(object_store(settings))
        .collect()
}

fn object_store(settings: &Settings) -> Option<Failure> {
    (settings.node_url.is_some() && settings.object_store.is_none()).then(|| {
        Failure::invalid("OBJECT_STORE_URL is not set, so no gateway can stand in for another")
            .hint("give every gateway the same object store, as docs/cluster.md describes")
    })
}

fn key(settings: &Settings) -> Option<Failure> {
    (settings.data_file().is_none() && settings.keys.current.is_none()).then(|| {
        Failure::invalid("SECRET_KEY is not set, so Redis holds the key beside the secrets").hint(
            "on every server, set a new SECRET_KEY, and SECRET_KEY_PREVIOUS to what \
             `remote-llm-server store key` prints now",
        )
    })
}

/// An unknown name is no fault, as added providers, agents and MCP servers have their own.
fn misspelling(typed: &str, lookup: Lookup) -> Option<Failure> {
    let distance = |name: &&str| strsim::damerau_levenshtein(typed, name);
    let meant = variables::names().min_by_key(distance)?;
    let is_near = (1..=typed.len() / 6).contains(&distance(&meant)) && distance(&meant) <= 2;
    (is_near && lookup(meant).is_none()).then(|| {
        Failure::invalid(format!("{typed} is not a setting")).hint(format!("did you mean {meant}?"))
    })
}

/// The login lines that the admin hands out would not work on another machine.
fn address(settings: &Settings) -> Option<Failure> {
    let ip = settings.gateway_address.ip();
    let (message, hint) = match &settings.public_url {
        None if ip.is_loopback() => return None,
        None if settings.tls.is_none() => (
            "the gateway has no TLS, and clients send a token in clear text only to loopback",
            "set TLS_CERT and TLS_KEY, or put a proxy with TLS in front; then set PUBLIC_URL",
        ),
        None if ip.is_unspecified() => (
            "login lines name an address that no other machine can reach",
            "set PUBLIC_URL to the gateway's https address",
        ),
        Some(url) if is_remote_in_clear_text(url) => (
            "PUBLIC_URL is not https, and clients send a token in clear text only to loopback",
            "set TLS_CERT and TLS_KEY, or put a proxy with TLS in front, and name the https address",
        ),
        _ => return None,
    };
    Some(Failure::invalid(message).hint(hint))
}

fn is_remote_in_clear_text(url: &str) -> bool {
    let url = url::Url::parse(url);
    url.is_ok_and(|url| url.scheme() == "http" && !url.host_str().is_some_and(is_loopback))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_close_to_a_setting_is_pointed_out() {
        for (typed, meant) in [
            ("OPENAI_APIKEY", "OPENAI_API_KEY"),
            ("ANTROPHIC_API_KEY", "ANTHROPIC_API_KEY"),
            ("GATEWAY_ADRR", "GATEWAY_ADDR"),
            ("SANBOX", "SANDBOX"),
        ] {
            assert!(misspelling(typed, &|_| None).expect(typed).hint.unwrap().contains(meant));
            assert_eq!(misspelling(typed, &|_| Some("set".into())), None);
        }
        for other in
            ["SANDBOX", "PATH", "GATEWAY_URL", "NODE_ENV", "TRACKER_TOKEN", "IN_HOUSE_API_KEY"]
        {
            assert_eq!(misspelling(other, &|_| None), None, "{other}");
        }
    }

    #[test]
    fn an_address_that_no_client_would_use_is_pointed_out() {
        let (open, tls) = ("GATEWAY_ADDR=0.0.0.0:8080", "TLS_CERT=c TLS_KEY=k");
        for (set, expected) in [
            (String::new(), None),
            ("PUBLIC_URL=http://[::1]:8080".into(), None),
            (format!("{open} PUBLIC_URL=https://llm.example.com"), None),
            (format!("GATEWAY_ADDR=192.0.2.1:8080 {tls}"), None),
            (open.into(), Some("the gateway has no TLS")),
            (format!("{open} {tls}"), Some("login lines")),
            (format!("{open} PUBLIC_URL=http://llm.example.com"), Some("PUBLIC_URL is not https")),
        ] {
            let lookup = |name: &str| {
                let mut pairs = set.split(' ').filter_map(|pair| pair.split_once('='));
                pairs.find(|pair| pair.0 == name).map(|pair| pair.1.to_owned())
            };
            let found = address(&Settings::read(&lookup).unwrap()).map(|it| it.message);
            assert_eq!(found.is_some(), expected.is_some(), "{set}");
            assert!(found.unwrap_or_default().starts_with(expected.unwrap_or_default()), "{set}");
        }
    }
}
