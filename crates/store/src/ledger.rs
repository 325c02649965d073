//! One row for each call, and running totals beside them.
//!
//! The usage of any span is the difference of two totals. So a limit or a report costs the same
//! however long the ledger is, and a new period, time zone or cache weight needs no recount.

use jiff::Timestamp;
use remote_llm_protocol::http::Page;
use remote_llm_protocol::{Failure, SessionId, Usage};
use serde::{Deserialize, Serialize};

use crate::backend::{Log, LogQuery, Table, Write};
use crate::bills::item_writes;
use crate::documents::{encode, put};
use crate::{Span, Store, Tally, UserId};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct LedgerRow {
    /// When the call ended.
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    pub user: UserId,
    pub session: SessionId,
    pub model: String,
    pub usage: Usage,
}

/// The calls of one user or of all, to one model or to all.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Series {
    pub user: Option<UserId>,
    pub model: Option<String>,
}

impl Series {
    pub const ACCOUNT: Self = Self { user: None, model: None };

    pub fn of(user: &UserId) -> Self {
        Self { user: Some(user.clone()), model: None }
    }

    pub(crate) fn key(&self) -> String {
        let user = self.user.as_ref().map_or("*", UserId::as_str);
        self.model.as_ref().map_or_else(|| user.to_owned(), |model| format!("{user}:{model}"))
    }
}

impl Store {
    /// Newest first. `before` is an earlier page's `next`.
    pub async fn ledger(
        &self,
        user: Option<&UserId>,
        before: Option<u64>,
        limit: usize,
    ) -> Result<Page<LedgerRow>, Failure> {
        let owner = user.map(UserId::to_string);
        self.page(LogQuery { log: Log::Ledger, owner, before, limit }).await
    }

    /// What each series used in its span.
    pub async fn usage(&self, questions: &[(Series, Span)]) -> Result<Vec<Tally>, Failure> {
        self.differences(questions.iter().map(|(series, span)| (series.key(), *span)).collect())
            .await
    }

    pub(crate) async fn differences(
        &self,
        questions: Vec<(String, Span)>,
    ) -> Result<Vec<Tally>, Failure> {
        let points = questions.into_iter().flat_map(|(series, span)| {
            [(series.clone(), span.start.as_second()), (series, span.end.as_second())]
        });
        let totals = self.backend.totals(points.collect()).await?;
        Ok(totals.chunks_exact(2).map(|pair| pair[1] - pair[0]).collect())
    }

    /// One series for each model that the user, or anybody, has ever called.
    pub async fn series_by_model(&self, user: Option<&UserId>) -> Result<Vec<Series>, Failure> {
        let prefix = Series { user: user.cloned(), model: Some(String::new()) }.key();
        let models = self.values(Table::Models, &prefix).await?;
        Ok(models.into_iter().map(|model| Series { user: user.cloned(), model }).collect())
    }

    /// Enters calls that were never reserved, oldest first, such as those of a backup.
    pub async fn record(&self, rows: &[LedgerRow]) -> Result<(), Failure> {
        self.write(rows.iter().flat_map(LedgerRow::entry).collect()).await
    }
}

impl LedgerRow {
    pub(crate) fn entry(&self) -> Vec<Write> {
        let (second, tally) = (self.at.as_second(), Tally::from(self.usage));
        let owner = self.user.to_string();
        let mut writes = vec![Write::Append { log: Log::Ledger, owner, value: encode(self) }];
        for user in [None, Some(self.user.clone())] {
            let whole = Series { user, model: None };
            let split = Series { model: Some(self.model.clone()), ..whole.clone() }.key();
            writes.push(put(Table::Models, &split, &self.model));
            writes.extend([whole.key(), split].map(|series| Write::Add { series, second, tally }));
        }
        writes.extend(item_writes(self));
        writes
    }
}
