//! What pricing needs beyond a model's tokens: which of them were in long calls, which were cached
//! for an hour, and the searches. Each has running totals of its own, which most calls never touch.

use remote_llm_protocol::{Failure, Usage};
use serde::{Deserialize, Serialize};

use crate::backend::{Log, LogQuery, Table, Write};
use crate::documents::{decode, put};
use crate::{LedgerRow, Series, Span, Store, Tally, UserId};

/// The sizes of input at which providers raise their prices. Calls are summed by the highest that
/// they pass, so a price that is set later can start its tier at any of them.
pub const SIZE_BANDS: [u64; 6] = [100_000, 128_000, 200_000, 256_000, 272_000, 512_000];

const UPGRADE: &str = "bill-items";
const UPGRADE_BATCH: u64 = 2000;

/// The calls to one model in one span.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bill {
    pub model: String,
    pub tally: Tally,
    items: Vec<(Item, Tally)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Item {
    /// The calls in this band.
    Long(u64),
    /// The hour-long cache writes of the calls in this band, which is 0 for short ones.
    HourWrites(u64),
    /// They are counted as `calls`.
    Searches,
}

/// How far the rows that were written without items have been read again.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Upgrade {
    done: u64,
    rows: u64,
}

impl Bill {
    pub fn searches(&self) -> u64 {
        self.sum(|item| item == Item::Searches).calls
    }

    /// The calls with more input than `size`, and how many of their cache writes were for an hour.
    pub(crate) fn above(&self, size: u64) -> (Tally, u64) {
        let long = self.sum(|item| matches!(item, Item::Long(band) if band >= size));
        let hour = self.sum(|item| matches!(item, Item::HourWrites(band) if band >= size));
        (if size == 0 { self.tally } else { long }, hour.cache_write)
    }

    fn sum(&self, wanted: impl Fn(Item) -> bool) -> Tally {
        let items = self.items.iter().filter(|(item, _)| wanted(*item));
        items.fold(Tally::default(), |sum, (_, tally)| sum + *tally)
    }
}

impl Store {
    /// For each span, a bill for each model that the user, or anybody, called in it.
    pub async fn bills(
        &self,
        user: Option<&UserId>,
        spans: &[Span],
    ) -> Result<Vec<Vec<Bill>>, Failure> {
        let models = self.series_by_model(user).await?;
        let items = self.list::<(String, Item)>(Table::Models, &prefix(user)).await?;
        let keys = Vec::from_iter(
            models.iter().map(Series::key).chain(items.iter().map(|(key, _)| key.clone())),
        );
        let questions = spans.iter().flat_map(|span| keys.iter().map(|key| (key.clone(), *span)));
        let mut tallies = self.differences(questions.collect()).await?.into_iter();
        let bills_of_a_span = |_| {
            let mut bills =
                Vec::from_iter(models.iter().zip(&mut tallies).map(|(series, tally)| Bill {
                    model: series.model.clone().unwrap_or_default(),
                    tally,
                    items: Vec::new(),
                }));
            bills.retain(|bill| bill.tally.calls > 0);
            for ((_, (model, item)), tally) in items.iter().zip(&mut tallies) {
                if let Some(bill) = bills.iter_mut().find(|bill| bill.model == *model) {
                    bill.items.push((*item, tally));
                }
            }
            bills
        };
        Ok(spans.iter().map(bills_of_a_span).collect())
    }

    /// Sums the items of the rows that an earlier release wrote. Totals only grow forward in time,
    /// so each process helps to finish this before it adds any call of its own.
    pub(crate) async fn add_missing_items(&self) -> Result<(), Failure> {
        let query = |before, limit| LogQuery { log: Log::Ledger, owner: None, before, limit };
        loop {
            let (upgrade, guard) = self.get_guarded(Table::Upgrades, UPGRADE).await?;
            let (mut writes, mut next) = (Vec::new(), Upgrade { done: 0, rows: 0 });
            match upgrade {
                Some(Upgrade { done, rows }) if done == rows => return Ok(()),
                Some(Upgrade { done, rows }) => {
                    next = Upgrade { done: rows.min(done + UPGRADE_BATCH), rows };
                    let batch = query(Some(next.done + 1), (next.done - done) as usize);
                    for (_, row) in self.backend.entries(batch).await?.iter().rev() {
                        writes.extend(decode::<LedgerRow>(row).iter().flat_map(item_writes));
                    }
                }
                None => {
                    let last = self.backend.entries(query(None, 1)).await?.pop();
                    next.rows = last.map_or(0, |(number, _)| number);
                }
            }
            writes.push(put(Table::Upgrades, UPGRADE, &next));
            self.write_if(vec![guard], writes).await?;
        }
    }
}

pub fn item_writes(row: &LedgerRow) -> Vec<Write> {
    let mut writes = Vec::new();
    for (item, tally) in items(row.usage) {
        for user in [None, Some(&row.user)] {
            let series = format!("{}{}:{}", prefix(user), item.key(), row.model);
            writes.push(put(Table::Models, &series, &(&row.model, item)));
            writes.push(Write::Add { series, second: row.at.as_second(), tally });
        }
    }
    writes
}

impl Item {
    fn key(self) -> String {
        match self {
            Self::Long(band) => format!("long-{band}"),
            Self::HourWrites(band) => format!("hour-{band}"),
            Self::Searches => "searches".to_owned(),
        }
    }
}

fn items(usage: Usage) -> impl Iterator<Item = (Item, Tally)> {
    let (tally, none) = (Tally::from(usage), Tally::default());
    let size = tally.total() - tally.output;
    let band = SIZE_BANDS.into_iter().rfind(|band| size > *band).unwrap_or(0);
    let cache_write = usage.cache_write_hour.min(tally.cache_write);
    let calls = usage.searches.min(u32::MAX.into());
    let items = [
        (band > 0).then_some((Item::Long(band), tally)),
        (cache_write > 0)
            .then_some((Item::HourWrites(band), Tally { cache_write, calls: 1, ..none })),
        (calls > 0).then_some((Item::Searches, Tally { calls, ..none })),
    ];
    items.into_iter().flatten()
}

fn prefix(user: Option<&UserId>) -> String {
    Series { user: user.cloned(), model: None }.key() + "+"
}
