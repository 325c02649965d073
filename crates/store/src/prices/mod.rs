//! What calls cost: the admin's price for a model, or else the one that ships with the server.

mod shipped;
mod spelling;

use remote_llm_protocol::{Dollars, Failure, Usage};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::shipped::{ShippedPrice, ShippedPrices};
pub(crate) use self::spelling::Spelling;
use crate::Settings;

const MAX_PRICE: f64 = 1e6;

/// US dollars for a million tokens of each kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub cache_read: f64,
    pub cache_write: f64,
    /// For writes that are kept an hour or more. Unless given, `cacheWrite`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache_write_hour: Option<f64>,
    pub output: f64,
    /// US dollars for a thousand web searches.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub search: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub long_context: Option<LongContext>,
}

/// The prices for all tokens of a call whose input, cached or not, is more than `above`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct LongContext {
    pub above: u64,
    pub input: f64,
    pub cache_read: f64,
    pub cache_write: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache_write_hour: Option<f64>,
    pub output: f64,
}

/// Where the price of a model comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PriceSource {
    Admin,
    Shipped,
}

impl Settings {
    /// A cloud's spelling of an id, or a dated one, has the price of the plain id.
    pub fn price_of(&self, model: &str) -> Option<(Price, PriceSource)> {
        let own = self.prices.get(model).or_else(|| self.prices.get(Spelling::of(model).id));
        let own = own.map(|price| (*price, PriceSource::Admin));
        own.or_else(|| Some((ShippedPrices::get().find(model)?, PriceSource::Shipped)))
    }
}

impl Price {
    /// To a billionth of a dollar. It leaves out the searches, if they have no price.
    pub fn of(&self, usage: &Usage) -> Dollars {
        let input = usage.total().saturating_sub(usage.output);
        let tier = self.long_context.filter(|tier| input > tier.above);
        let price = tier.map_or(*self, |tier| tier.price());
        let hour_writes = usage.cache_write_hour.min(usage.cache_write);
        sum([
            (price.input, usage.input),
            (price.cache_read, usage.cache_read),
            (price.cache_write, usage.cache_write - hour_writes),
            (price.cache_write_hour.unwrap_or(price.cache_write), hour_writes),
            (price.output, usage.output),
            (self.search.unwrap_or(0.0) * 1e3, usage.searches),
        ])
    }

    /// The most that this many tokens can cost, however they are cached.
    pub(crate) fn at_most(&self, input: u64, output: u64) -> Dollars {
        let tier = self.long_context.filter(|tier| input > tier.above).map(|tier| tier.price());
        let costs = tier.iter().chain([self]).map(|price| {
            let dearest = price.amounts()[..4].iter().flatten().copied().fold(0.0, f64::max);
            sum([(dearest, input), (price.output, output)])
        });
        costs.max().unwrap_or_default()
    }

    /// Fresh input, cache reads, cache writes, those for an hour, output and searches.
    pub fn amounts(&self) -> [Option<f64>; 6] {
        let Self { input, cache_read, cache_write, cache_write_hour, output, search, .. } = *self;
        [Some(input), Some(cache_read), Some(cache_write), cache_write_hour, Some(output), search]
    }

    pub(crate) fn check(&self) -> Result<(), Failure> {
        if !self.amounts().iter().flatten().all(|amount| (0.0..=MAX_PRICE).contains(amount)) {
            return Err(Failure::invalid(format!("a price must be from 0 to {MAX_PRICE}")));
        }
        self.long_context.map_or(Ok(()), |tier| tier.price().check())
    }

    fn times(self, factor: f64) -> Self {
        let scale = |amount: f64| (amount * factor * 1e6).round() / 1e6;
        Self {
            input: scale(self.input),
            cache_read: scale(self.cache_read),
            cache_write: scale(self.cache_write),
            cache_write_hour: self.cache_write_hour.map(scale),
            output: scale(self.output),
            search: self.search,
            long_context: self
                .long_context
                .map(|tier| LongContext::new(tier.above, tier.price().times(factor))),
        }
    }
}

impl LongContext {
    pub fn new(above: u64, price: Price) -> Self {
        let Price { input, cache_read, cache_write, cache_write_hour, output, .. } = price;
        Self { above, input, cache_read, cache_write, cache_write_hour, output }
    }

    pub fn price(&self) -> Price {
        let Self { input, cache_read, cache_write, cache_write_hour, output, .. } = *self;
        Price { input, cache_read, cache_write, cache_write_hour, output, ..Price::default() }
    }
}

/// Of prices for a million, each with its count. Whole numbers keep it exact.
fn sum<const N: usize>(items: [(f64, u64); N]) -> Dollars {
    let picodollars =
        |(price, count): (f64, u64)| (price * 1e6).round() as u128 * u128::from(count);
    let total: u128 = items.into_iter().map(picodollars).sum();
    Dollars::from_nanos(((total + 500) / 1000).try_into().unwrap_or(u64::MAX))
}
