//! The table of prices in the settings. Its fields are named `COLUMN-ROW`, where a row is known by
//! its model and not by its place, since others may add or remove rows while the page is open.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use remote_llm_protocol::Failure;
use remote_llm_store::Price;

use super::form::Form;
use super::typed;
use super::visit::Visit;

/// The name and the heading of each price.
pub const COLUMNS: [(&str, &str); 4] = [
    ("input", "Fresh input"),
    ("read", "Cache read"),
    ("write", "Cache write"),
    ("output", "Output"),
];

/// The field that names the model of the empty row.
pub const NEW_MODEL: &str = "model-";

/// Shows each model that has a price, was ever called or was typed for, then an empty row.
pub async fn fill(form: &mut Form, visit: &Visit) -> Result<Vec<String>, Failure> {
    let prices = &visit.settings.prices;
    let called = visit.admin.store.series_by_model(None).await?.into_iter();
    let called = called.filter_map(|series| series.model);
    let mut models: BTreeSet<_> =
        called.chain(prices.keys().cloned()).chain(form.typed().filter_map(model_of)).collect();
    models.remove("");
    let mut rows = Vec::new();
    for model in models.iter().chain([&String::new()]) {
        let (row, price) = (URL_SAFE_NO_PAD.encode(model), prices.get(model));
        form.fill(&format!("model-{row}"), model);
        for (index, (column, _)) in COLUMNS.iter().enumerate() {
            let part = price.map(|price| price.parts()[index].to_string());
            form.fill(&format!("{column}-{row}"), part.unwrap_or_default());
        }
        rows.push(row);
    }
    Ok(rows)
}

/// A row without amounts has no price. An empty cache price is that of fresh input.
pub fn read(form: &mut Form, rows: &[String]) -> Option<BTreeMap<String, Price>> {
    let mut prices = BTreeMap::new();
    for row in rows {
        let names = COLUMNS.map(|(column, _)| format!("{column}-{row}"));
        if names.iter().all(|name| form.value(name).trim().is_empty()) {
            continue;
        }
        let model = form.read(&format!("model-{row}"), |model| match model {
            "" => Err(Failure::invalid("name the model")),
            _ if prices.contains_key(model) => {
                Err(Failure::invalid("this model has a price above"))
            }
            _ => Ok(model.to_owned()),
        })?;
        let [input, cache_read, cache_write, output] = &names;
        let input = form.read(input, typed::dollars)?;
        let cache_read = form.read(cache_read, typed::optional(typed::dollars))?.unwrap_or(input);
        let cache_write = form.read(cache_write, typed::optional(typed::dollars))?.unwrap_or(input);
        let output = form.read(output, typed::dollars)?;
        prices.insert(model, Price { input, cache_read, cache_write, output });
    }
    Some(prices)
}

fn model_of(field: &str) -> Option<String> {
    let (column, row) = field.split_once('-')?;
    let is_price = column == "model" || COLUMNS.iter().any(|(name, _)| *name == column);
    String::from_utf8(URL_SAFE_NO_PAD.decode(row).ok().filter(|_| is_price)?).ok()
}
