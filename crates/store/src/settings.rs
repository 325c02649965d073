//! What the admin sets for the whole server.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use jiff::tz::TimeZone;
use remote_llm_protocol::Failure;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::backend::Table;
use crate::documents::put;
use crate::snapshot::new_revision;
use crate::users::check_limit;
use crate::{Allowance, HostPattern, Period, Price, Store, Switch};

pub(crate) const KEY: &str = "settings";

const MAX_LIST_LENGTH: usize = 1000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Settings {
    /// Wins over the server's `OUTBOUND_PROXY`.
    pub proxy: Option<ProxyUrl>,
    pub network_policy: NetworkPolicy,
    pub allowed_hosts: Vec<HostPattern>,
    /// Lets through the tools that a provider runs itself, such as web search.
    pub provider_tools: bool,
    pub turned_off: BTreeSet<Switch>,
    #[serde(with = "jiff::fmt::serde::tz::required")]
    pub time_zone: TimeZone,
    /// From 0 to 1: how much a token that was read from a cache counts towards a limit.
    pub cache_read_weight: f64,
    /// For all users together.
    pub account_limit: Option<u64>,
    pub account_period: Period,
    pub new_users: Allowance,
    /// By the model's id. They win over those that ship with the server.
    pub prices: BTreeMap<String, Price>,
}

/// Whether commands may reach hosts that are not listed.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    utoipa::ToSchema,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
pub enum NetworkPolicy {
    Off,
    #[default]
    Ask,
    Open,
}

/// An http, https, socks5 or socks5h proxy. It prints without its password.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProxyUrl(Url);

impl Store {
    pub async fn settings(&self) -> Result<Arc<Settings>, Failure> {
        Ok(self.current_snapshot().await?.settings.clone())
    }

    /// `change` runs again if another process changed the settings meanwhile.
    pub async fn change_settings(
        &self,
        change: impl Fn(&mut Settings),
    ) -> Result<Settings, Failure> {
        let change = |settings: &mut Settings| {
            change(settings);
            Ok(())
        };
        Ok(self.replace_settings(change).await?.1)
    }

    /// As [`Self::change_settings`], for a change that may refuse. Gives the old and the new.
    pub async fn replace_settings(
        &self,
        change: impl Fn(&mut Settings) -> Result<(), Failure>,
    ) -> Result<(Settings, Settings), Failure> {
        loop {
            let (old, guard) = self.get_guarded(Table::Server, KEY).await?;
            let old: Settings = old.unwrap_or_default();
            let mut new = old.clone();
            change(&mut new)?;
            new.check()?;
            let writes = vec![put(Table::Server, KEY, &new), new_revision()];
            if self.write_if(vec![guard], writes).await? {
                return Ok((old, new));
            }
        }
    }
}

impl Settings {
    fn check(&self) -> Result<(), Failure> {
        check_limit(self.account_limit)?;
        self.new_users.check()?;
        self.prices.values().try_for_each(Price::check)?;
        let fault = if !(0.0..=1.0).contains(&self.cache_read_weight) {
            "the weight of cache reads must be from 0 to 1".to_owned()
        } else if self.allowed_hosts.len().max(self.prices.len()) > MAX_LIST_LENGTH {
            format!("at most {MAX_LIST_LENGTH} hosts and {MAX_LIST_LENGTH} prices can be listed")
        } else {
            return Ok(());
        };
        Err(Failure::invalid(fault))
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            proxy: None,
            network_policy: NetworkPolicy::default(),
            allowed_hosts: Vec::new(),
            provider_tools: false,
            turned_off: BTreeSet::new(),
            time_zone: TimeZone::UTC,
            cache_read_weight: 1.0,
            account_limit: None,
            account_period: Period::default(),
            new_users: Allowance::default(),
            prices: BTreeMap::new(),
        }
    }
}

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
