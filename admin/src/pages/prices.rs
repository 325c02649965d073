//! The table of prices in the settings. Its fields are named `COLUMN-ROW`, where a row is known by
//! its model and not by its place, since others may add or remove rows while the page is open.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use remote_llm_protocol::Failure;
use remote_llm_store::{LongContext, Price, PriceSource, Scope, Settings, ShippedPrices};

use super::form::Form;
use super::visit::Visit;
use super::{show, typed};

/// Each column's name and label.
type Columns = [(&'static str, &'static str)];

/// The model, then its amounts as [`Price::amounts`] orders them.
pub const COLUMNS: &Columns = &[
    ("model", "Model"),
    ("input", "Fresh input"),
    ("read", "Cache read"),
    ("write", "Cache write"),
    ("hour", "1-hour write"),
    ("output", "Output"),
    ("search", "1,000 searches"),
];

/// The size at which a long context starts, then its amounts.
pub const LONG_COLUMNS: &Columns = &[
    ("above", "Long context above"),
    ("long_input", "Long fresh input"),
    ("long_read", "Long cache read"),
    ("long_write", "Long cache write"),
    ("long_hour", "Long 1-hour write"),
    ("long_output", "Long output"),
];

/// The field that names the model of the empty row.
pub const NEW_MODEL: &str = "model-";

pub struct Row {
    /// Says where the model's price comes from.
    pub source: &'static str,
    pub short: Vec<Cell>,
    pub long: Vec<Cell>,
}

pub struct Cell {
    pub name: String,
    pub label: &'static str,
    /// What applies while the whole row is empty.
    pub placeholder: String,
}

/// Shows each model that has a price, was ever called or was typed for, then an empty row.
pub async fn fill(form: &mut Form, visit: &Visit) -> Result<Vec<Row>, Failure> {
    let prices = &visit.settings.prices;
    let called = visit.admin.store.series_by_model(&Scope::Account).await?.into_iter();
    let called = called.filter_map(|series| series.model);
    let mut models: BTreeSet<_> =
        called.chain(prices.keys().cloned()).chain(form.typed().filter_map(model_of)).collect();
    models.remove("");
    let models = models.iter().map(String::as_str).chain([""]);
    Ok(models.map(|model| fill_row(form, &visit.settings, model)).collect())
}

/// A row without amounts has no price of the admin's.
pub fn read(form: &mut Form, rows: &[Row]) -> Option<BTreeMap<String, Price>> {
    let mut prices = BTreeMap::new();
    for row in rows {
        let is_tiered = row.is_tiered(form);
        if !is_tiered && is_empty(form, &row.short[1..]) {
            continue;
        }
        let model = form.read(&row.short[0].name, |model| match model {
            "" => Err(Failure::invalid("name the model")),
            _ if prices.contains_key(model) => {
                Err(Failure::invalid("this model has a price above"))
            }
            _ => Ok(model.to_owned()),
        })?;
        let mut price = read_amounts(form, &row.short)?;
        if is_tiered {
            let above = form.read(&row.long[0].name, typed::tokens)?;
            price.long_context = Some(LongContext::new(above, read_amounts(form, &row.long)?));
        }
        prices.insert(model, price);
    }
    Some(prices)
}

/// The text of each cell after the model's, and of those for a long context.
pub fn texts(price: &Price) -> (Vec<String>, Vec<String>) {
    let amounts = |price: Price| {
        price.amounts().map(|amount| amount.map(|it| it.to_string()).unwrap_or_default())
    };
    let long =
        |tier: LongContext| [show::lossless(&tier.above)].into_iter().chain(amounts(tier.price()));
    let long = price.long_context.into_iter().flat_map(long).take(LONG_COLUMNS.len());
    (amounts(*price).into(), long.collect())
}

impl Row {
    pub fn is_tiered(&self, form: &Form) -> bool {
        !is_empty(form, &self.long)
    }

    /// Whether its cells for a long context have something to see.
    pub fn is_unfolded(&self, form: &Form) -> bool {
        self.is_tiered(form) || self.long.iter().any(|cell| form.is_typed(&cell.name))
    }
}

fn fill_row(form: &mut Form, settings: &Settings, model: &str) -> Row {
    let (own, in_force) = (settings.prices.get(model), settings.price_of(model));
    let source = match (own, in_force) {
        _ if model.is_empty() => "",
        (Some(_), _) if ShippedPrices::get().find(model).is_some() => {
            "Overrides the shipped price."
        }
        (Some(_), _) => "Your price.",
        (None, Some((_, PriceSource::Admin))) => "Your price for its plain id applies.",
        (None, Some((_, PriceSource::Shipped))) => "The shipped price applies.",
        (None, None) => "No price.",
    };
    let (mut short, long) = own.map(texts).unwrap_or_default();
    let inherited = in_force.filter(|_| own.is_none());
    let (mut short_hints, long_hints) =
        inherited.map(|(price, _)| texts(&price)).unwrap_or_default();
    short.insert(0, model.to_owned());
    short_hints.insert(0, "Another model".to_owned());
    let key = URL_SAFE_NO_PAD.encode(model);
    let mut cells = |columns: &Columns, stored: Vec<String>, hints: Vec<String>| {
        let (mut stored, mut hints) = (stored.into_iter(), hints.into_iter());
        Vec::from_iter(columns.iter().map(|(column, label)| {
            let name = format!("{column}-{key}");
            form.fill(&name, stored.next().unwrap_or_default());
            Cell { name, label, placeholder: hints.next().unwrap_or_default() }
        }))
    };
    Row {
        source,
        short: cells(COLUMNS, short, short_hints),
        long: cells(LONG_COLUMNS, long, long_hints),
    }
}

/// An empty cache price is that of fresh input.
fn read_amounts(form: &mut Form, cells: &[Cell]) -> Option<Price> {
    let input = form.read(&cells[1].name, typed::dollars)?;
    let mut optional = |index: usize| {
        cells
            .get(index)
            .map_or(Some(None), |cell| form.read(&cell.name, typed::optional(typed::dollars)))
    };
    Some(Price {
        input,
        cache_read: optional(2)?.unwrap_or(input),
        cache_write: optional(3)?.unwrap_or(input),
        cache_write_hour: optional(4)?,
        search: optional(6)?,
        output: form.read(&cells[5].name, typed::dollars)?,
        long_context: None,
    })
}

fn is_empty(form: &Form, cells: &[Cell]) -> bool {
    cells.iter().all(|cell| form.value(&cell.name).trim().is_empty())
}

fn model_of(field: &str) -> Option<String> {
    let (column, row) = field.split_once('-')?;
    let is_price = COLUMNS.iter().chain(LONG_COLUMNS).any(|(name, _)| *name == column);
    String::from_utf8(URL_SAFE_NO_PAD.decode(row).ok().filter(|_| is_price)?).ok()
}
