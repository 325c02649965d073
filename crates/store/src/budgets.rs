//! Where the account, a group or a user stands against its limits.

use jiff::Timestamp;
use remote_llm_protocol::http::Me;
use remote_llm_protocol::{Dollars, Failure, figures};

use crate::backend::Ceiling;
use crate::{Group, Scope, Series, Settings, Span, Store, Terms, UserId};

/// Small enough to be exact in a JSON or Lua number.
pub const MAX_TOKEN_LIMIT: u64 = 1_000_000_000_000_000;
/// The same holds for its billionths.
pub const MAX_COST_LIMIT: Dollars = Dollars::whole(5_000_000);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Budget {
    pub scope: Scope,
    /// Of the user or the group.
    pub name: String,
    pub period: Span,
    /// With cache reads at their weight.
    pub tokens: Gauge,
    /// In billionths of a dollar.
    pub cost: Gauge,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Gauge {
    pub unit: Unit,
    /// With any top-up.
    pub limit: Option<u64>,
    pub used: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Unit {
    #[default]
    Tokens,
    Nanodollars,
}

/// The budgets that one user's calls count against.
#[derive(Clone, Debug)]
pub struct Budgets {
    pub own: Budget,
    /// The account's, then those of the user's groups.
    pub shared: Vec<Budget>,
}

impl Store {
    /// Fills in what each has used.
    pub async fn measure<'a>(
        &self,
        budgets: impl IntoIterator<Item = &'a mut Budget>,
        settings: &Settings,
    ) -> Result<(), Failure> {
        let budgets = Vec::from_iter(budgets);
        let question = |budget: &&mut Budget| (Series::whole(budget.scope.clone()), budget.period);
        let tallies = self.usage(&Vec::from_iter(budgets.iter().map(question))).await?;
        for (budget, tally) in budgets.into_iter().zip(tallies) {
            budget.tokens.used = tally.counted(settings.cache_read_weight);
            budget.cost.used = tally.cost.nanos();
        }
        Ok(())
    }

    pub async fn budgets(&self, terms: &Terms, settings: &Settings) -> Result<Budgets, Failure> {
        let Budgets { mut own, mut shared } = Budgets::of(terms, settings, self.now());
        self.measure(Vec::from_iter(shared.iter_mut().chain([&mut own])), settings).await?;
        Ok(Budgets { own, shared })
    }

    /// If a shared budget has less left than the user, a limit is what the user can still reach.
    pub async fn me(&self, id: &UserId) -> Result<Me, Failure> {
        let snapshot = self.current_snapshot().await?;
        let terms = self.terms_in(&snapshot, id).await?.ok_or_else(UserId::unknown)?;
        let budgets = self.budgets(&terms, &snapshot.settings).await?;
        let (tokens, cost) = (budgets.reach(|it| it.tokens), budgets.reach(|it| it.cost));
        let tighter = if cost.0.is_fuller_than(&tokens.0) { cost } else { tokens };
        Ok(Me {
            name: terms.user.name.clone(),
            groups: terms.groups.iter().map(|group| group.name.clone()).collect(),
            pinned_model: terms.allowance.pinned_model.clone(),
            token_limit: tokens.0.limit,
            tokens_used: tokens.0.used,
            cost_limit: cost.0.limit.map(Dollars::from_nanos),
            cost_used: Dollars::from_nanos(cost.0.used),
            near_limit: budgets.nearest().is_some(),
            reset_at: tighter.1,
            records_commands: snapshot.settings.record_commands,
        })
    }
}

impl Budgets {
    /// With nothing used yet.
    pub(crate) fn of(terms: &Terms, settings: &Settings, now: Timestamp) -> Self {
        let groups = terms.groups.iter().map(|group| Budget::of_group(group, settings, now));
        Self {
            own: Budget::of_user(terms, settings, now),
            shared: [Budget::of_account(settings, now)].into_iter().chain(groups).collect(),
        }
    }

    /// The user's own comes last.
    pub fn iter(&self) -> impl Iterator<Item = &Budget> {
        self.shared.iter().chain([&self.own])
    }

    /// Of those that are spent, the one that resets last, since calls start again only then.
    pub fn stopping(&self) -> Option<&Budget> {
        self.iter().filter(|budget| budget.is_spent()).max_by_key(|budget| budget.period.end)
    }

    /// The fullest of those at 80% or more.
    pub fn nearest(&self) -> Option<&Budget> {
        let near = self.iter().filter(|budget| budget.fuller().is_near_limit());
        near.max_by(|one, other| one.fuller().share().total_cmp(&other.fuller().share()))
    }

    /// A shared budget that has stopped the user, or will before their own does.
    pub fn binding(&self) -> Option<&Budget> {
        let tightest = [self.tightest(|it| it.cost), self.tightest(|it| it.tokens)];
        let shared = |budget: &&Budget| budget.scope != self.own.scope;
        self.stopping().or_else(|| tightest.into_iter().find(shared)).filter(shared)
    }

    fn tightest(&self, gauge: fn(&Budget) -> Gauge) -> &Budget {
        let left = |budget: &&Budget| gauge(budget).left().unwrap_or(u64::MAX);
        [&self.own].into_iter().chain(&self.shared).min_by_key(left).unwrap_or(&self.own)
    }

    /// The user's own use under the limit that they can reach, and when that resets.
    fn reach(&self, gauge: fn(&Budget) -> Gauge) -> (Gauge, Timestamp) {
        let (own, tightest) = (gauge(&self.own), self.tightest(gauge));
        let shared = gauge(tightest).left().filter(|_| tightest.scope != self.own.scope);
        (
            Gauge { limit: shared.map(|left| own.used + left).or(own.limit), ..own },
            tightest.period.end,
        )
    }
}

impl Budget {
    pub fn of_account(settings: &Settings, now: Timestamp) -> Self {
        let period = settings.account_period.around(now, &settings.time_zone);
        Self::new(Scope::Account, "", period, settings.account_limit, settings.account_cost_limit)
    }

    pub fn of_group(group: &Group, settings: &Settings, now: Timestamp) -> Self {
        let period = group.reset_every.around(now, &settings.time_zone);
        let scope = Scope::Group(group.id.clone());
        Self::new(scope, &group.name, period, group.token_limit, group.cost_limit)
    }

    pub fn of_user(terms: &Terms, settings: &Settings, now: Timestamp) -> Self {
        let Terms { user, allowance, .. } = terms;
        let period = allowance.reset_every.around(now, &settings.time_zone);
        let top_up = user.top_up_in(period);
        let tokens = allowance.token_limit.map(|limit| limit + top_up.tokens);
        let cost = allowance.cost_limit.map(|limit| limit + top_up.cost);
        Self::new(Scope::User(user.id.clone()), &user.name, period, tokens, cost)
    }

    pub fn is_spent(&self) -> bool {
        self.fuller().is_spent()
    }

    /// The gauge that is nearer its limit. With no limit, the tokens.
    pub fn fuller(&self) -> Gauge {
        if self.cost.is_fuller_than(&self.tokens) { self.cost } else { self.tokens }
    }

    /// Its fuller limit as a user is told of it, such as `the team's token limit`.
    pub fn title(&self) -> String {
        let limit = match self.fuller() {
            Gauge { unit: Unit::Nanodollars, limit: Some(limit), .. } => {
                format!("budget of {}", Dollars::from_nanos(limit))
            }
            _ => "token limit".to_owned(),
        };
        match self.scope {
            Scope::User(_) => format!("your {limit}"),
            Scope::Group(_) => format!("the {limit} of your group {}", self.name),
            _ => format!("the team's {limit}"),
        }
    }

    pub(crate) fn ceiling(&self, settings: &Settings) -> Option<Ceiling> {
        self.tokens.limit.or(self.cost.limit).map(|_| Ceiling {
            series: self.scope.key(),
            since: self.period.start.as_second(),
            cache_read_weight: settings.cache_read_weight,
            tokens: self.tokens.limit,
            nanodollars: self.cost.limit,
        })
    }

    fn new(
        scope: Scope,
        name: &str,
        period: Span,
        tokens: Option<u64>,
        cost: Option<Dollars>,
    ) -> Self {
        let tokens = Gauge { unit: Unit::Tokens, limit: tokens, used: 0 };
        let cost = Gauge { unit: Unit::Nanodollars, limit: cost.map(Dollars::nanos), used: 0 };
        Self { scope, name: name.to_owned(), period, tokens, cost }
    }
}

impl Gauge {
    pub fn left(&self) -> Option<u64> {
        self.limit.map(|limit| limit.saturating_sub(self.used))
    }

    /// How much of the limit is used: 1 or more once it is spent, and 0 without a limit.
    pub fn share(&self) -> f64 {
        self.limit
            .map_or(0.0, |limit| self.used.max(u64::from(limit == 0)) as f64 / limit.max(1) as f64)
    }

    /// Rounded down, so that 100 means spent.
    pub fn percent(&self) -> u64 {
        self.limit.map_or(0, |limit| figures::percent(self.used, limit))
    }

    /// At 80% or more.
    pub fn is_near_limit(&self) -> bool {
        self.percent() >= 80
    }

    pub fn is_spent(&self) -> bool {
        self.left() == Some(0)
    }

    fn is_fuller_than(&self, other: &Self) -> bool {
        self.limit.is_some() && (other.limit.is_none() || self.share() > other.share())
    }
}

pub(crate) fn check_limits(tokens: Option<u64>, cost: Option<Dollars>) -> Result<(), Failure> {
    if tokens > Some(MAX_TOKEN_LIMIT) {
        return Err(Failure::invalid(format!("a limit must be at most {MAX_TOKEN_LIMIT} tokens")));
    }
    if cost > Some(MAX_COST_LIMIT) {
        return Err(Failure::invalid(format!("a budget must be at most {MAX_COST_LIMIT}")));
    }
    Ok(())
}
