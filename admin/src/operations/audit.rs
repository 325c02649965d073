use std::collections::HashMap;

use jiff::Timestamp;
use remote_llm_protocol::Failure;
use remote_llm_protocol::http::Page;
use remote_llm_store::{Actor, AuditEntry, AuditFilter, AuditKind, AuditRecord, UserId};
use remote_llm_web::Paging;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::Admin;

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct AuditQuery {
    #[param(inline, nullable = false)]
    pub only: Option<AuditPart>,
    /// Only this user's permission decisions and recorded commands. It wins over `only`.
    #[param(nullable = false)]
    pub user: Option<UserId>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum AuditPart {
    Changes,
    SignIns,
}

#[derive(Serialize, ToSchema)]
pub struct AuditLine {
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    /// `admin` for the admin token, a user's name, or the address that signed in.
    pub who: String,
    /// Set when a user acted, since a user may be named `admin`.
    pub user: Option<UserId>,
    pub kind: AuditKind,
    pub subject: String,
    pub outcome: String,
}

impl Admin {
    pub async fn audit_log(
        &self,
        query: &AuditQuery,
        paging: Paging,
    ) -> Result<Page<AuditLine>, Failure> {
        let part = query.only.map(|part| match part {
            AuditPart::Changes => AuditFilter::Changes,
            AuditPart::SignIns => AuditFilter::SignIns,
        });
        let filter = query.user.clone().map(AuditFilter::Permissions).or(part);
        let page = self.store.audit_log(filter.as_ref(), paging.cursor, paging.limit()).await?;
        let names = self.names().await?;
        let items = page.items.into_iter().map(|record| AuditLine::of(record, &names));
        Ok(Page { items: items.collect(), next: page.next })
    }
}

impl AuditLine {
    pub fn of(record: AuditRecord, names: &HashMap<UserId, String>) -> Self {
        let AuditEntry { who, kind, subject, outcome } = record.entry;
        let (who, user) = match who {
            Actor::Admin => ("admin".to_owned(), None),
            Actor::Visitor(address) => (address, None),
            Actor::User(id) => (names.get(&id).cloned().unwrap_or_default(), Some(id)),
        };
        Self { at: record.at, who, user, kind, subject, outcome }
    }
}
