use std::cmp::Reverse;
use std::num::NonZeroU32;

use jiff::Timestamp;
use remote_llm_protocol::{Dollars, Failure};
use remote_llm_store::{Budget, NodeStatus, Period, Scope, Series, Span, Tally, UserId};
use remote_llm_web::usage::Report;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::groups::GroupInfo;
use super::user_list::{UserInfo, UserOrder, UserQuery};
use crate::Admin;

/// A chart names this many users or models, and sums the rest.
pub const NAMED_LINES: usize = 5;

#[derive(Clone, Copy, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct OverviewQuery {
    #[serde(default)]
    #[param(inline)]
    pub range: Range,
    /// What picks the users and models that get a line of their own.
    #[serde(default)]
    #[param(inline)]
    pub by: Measure,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum Measure {
    #[default]
    Tokens,
    Cost,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, ToSchema)]
pub enum Range {
    #[serde(rename = "24h")]
    Day,
    #[serde(rename = "7d")]
    Week,
    #[default]
    #[serde(rename = "30d")]
    Month,
    #[serde(rename = "90d")]
    Quarter,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    pub usage: Report,
    pub users: usize,
    /// How many called a model in the range.
    pub active_users: usize,
    /// When each hour or day of the range starts.
    #[schema(value_type = Vec<String>)]
    pub steps: Vec<Timestamp>,
    pub by_user: Vec<Line>,
    pub by_model: Vec<Line>,
    /// Enabled users at 80% of their limit or more, the fullest first.
    pub near_limit: Vec<UserInfo>,
    /// The same for groups.
    pub groups_near_limit: Vec<GroupInfo>,
    /// The gateways that have reported in the last minute.
    pub nodes: Vec<NodeStatus>,
    #[serde(skip)]
    pub account: Budget,
}

/// The usage of one user or model at each step. A line without a name is all of the others.
#[derive(Clone, Serialize, ToSchema)]
pub struct Line {
    pub name: Option<String>,
    pub user: Option<UserId>,
    pub tokens: Vec<u64>,
    pub cost: Vec<Dollars>,
}

impl Admin {
    pub async fn overview(&self, query: OverviewQuery) -> Result<Overview, Failure> {
        let settings = self.store.settings().await?;
        let (period, count) = query.range.steps();
        let mut steps: Vec<_> =
            period.back_from(self.store.now(), &settings.time_zone).take(count).collect();
        steps.reverse();
        let span = Span { start: steps[0].start, end: steps[steps.len() - 1].end };

        let fullest_first = UserQuery { sort: UserOrder::Share, ..UserQuery::default() };
        // One is read from the store while another is parsed.
        let (usage, mut active_users, mut groups_near_limit, mut users) = tokio::try_join!(
            self.report(&Scope::Account, span),
            self.active_users(span),
            self.groups(),
            self.users(&fullest_first),
        )?;
        let mut models = Vec::from_iter(&usage.models);
        if query.by == Measure::Cost {
            active_users.sort_by_key(|user| Reverse(user.tally.cost));
            models.sort_by_key(|model| Reverse(model.figures.cost));
        }
        let by_user = active_users.iter().map(|user| (user.name.clone(), Series::of(&user.id)));
        let by_model = models.iter().map(|usage| {
            (usage.model.clone(), Series { model: Some(usage.model.clone()), ..Series::ACCOUNT })
        });

        let mut account = Budget::of_account(&settings, self.store.now());
        self.store.measure([&mut account], &settings).await?;
        groups_near_limit.retain(|group| group.budget.fuller().is_near_limit());
        let user_count = users.len();
        users.retain(|user| !user.disabled && user.budgets.own.fuller().is_near_limit());

        Ok(Overview {
            by_user: self.lines(by_user.take(NAMED_LINES).collect(), &steps).await?,
            by_model: self.lines(by_model.take(NAMED_LINES).collect(), &steps).await?,
            near_limit: users,
            groups_near_limit,
            nodes: self.live_nodes().await?,
            steps: steps.iter().map(|step| step.start).collect(),
            users: user_count,
            active_users: active_users.len(),
            usage,
            account,
        })
    }

    pub async fn live_nodes(&self) -> Result<Vec<NodeStatus>, Failure> {
        let mut nodes = self.store.nodes().await?;
        nodes.retain(|node| node.is_alive(self.store.now()));
        Ok(nodes)
    }

    async fn lines(
        &self,
        named: Vec<(String, Series)>,
        steps: &[Span],
    ) -> Result<Vec<Line>, Failure> {
        let all =
            [const { &Series::ACCOUNT }].into_iter().chain(named.iter().map(|(_, series)| series));
        let questions = all.flat_map(|series| steps.iter().map(|step| (series.clone(), *step)));
        let tallies = self.store.usage(&questions.collect::<Vec<_>>()).await?;
        let mut rows = tallies.chunks(steps.len());
        let mut rest = rows.next().unwrap_or_default().to_vec();
        let mut lines = Vec::new();
        for ((name, series), row) in named.into_iter().zip(rows) {
            rest.iter_mut().zip(row).for_each(|(rest, own)| *rest = *rest - *own);
            let user = if let Scope::User(id) = series.scope { Some(id) } else { None };
            lines.push(Line::new(Some(name), user, row));
        }
        if rest.iter().any(|tally| tally.total() > 0) {
            lines.push(Line::new(None, None, &rest));
        }
        Ok(lines)
    }
}

impl Line {
    pub fn new(name: Option<String>, user: Option<UserId>, steps: &[Tally]) -> Self {
        let (tokens, cost) = steps.iter().map(|tally| (tally.total(), tally.cost)).unzip();
        Self { name, user, tokens, cost }
    }

    /// In tokens or nanodollars.
    pub fn amounts(&self, measure: Measure) -> Vec<u64> {
        match measure {
            Measure::Tokens => self.tokens.clone(),
            Measure::Cost => self.cost.iter().map(|cost| cost.nanos()).collect(),
        }
    }
}

impl Range {
    fn steps(self) -> (Period, usize) {
        match self {
            Self::Day => (Period::Seconds(const { NonZeroU32::new(3600).unwrap() }), 24),
            Self::Week => (Period::Day, 7),
            Self::Month => (Period::Day, 30),
            Self::Quarter => (Period::Day, 90),
        }
    }
}
