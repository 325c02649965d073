use axum::Json;
use axum::extract::State;
use axum::response::Response;
use remote_llm_protocol::http::Page;
use remote_llm_store::{LedgerRow, UserId};
use remote_llm_web::usage::{self, Report};
use remote_llm_web::{Answer, ApiError, Paging, PathParameters, QueryParameters};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::Admin;
use crate::operations::audit::{AuditLine, AuditQuery};
use crate::operations::overview::{Overview, OverviewQuery};
use crate::operations::usage::{Days, UserUsage};
use crate::operations::users::OfUser;

pub fn routes() -> OpenApiRouter<Admin> {
    OpenApiRouter::new()
        .routes(routes!(get_overview))
        .routes(routes!(get_usage))
        .routes(routes!(list_usage_by_user))
        .routes(routes!(export_usage))
        .routes(routes!(list_periods))
        .routes(routes!(export_periods))
        .routes(routes!(list_calls))
        .routes(routes!(list_audit_log))
}

/// Recent usage over time, who is near a limit, and the state of each gateway
#[utoipa::path(get, path = "/admin/v1/overview", tag = "usage", params(OverviewQuery),
    responses((status = OK, body = Overview)))]
async fn get_overview(
    State(admin): State<Admin>,
    QueryParameters(query): QueryParameters<OverviewQuery>,
) -> Answer<Overview> {
    Ok(Json(admin.overview(query.range).await?))
}

/// The account's usage over some days, by model
#[utoipa::path(get, path = "/admin/v1/usage", tag = "usage", params(Days),
    responses((status = OK, body = Report)))]
async fn get_usage(
    State(admin): State<Admin>,
    QueryParameters(days): QueryParameters<Days>,
) -> Answer<Report> {
    Ok(Json(admin.report(None, admin.span(days).await?).await?))
}

/// Each user's usage over some days, the largest first
#[utoipa::path(get, path = "/admin/v1/usage/users", tag = "usage", params(Days, Paging),
    responses((status = OK, body = Page<UserUsage>)))]
async fn list_usage_by_user(
    State(admin): State<Admin>,
    QueryParameters(days): QueryParameters<Days>,
    paging: Paging,
) -> Answer<Page<UserUsage>> {
    Ok(Json(admin.usage_by_user(admin.span(days).await?, paging).await?))
}

/// Each user's usage over some days, as CSV
#[utoipa::path(get, path = "/admin/v1/usage.csv", tag = "usage", params(Days),
    responses((status = OK, content_type = "text/csv", body = String)))]
async fn export_usage(
    State(admin): State<Admin>,
    QueryParameters(days): QueryParameters<Days>,
) -> Result<Response, ApiError> {
    Ok(admin.export_usage(days).await?)
}

/// A user's present period and those before it
#[utoipa::path(get, path = "/admin/v1/users/{id}/usage", tag = "usage",
    params(("id" = UserId, Path), Paging), responses((status = OK, body = Page<Report>)))]
async fn list_periods(
    State(admin): State<Admin>,
    PathParameters(id): PathParameters<UserId>,
    paging: Paging,
) -> Answer<Page<Report>> {
    Ok(Json(usage::history(&admin.store, &id, paging).await?))
}

/// All of a user's periods, as CSV
#[utoipa::path(get, path = "/admin/v1/users/{id}/usage.csv", tag = "usage",
    params(("id" = UserId, Path)),
    responses((status = OK, content_type = "text/csv", body = String)))]
async fn export_periods(
    State(admin): State<Admin>,
    PathParameters(id): PathParameters<UserId>,
) -> Result<Response, ApiError> {
    Ok(admin.export_periods(&id).await?)
}

/// The model calls, newest first
#[utoipa::path(get, path = "/admin/v1/ledger", tag = "usage", params(OfUser, Paging),
    responses((status = OK, body = Page<LedgerRow>)))]
async fn list_calls(
    State(admin): State<Admin>,
    QueryParameters(of): QueryParameters<OfUser>,
    paging: Paging,
) -> Answer<Page<LedgerRow>> {
    Ok(Json(admin.store.ledger(of.user.as_ref(), paging.cursor, paging.limit()).await?))
}

/// The audit log, newest first
#[utoipa::path(get, path = "/admin/v1/audit", tag = "audit", params(AuditQuery, Paging),
    responses((status = OK, body = Page<AuditLine>)))]
async fn list_audit_log(
    State(admin): State<Admin>,
    QueryParameters(query): QueryParameters<AuditQuery>,
    paging: Paging,
) -> Answer<Page<AuditLine>> {
    Ok(Json(admin.audit_log(&query, paging).await?))
}
