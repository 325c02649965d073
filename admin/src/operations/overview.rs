use std::num::NonZeroU32;

use jiff::Timestamp;
use remote_llm_protocol::Failure;
use remote_llm_store::{NodeStatus, Period, Series, Span, Standing, UserId};
use remote_llm_web::usage::Report;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::users::{UserInfo, UserOrder, UserQuery};
use crate::Admin;

/// A chart names this many users or models, and sums the rest.
pub const NAMED_LINES: usize = 5;

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct OverviewQuery {
    #[serde(default)]
    #[param(inline)]
    pub range: Range,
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
    /// The gateways that have reported in the last minute.
    pub nodes: Vec<NodeStatus>,
    #[serde(skip)]
    pub account: Standing,
}

/// The tokens of one user or model at each step. A line without a name is all of the others.
#[derive(Clone, Serialize, ToSchema)]
pub struct Line {
    pub name: Option<String>,
    pub user: Option<UserId>,
    pub tokens: Vec<u64>,
}

impl Admin {
    pub async fn overview(&self, range: Range) -> Result<Overview, Failure> {
        let settings = self.store.settings().await?;
        let (period, count) = range.steps();
        let mut steps: Vec<_> =
            period.back_from(self.store.now(), &settings.time_zone).take(count).collect();
        steps.reverse();
        let span = Span { start: steps[0].start, end: steps[steps.len() - 1].end };

        let (usage, active_users) =
            (self.report(None, span).await?, self.active_users(span).await?);
        let by_user = active_users.iter().map(|user| (user.name.clone(), Series::of(&user.id)));
        let by_model = usage.models.iter().map(|usage| {
            (usage.model.clone(), Series { user: None, model: Some(usage.model.clone()) })
        });

        let (account, _) = self.store.standings(&[], &settings).await?;
        let mut users =
            self.users(&UserQuery { search: String::new(), sort: UserOrder::Share }).await?;
        let user_count = users.len();
        users.retain(|user| !user.disabled && user.standing.is_near_limit());

        Ok(Overview {
            by_user: self.lines(by_user.take(NAMED_LINES).collect(), &steps).await?,
            by_model: self.lines(by_model.take(NAMED_LINES).collect(), &steps).await?,
            near_limit: users,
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
        let all = [&Series::ACCOUNT].into_iter().chain(named.iter().map(|(_, series)| series));
        let questions = all.flat_map(|series| steps.iter().map(|step| (series.clone(), *step)));
        let tallies = self.store.usage(&questions.collect::<Vec<_>>()).await?;
        let mut rows = tallies
            .chunks(steps.len())
            .map(|row| Vec::from_iter(row.iter().map(|tally| tally.total())));
        let mut rest = rows.next().unwrap_or_default();
        let mut lines = Vec::new();
        for ((name, series), tokens) in named.into_iter().zip(rows) {
            rest.iter_mut().zip(&tokens).for_each(|(rest, own)| *rest = rest.saturating_sub(*own));
            lines.push(Line { name: Some(name), user: series.user, tokens });
        }
        if rest.iter().any(|tokens| *tokens > 0) {
            lines.push(Line { name: None, user: None, tokens: rest });
        }
        Ok(lines)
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
