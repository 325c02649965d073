use std::ops::AddAssign;

use serde::{Deserialize, Serialize};
use ts_rs::TS;
use utoipa::ToSchema;

use crate::Dollars;

/// Tokens that the broker metered for one call, or the sum over several.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, TS)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    /// Input that came from no cache.
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    /// The part of `cache_write` that is kept for an hour or more, which costs more.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub cache_write_hour: u64,
    pub output: u64,
    /// Web searches that the provider ran, and charges for beside the tokens.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub searches: u64,
    /// Some of it is an estimate, because a stream was cut or gave no figures.
    pub estimated: bool,
    /// In US dollars at the prices of the time, unless a model had no price.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[ts(optional, as = "Option<f64>")]
    pub cost: Option<Dollars>,
}

impl Usage {
    pub fn total(&self) -> u64 {
        [self.input, self.cache_read, self.cache_write, self.output]
            .into_iter()
            .fold(0, u64::saturating_add)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        let known = |usage: &Self| usage.cost.or((usage.total() == 0).then_some(Dollars::ZERO));
        let both = known(self).zip(known(&other)).filter(|_| self.cost.or(other.cost).is_some());
        self.cost = both.map(|(own, other)| own + other);
        self.input = self.input.saturating_add(other.input);
        self.cache_read = self.cache_read.saturating_add(other.cache_read);
        self.cache_write = self.cache_write.saturating_add(other.cache_write);
        self.cache_write_hour = self.cache_write_hour.saturating_add(other.cache_write_hour);
        self.output = self.output.saturating_add(other.output);
        self.searches = self.searches.saturating_add(other.searches);
        self.estimated = self.estimated || other.estimated;
    }
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}
