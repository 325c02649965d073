use askama::Template;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect};
use remote_llm_store::{CheckStatus, LiveCheck, LiveCheckState, Scope};

use super::chart::Chart;
use super::submission::Submission;
use super::visit::{Visit, with_parameter};
use super::{Rendered, assets, render, show};
use crate::operations::overview::{Measure, Overview, OverviewQuery, Range};
use crate::operations::sessions::{SessionQuery, SessionSummary};

const RANGES: [(Range, &str, &str); 4] = [
    (Range::Day, "24h", "24 hours"),
    (Range::Week, "7d", "7 days"),
    (Range::Month, "30d", "30 days"),
    (Range::Quarter, "90d", "90 days"),
];

const MEASURES: [(Measure, &str, &str); 2] =
    [(Measure::Tokens, "tokens", "Tokens"), (Measure::Cost, "cost", "Dollars")];

/// The most rows in each of the short lists.
const LIST_LENGTH: usize = 8;

#[derive(Template)]
#[template(path = "overview.html")]
struct OverviewPage {
    visit: Visit,
    query: OverviewQuery,
    overview: Overview,
    charts: [(&'static str, Chart); 2],
    running: Vec<SessionSummary>,
    live_checks: Vec<LiveCheck>,
    /// No model has ever been called, so the page shows what to do next.
    is_new: bool,
    has_provider: bool,
}

pub async fn show(mut visit: Visit) -> Rendered {
    let query: OverviewQuery = visit.read_query();
    let admin = &visit.admin;
    let all = SessionQuery::default();
    let (overview, mut running) = tokio::try_join!(admin.overview(query), admin.sessions(&all))?;
    let format = if query.range == Range::Day { "%H:%M" } else { "%-d %b" };
    let labels = Vec::from_iter(
        overview.steps.iter().map(|step| visit.local(step).strftime(format).to_string()),
    );
    let mut by_user = overview.by_user.clone();
    let deleted = admin.store.former_users().await?;
    for line in &mut by_user {
        line.user.take_if(|user| deleted.contains_key(user));
    }
    let headings = match query.by {
        Measure::Tokens => ["Tokens by user", "Tokens by model"],
        Measure::Cost => ["Cost by user", "Cost by model"],
    };
    let charts = [
        (headings[0], Chart::new(&labels, &by_user, query.by)),
        (headings[1], Chart::new(&labels, &overview.by_model, query.by)),
    ];
    running.retain(|session| session.running);
    let live_checks = admin.live_checks().await?;
    let is_new = admin.store.series_by_model(&Scope::Account).await?.is_empty();
    let has_provider = overview
        .nodes
        .iter()
        .flat_map(|node| &node.providers)
        .any(|provider| provider.problem.is_none());
    render(
        StatusCode::OK,
        &OverviewPage {
            visit,
            query,
            overview,
            charts,
            running,
            live_checks,
            is_new,
            has_provider,
        },
    )
}

pub async fn start_live_check(Submission(visit, form): Submission) -> Rendered {
    visit.admin.start_live_check(form.value("node")).await?;
    Ok(Redirect::to(&format!("{}#live-checks", visit.here())).into_response())
}

impl OverviewPage {
    /// This page's address, with one choice changed.
    fn with(&self, name: &str, value: &str) -> String {
        with_parameter(&self.visit.here(), name, value)
    }

    fn live_check(&self, node: &str) -> Option<&LiveCheck> {
        self.live_checks.iter().find(|check| check.node == node)
    }

    fn is_checking(&self, node: &str) -> bool {
        self.live_check(node).is_some_and(|check| check.state != LiveCheckState::Done)
    }
}
