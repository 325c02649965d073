//! Brings the data of format 1 up to date. Its calls have no cost, so each gets the price of the
//! day of the upgrade, and the totals, which the backend has dropped, are summed again.

use remote_llm_protocol::Failure;
use serde::{Deserialize, Serialize};

use crate::backend::{Log, LogQuery, Table, Write};
use crate::documents::{decode, delete, encode, put};
use crate::{Call, LedgerRow, Store};

const KEY: &str = "costs";
const BATCH: u64 = 2000;

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Progress {
    done: u64,
    rows: u64,
}

impl Store {
    /// Totals only grow forward in time, so each process helps to finish this before it adds any
    /// call of its own.
    pub(crate) async fn upgrade(&self) -> Result<(), Failure> {
        loop {
            let (progress, guard) = self.get_guarded(Table::Upgrades, KEY).await?;
            let (progress, mut writes) = match progress {
                Some(Progress { done, rows }) if done == rows => return Ok(()),
                Some(progress) => self.price_rows(progress).await?,
                None => self.begin_upgrade().await?,
            };
            writes.push(put(Table::Upgrades, KEY, &progress));
            self.write_if(vec![guard], writes).await?;
        }
    }

    async fn begin_upgrade(&self) -> Result<(Progress, Vec<Write>), Failure> {
        let query = LogQuery { log: Log::Ledger, owner: None, before: None, limit: 1 };
        let rows = self.backend.entries(query).await?.pop().map_or(0, |(number, _)| number);
        if rows > BATCH {
            tracing::info!(rows, "giving each call in the ledger its cost");
        }
        let (settings, mut writes) = (self.settings().await?, Vec::new());
        for mut call in self.values::<Call>(Table::Calls, "").await? {
            call.price = settings.price_of(&call.charged_to.model).map(|(price, _)| price);
            writes.extend(call.reservation());
        }
        writes.push(delete(Table::Server, "form-secret"));
        Ok((Progress { done: 0, rows }, writes))
    }

    async fn price_rows(&self, progress: Progress) -> Result<(Progress, Vec<Write>), Failure> {
        let (settings, mut writes) = (self.settings().await?, Vec::new());
        let count = BATCH.min(progress.rows - progress.done);
        for (number, row) in self.backend.oldest(Log::Ledger, progress.done, count as usize).await?
        {
            let Ok(row) = decode::<LedgerRow>(&row) else { continue };
            let row = row.priced_by(&settings);
            writes.extend(row.charged_to.additions(row.at, row.tally()));
            writes.push(Write::Amend { log: Log::Ledger, number, value: encode(&row) });
        }
        Ok((Progress { done: progress.done + count, ..progress }, writes))
    }
}
