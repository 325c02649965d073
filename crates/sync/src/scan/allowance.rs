//! Bounds what the server holds in memory for one copy, whatever its sandbox puts there.

use std::sync::atomic::{AtomicU64, Ordering};

use remote_llm_protocol::files::Cap;

/// Enough for paths of 130 bytes on average.
const COST_OF_A_FILE: u64 = 260;
/// So that a low cap on files leaves room to list the ignored ones.
const LEAST_FILES: u64 = 50_000;
/// Rules take far longer to compile than names to list.
const COST_OF_A_RULE_BYTE: u64 = 16;

pub struct Allowance(AtomicU64);

impl Allowance {
    pub fn unlimited() -> Self {
        Self(u64::MAX.into())
    }

    /// What is left for a copy with these paths in its manifest.
    pub fn beside<'a>(cap: Cap, manifest: impl IntoIterator<Item = &'a str>) -> Self {
        let spent = manifest.into_iter().map(Self::cost_of_path).sum();
        Self(cap.files.max(LEAST_FILES).saturating_mul(COST_OF_A_FILE).saturating_sub(spent).into())
    }

    /// Whether a manifest may have these paths. It may take twice what a scan adds to one, so that
    /// what has come back can always go up again.
    pub fn covers<'a>(cap: Cap, manifest: impl IntoIterator<Item = &'a str>) -> bool {
        Self::beside(cap, []).take(manifest.into_iter().map(Self::cost_of_path).sum::<u64>() / 2)
    }

    /// A path is copied several times on its way to the client, so a long one costs extra.
    pub fn cost_of_path(path: &str) -> u64 {
        let length = path.len() as u64;
        64 + length + length * length / 256
    }

    pub fn cost_of_rules(bytes: u64) -> u64 {
        bytes.saturating_mul(COST_OF_A_RULE_BYTE)
    }

    /// Takes nothing if less than `cost` is left.
    pub fn take(&self, cost: u64) -> bool {
        let rest = |left: u64| left.checked_sub(cost);
        cost == 0 || self.0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, rest).is_ok()
    }
}
