//! Whether a model call may start, and what it is charged when it ends.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use remote_llm_protocol::{Dollars, Failure, FailureKind, SessionId, Usage};
use serde::{Deserialize, Serialize};

use crate::backend::{CommitResult, Guard, Step, Table, Write};
use crate::documents::{delete, encode, put};
use crate::snapshot::Snapshot;
use crate::{
    AllowedModels, Attribution, Budget, Budgets, CallId, LedgerRow, MAX_COST_LIMIT,
    MAX_TOKEN_LIMIT, Price, Scope, Settings, Store, Terms,
};

const MAX_MODEL_LENGTH: usize = 160;
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    pub id: CallId,
    pub node: String,
    pub session: SessionId,
    /// Reserving fills in the model and the groups.
    #[serde(flatten)]
    pub charged_to: Attribution,
    /// The most tokens that the call can take.
    pub bound: u64,
    /// How many of those can be output.
    #[serde(default)]
    pub most_output: u64,
    /// What it is charged if its node dies.
    pub estimate: Usage,
    /// Reserving fills in the price of that moment.
    #[serde(default)]
    pub price: Option<Price>,
}

#[derive(Clone, Debug)]
pub enum Admission {
    /// The call must be settled. The settings are those in force at this moment.
    Granted(Arc<Settings>),
    /// Calls in flight have reserved what is left. Ask again.
    Wait,
    Spent(Budget),
    /// The call may not be made with this model.
    Forbidden(Failure),
}

impl Store {
    /// Admits the call while, in each budget that applies, what is spent plus what other calls have
    /// reserved is under the limit. Asking again for a granted call grants it. `choose` gives the
    /// call's model from those that the user may have.
    pub async fn reserve(
        &self,
        call: &mut Call,
        choose: impl Fn(&AllowedModels) -> Result<String, Failure>,
    ) -> Result<Admission, Failure> {
        let mut snapshot = self.last_snapshot().await?;
        loop {
            let verdict = match self.terms_in(&snapshot, &call.charged_to.user).await? {
                Some(terms) if !terms.user.disabled => match choose(&terms.models) {
                    Ok(model) => self.try_to_reserve(call, &model, &terms, &snapshot).await?,
                    Err(failure) => Some(Admission::Forbidden(failure)),
                },
                _ => Some(Admission::Forbidden(Failure::new(
                    FailureKind::Unauthorized,
                    "this user is disabled or deleted",
                ))),
            };
            // A step has checked the revision, but a call is forbidden without one.
            if let Some(verdict) =
                verdict.clone().filter(|it| !matches!(it, Admission::Forbidden(_)))
            {
                return Ok(verdict);
            }
            if let Some(granted) = self.get(Table::Calls, call.id.as_str()).await? {
                *call = granted;
                return Ok(Admission::Granted(snapshot.settings.clone()));
            }
            let current = self.current_snapshot().await?;
            if current.revision.expected == snapshot.revision.expected {
                return Ok(verdict.unwrap_or(Admission::Wait));
            }
            snapshot = current;
        }
    }

    /// Releases the call's reservation and charges `usage`; `None` costs nothing. Only its first
    /// settlement counts, and after an error the store keeps trying.
    pub async fn settle(&self, call: &Call, usage: Option<Usage>) -> Result<(), Failure> {
        let step = call.settlement(usage, self.now());
        self.backend.commit(step.clone()).await.map(drop).inspect_err(|_| self.keep_trying(step))
    }

    /// Charges each call that `node` left in flight its estimate, and counts them.
    pub async fn settle_abandoned(&self, node: &str) -> Result<usize, Failure> {
        let mut calls: Vec<Call> = self.values(Table::Calls, "").await?;
        calls.retain(|call| call.node == node);
        for call in &calls {
            self.settle(call, Some(Usage { estimated: true, ..call.estimate })).await?;
        }
        Ok(calls.len())
    }

    /// Nothing, if the snapshot is out of date or the call is in flight already.
    async fn try_to_reserve(
        &self,
        call: &mut Call,
        model: &str,
        terms: &Terms,
        snapshot: &Snapshot,
    ) -> Result<Option<Admission>, Failure> {
        let (settings, now) = (&snapshot.settings, self.now());
        let budgets = Budgets::of(terms, settings, now);
        if let Err(failure) = call.fill_in(model, terms, &budgets, settings) {
            return Ok(Some(Admission::Forbidden(failure)));
        }
        let step = Step {
            guards: vec![snapshot.revision.clone(), call.in_flight(false)],
            ceilings: budgets.iter().filter_map(|budget| budget.ceiling(settings)).collect(),
            writes: call.reservation(),
        };
        // A step that timed out may have been applied, and nobody else would release it.
        let outcome = self.backend.commit(step).await;
        Ok(match outcome.inspect_err(|_| self.keep_trying(call.settlement(None, now)))? {
            CommitResult::Applied => Some(Admission::Granted(settings.clone())),
            CommitResult::NoRoom => {
                let spent = self.budgets(terms, settings).await?.stopping().cloned();
                Some(spent.map_or(Admission::Wait, Admission::Spent))
            }
            CommitResult::GuardFailed => None,
        })
    }

    /// If this process ends first, the call is still in flight and is settled as abandoned.
    fn keep_trying(&self, step: Step) {
        let (backend, retrying) = (self.backend.clone(), self.retrying.clone());
        tokio::spawn(async move {
            let _turn = retrying.lock().await;
            while backend.commit(step.clone()).await.is_err() {
                tokio::time::sleep(RETRY_INTERVAL).await;
            }
        });
    }
}

impl Call {
    /// With what it costs.
    pub fn charge(&self, usage: Usage) -> Usage {
        Usage { cost: self.price.map(|price| price.of(&usage)), ..usage }
    }

    /// Every call holds, limited or not, so that a limit which is set meanwhile counts it.
    pub(crate) fn reservation(&self) -> Vec<Write> {
        let holds =
            self.charged_to.payers().map(|it| put(Table::Holds, self.hold(&it), &self.held()));
        holds.chain([put(Table::Calls, &self.id, self)]).collect()
    }

    fn fill_in(
        &mut self,
        model: &str,
        terms: &Terms,
        budgets: &Budgets,
        settings: &Settings,
    ) -> Result<(), Failure> {
        self.charged_to.model = model.chars().take(MAX_MODEL_LENGTH).collect();
        self.charged_to.groups = terms.groups.iter().map(|group| group.id.clone()).collect();
        self.price = settings.price_of(model).map(|(price, _)| price);
        if self.price.is_none() && budgets.iter().any(|budget| budget.cost.limit.is_some()) {
            let message = format!("{model} has no price, and your budget is in dollars");
            return Err(Failure::invalid(message)
                .hint("choose another model, or ask your admin to set its price"));
        }
        Ok(())
    }

    fn hold(&self, scope: &Scope) -> String {
        format!("{}/{}", scope.key(), self.id)
    }

    /// Tokens, and billionths of a dollar.
    fn held(&self) -> [u64; 2] {
        let input = self.bound.saturating_sub(self.most_output);
        let cost = self.price.map_or(Dollars::ZERO, |price| price.at_most(input, self.most_output));
        [self.bound.min(MAX_TOKEN_LIMIT), cost.min(MAX_COST_LIMIT).nanos()]
    }

    fn in_flight(&self, expected: bool) -> Guard {
        let expected = expected.then(|| encode(&self.held()));
        Guard { table: Table::Holds, key: self.hold(&Scope::Account), expected }
    }

    fn settlement(&self, usage: Option<Usage>, at: Timestamp) -> Step {
        let holds = self.charged_to.payers().map(|scope| delete(Table::Holds, self.hold(&scope)));
        let mut writes = Vec::from_iter(holds.chain([delete(Table::Calls, &self.id)]));
        if let Some(usage) = usage {
            let row = LedgerRow::new(at, self.session.clone(), self.charged_to.clone(), usage);
            writes.extend(row.priced(self.price).entry());
        }
        Step { guards: vec![self.in_flight(true)], ceilings: Vec::new(), writes }
    }
}
