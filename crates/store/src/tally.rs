use std::ops::{Add, Sub};

use remote_llm_protocol::{Dollars, Usage};
use serde::{Deserialize, Serialize};

use crate::MAX_COST_LIMIT;

/// A tally as the backends keep it. The cost is split, so that each number is exact in Lua.
pub(crate) type Columns = [u64; 11];

/// Calls, their tokens and their cost, summed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Columns", into = "Columns")]
pub struct Tally {
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub output: u64,
    /// How many of the tokens are estimates.
    pub estimated: u64,
    pub calls: u64,
    pub searches: u64,
    /// How many of the tokens had no price.
    pub unpriced: u64,
    pub unpriced_searches: u64,
    pub cost: Dollars,
}

impl Tally {
    pub fn total(&self) -> u64 {
        self.input + self.cache_read + self.cache_write + self.output
    }

    /// What a limit of tokens counts.
    pub fn counted(&self, cache_read_weight: f64) -> u64 {
        self.total() - self.cache_read + (self.cache_read as f64 * cache_read_weight) as u64
    }

    /// No real call is near the caps, which keep a provider's wild figure from overflowing a sum.
    pub(crate) fn of_call(usage: Usage, unpriced_searches: u64) -> Self {
        let cap = |count: u64| count.min(u32::MAX.into());
        let [input, cache_read, cache_write, output] =
            [usage.input, usage.cache_read, usage.cache_write, usage.output].map(cap);
        let total = input + cache_read + cache_write + output;
        Self {
            input,
            cache_read,
            cache_write,
            output,
            estimated: if usage.estimated { total } else { 0 },
            calls: 1,
            searches: cap(usage.searches),
            unpriced: if usage.cost.is_none() { total } else { 0 },
            unpriced_searches: cap(unpriced_searches),
            cost: usage.cost.unwrap_or_default().min(MAX_COST_LIMIT),
        }
    }

    fn combine(self, other: Self, operation: fn(u64, u64) -> u64) -> Self {
        let (left, right) = (Columns::from(self), Columns::from(other));
        let columns: Columns = std::array::from_fn(|index| operation(left[index], right[index]));
        let cost = Dollars::from_nanos(operation(self.cost.nanos(), other.cost.nanos()));
        Self { cost, ..columns.into() }
    }
}

impl Add for Tally {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, u64::saturating_add)
    }
}

impl Sub for Tally {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.combine(other, u64::saturating_sub)
    }
}

impl From<Tally> for Columns {
    fn from(tally: Tally) -> Self {
        let (dollars, nanos) = tally.cost.parts();
        [
            tally.input,
            tally.cache_read,
            tally.cache_write,
            tally.output,
            tally.estimated,
            tally.calls,
            tally.searches,
            tally.unpriced,
            tally.unpriced_searches,
            dollars,
            nanos,
        ]
    }
}

impl From<Columns> for Tally {
    fn from(columns: Columns) -> Self {
        let [input, cache_read, cache_write, output, estimated, calls, rest @ ..] = columns;
        let [searches, unpriced, unpriced_searches, dollars, nanos] = rest;
        Self {
            input,
            cache_read,
            cache_write,
            output,
            estimated,
            calls,
            searches,
            unpriced,
            unpriced_searches,
            cost: Dollars::whole(dollars) + Dollars::from_nanos(nanos),
        }
    }
}
