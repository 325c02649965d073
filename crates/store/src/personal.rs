//! Each user's personal setup. Its digest is kept apart, since every turn reads that.

use remote_llm_protocol::personal::{NewPersonal, PersonalInfo, PersonalSetup};
use remote_llm_protocol::{Failure, FailureKind};

use crate::backend::Table;
use crate::documents::{delete, put};
use crate::{Store, UserId};

const PARTS: [&str; 3] = ["digest", "info", "setup"];

impl Store {
    pub async fn personal_digest(&self, user: &UserId) -> Result<Option<String>, Failure> {
        self.get(Table::Personal, &format!("{user}/digest")).await
    }

    pub async fn personal_info(&self, user: &UserId) -> Result<Option<PersonalInfo>, Failure> {
        self.get(Table::Personal, &format!("{user}/info")).await
    }

    pub async fn personal_setup(&self, user: &UserId) -> Result<PersonalSetup, Failure> {
        Ok(self.get(Table::Personal, &format!("{user}/setup")).await?.unwrap_or_default())
    }

    pub async fn set_personal(&self, user: &UserId, new: NewPersonal) -> Result<(), Failure> {
        new.check()?;
        let NewPersonal { source, takes_over, setup } = new;
        let info = PersonalInfo { source, saved_at: self.now(), files: setup.list() };
        let [digest_key, info_key, setup_key] = PARTS.map(|part| format!("{user}/{part}"));
        loop {
            let (old, guard) = self.get_guarded::<PersonalInfo>(Table::Personal, &info_key).await?;
            if !takes_over && old.is_none_or(|old| old.source != info.source) {
                let message = "your personal setup was cleared, or now comes from another machine";
                return Err(Failure::new(FailureKind::Conflict, message)
                    .hint("`remote-llm personal sync` sends this machine's again"));
            }
            let writes = vec![
                put(Table::Personal, &digest_key, &setup.digest()),
                put(Table::Personal, &info_key, &info),
                put(Table::Personal, &setup_key, &setup),
            ];
            if self.write_if(vec![guard], writes).await? {
                return Ok(());
            }
        }
    }

    pub async fn clear_personal(&self, user: &UserId) -> Result<(), Failure> {
        self.write(PARTS.map(|part| delete(Table::Personal, format!("{user}/{part}"))).into()).await
    }
}
