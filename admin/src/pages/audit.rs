use std::collections::HashMap;

use askama::Template;
use axum::http::StatusCode;
use remote_llm_protocol::http::Page;
use remote_llm_store::{AuditKind, UserId};

use super::visit::Visit;
use super::{Rendered, assets, render, rows};
use crate::operations::audit::{AuditLine, AuditQuery};

#[derive(Template)]
#[template(path = "audit.html")]
struct AuditPage {
    visit: Visit,
    lines: Page<AuditLine>,
    /// The user whose permission decisions alone are shown.
    decider: Option<String>,
    /// They have no page to link to.
    deleted: HashMap<UserId, String>,
}

pub async fn list(mut visit: Visit) -> Rendered {
    let (query, paging): (AuditQuery, _) = (visit.read_query(), visit.read_query());
    let lines = visit.admin.audit_log(&query, rows(paging)).await?;
    let mut names = visit.admin.names().await?;
    let decider = query.user.and_then(|user| names.remove(&user));
    let deleted = visit.admin.store.former_users().await?;
    render(StatusCode::OK, &AuditPage { visit, lines, decider, deleted })
}

pub async fn export(visit: Visit) -> Rendered {
    Ok(visit.admin.export_audit_log().await?)
}

impl AuditPage {
    fn link(&self, line: &AuditLine) -> Option<String> {
        let user = line.user.as_ref().filter(|user| !self.deleted.contains_key(user))?;
        Some(format!("/users/{user}"))
    }

    fn action(&self, line: &AuditLine) -> &'static str {
        match line.kind {
            AuditKind::SignIn => "Sign in",
            AuditKind::SignOut => "Sign out",
            AuditKind::Permission => "Permission",
            AuditKind::Access => "Access",
            AuditKind::Command => "Command",
            AuditKind::CreateGroup => "Create group",
            AuditKind::ChangeGroup => "Change group",
            AuditKind::DeleteGroup => "Delete group",
            AuditKind::CreateUser => "Create user",
            AuditKind::ChangeUser => "Change user",
            AuditKind::DeleteUser => "Delete user",
            AuditKind::TopUp => "Top up",
            AuditKind::CreateToken => "Create token",
            AuditKind::RevokeToken => "Revoke token",
            AuditKind::RotateTokens => "Rotate tokens",
            AuditKind::StopSession => "Stop session",
            AuditKind::DeleteSession => "Delete session",
            AuditKind::ChangeSettings => "Change settings",
            AuditKind::TestProxy => "Test proxy",
            AuditKind::LiveCheck => "Live check",
        }
    }
}
