use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use jiff::tz::TimeZone;
use remote_llm_protocol::{Dollars, Failure, Model};
use remote_llm_store::{
    Allowance, AuditKind, HostPattern, NetworkPolicy, Period, Price, Settings, Switch, WebhookUrl,
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    Field, allowance_fields, concurrent_change, differences, dollars_or_none, listed, or_none,
    present, set,
};
use crate::Admin;

/// In a change, a field that is left out keeps its value, and one that is given is replaced whole.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SettingsFields {
    pub network_policy: Option<NetworkPolicy>,
    /// Each is `name`, `*.name` or an address, with or without `:port`.
    #[schema(value_type = Option<Vec<String>>, max_items = 1000)]
    pub allowed_hosts: Option<Vec<HostPattern>>,
    /// Lets through the tools that a provider runs itself, such as web search.
    pub provider_tools: Option<bool>,
    /// What may not join a sandbox to its user's machine.
    pub turned_off: Option<BTreeSet<Switch>>,
    #[schema(examples("Europe/Berlin"))]
    pub time_zone: Option<String>,
    /// How much a token that was read from a cache counts towards a limit.
    #[schema(minimum = 0, maximum = 1)]
    pub cache_read_weight: Option<f64>,
    /// For all users together. `null` clears it.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<u64>)]
    pub account_limit: Option<Option<u64>>,
    /// The same in US dollars.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<Dollars>)]
    pub account_cost_limit: Option<Option<Dollars>>,
    #[schema(value_type = Option<String>, examples("month"))]
    pub account_reset_every: Option<Period>,
    pub new_users: Option<Allowance>,
    /// What new chats start on while their user is near a limit.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<Model>)]
    pub cheaper_model: Option<Option<Model>>,
    /// Hears of each budget at 80% and at its end. Answers have `***` for its path, and sending that
    /// back keeps it.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<String>, max_length = 2048)]
    pub webhook: Option<Option<String>>,
    /// The audit log gets the commands that agents run. Users are told.
    pub record_commands: Option<bool>,
    /// Older entries are removed. `null` keeps all.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<u32>, minimum = 1)]
    pub audit_retention_days: Option<Option<u32>>,
    /// Older calls are removed from the ledger, and stay in every total. `null` keeps all.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<u32>, minimum = 1)]
    pub ledger_retention_days: Option<Option<u32>>,
    /// By the model's id. Each replaces the whole price that ships for that model.
    pub prices: Option<BTreeMap<String, Price>>,
}

impl Admin {
    /// With a `base`, the change is refused unless the settings are still those.
    pub async fn change_settings(
        &self,
        change: SettingsFields,
        base: Option<&Settings>,
    ) -> Result<Settings, Failure> {
        let time_zone = change.time_zone.as_deref().map(time_zone).transpose()?;
        let old = self.store.settings().await?;
        let new_pin = change.new_users.as_ref().and_then(|new| new.pinned_model.as_ref());
        self.check_new_pin(old.new_users.pinned_model.as_ref(), new_pin).await?;
        let cheaper = change.cheaper_model.as_ref().and_then(Option::as_ref);
        self.check_new_pin(old.cheaper_model.as_ref(), cheaper).await?;
        let webhook =
            change.webhook.as_ref().map(|typed| webhook(typed.as_deref(), &old)).transpose()?;
        let apply = |settings: &mut Settings| {
            set(&mut settings.network_policy, &change.network_policy);
            set(&mut settings.allowed_hosts, &change.allowed_hosts);
            set(&mut settings.provider_tools, &change.provider_tools);
            set(&mut settings.turned_off, &change.turned_off);
            set(&mut settings.time_zone, &time_zone);
            set(&mut settings.cache_read_weight, &change.cache_read_weight);
            set(&mut settings.account_limit, &change.account_limit);
            set(&mut settings.account_period, &change.account_reset_every);
            set(&mut settings.account_cost_limit, &change.account_cost_limit);
            set(&mut settings.cheaper_model, &change.cheaper_model);
            set(&mut settings.webhook, &webhook);
            set(&mut settings.record_commands, &change.record_commands);
            set(&mut settings.audit_retention_days, &change.audit_retention_days);
            set(&mut settings.ledger_retention_days, &change.ledger_retention_days);
            set(&mut settings.new_users, &change.new_users);
            set(&mut settings.prices, &change.prices);
        };
        self.save_settings(base, apply).await
    }

    pub(super) async fn save_settings(
        &self,
        base: Option<&Settings>,
        change: impl Fn(&mut Settings),
    ) -> Result<Settings, Failure> {
        let change = |settings: &mut Settings| {
            if base.is_some_and(|base| base != settings) {
                return Err(concurrent_change());
            }
            change(settings);
            Ok(())
        };
        let (before, after) = self.store.replace_settings(change).await?;
        for (subject, changes) in changes(&before, &after) {
            self.log_changes(AuditKind::ChangeSettings, &subject, changes).await;
        }
        Ok(after)
    }
}

impl From<Settings> for SettingsFields {
    fn from(settings: Settings) -> Self {
        Self {
            time_zone: Some(zone_name(&settings).to_owned()),
            network_policy: Some(settings.network_policy),
            allowed_hosts: Some(settings.allowed_hosts),
            provider_tools: Some(settings.provider_tools),
            turned_off: Some(settings.turned_off),
            cache_read_weight: Some(settings.cache_read_weight),
            account_limit: Some(settings.account_limit),
            account_reset_every: Some(settings.account_period),
            account_cost_limit: Some(settings.account_cost_limit),
            cheaper_model: Some(settings.cheaper_model),
            webhook: Some(settings.webhook.map(|url| url.to_string())),
            record_commands: Some(settings.record_commands),
            audit_retention_days: Some(settings.audit_retention_days),
            ledger_retention_days: Some(settings.ledger_retention_days),
            new_users: Some(settings.new_users),
            prices: Some(settings.prices),
        }
    }
}

pub fn time_zone(name: &str) -> Result<TimeZone, Failure> {
    let named = TimeZone::get(name.trim()).ok().filter(|zone| zone.iana_name().is_some());
    named.ok_or_else(|| {
        Failure::invalid("the time zone must be a name such as Europe/Berlin or UTC")
    })
}

/// What an answer showed stands for the stored address.
pub fn webhook(typed: Option<&str>, settings: &Settings) -> Result<Option<WebhookUrl>, Failure> {
    match typed.map(str::trim).filter(|typed| !typed.is_empty()) {
        Some(typed) if settings.webhook.as_ref().is_some_and(|it| it.to_string() == typed) => {
            Ok(settings.webhook.clone())
        }
        Some(typed) if typed.ends_with("***") => {
            Err(Failure::invalid("type the webhook's whole address"))
        }
        typed => typed.map(str::parse).transpose(),
    }
}

pub fn zone_name(settings: &Settings) -> &str {
    settings.time_zone.iana_name().unwrap_or_default()
}

/// For the audit log: each subject, and what changed in it.
fn changes(before: &Settings, after: &Settings) -> Vec<(String, Vec<String>)> {
    let differing =
        |fields: fn(&Settings) -> Vec<Field>| differences(fields(before), fields(after));
    let hosts = |of: &Settings, beyond: &Settings, verb: &str| {
        let own = of.allowed_hosts.iter().filter(|host| !beyond.allowed_hosts.contains(host));
        Vec::from_iter(own.map(|host| format!("{verb} {host}")))
    };
    let mut changes = Vec::from(
        [
            ("proxy", secret_changes(&before.proxy, &after.proxy, "new password")),
            ("webhook", secret_changes(&before.webhook, &after.webhook, "new path")),
            ("records", differing(record_fields)),
            ("network", differing(network_fields)),
            ("hosts", [hosts(after, before, "added"), hosts(before, after, "removed")].concat()),
            ("account", differing(account_fields)),
            ("new users", differing(|settings| allowance_fields(&settings.new_users))),
        ]
        .map(|(subject, changes)| (subject.to_owned(), changes)),
    );
    for model in BTreeSet::from_iter(before.prices.keys().chain(after.prices.keys())) {
        let [old, new] = [before, after].map(|settings| price_fields(settings.prices.get(model)));
        changes.push((format!("price of {model}"), differences(old, new)));
    }
    changes
}

/// `hidden` names a change in the part that does not show.
fn secret_changes<T: PartialEq + Display>(
    before: &Option<T>,
    after: &Option<T>,
    hidden: &'static str,
) -> Vec<String> {
    let [old, new] = [before, after].map(|address| or_none(address.as_ref()));
    match (before == after, old == new) {
        (true, _) => Vec::new(),
        (false, true) => listed(vec![(hidden, new)]),
        (false, false) => vec![format!("{old} → {new}")],
    }
}

fn network_fields(settings: &Settings) -> Vec<Field> {
    let state = |is_on| if is_on { "on" } else { "off" }.to_owned();
    let mut fields = vec![
        ("policy", settings.network_policy.to_string()),
        ("provider tools", state(settings.provider_tools)),
    ];
    let switches = Switch::ALL.iter();
    fields.extend(switches.map(|it| (it.name(), state(!settings.turned_off.contains(it)))));
    fields
}

fn account_fields(settings: &Settings) -> Vec<Field> {
    vec![
        ("limit", or_none(settings.account_limit)),
        ("period", settings.account_period.to_string()),
        ("time zone", zone_name(settings).to_owned()),
        ("cache read weight", settings.cache_read_weight.to_string()),
        ("budget", dollars_or_none(settings.account_cost_limit)),
        ("cheaper model", or_none(settings.cheaper_model.as_ref())),
    ]
}

fn record_fields(settings: &Settings) -> Vec<Field> {
    vec![
        ("commands", if settings.record_commands { "recorded" } else { "not recorded" }.to_owned()),
        ("days of the audit log", or_none(settings.audit_retention_days)),
        ("days of the ledger", or_none(settings.ledger_retention_days)),
    ]
}

fn price_fields(price: Option<&Price>) -> Vec<Field> {
    let tier = price.and_then(|price| price.long_context);
    let named = |names: &[&'static str], price: Option<Price>| {
        let amounts = price.map(|price| price.amounts()).unwrap_or_default();
        Vec::from_iter(names.iter().copied().zip(amounts.map(or_none)))
    };
    let short = ["input", "cache read", "cache write", "1-hour write", "output", "searches"];
    let long =
        ["long input", "long cache read", "long cache write", "long 1-hour write", "long output"];
    let start = vec![("long above", or_none(tier.map(|tier| tier.above)))];
    [named(&short, price.copied()), start, named(&long, tier.map(|tier| tier.price()))].concat()
}
