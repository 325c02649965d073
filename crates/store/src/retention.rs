//! Removes old rows of the ledger and the audit log. Their usage stays in the totals, from then on
//! by the quarter of an hour, on which every day of every time zone starts.

use std::collections::{BTreeSet, HashMap};

use jiff::{SignedDuration, Timestamp};
use remote_llm_protocol::{Failure, random_hex};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::backend::{Guard, Log, Table, Write};
use crate::documents::{decode, encode, put};
use crate::{Attribution, AuditRecord, LedgerRow, Store, Tally};

const KEY: &str = "retention";
const BATCH: usize = 1000;
const QUARTER_SECONDS: i64 = 15 * 60;
/// Longer than any export takes.
const PAUSE: SignedDuration = SignedDuration::from_hours(1);

/// Calls that have left the ledger. An export has these, so that its totals are whole.
#[derive(Serialize, Deserialize)]
pub(crate) struct Summary {
    at: Timestamp,
    charged_to: Attribution,
    tally: Tally,
}

/// Each removal replaces it, so two processes never remove the same rows.
#[derive(Serialize, Deserialize)]
struct Turn {
    not_before: Timestamp,
    mark: String,
}

impl Store {
    pub async fn remove_old_rows(&self) -> Result<(), Failure> {
        let (settings, now) = (self.settings().await?, self.now());
        let limit = |days: u32| now - SignedDuration::from_hours(24 * i64::from(days));
        if let Some(limit) = settings.ledger_retention_days.map(limit) {
            let facts = |row: &LedgerRow| (row.at, row.charged_to.user.to_string());
            self.remove_before(Log::Ledger, limit, facts, summarise).await?;
        }
        if let Some(limit) = settings.audit_retention_days.map(limit) {
            let facts = |record: &AuditRecord| (record.at, record.owner());
            self.remove_before(Log::Audit, limit, facts, |_| Vec::new()).await?;
        }
        Ok(())
    }

    /// A store that takes no write removes nothing either, so a failure to pause is passed over.
    pub(crate) async fn without_removals<T>(&self, work: impl Future<Output = T>) -> T {
        let pause = Turn::new(self.now() + PAUSE);
        self.write(vec![put(Table::Upgrades, KEY, &pause)]).await.ok();
        let result = work.await;
        let ours =
            Guard { table: Table::Upgrades, key: KEY.to_owned(), expected: Some(encode(&pause)) };
        self.write_if(vec![ours], vec![next_turn()]).await.ok();
        result
    }

    /// `facts` gives an entry's time and owner. `instead` gives what is kept of the entries.
    async fn remove_before<T: DeserializeOwned>(
        &self,
        log: Log,
        limit: Timestamp,
        facts: impl Fn(&T) -> (Timestamp, String),
        instead: fn(Vec<T>) -> Vec<Write>,
    ) -> Result<(), Failure> {
        loop {
            let (last, guard) = self.get_guarded::<Turn>(Table::Upgrades, KEY).await?;
            if last.is_some_and(|last| self.now() < last.not_before) {
                return Ok(());
            }
            let (mut old, mut owners, mut through) = (Vec::new(), BTreeSet::new(), 0);
            for (number, value) in self.backend.oldest(log, 0, BATCH).await? {
                let entry = decode(&value)?;
                let (at, owner) = facts(&entry);
                if at >= limit {
                    break;
                }
                owners.insert(owner);
                old.push(entry);
                through = number;
            }
            if old.is_empty() {
                return Ok(());
            }
            let mut writes = instead(old);
            writes.extend([Write::Trim { log, through, owners }, next_turn()]);
            self.write_if(vec![guard], writes).await?;
        }
    }
}

impl Turn {
    fn new(not_before: Timestamp) -> Self {
        Self { not_before, mark: random_hex::<8>() }
    }
}

impl Summary {
    pub(crate) fn entry(&self) -> Vec<Write> {
        let mut writes = self.charged_to.additions(self.at, self.tally);
        writes.push(self.document());
        writes
    }

    fn document(&self) -> Write {
        let key = format!("{:012}/{}", self.at.as_second(), random_hex::<8>());
        put(Table::Summaries, key, self)
    }
}

fn summarise(rows: Vec<LedgerRow>) -> Vec<Write> {
    let mut sums: HashMap<(i64, Attribution), Tally> = HashMap::new();
    for row in rows {
        let (second, tally) = (row.at.as_second(), row.tally());
        let sum = sums.entry((second - second % QUARTER_SECONDS, row.charged_to)).or_default();
        *sum = *sum + tally;
    }
    let (mut writes, mut quarters) = (Vec::new(), BTreeSet::new());
    for ((start, charged_to), tally) in sums {
        quarters.extend(charged_to.series().map(|series| (series, start)));
        let at = Timestamp::from_second(start).unwrap_or_default();
        writes.push(Summary { at, charged_to, tally }.document());
    }
    let merge = |(series, start)| Write::Merge { series, start, end: start + QUARTER_SECONDS };
    writes.extend(quarters.into_iter().map(merge));
    writes
}

fn next_turn() -> Write {
    put(Table::Upgrades, KEY, &Turn::new(Timestamp::UNIX_EPOCH))
}
