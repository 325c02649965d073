//! What the admin sets for the whole server.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::tz::TimeZone;
use remote_llm_protocol::{Dollars, Failure, Model};
use serde::{Deserialize, Serialize};

use crate::backend::Table;
use crate::budgets::check_limits;
use crate::documents::put;
use crate::snapshot::new_revision;
use crate::{Allowance, HostPattern, Period, Price, ProxyUrl, Store, Switch, WebhookUrl};

pub(crate) const KEY: &str = "settings";

const MAX_LIST_LENGTH: usize = 1000;
const MAX_RETENTION_DAYS: u32 = 36_500;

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
    pub account_cost_limit: Option<Dollars>,
    pub account_period: Period,
    /// What new chats start on while their user is near a limit.
    pub cheaper_model: Option<Model>,
    /// Hears of each budget at 80% and at its end.
    pub webhook: Option<WebhookUrl>,
    /// The audit log gets the commands that agents run.
    pub record_commands: bool,
    pub audit_retention_days: Option<u32>,
    pub ledger_retention_days: Option<u32>,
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
        check_limits(self.account_limit, self.account_cost_limit)?;
        self.new_users.check()?;
        self.prices.values().try_for_each(Price::check)?;
        let retentions = [self.audit_retention_days, self.ledger_retention_days];
        let fault = if !(0.0..=1.0).contains(&self.cache_read_weight) {
            "the weight of cache reads must be from 0 to 1".to_owned()
        } else if retentions.iter().flatten().any(|days| !(1..=MAX_RETENTION_DAYS).contains(days)) {
            format!("a retention must be from 1 to {MAX_RETENTION_DAYS} days")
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
            account_cost_limit: None,
            account_period: Period::default(),
            cheaper_model: None,
            webhook: None,
            record_commands: false,
            audit_retention_days: None,
            ledger_retention_days: None,
            new_users: Allowance::default(),
            prices: BTreeMap::new(),
        }
    }
}
