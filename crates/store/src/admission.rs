//! Whether a model call may start, and what it is charged when it ends.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use remote_llm_protocol::http::Me;
use remote_llm_protocol::{Failure, FailureKind, Model, SessionId, Usage};
use serde::{Deserialize, Serialize};

use crate::backend::{Budget, CommitResult, Guard, Step, Table, Write};
use crate::documents::{delete, put};
use crate::{CallId, LedgerRow, MAX_TOKEN_LIMIT, Series, Settings, Span, Store, User, UserId};

const MAX_MODEL_LENGTH: usize = 160;
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    pub id: CallId,
    pub user: UserId,
    pub node: String,
    pub session: SessionId,
    /// The provider's name for it, as the ledger and the prices have it.
    pub model: String,
    /// The most that the call can cost.
    pub bound: u64,
    /// What it is charged if its node dies.
    pub estimate: Usage,
}

#[derive(Clone, Debug)]
pub enum Admission {
    /// The call must be settled. The pin and settings are those in force at this moment.
    Granted { pinned_model: Option<Model>, settings: Arc<Settings> },
    /// Calls in flight have reserved what is left. Ask again.
    Wait,
    /// `account` says that the limit is the whole account's, not the user's own.
    Spent { reset_at: Timestamp, account: bool },
}

/// Where a user or the account stands in the present period.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Standing {
    pub period: Span,
    /// With any top-up.
    pub limit: Option<u64>,
    /// With cache reads at their weight.
    pub used: u64,
}

impl Standing {
    pub fn left(&self) -> Option<u64> {
        self.limit.map(|limit| limit.saturating_sub(self.used))
    }

    /// How much of the limit is used: 1 or more once it is spent, and 0 without a limit.
    pub fn share(&self) -> f64 {
        self.limit
            .map_or(0.0, |limit| self.used.max(u64::from(limit == 0)) as f64 / limit.max(1) as f64)
    }

    /// At 80% or more.
    pub fn is_near_limit(&self) -> bool {
        self.limit.is_some_and(|limit| self.used.saturating_mul(5) >= limit * 4)
    }

    pub fn is_tighter_than(&self, other: &Self) -> bool {
        self.left().is_some_and(|left| other.left().is_none_or(|other| left < other))
    }

    pub fn is_spent(&self) -> bool {
        self.left() == Some(0)
    }
}

impl Store {
    /// Admits the call while, in the user's budget and in the account's, what is spent plus what
    /// other calls have reserved is under the limit. Asking again for a granted call grants it.
    pub async fn reserve(&self, call: &Call) -> Result<Admission, Failure> {
        let mut snapshot = self.last_snapshot().await?;
        loop {
            let user = self.user_in(&snapshot, &call.user).await?.filter(|user| !user.disabled);
            let settings = snapshot.settings.clone();
            if let Some(user) = &user {
                let now = self.now();
                let mut limited =
                    vec![account_budget(&settings, now), user_budget(user, &settings, now)];
                limited.retain(|(_, standing)| standing.limit.is_some());
                let step = Step {
                    guards: vec![snapshot.revision.clone(), call.in_flight(false)],
                    budgets: limited.iter().filter_map(|own| to_budget(own, &settings)).collect(),
                    writes: call.reservation(),
                };
                // A step that timed out may have been applied, and nobody else would release it.
                let outcome = self.backend.commit(step).await;
                match outcome.inspect_err(|_| self.keep_trying(call.settlement(None, now)))? {
                    CommitResult::Applied => return Ok(granted(user, settings)),
                    CommitResult::NoRoom(spent) => return Ok(refusal(with_spent(limited, spent))),
                    CommitResult::GuardFailed => {}
                }
            }
            let current = self.current_snapshot().await?;
            if current.revision.expected == snapshot.revision.expected {
                return user.map(|user| granted(&user, settings)).ok_or_else(|| {
                    Failure::new(FailureKind::Unauthorized, "this user is disabled or deleted")
                });
            }
            snapshot = current;
        }
    }

    /// Releases the call's reservation and charges `usage` to `call.model`; `None` costs nothing.
    /// Nothing else in `call` may have changed. Only its first settlement counts, and after an
    /// error the store keeps trying.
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

    /// The account's standing, and that of each of `users`.
    pub async fn standings(
        &self,
        users: &[User],
        settings: &Settings,
    ) -> Result<(Standing, Vec<Standing>), Failure> {
        let now = self.now();
        let mut budgets = vec![account_budget(settings, now)];
        budgets.extend(users.iter().map(|user| user_budget(user, settings, now)));
        let questions: Vec<_> =
            budgets.iter().map(|(series, standing)| (series.clone(), standing.period)).collect();
        let tallies = self.usage(&questions).await?;
        let spent = tallies.iter().map(|tally| tally.counted(settings.cache_read_weight));
        let mut standings: Vec<_> = with_spent(budgets, spent).map(|(_, own)| own).collect();
        Ok((standings.remove(0), standings))
    }

    /// If the account has less left than the user, the limit is what the user can still reach.
    pub async fn me(&self, id: &UserId) -> Result<Me, Failure> {
        let snapshot = self.current_snapshot().await?;
        let user = self.user_in(&snapshot, id).await?.ok_or_else(UserId::unknown)?;
        let (account, own) =
            self.standings(std::slice::from_ref(&*user), &snapshot.settings).await?;
        let own = own[0];
        let tighter = account.left().filter(|_| account.is_tighter_than(&own));
        let limit = tighter.map(|left| own.used + left).or(own.limit);
        Ok(Me {
            name: user.name.clone(),
            pinned_model: user.allowance.pinned_model.clone(),
            token_limit: limit,
            tokens_used: own.used,
            near_limit: Standing { limit, ..own }.is_near_limit(),
            reset_at: if tighter.is_some() { account.period.end } else { own.period.end },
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
    fn holds(&self) -> [String; 2] {
        [Series::ACCOUNT, Series::of(&self.user)]
            .map(|series| format!("{}/{}", series.key(), self.id))
    }

    fn held(&self) -> u64 {
        self.bound.min(MAX_TOKEN_LIMIT)
    }

    fn in_flight(&self, expected: bool) -> Guard {
        let [key, _] = self.holds();
        Guard { table: Table::Holds, key, expected: expected.then(|| self.held().to_string()) }
    }

    /// Every call holds, limited or not, so that a limit which is set meanwhile counts it.
    fn reservation(&self) -> Vec<Write> {
        let holds = self.holds().map(|key| put(Table::Holds, key, &self.held()));
        holds.into_iter().chain([put(Table::Calls, &self.id, self)]).collect()
    }

    fn settlement(&self, usage: Option<Usage>, at: Timestamp) -> Step {
        let mut writes = Vec::from(self.holds().map(|key| delete(Table::Holds, key)));
        writes.push(delete(Table::Calls, &self.id));
        if let Some(usage) = usage {
            let model = self.model.chars().take(MAX_MODEL_LENGTH).collect();
            let (user, session) = (self.user.clone(), self.session.clone());
            writes.extend(LedgerRow { at, user, session, model, usage }.entry());
        }
        Step { guards: vec![self.in_flight(true)], budgets: Vec::new(), writes }
    }
}

fn account_budget(settings: &Settings, now: Timestamp) -> (Series, Standing) {
    let period = settings.account_period.around(now, &settings.time_zone);
    (Series::ACCOUNT, Standing { period, limit: settings.account_limit, used: 0 })
}

fn user_budget(user: &User, settings: &Settings, now: Timestamp) -> (Series, Standing) {
    let period = user.allowance.reset_every.around(now, &settings.time_zone);
    let limit = user.allowance.token_limit.map(|limit| limit + user.top_up_in(period));
    (Series::of(&user.id), Standing { period, limit, used: 0 })
}

fn to_budget((series, standing): &(Series, Standing), settings: &Settings) -> Option<Budget> {
    Some(Budget {
        limit: standing.limit?,
        series: series.key(),
        since: standing.period.start.as_second(),
        cache_read_weight: settings.cache_read_weight,
    })
}

fn with_spent(
    budgets: Vec<(Series, Standing)>,
    spent: impl IntoIterator<Item = u64>,
) -> impl Iterator<Item = (Series, Standing)> {
    budgets.into_iter().zip(spent).map(|((series, own), used)| (series, Standing { used, ..own }))
}

fn granted(user: &User, settings: Arc<Settings>) -> Admission {
    Admission::Granted { pinned_model: user.allowance.pinned_model.clone(), settings }
}

/// With both limits spent, calls start again at the later reset.
fn refusal(budgets: impl Iterator<Item = (Series, Standing)>) -> Admission {
    let spent = budgets.filter(|(_, standing)| standing.is_spent());
    spent.max_by_key(|(_, standing)| standing.period.end).map_or(
        Admission::Wait,
        |(series, own)| Admission::Spent {
            reset_at: own.period.end,
            account: series.user.is_none(),
        },
    )
}
