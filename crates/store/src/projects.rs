use std::collections::{BTreeMap, BTreeSet};

use remote_llm_protocol::{Failure, ProjectKey};
use serde::{Deserialize, Serialize};

use crate::backend::{Table, Write};
use crate::documents::{delete, encode};
use crate::{Store, UserId};

const MAX_PROJECT_BYTES: usize = 256 << 10;

/// What one user has set for one project. It has no `Debug`, since variables are often secret.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProjectSettings {
    #[serde(default)]
    pub variables: BTreeMap<String, String>,
    /// The user's answers to whether commands may reach a host.
    pub hosts: BTreeMap<String, bool>,
    /// Those that run without a question in the mode `ask`.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub commands: BTreeSet<String>,
}

impl Store {
    pub async fn project(
        &self,
        user: &UserId,
        project: &ProjectKey,
    ) -> Result<ProjectSettings, Failure> {
        Ok(self.get(Table::Projects, &format!("{user}/{project}")).await?.unwrap_or_default())
    }

    /// `change` runs again if another process changed the project meanwhile.
    pub async fn change_project(
        &self,
        user: &UserId,
        project: &ProjectKey,
        change: impl Fn(&mut ProjectSettings),
    ) -> Result<(), Failure> {
        loop {
            let key = format!("{user}/{project}");
            let (settings, guard) = self.get_guarded(Table::Projects, &key).await?;
            let mut settings: ProjectSettings = settings.unwrap_or_default();
            change(&mut settings);
            let value = encode(&settings);
            if value.len() > MAX_PROJECT_BYTES {
                let limit = MAX_PROJECT_BYTES >> 10;
                let message =
                    format!("a project's variables, hosts and approvals must fit in {limit} KiB");
                return Err(Failure::invalid(message)
                    .hint("remove a variable, or forget a host or an approval first"));
            }
            let write = match settings == ProjectSettings::default() {
                true => delete(Table::Projects, key),
                false => Write::Put { table: Table::Projects, key, value },
            };
            if self.write_if(vec![guard], vec![write]).await? {
                return Ok(());
            }
        }
    }
}
