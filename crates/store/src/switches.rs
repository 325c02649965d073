//! What joins a sandbox to its user's machine. The admin can turn each of these off.

use std::collections::BTreeSet;

use remote_llm_protocol::Failure;
use serde::{Deserialize, Serialize};

use crate::{Actor, AuditEntry, AuditKind, Store, UserId};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    utoipa::ToSchema,
    strum::Display,
    strum::VariantArray,
)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
pub enum Switch {
    Shell,
    PortsOut,
    PortsIn,
    LocalCommands,
    LocalMcpServers,
}

impl Switch {
    pub const ALL: &[Self] = <Self as strum::VariantArray>::VARIANTS;

    /// As it stands in a sentence.
    pub fn name(self) -> &'static str {
        match self {
            Self::Shell => "shells",
            Self::PortsOut => "forwarded ports",
            Self::PortsIn => "exposed ports",
            Self::LocalCommands => "local commands",
            Self::LocalMcpServers => "users' own MCP servers",
        }
    }

    pub fn check(self, turned_off: &BTreeSet<Self>) -> Result<(), Failure> {
        if !turned_off.contains(&self) {
            return Ok(());
        }
        let message = format!("{} are turned off on this server", self.name());
        Err(Failure::invalid(message).hint("ask your admin to turn them on"))
    }
}

impl Store {
    /// Refuses a use that is turned off, and logs it either way. A use that cannot be logged is
    /// refused too. `subject` names a port or a session, and never a command.
    pub async fn use_switch(
        &self,
        user: &UserId,
        switch: Switch,
        subject: &str,
    ) -> Result<(), Failure> {
        let checked = switch.check(&self.settings().await?.turned_off);
        let entry = AuditEntry {
            who: Actor::User(user.clone()),
            kind: AuditKind::Access,
            subject: format!("{}: {subject}", switch.name()),
            outcome: if checked.is_ok() { "allowed" } else { "refused" }.to_owned(),
        };
        self.audit(entry).await.and(checked)
    }
}
