//! Usage over a range of days, for the account and for each user, group and project.

use std::cmp::Reverse;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use remote_llm_protocol::Failure;
use remote_llm_protocol::http::Page;
use remote_llm_store::{GroupId, Scope, Series, Span, Tally, UserId};
use remote_llm_web::Paging;
use remote_llm_web::usage::{self, Figures, Report};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::Admin;

/// Days in the team's time zone, both included.
#[derive(Clone, Copy, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Days {
    /// The first day. Unless given, the first of `to`'s month.
    #[param(value_type = Option<String>, format = Date, nullable = false)]
    pub from: Option<Date>,
    /// The last day. Unless given, today.
    #[param(value_type = Option<String>, format = Date, nullable = false)]
    pub to: Option<Date>,
}

#[derive(Serialize, ToSchema)]
pub struct UserUsage {
    pub user: UserId,
    pub name: String,
    /// The user is gone, and only the usage is left.
    pub deleted: bool,
    #[serde(flatten)]
    pub report: Report,
}

/// The usage of one group or project. A call counts for each group that its user was in.
#[derive(Serialize, ToSchema)]
pub struct Share {
    pub name: String,
    /// Not for a project, or a group that is deleted.
    pub group: Option<GroupId>,
    #[serde(flatten)]
    pub figures: Figures,
}

/// A user who called a model in some span, with the sum of the calls.
pub struct ActiveUser {
    pub id: UserId,
    pub name: String,
    pub tally: Tally,
}

impl Admin {
    pub async fn span(&self, days: Days) -> Result<Span, Failure> {
        days.span(self.store.now(), &self.store.settings().await?.time_zone)
    }

    pub async fn report(&self, scope: &Scope, span: Span) -> Result<Report, Failure> {
        let settings = self.store.settings().await?;
        Ok(usage::reports(&self.store, &settings, scope, &[span]).await?.remove(0))
    }

    pub async fn usage_by_user(
        &self,
        span: Span,
        paging: Paging,
    ) -> Result<Page<UserUsage>, Failure> {
        let Page { items, next } = paging.page(self.active_users(span).await?);
        Ok(Page { items: self.usage_of(items, span).await?, next })
    }

    pub async fn usage_of(
        &self,
        active_users: Vec<ActiveUser>,
        span: Span,
    ) -> Result<Vec<UserUsage>, Failure> {
        let (former, mut rows) = (self.store.former_users().await?, Vec::new());
        for ActiveUser { id, name, .. } in active_users {
            let report = self.report(&Scope::User(id.clone()), span).await?;
            rows.push(UserUsage { deleted: former.contains_key(&id), user: id, name, report });
        }
        Ok(rows)
    }

    pub async fn usage_by_group(&self, span: Span) -> Result<Vec<Share>, Failure> {
        let (present, former) = (self.store.groups().await?, self.store.former_groups().await?);
        let present = present
            .iter()
            .map(|it| (Scope::Group(it.id.clone()), it.name.clone(), Some(it.id.clone())));
        let former =
            former.into_iter().map(|(id, name)| (Scope::Group(id), name + " (deleted)", None));
        self.shares(present.chain(former).collect(), span).await
    }

    /// Projects are told apart by the name of their folder, over all users.
    pub async fn usage_by_project(&self, span: Span) -> Result<Vec<Share>, Failure> {
        let names = self.store.project_names().await?.into_iter();
        self.shares(names.map(|name| (Scope::Project(name.clone()), name, None)).collect(), span)
            .await
    }

    /// Those with any call, the dearest first.
    async fn shares(
        &self,
        named: Vec<(Scope, String, Option<GroupId>)>,
        span: Span,
    ) -> Result<Vec<Share>, Failure> {
        let questions =
            Vec::from_iter(named.iter().map(|(scope, ..)| (Series::whole(scope.clone()), span)));
        let (tallies, settings) =
            (self.store.usage(&questions).await?, self.store.settings().await?);
        let called = named.into_iter().zip(tallies).filter(|(_, tally)| tally.calls > 0);
        let mut shares = Vec::from_iter(called.map(|((_, name, group), tally)| Share {
            name,
            group,
            figures: Figures::of(tally, &settings),
        }));
        shares.sort_by_key(|share| Reverse((share.figures.cost, share.figures.total)));
        Ok(shares)
    }

    /// Deleted users too, the largest first.
    pub async fn active_users(&self, span: Span) -> Result<Vec<ActiveUser>, Failure> {
        let mut names = Vec::from_iter(self.names().await?);
        names.sort_unstable();
        let questions: Vec<_> = names.iter().map(|(id, _)| (Series::of(id), span)).collect();
        let tallies = names.into_iter().zip(self.store.usage(&questions).await?);
        let mut active_users: Vec<_> = tallies
            .filter(|(_, tally)| tally.calls > 0)
            .map(|((id, name), tally)| ActiveUser { id, name, tally })
            .collect();
        active_users.sort_by_key(|user| Reverse(user.tally.total()));
        Ok(active_users)
    }
}

impl Days {
    pub fn resolve(self, now: Timestamp, zone: &TimeZone) -> (Date, Date) {
        let to = self.to.unwrap_or_else(|| zone.to_datetime(now).date());
        (self.from.unwrap_or_else(|| to.first_of_month()), to)
    }

    fn span(self, now: Timestamp, zone: &TimeZone) -> Result<Span, Failure> {
        let (from, to) = self.resolve(now, zone);
        let midnight = |day: Date| zone.to_timestamp(day.into()).ok();
        match (midnight(from), to.tomorrow().ok().and_then(midnight)) {
            (Some(start), Some(end)) if from <= to && from.year() > 0 => Ok(Span { start, end }),
            _ => Err(Failure::invalid("the days must be in order, and within the years 1 to 9998")),
        }
    }
}
