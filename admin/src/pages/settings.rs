use std::sync::LazyLock;

use askama::Template;
use remote_llm_protocol::http::ModelInfo;
use remote_llm_store::{Settings, ShippedPrices};

use super::form::Form;
use super::submission::{Submission, finish};
use super::visit::Visit;
use super::{Rendered, allowance, assets, prices, render, show, typed, unknown_action};
use crate::operations::settings::{SettingsFields, time_zone, webhook, zone_name};

const ACCOUNT_FIELDS: [&str; 5] =
    ["account-budget", "account-limit", "account-period", "time-zone", "cache-weight"];
const WARNING_FIELDS: [&str; 2] = ["cheaper", "webhook"];
const RECORD_FIELDS: [&str; 3] = ["commands", "audit-days", "ledger-days"];

static TIME_ZONES: LazyLock<Vec<String>> =
    LazyLock::new(|| jiff::tz::db().available().map(|name| name.to_string()).collect());

#[derive(Template)]
#[template(path = "settings.html")]
struct SettingsPage {
    visit: Visit,
    form: Form,
    pins: Vec<(String, String)>,
    cheaper_models: Vec<(String, String)>,
    price_rows: Vec<prices::Row>,
    shipped: &'static ShippedPrices,
}

pub async fn show(visit: Visit) -> Rendered {
    let form = visit.form().await?;
    page(visit, form).await
}

pub async fn act(Submission(visit, mut form): Submission) -> Rendered {
    let Some(action) = form.action(part_of) else { return page(visit, form).await };
    let (admin, settings, unchanged) = (&visit.admin, &*visit.settings, SettingsFields::default());
    let (field, change) = match action.as_str() {
        "save-account" => {
            fill_account(&mut form, settings);
            ("account-limit", read_account(&mut form))
        }
        "save-defaults" => {
            allowance::fill(&mut form, &settings.new_users);
            let new_users = allowance::read(&mut form, &admin.offered_models().await?);
            ("limit", new_users.is_some().then_some(SettingsFields { new_users, ..unchanged }))
        }
        "save-warnings" => {
            fill_warnings(&mut form, settings);
            ("webhook", read_warnings(&mut form, settings, &admin.offered_models().await?))
        }
        "save-records" => {
            fill_records(&mut form, settings);
            ("audit-days", read_records(&mut form))
        }
        "save-prices" => {
            let rows = prices::fill(&mut form, &visit).await?;
            let prices = prices::read(&mut form, &rows);
            (prices::NEW_MODEL, prices.is_some().then_some(SettingsFields { prices, ..unchanged }))
        }
        _ => return unknown_action(),
    };
    if let Some(change) = change.filter(|_| form.is_sound())
        && form.attempt(field, admin.change_settings(change, Some(settings)).await)?.is_some()
    {
        return finish(&visit, &form, |field| part_of(field) != action, "saved").await;
    }
    page(visit, form).await
}

fn part_of(field: &str) -> &'static str {
    match field {
        _ if ACCOUNT_FIELDS.contains(&field) => "save-account",
        _ if WARNING_FIELDS.contains(&field) => "save-warnings",
        _ if RECORD_FIELDS.contains(&field) => "save-records",
        _ if allowance::FIELDS.contains(&field) => "save-defaults",
        _ => "save-prices",
    }
}

fn fill_account(form: &mut Form, settings: &Settings) {
    form.fill("account-budget", show::budget(settings.account_cost_limit));
    form.fill("account-limit", show::limit(settings.account_limit));
    form.fill("account-period", show::period(&settings.account_period));
    form.fill("time-zone", zone_name(settings));
    form.fill("cache-weight", format!("{}%", (settings.cache_read_weight * 1e8).round() / 1e6));
}

fn read_account(form: &mut Form) -> Option<SettingsFields> {
    let budget = form.read("account-budget", typed::optional(typed::budget));
    let limit = form.read("account-limit", typed::optional(typed::tokens));
    let period = form.read("account-period", typed::period);
    let zone = form.read("time-zone", |name| time_zone(name).map(|_| name.to_owned()));
    let weight = form.read("cache-weight", typed::percentage);
    Some(SettingsFields {
        account_cost_limit: Some(budget?),
        account_limit: Some(limit?),
        account_reset_every: Some(period?),
        time_zone: Some(zone?),
        // The field shows it rounded.
        cache_read_weight: form.is_typed("cache-weight").then_some(weight?),
        ..SettingsFields::default()
    })
}

fn fill_warnings(form: &mut Form, settings: &Settings) {
    form.fill("cheaper", or_empty(settings.cheaper_model.as_ref()));
    form.fill("webhook", or_empty(settings.webhook.as_ref()));
}

fn read_warnings(
    form: &mut Form,
    settings: &Settings,
    offered: &[ModelInfo],
) -> Option<SettingsFields> {
    let cheaper_model = allowance::read_model(form, "cheaper", offered);
    form.read("webhook", |text| webhook(Some(text), settings))?;
    let webhook = Some(form.text("webhook"));
    Some(SettingsFields {
        cheaper_model: Some(cheaper_model?),
        webhook,
        ..SettingsFields::default()
    })
}

fn fill_records(form: &mut Form, settings: &Settings) {
    form.fill("commands", if settings.record_commands { "on" } else { "off" });
    form.fill("audit-days", or_empty(settings.audit_retention_days));
    form.fill("ledger-days", or_empty(settings.ledger_retention_days));
}

fn read_records(form: &mut Form) -> Option<SettingsFields> {
    let [audit, ledger] =
        ["audit-days", "ledger-days"].map(|it| form.read(it, typed::optional(typed::days)));
    Some(SettingsFields {
        record_commands: Some(form.is("commands", "on")),
        audit_retention_days: Some(audit?),
        ledger_retention_days: Some(ledger?),
        ..SettingsFields::default()
    })
}

fn or_empty(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

async fn page(mut visit: Visit, mut form: Form) -> Rendered {
    visit.settings = visit.admin.store.settings().await?;
    fill_account(&mut form, &visit.settings);
    allowance::fill(&mut form, &visit.settings.new_users);
    fill_warnings(&mut form, &visit.settings);
    fill_records(&mut form, &visit.settings);
    let pins = allowance::pins(&visit.admin).await?;
    let mut cheaper_models = pins.clone();
    cheaper_models[0].1 = "The user’s usual model".to_owned();
    let price_rows = prices::fill(&mut form, &visit).await?;
    render(
        form.status(),
        &SettingsPage {
            visit,
            form,
            pins,
            cheaper_models,
            price_rows,
            shipped: ShippedPrices::get(),
        },
    )
}
