//! Typed access to the backend's JSON.

use remote_llm_protocol::Failure;
use remote_llm_protocol::http::Page;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Store;
use crate::backend::{CommitResult, Guard, Log, LogQuery, Step, Table, Write};
use crate::secrets::IfLost;

const REPLAY_BATCH: usize = 500;

impl Store {
    pub(crate) async fn get<T: DeserializeOwned>(
        &self,
        table: Table,
        key: &str,
    ) -> Result<Option<T>, Failure> {
        Ok(self.get_guarded(table, key).await?.0)
    }

    /// A document, and a guard that holds while it stays as it is.
    pub(crate) async fn get_guarded<T: DeserializeOwned>(
        &self,
        table: Table,
        key: &str,
    ) -> Result<(Option<T>, Guard), Failure> {
        let expected = self.backend.get(table, key.to_owned()).await?;
        let document = expected.as_deref().map(|text| self.read(table, key, text)).transpose()?;
        Ok((document, Guard { table, key: key.to_owned(), expected }))
    }

    pub(crate) async fn list<T: DeserializeOwned>(
        &self,
        table: Table,
        prefix: &str,
    ) -> Result<Vec<(String, T)>, Failure> {
        let documents = self.backend.list(table, prefix.to_owned()).await?;
        documents
            .into_iter()
            .map(|(key, value)| self.read(table, &key, &value).map(|it| (key, it)))
            .collect()
    }

    pub(crate) async fn values<T: DeserializeOwned>(
        &self,
        table: Table,
        prefix: &str,
    ) -> Result<Vec<T>, Failure> {
        Ok(self.list(table, prefix).await?.into_iter().map(|(_, value)| value).collect())
    }

    pub(crate) async fn page<T: DeserializeOwned>(
        &self,
        query: LogQuery,
    ) -> Result<Page<T>, Failure> {
        let limit = query.limit.max(1);
        let entries = self.backend.entries(LogQuery { limit: limit + 1, ..query }).await?;
        let next = (entries.len() > limit).then(|| entries[limit - 1].0.to_string());
        let items = entries.iter().take(limit).map(|(_, value)| decode(value));
        Ok(Page { items: items.collect::<Result<_, _>>()?, next })
    }

    pub(crate) async fn write(&self, writes: Vec<Write>) -> Result<(), Failure> {
        self.write_if(Vec::new(), writes).await.map(drop)
    }

    /// False means that another writer came first: read again and retry.
    pub(crate) async fn write_if(
        &self,
        guards: Vec<Guard>,
        mut writes: Vec<Write>,
    ) -> Result<bool, Failure> {
        for write in &mut writes {
            if let Write::Put { table, key, value } = write {
                self.keys.conceal(*table, key, value);
            }
        }
        let outcome = self.backend.commit(Step { guards, ceilings: Vec::new(), writes }).await?;
        Ok(matches!(outcome, CommitResult::Applied))
    }

    /// Visits the entries that the log has now, oldest first.
    pub(crate) async fn replay<T: DeserializeOwned>(
        &self,
        log: Log,
        mut visit: impl FnMut(T) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let newest = LogQuery { log, owner: None, before: None, limit: 1 };
        let last = self.backend.entries(newest).await?.pop().map_or(0, |(number, _)| number);
        let mut after = 0;
        while after < last {
            let entries = self.backend.oldest(log, after, REPLAY_BATCH).await?;
            after = entries.last().map_or(last, |(number, _)| *number);
            let mut present = entries.iter().filter(|(number, _)| *number <= last);
            present.try_for_each(|(_, value)| visit(decode(value)?))?;
        }
        Ok(())
    }

    fn read<T: DeserializeOwned>(&self, table: Table, key: &str, text: &str) -> Result<T, Failure> {
        decode(&self.keys.reveal(table, key, text, IfLost::Fail)?)
    }
}

pub fn put(table: Table, key: impl ToString, document: &impl Serialize) -> Write {
    Write::Put { table, key: key.to_string(), value: encode(document) }
}

pub fn delete(table: Table, key: impl ToString) -> Write {
    Write::Delete { table, key: key.to_string() }
}

pub fn encode(document: &impl Serialize) -> String {
    serde_json::to_string(document).expect("stored types have string keys")
}

/// The error gives only the position, since a document may hold a password.
pub fn decode<T: DeserializeOwned>(text: &str) -> Result<T, Failure> {
    serde_json::from_str(text).map_err(|error| {
        let (kind, column) = (std::any::type_name::<T>(), error.column());
        Failure::other(format!("the store holds a damaged {kind}, at character {column}"))
            .hint("the operator should restore the store from a backup")
    })
}
