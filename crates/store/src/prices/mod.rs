//! What calls cost: the admin's price for a model, or else the one that ships with the server.

mod shipped;
mod spelling;

use remote_llm_protocol::Failure;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::shipped::{ShippedPrice, ShippedPrices};
use self::spelling::Spelling;
use crate::bills::{Bill, SIZE_BANDS};
use crate::{Settings, Tally};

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
    /// 100000, 128000, 200000, 256000, 272000 or 512000.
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
    /// Without the searches, if they have no price.
    pub fn of(&self, bill: &Bill) -> f64 {
        let (all, hour_writes) = bill.above(0);
        let (long, long_hour_writes) =
            self.long_context.map(|tier| bill.above(tier.above)).unwrap_or_default();
        self.of_tokens(&(all - long), hour_writes.saturating_sub(long_hour_writes))
            + self.long_context.map_or(0.0, |tier| tier.price().of_tokens(&long, long_hour_writes))
            + self.search.unwrap_or(0.0) * bill.searches() as f64 / 1e3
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
        self.long_context.map_or(Ok(()), |tier| {
            LongContext::check_start(tier.above)?;
            tier.price().check()
        })
    }

    fn of_tokens(&self, tally: &Tally, hour_writes: u64) -> f64 {
        let items = [
            (self.input, tally.input),
            (self.cache_read, tally.cache_read),
            (self.cache_write, tally.cache_write.saturating_sub(hour_writes)),
            (self.cache_write_hour.unwrap_or(self.cache_write), hour_writes),
            (self.output, tally.output),
        ];
        items.into_iter().map(|(price, tokens)| price * tokens as f64 / 1e6).sum()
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

    pub fn check_start(above: u64) -> Result<u64, Failure> {
        SIZE_BANDS.contains(&above).then_some(above).ok_or_else(|| {
            let bands = SIZE_BANDS.map(|band| format!("{}k", band / 1000)).join(", ");
            Failure::invalid(format!("a long context must start at one of {bands} tokens"))
        })
    }
}
