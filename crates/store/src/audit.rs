//! Who did what. An entry never holds a prompt or a secret of the server's, and holds a command
//! only if the admin has those recorded.

use jiff::Timestamp;
use remote_llm_protocol::Failure;
use remote_llm_protocol::http::Page;
use serde::{Deserialize, Serialize};

use crate::backend::{Log, LogQuery, Write};
use crate::documents::{decode, encode};
use crate::{Store, UserId};

pub const MAX_AUDIT_TEXT_BYTES: usize = 1000;
const MAX_COMMAND_BYTES: usize = 16 << 10;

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
    /// One that an agent has run, or has asked to.
    Command,
    CreateGroup,
    ChangeGroup,
    DeleteGroup,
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
        let is_command = entry.kind == AuditKind::Command;
        let most = if is_command { MAX_COMMAND_BYTES } else { MAX_AUDIT_TEXT_BYTES };
        for text in
            [&mut entry.subject, &mut entry.outcome].into_iter().filter(|it| it.len() > most)
        {
            text.truncate(text.floor_char_boundary(most - '…'.len_utf8()));
            text.push('…');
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

    /// Up to `limit` entries with numbers above `after`, oldest first, and their numbers.
    pub async fn audit_log_after(
        &self,
        after: u64,
        limit: usize,
    ) -> Result<Vec<(u64, AuditRecord)>, Failure> {
        let entries = self.backend.oldest(Log::Audit, after, limit).await?;
        entries.into_iter().map(|(number, value)| Ok((number, decode(&value)?))).collect()
    }
}

impl AuditRecord {
    pub(crate) fn append(&self) -> Write {
        Write::Append { log: Log::Audit, owner: self.owner(), value: encode(self) }
    }

    pub(crate) fn owner(&self) -> String {
        let part = match (self.entry.kind, &self.entry.who) {
            (AuditKind::Permission | AuditKind::Access | AuditKind::Command, Actor::User(user)) => {
                AuditFilter::Permissions(user.clone())
            }
            (AuditKind::SignIn | AuditKind::SignOut, _) => AuditFilter::SignIns,
            _ => AuditFilter::Changes,
        };
        part.owner()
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
