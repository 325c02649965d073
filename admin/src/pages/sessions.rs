use askama::Template;
use axum::http::StatusCode;
use remote_llm_protocol::http::Page;
use remote_llm_protocol::{FailureKind, SessionId};
use remote_llm_store::UserId;
use remote_llm_web::PathParameters;

use super::submission::{Submission, finish};
use super::visit::Visit;
use super::{Rendered, assets, render, rows, show, unknown_action};
use crate::operations::sessions::{SessionOrder, SessionQuery, SessionSummary};

const ORDERS: [(SessionOrder, &str, &str); 2] =
    [(SessionOrder::Active, "active", "Last active"), (SessionOrder::Disk, "disk", "Most disk")];

#[derive(Template)]
#[template(path = "sessions.html")]
struct SessionsPage {
    visit: Visit,
    query: SessionQuery,
    summary: String,
    sessions: Page<SessionSummary>,
}

pub async fn list(mut visit: Visit) -> Rendered {
    let (query, paging) = (visit.read_query(), visit.read_query());
    let all = visit.admin.sessions(&query).await?;
    let running = all.iter().filter(|session| session.running).count();
    let disk = show::bytes(&all.iter().map(|session| session.disk_bytes).sum::<u64>());
    let summary = format!("{running} of {} running, {disk} on disk.", all.len());
    render(
        StatusCode::OK,
        &SessionsPage { visit, query, summary, sessions: rows(paging).page(all) },
    )
}

pub async fn act(
    PathParameters((user, session)): PathParameters<(UserId, SessionId)>,
    Submission(visit, form): Submission,
) -> Rendered {
    let ordered = match form.value("action") {
        "stop" => visit.admin.stop_session(user, session).await.map(|()| "stopping"),
        "delete" => visit.admin.delete_session(user, session).await.map(|()| "deleting"),
        _ => return unknown_action(),
    };
    let done = match ordered {
        Err(failure) if failure.kind == FailureKind::NotFound => "session-gone",
        other => other?,
    };
    finish(&visit, &form, |_| false, done).await
}
