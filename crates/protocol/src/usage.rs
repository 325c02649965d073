use std::ops::AddAssign;

use serde::{Deserialize, Serialize};
use ts_rs::TS;
use utoipa::ToSchema;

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
