//! Who did what. An entry never holds a prompt, a command, code or a secret.

use jiff::Timestamp;
use remote_llm_protocol::Failure;
use remote_llm_protocol::http::Page;
use serde::{Deserialize, Serialize};

use crate::backend::{Log, LogQuery, Write};
use crate::documents::encode;
use crate::{Store, UserId};

pub const MAX_AUDIT_TEXT_BYTES: usize = 1000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AuditEntry {
    pub who: Actor,
    pub kind: AuditKind,
    /// Such as a user's name, or for a permission the kind of tool and the session.
    pub subject: String,
    /// Such as `allowed`, `denied` or what changed from what to what.
    pub outcome: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Actor {
    /// The holder of the admin token, or the operator at the server's command line.
    Admin,
    /// Somebody at this address, at the admin's sign-in.
    Visitor(String),
    User(UserId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum AuditKind {
    SignIn,
    SignOut,
    Permission,
    /// A use of a shell, a port or something on the user's own machine.
    Access,
    CreateUser,
    ChangeUser,
    DeleteUser,
    TopUp,
    CreateToken,
    RevokeToken,
    RotateTokens,
    StopSession,
    DeleteSession,
    ChangeSettings,
    TestProxy,
    LiveCheck,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AuditRecord {
    pub at: Timestamp,
    pub entry: AuditEntry,
}

/// The parts of the log, which do not overlap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AuditFilter {
    Changes,
    SignIns,
    Permissions(UserId),
}

impl Store {
    /// Logs a change that has been made. A failure to log it cannot undo it, so it is not returned.
    pub async fn audit_change(&self, entry: AuditEntry) {
        if let Err(error) = self.audit(entry.clone()).await {
            tracing::error!(%error, ?entry, "cannot write to the audit log");
        }
    }

    pub async fn audit(&self, mut entry: AuditEntry) -> Result<(), Failure> {
        for text in [&mut entry.subject, &mut entry.outcome] {
            text.truncate(text.floor_char_boundary(MAX_AUDIT_TEXT_BYTES));
        }
        self.write(vec![AuditRecord { at: self.now(), entry }.append()]).await
    }

    /// Newest first. `before` is an earlier page's `next`.
    pub async fn audit_log(
        &self,
        filter: Option<&AuditFilter>,
        before: Option<u64>,
        limit: usize,
    ) -> Result<Page<AuditRecord>, Failure> {
        let owner = filter.map(AuditFilter::owner);
        self.page(LogQuery { log: Log::Audit, owner, before, limit }).await
    }
}

impl AuditRecord {
    pub(crate) fn append(&self) -> Write {
        let part = match (self.entry.kind, &self.entry.who) {
            (AuditKind::Permission | AuditKind::Access, Actor::User(user)) => {
                AuditFilter::Permissions(user.clone())
            }
            (AuditKind::SignIn | AuditKind::SignOut, _) => AuditFilter::SignIns,
            _ => AuditFilter::Changes,
        };
        Write::Append { log: Log::Audit, owner: part.owner(), value: encode(self) }
    }
}

impl AuditFilter {
    fn owner(&self) -> String {
        match self {
            Self::Changes => "changes".to_owned(),
            Self::SignIns => "sign-ins".to_owned(),
            Self::Permissions(user) => user.to_string(),
        }
    }
}
