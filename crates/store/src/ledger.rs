//! One row for each call, and running totals beside them.
//!
//! The usage of any span is the difference of two totals. So a limit or a report costs the same
//! however long the ledger is, and a new period, time zone or cache weight needs no recount.

use jiff::Timestamp;
use remote_llm_protocol::http::Page;
use remote_llm_protocol::{Failure, SessionId, Usage};
use serde::{Deserialize, Serialize};

use crate::backend::{Log, LogQuery, Table, Write};
use crate::documents::{encode, put};
use crate::{GroupId, Price, Settings, Span, Store, Tally, UserId};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct LedgerRow {
    /// When the call ended.
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    pub session: SessionId,
    #[serde(flatten)]
    pub charged_to: Attribution,
    /// With the cost at the prices of that time.
    pub usage: Usage,
    /// How many of the searches the cost leaves out, for want of a price.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub unpriced_searches: u64,
}

/// Whose totals a call adds to.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Attribution {
    pub user: UserId,
    /// The provider's name for it, as the prices have it.
    pub model: String,
    /// The user's groups at the time.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<GroupId>,
    /// The name of the project's folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scope {
    Account,
    User(UserId),
    Group(GroupId),
    Project(String),
}

/// The calls in one scope, to one model or to all. Only the account's and users' are kept by model.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Series {
    pub scope: Scope,
    pub model: Option<String>,
}

impl Series {
    pub const ACCOUNT: Self = Self::whole(Scope::Account);

    pub const fn whole(scope: Scope) -> Self {
        Self { scope, model: None }
    }

    pub fn of(user: &UserId) -> Self {
        Self::whole(Scope::User(user.clone()))
    }

    pub(crate) fn key(&self) -> String {
        let scope = self.scope.key();
        self.model.as_ref().map(|model| format!("{scope}:{model}")).unwrap_or(scope)
    }
}

impl Scope {
    pub(crate) fn key(&self) -> String {
        match self {
            Self::Account => "*".to_owned(),
            Self::User(id) => id.to_string(),
            Self::Group(id) => format!("group-{id}"),
            Self::Project(name) => format!("project-{name}"),
        }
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
        let points = questions.iter().flat_map(|(series, span)| {
            [span.start, span.end].map(|time| (series.key(), time.as_second()))
        });
        let totals = self.backend.totals(points.collect()).await?;
        Ok(totals.chunks_exact(2).map(|pair| pair[1] - pair[0]).collect())
    }

    /// One series for each model that was ever called in the scope.
    pub async fn series_by_model(&self, scope: &Scope) -> Result<Vec<Series>, Failure> {
        let models = self.values(Table::Models, &format!("{}:", scope.key())).await?;
        Ok(models.into_iter().map(|model| Series { scope: scope.clone(), model }).collect())
    }

    /// Of each project in which a model was ever called.
    pub async fn project_names(&self) -> Result<Vec<String>, Failure> {
        self.values(Table::ProjectNames, "").await
    }

    /// Enters calls that were never reserved, oldest first, at today's prices.
    pub async fn record(&self, rows: Vec<LedgerRow>) -> Result<(), Failure> {
        let settings = self.settings().await?;
        self.write(rows.into_iter().flat_map(|row| row.priced_by(&settings).entry()).collect())
            .await
    }
}

impl LedgerRow {
    pub fn new(at: Timestamp, session: SessionId, charged_to: Attribution, usage: Usage) -> Self {
        Self { at, session, charged_to, usage, unpriced_searches: 0 }
    }

    pub(crate) fn priced_by(self, settings: &Settings) -> Self {
        let price = settings.price_of(&self.charged_to.model).map(|(price, _)| price);
        self.priced(price)
    }

    pub(crate) fn priced(mut self, price: Option<Price>) -> Self {
        self.usage.cost = price.map(|price| price.of(&self.usage));
        let are_searches_priced = price.is_some_and(|price| price.search.is_some());
        self.unpriced_searches = if are_searches_priced { 0 } else { self.usage.searches };
        self
    }

    pub(crate) fn tally(&self) -> Tally {
        Tally::of_call(self.usage, self.unpriced_searches)
    }

    pub(crate) fn entry(&self) -> Vec<Write> {
        let owner = self.charged_to.user.to_string();
        let mut writes = self.charged_to.additions(self.at, self.tally());
        writes.push(Write::Append { log: Log::Ledger, owner, value: encode(self) });
        writes
    }
}

impl Attribution {
    pub fn new(user: UserId, model: String) -> Self {
        Self { user, model, groups: Vec::new(), project: None }
    }

    /// The scopes that can have a budget.
    pub(crate) fn payers(&self) -> impl Iterator<Item = Scope> {
        let groups = self.groups.iter().cloned().map(Scope::Group);
        [Scope::Account, Scope::User(self.user.clone())].into_iter().chain(groups)
    }

    pub(crate) fn series(&self) -> impl Iterator<Item = String> {
        let whole = self.payers().chain(self.project.clone().map(Scope::Project));
        whole.map(|scope| scope.key()).chain(self.series_by_model())
    }

    pub(crate) fn additions(&self, at: Timestamp, tally: Tally) -> Vec<Write> {
        let models = self.series_by_model().map(|key| put(Table::Models, key, &self.model));
        let project = self.project.iter().map(|name| put(Table::ProjectNames, name, name));
        let totals =
            self.series().map(|series| Write::Add { series, second: at.as_second(), tally });
        models.into_iter().chain(project).chain(totals).collect()
    }

    fn series_by_model(&self) -> [String; 2] {
        [Scope::Account, Scope::User(self.user.clone())]
            .map(|scope| Series { scope, model: Some(self.model.clone()) }.key())
    }
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}
