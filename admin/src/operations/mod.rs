//! Everything that an admin can see or do, as methods of [`Admin`].

pub mod access;
pub mod audit;
pub mod groups;
pub mod live_checks;
pub mod overview;
pub mod pins;
pub mod proxy;
pub mod sessions;
pub mod settings;
pub mod usage;
pub mod user_list;
pub mod users;

use std::collections::HashMap;
use std::fmt::Display;

use remote_llm_protocol::{Dollars, Failure, FailureKind};
use remote_llm_store::{Allowance, AuditEntry, AuditKind, MAX_AUDIT_TEXT_BYTES, UserId};
use serde::{Deserialize, Deserializer};

use crate::Admin;

impl Admin {
    async fn log(&self, kind: AuditKind, subject: impl Display, outcome: impl Display) {
        let (subject, outcome) = (subject.to_string(), outcome.to_string());
        self.store
            .audit_change(AuditEntry { who: self.actor.clone(), kind, subject, outcome })
            .await;
    }

    async fn log_changes(&self, kind: AuditKind, subject: &str, changes: Vec<String>) {
        for outcome in packed(changes) {
            self.log(kind, subject, outcome).await;
        }
    }

    /// Of present and deleted users.
    pub async fn names(&self) -> Result<HashMap<UserId, String>, Failure> {
        let mut names = self.store.former_users().await?;
        names.values_mut().for_each(|name| name.push_str(" (deleted)"));
        names.extend(self.store.users().await?.into_iter().map(|user| (user.id, user.name)));
        Ok(names)
    }
}

/// Tells a field that is `null`, which clears a value, from one that is absent, which keeps it.
fn present<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    field: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(field).map(Some)
}

fn set<T: Clone>(value: &mut T, change: &Option<T>) {
    if let Some(change) = change {
        value.clone_from(change);
    }
}

/// A value as the audit log names and words it.
type Field = (&'static str, String);

/// Each field that differs, from what to what. Both lists have the same names in the same order.
fn differences(before: Vec<Field>, after: Vec<Field>) -> Vec<String> {
    let changed = before.into_iter().zip(after).filter(|(before, after)| before != after);
    changed.map(|((name, before), (_, after))| format!("{name}: {before} → {after}")).collect()
}

fn listed(fields: Vec<Field>) -> Vec<String> {
    fields.into_iter().map(|(name, value)| format!("{name}: {value}")).collect()
}

/// Joins the changes into as few outcomes as the audit log keeps whole.
fn packed(changes: Vec<String>) -> Vec<String> {
    let mut outcomes: Vec<String> = Vec::new();
    for change in changes {
        match outcomes.last_mut() {
            Some(last) if last.len() + 2 + change.len() <= MAX_AUDIT_TEXT_BYTES => {
                *last += &format!(", {change}");
            }
            _ => outcomes.push(change),
        }
    }
    outcomes
}

/// For a change that was worked out from what is no longer stored.
fn concurrent_change() -> Failure {
    Failure::new(FailureKind::Conflict, "someone else saved at the same moment")
        .hint("check the values and save again")
}

fn allowance_fields(allowance: &Allowance) -> Vec<Field> {
    vec![
        ("limit", or_none(allowance.token_limit)),
        ("period", allowance.reset_every.to_string()),
        ("pin", or_none(allowance.pinned_model.as_ref())),
        ("session cap", or_none(allowance.session_cap)),
        ("budget", dollars_or_none(allowance.cost_limit)),
    ]
}

fn dollars_or_none(amount: Option<Dollars>) -> String {
    or_none(amount.map(|amount| format!("${}", amount.exact())))
}

fn or_none(value: Option<impl Display>) -> String {
    value.map_or_else(|| "none".to_owned(), |value| value.to_string())
}
