//! The providers' list prices. `scripts/update-prices.py` writes the table.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Price, Spelling};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ShippedPrices {
    pub source: String,
    /// When the prices were taken from there.
    #[schema(value_type = String, format = Date)]
    pub date: Date,
    pub models: BTreeMap<String, ShippedPrice>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ShippedPrice {
    pub price: Price,
    /// How many times that a regional profile of Bedrock costs, such as `eu`.
    pub regions: BTreeMap<String, f64>,
}

impl ShippedPrices {
    pub fn get() -> &'static Self {
        static TABLE: LazyLock<ShippedPrices> = LazyLock::new(|| {
            serde_json::from_str(include_str!("shipped.json")).expect("a test reads this table")
        });
        &TABLE
    }

    pub fn find(&self, model: &str) -> Option<Price> {
        let Spelling { region, id } = Spelling::of(model);
        let shipped = self.models.get(id)?;
        Some(shipped.price.times(shipped.regions.get(region).copied().unwrap_or(1.0)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_shipped_price_is_sound_and_is_found_by_its_id() {
        let table = ShippedPrices::get();
        for (model, ShippedPrice { price, .. }) in &table.models {
            assert_eq!((price.check(), table.find(model)), (Ok(()), Some(*price)), "{model}");
        }
    }

    #[test]
    fn a_regional_profile_costs_more() {
        let table = ShippedPrices::get();
        let output = |model| table.find(model).unwrap().output;
        assert_eq!(output("global.anthropic.claude-sonnet-5"), output("claude-sonnet-5"));
        assert!(output("eu.anthropic.claude-sonnet-5") > output("claude-sonnet-5"));
    }
}
