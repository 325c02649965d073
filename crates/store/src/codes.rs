//! Short-lived records that are found by a secret code and used once, such as a sign-in under way.

use jiff::{SignedDuration, Timestamp};
use remote_llm_protocol::Failure;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use crate::Store;
use crate::backend::{Guard, Table, Write};
use crate::documents::{delete, put};
use crate::tokens::hash;

pub trait Coded: Serialize + DeserializeOwned + Send + Sync {
    /// A code finds only records of its own kind.
    const KIND: &str;
    const LIFETIME: SignedDuration;
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Expiring<T> {
    pub expires_at: Timestamp,
    pub value: T,
}

impl Store {
    pub async fn keep_code<T: Coded>(&self, code: &str, value: &T) -> Result<(), Failure> {
        let record = Expiring { expires_at: self.now() + T::LIFETIME, value };
        self.write(vec![put(Table::Codes, key::<T>(code), &record)]).await
    }

    pub async fn look_up_code<T: Coded>(&self, code: &str) -> Result<Option<T>, Failure> {
        Ok(self.coded(code).await?.map(|(record, _)| record.value))
    }

    /// Only the first caller gets the record.
    pub async fn take_code<T: Coded>(&self, code: &str) -> Result<Option<T>, Failure> {
        let Some((record, guard)) = self.coded(code).await? else { return Ok(None) };
        let removal = delete(Table::Codes, &guard.key);
        Ok(self.write_if(vec![guard], vec![removal]).await?.then_some(record.value))
    }

    /// False if there is no record, `change` declines, or another change came first.
    pub async fn change_code<T: Coded>(
        &self,
        code: &str,
        change: impl FnOnce(T) -> Option<T>,
    ) -> Result<bool, Failure> {
        let Some((record, guard)) = self.coded(code).await? else { return Ok(false) };
        let Some(value) = change(record.value) else { return Ok(false) };
        let write =
            put(Table::Codes, &guard.key, &Expiring { expires_at: record.expires_at, value });
        self.write_if(vec![guard], vec![write]).await
    }

    pub async fn remove_expired_codes(&self) -> Result<(), Failure> {
        let records = self.list::<Expiring<IgnoredAny>>(Table::Codes, "").await?.into_iter();
        let expired = records.filter(|(_, record)| record.expires_at <= self.now());
        let writes: Vec<Write> = expired.map(|(key, _)| delete(Table::Codes, key)).collect();
        if writes.is_empty() { Ok(()) } else { self.write(writes).await }
    }

    async fn coded<T: Coded>(&self, code: &str) -> Result<Option<(Expiring<T>, Guard)>, Failure> {
        let (record, guard) =
            self.get_guarded::<Expiring<T>>(Table::Codes, &key::<T>(code)).await?;
        Ok(record.filter(|record| self.now() < record.expires_at).map(|record| (record, guard)))
    }
}

fn key<T: Coded>(code: &str) -> String {
    format!("{}/{}", T::KIND, hash(code))
}
