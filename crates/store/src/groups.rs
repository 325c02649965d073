//! Groups of users, each with a shared budget, defaults for its members and a list of models.

use std::collections::HashMap;
use std::sync::Arc;

use remote_llm_protocol::{Dollars, Failure, FailureKind, Model};
use serde::{Deserialize, Serialize};

use crate::backend::Table;
use crate::budgets::check_limits;
use crate::documents::{delete, put};
use crate::snapshot::new_revision;
use crate::users::check_name;
use crate::{Allowance, GroupId, Period, Store, User};

const MAX_GROUPS: usize = 1000;
const MAX_MODELS: usize = 100;
const MAX_CLAIM_BYTES: usize = 256;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Group {
    pub id: GroupId,
    /// Unique, whatever its case.
    pub name: String,
    /// For all members together.
    pub token_limit: Option<u64>,
    pub cost_limit: Option<Dollars>,
    pub reset_every: Period,
    /// An empty list restricts nobody.
    pub models: Vec<Model>,
    /// What holds for a member who has no such value of their own.
    pub member_defaults: Allowance,
    /// Whoever has this in the identity provider's claim is a member.
    pub provider_group: Option<String>,
}

impl Store {
    /// In the order of their names.
    pub async fn groups(&self) -> Result<Vec<Arc<Group>>, Failure> {
        Ok(self.current_snapshot().await?.groups.clone())
    }

    /// The last names of deleted groups, whose usage stays in the ledger.
    pub async fn former_groups(&self) -> Result<HashMap<GroupId, String>, Failure> {
        let names = self.list(Table::FormerGroups, "").await?;
        names.into_iter().map(|(id, name)| Ok((id.try_into()?, name))).collect()
    }

    /// Makes, changes or deletes a group, and gives the old and the new. `replace` runs again if
    /// another process changed anything meanwhile.
    pub async fn replace_group(
        &self,
        id: &GroupId,
        replace: impl Fn(Option<&Group>) -> Result<Option<Group>, Failure>,
    ) -> Result<(Option<Group>, Option<Group>), Failure> {
        loop {
            let snapshot = self.current_snapshot().await?;
            let old = snapshot.groups.iter().find(|group| group.id == *id).map(|it| (**it).clone());
            let new = replace(old.as_ref())?;
            let mut writes = vec![new_revision()];
            if let Some(new) = &new {
                new.check(&snapshot.groups)?;
                writes.push(put(Table::Groups, id, new));
            } else if let Some(old) = &old {
                writes.extend([delete(Table::Groups, id), put(Table::FormerGroups, id, &old.name)]);
            }
            if self.write_if(vec![snapshot.revision.clone()], writes).await? {
                return Ok((old, new));
            }
        }
    }
}

impl Group {
    /// The provider's group of the same name is this one, until the admin says otherwise.
    pub fn named(name: &str) -> Self {
        Self {
            id: GroupId::random(),
            name: name.trim().to_owned(),
            token_limit: None,
            cost_limit: None,
            reset_every: Period::default(),
            models: Vec::new(),
            member_defaults: Allowance::default(),
            provider_group: Some(name.trim().to_owned()),
        }
    }

    pub fn has(&self, user: &User) -> bool {
        user.groups.contains(&self.id) || self.has_by_claim(user)
    }

    pub fn has_by_claim(&self, user: &User) -> bool {
        let claimed = self.provider_group.as_ref().zip(user.link.as_ref());
        claimed
            .is_some_and(|(ours, link)| link.groups.iter().any(|it| it.eq_ignore_ascii_case(ours)))
    }

    fn check(&self, all: &[Arc<Self>]) -> Result<(), Failure> {
        check_name("a group's name", &self.name)?;
        check_limits(self.token_limit, self.cost_limit)?;
        self.member_defaults.check()?;
        let others = Vec::from_iter(all.iter().filter(|other| other.id != self.id));
        if others.iter().any(|other| other.name.to_lowercase() == self.name.to_lowercase()) {
            let message = format!("the name {} is taken", self.name);
            return Err(Failure::new(FailureKind::Conflict, message));
        }
        let fault = if others.len() >= MAX_GROUPS {
            format!("there can be at most {MAX_GROUPS} groups")
        } else if self.models.len() > MAX_MODELS {
            format!("a group can list at most {MAX_MODELS} models")
        } else if self.provider_group.as_ref().is_some_and(|it| it.len() > MAX_CLAIM_BYTES) {
            format!("the provider's name for a group must fit in {MAX_CLAIM_BYTES} bytes")
        } else {
            return Ok(());
        };
        Err(Failure::invalid(fault))
    }
}
