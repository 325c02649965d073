use axum::response::Response;
use axum::{Extension, Json};
use remote_llm_protocol::http::Page;
use remote_llm_store::{LedgerRow, Scope, UserId};
use remote_llm_web::usage::{self, Report};
use remote_llm_web::{Answer, ApiError, Paging, PathParameters, QueryParameters};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::Admin;
use crate::export::usage::Split;
use crate::operations::audit::{AuditLine, AuditQuery};
use crate::operations::overview::{Overview, OverviewQuery};
use crate::operations::usage::{Days, Share, UserUsage};
use crate::operations::user_list::OfUser;

pub fn routes() -> OpenApiRouter<Admin> {
    OpenApiRouter::new()
        .routes(routes!(get_overview))
        .routes(routes!(get_usage))
        .routes(routes!(list_usage_by_user))
        .routes(routes!(list_usage_by_group))
        .routes(routes!(list_usage_by_project))
        .routes(routes!(export_usage))
        .routes(routes!(list_periods))
        .routes(routes!(export_periods))
        .routes(routes!(list_calls))
        .routes(routes!(list_audit_log))
        .routes(routes!(export_audit_log))
}

/// Recent usage over time, who is near a limit, and the state of each gateway
#[utoipa::path(get, path = "/admin/v1/overview", tag = "usage", params(OverviewQuery),
    responses((status = OK, body = Overview)))]
async fn get_overview(
    Extension(admin): Extension<Admin>,
    QueryParameters(query): QueryParameters<OverviewQuery>,
) -> Answer<Overview> {
    Ok(Json(admin.overview(query).await?))
}

/// The account's usage over some days, by model
#[utoipa::path(get, path = "/admin/v1/usage", tag = "usage", params(Days),
    responses((status = OK, body = Report)))]
async fn get_usage(
    Extension(admin): Extension<Admin>,
    QueryParameters(days): QueryParameters<Days>,
) -> Answer<Report> {
    Ok(Json(admin.report(&Scope::Account, admin.span(days).await?).await?))
}

/// Each user's usage over some days, the largest first
#[utoipa::path(get, path = "/admin/v1/usage/users", tag = "usage", params(Days, Paging),
    responses((status = OK, body = Page<UserUsage>)))]
async fn list_usage_by_user(
    Extension(admin): Extension<Admin>,
    QueryParameters(days): QueryParameters<Days>,
    paging: Paging,
) -> Answer<Page<UserUsage>> {
    Ok(Json(admin.usage_by_user(admin.span(days).await?, paging).await?))
}

/// Each group's usage over some days, the dearest first
#[utoipa::path(get, path = "/admin/v1/usage/groups", tag = "usage", params(Days, Paging),
    responses((status = OK, body = Page<Share>)))]
async fn list_usage_by_group(
    Extension(admin): Extension<Admin>,
    QueryParameters(days): QueryParameters<Days>,
    paging: Paging,
) -> Answer<Page<Share>> {
    Ok(Json(paging.page(admin.usage_by_group(admin.span(days).await?).await?)))
}

/// Each project's usage over some days, the dearest first
#[utoipa::path(get, path = "/admin/v1/usage/projects", tag = "usage", params(Days, Paging),
    responses((status = OK, body = Page<Share>)))]
async fn list_usage_by_project(
    Extension(admin): Extension<Admin>,
    QueryParameters(days): QueryParameters<Days>,
    paging: Paging,
) -> Answer<Page<Share>> {
    Ok(Json(paging.page(admin.usage_by_project(admin.span(days).await?).await?)))
}

/// The usage of each user, group or project over some days, as CSV
#[utoipa::path(get, path = "/admin/v1/usage.csv", tag = "usage", params(Days, Split),
    responses((status = OK, content_type = "text/csv", body = String)))]
async fn export_usage(
    Extension(admin): Extension<Admin>,
    QueryParameters(days): QueryParameters<Days>,
    QueryParameters(split): QueryParameters<Split>,
) -> Result<Response, ApiError> {
    Ok(admin.export_usage(days, split.by).await?)
}

/// A user's present period and those before it
#[utoipa::path(get, path = "/admin/v1/users/{id}/usage", tag = "usage",
    params(("id" = UserId, Path), Paging), responses((status = OK, body = Page<Report>)))]
async fn list_periods(
    Extension(admin): Extension<Admin>,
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
    Extension(admin): Extension<Admin>,
    PathParameters(id): PathParameters<UserId>,
) -> Result<Response, ApiError> {
    Ok(admin.export_periods(&id).await?)
}

/// The model calls, newest first
#[utoipa::path(get, path = "/admin/v1/ledger", tag = "usage", params(OfUser, Paging),
    responses((status = OK, body = Page<LedgerRow>)))]
async fn list_calls(
    Extension(admin): Extension<Admin>,
    QueryParameters(of): QueryParameters<OfUser>,
    paging: Paging,
) -> Answer<Page<LedgerRow>> {
    Ok(Json(admin.store.ledger(of.user.as_ref(), paging.cursor, paging.limit()).await?))
}

/// The audit log, newest first
#[utoipa::path(get, path = "/admin/v1/audit", tag = "audit", params(AuditQuery, Paging),
    responses((status = OK, body = Page<AuditLine>)))]
async fn list_audit_log(
    Extension(admin): Extension<Admin>,
    QueryParameters(query): QueryParameters<AuditQuery>,
    paging: Paging,
) -> Answer<Page<AuditLine>> {
    Ok(Json(admin.audit_log(&query, paging).await?))
}

/// The whole audit log as CSV, oldest first
#[utoipa::path(get, path = "/admin/v1/audit.csv", tag = "audit",
    responses((status = OK, content_type = "text/csv", body = String)))]
async fn export_audit_log(Extension(admin): Extension<Admin>) -> Result<Response, ApiError> {
    Ok(admin.export_audit_log().await?)
}
