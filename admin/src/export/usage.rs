//! Usage: one line for each user, span and model, or for each group or project.

use axum::response::Response;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use remote_llm_protocol::{Dollars, Failure};
use remote_llm_store::{Series, Span, UserId};
use remote_llm_web::Paging;
use remote_llm_web::usage::{self, Figures, Report};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{MARK, as_text, csv, download};
use crate::Admin;
use crate::operations::usage::Days;

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Split {
    #[serde(default)]
    #[param(inline)]
    pub by: SplitBy,
}

#[derive(Clone, Copy, Default, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum SplitBy {
    #[default]
    User,
    Group,
    Project,
}

impl Admin {
    pub async fn export_usage(&self, days: Days, by: SplitBy) -> Result<Response, Failure> {
        let (span, zone) = (self.span(days).await?, &self.store.settings().await?.time_zone);
        let (from, to) = days.resolve(self.store.now(), zone);
        let (first, shares) = match by {
            SplitBy::Group => ("group", self.usage_by_group(span).await?),
            SplitBy::Project => ("project", self.usage_by_project(span).await?),
            SplitBy::User => {
                let rows = self.usage_of(self.active_users(span).await?, span).await?;
                let reports = rows.iter().map(|row| (row.name.as_str(), &row.report));
                return Ok(by_model(&format!("{from} to {to}"), reports, zone));
            }
        };
        let lines = shares.iter().map(|share| line(&share.name, span, "", &share.figures, zone));
        Ok(download(&format!("usage by {first} {from} to {to}"), csv(&header(first), lines)))
    }

    /// Every period in which the user called a model, newest first.
    pub async fn export_periods(&self, id: &UserId) -> Result<Response, Failure> {
        let (name, mut periods) = (self.user(id).await?.name, Vec::new());
        let mut end = self.store.now().as_second() + 1;
        while let Some(second) = self.last_call_before(id, end).await? {
            let from_there = Paging { cursor: Some(second.cast_unsigned()), limit: None };
            let page = usage::history(&self.store, id, from_there).await?.items;
            let Some(oldest) = page.last() else { break };
            end = oldest.start.as_second();
            periods.extend(page.into_iter().filter(|period| period.figures.calls > 0));
        }
        let reports = periods.iter().map(|report| (name.as_str(), report));
        let zone = &self.store.settings().await?.time_zone;
        Ok(by_model(
            &format!("{name} {}", zone.to_datetime(self.store.now()).date()),
            reports,
            zone,
        ))
    }

    /// Bisects the running totals, since millions of short periods may lie between two calls.
    async fn last_call_before(&self, id: &UserId, end: i64) -> Result<Option<i64>, Failure> {
        let time = |second| Timestamp::from_second(second).unwrap_or_default();
        let (mut called, mut silent) = (-1, end);
        while silent - called > 1 {
            let middle = called.midpoint(silent);
            let question = (Series::of(id), Span { start: time(middle), end: time(end) });
            match self.store.usage(&[question]).await?[0].calls {
                0 => silent = middle,
                _ => called = middle,
            }
        }
        Ok((called >= 0).then_some(called))
    }
}

fn by_model<'a>(
    title: &str,
    reports: impl Iterator<Item = (&'a str, &'a Report)>,
    zone: &TimeZone,
) -> Response {
    let lines = reports.flat_map(|(name, report)| {
        let span = Span { start: report.start, end: report.end };
        report.models.iter().map(move |usage| line(name, span, &usage.model, &usage.figures, zone))
    });
    download(&format!("usage {title}"), csv(&header("user"), lines))
}

fn header(first: &str) -> String {
    format!(
        "{MARK}{first},start,end,model,calls,input,cacheRead,cacheWrite,output,total,estimated,cost\r\n"
    )
}

fn line(
    name: &str,
    span: Span,
    model: &str,
    figures: &Figures,
    zone: &TimeZone,
) -> impl Serialize + use<> {
    let [start, end] = [span.start, span.end]
        .map(|time| time.display_with_offset(zone.to_offset(time)).to_string());
    let tokens = [figures.input, figures.cache_read, figures.cache_write, figures.output];
    // Six places, or all nine where the rest is not zero.
    let cost = figures.cost.map(Dollars::parts).map(|(whole, nanos)| match nanos % 1000 {
        0 => format!("{whole}.{:06}", nanos / 1000),
        _ => format!("{whole}.{nanos:09}"),
    });
    (
        (as_text(name), start, end, as_text(model)),
        figures.calls,
        tokens,
        figures.total,
        figures.estimated,
        cost,
    )
}
