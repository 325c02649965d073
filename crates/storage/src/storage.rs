use std::io::{self, Read};
use std::ops::Range;
use std::str::FromStr;
use std::sync::Arc;
use std::time::SystemTime;

use remote_llm_protocol::Failure;

use crate::atomic::Flush;
use crate::record::{self, Record, Stored};
use crate::{Appender, Backend, Key, Metadata};

const LOG: &str = "events.log";
const MARK: &str = "running";

/// Each key here names a group: a user, a session or a chat. A group can have records, one log
/// and one mark.
#[derive(Clone)]
pub struct Storage(Arc<dyn Backend>);

pub struct Listed<Id, R> {
    pub id: Id,
    /// One that cannot be read for any reason counts as damaged, so that it hides no other.
    pub record: Stored<R>,
    /// When its log last grew. Without a log, when a record or the mark last changed.
    pub used_at: SystemTime,
    pub log_bytes: u64,
}

impl Storage {
    pub fn new(backend: impl Backend + 'static) -> Self {
        Self(Arc::new(backend))
    }

    pub async fn read<R: Record>(&self, group: &Key) -> Result<Stored<R>, Failure> {
        self.run(&format!("read {}", R::NAME), group.clone(), read_record).await
    }

    /// It is durable when this returns.
    pub async fn write<R: Record>(&self, group: &Key, record: &R) -> Result<(), Failure> {
        self.write_with(group, record, Flush::Yes).await
    }

    pub async fn write_with<R: Record>(
        &self,
        group: &Key,
        record: &R,
        flush: Flush,
    ) -> Result<(), Failure> {
        let bytes = record::encode(record);
        self.run(&format!("save {}", R::NAME), group.child(R::NAME), move |backend, key| {
            backend.write(key, &[&bytes], flush, None)
        })
        .await
    }

    /// Whether the group has such a record, whole or damaged.
    pub async fn has<R: Record>(&self, group: &Key) -> Result<bool, Failure> {
        Ok(self.describe(group.child(R::NAME)).await?.is_some())
    }

    /// When a record or the mark last changed, or `None` if there is no such group.
    pub async fn changed_at(&self, group: &Key) -> Result<Option<SystemTime>, Failure> {
        Ok(self.describe(group.clone()).await?.map(|group| group.modified))
    }

    /// The groups in `parent` whose names are an `Id`.
    pub async fn ids<Id: FromStr>(&self, parent: &Key) -> Result<Vec<Id>, Failure> {
        let list =
            self.run("list what it stores", parent.clone(), |backend, key| backend.list(key));
        let groups = list.await?.into_iter().filter(|entry| entry.metadata.is_group);
        Ok(groups.filter_map(|group| group.name.parse().ok()).collect())
    }

    /// Of the objects and groups directly in a group.
    pub async fn names(&self, group: &Key) -> Result<Vec<String>, Failure> {
        let list = self.run("list what it stores", group.clone(), |backend, key| backend.list(key));
        Ok(list.await?.into_iter().map(|entry| entry.name).collect())
    }

    /// The groups in `parent` whose names are an `Id`, with each one's record. The most recently used
    /// come first.
    pub async fn list<Id: FromStr + Send + 'static, R: Record>(
        &self,
        parent: &Key,
    ) -> Result<Vec<Listed<Id, R>>, Failure> {
        self.run("list what it stores", parent.clone(), |backend, parent| {
            let mut listed = Vec::new();
            for group in backend.list(parent)?.into_iter().filter(|it| it.metadata.is_group) {
                let Ok(id) = group.name.parse() else { continue };
                let key = parent.child(&group.name);
                let log = backend.describe(&key.child(LOG)).unwrap_or_default();
                listed.push(Listed {
                    id,
                    record: read_record(backend, &key).unwrap_or(Stored::Damaged),
                    used_at: log.unwrap_or(group.metadata).modified,
                    log_bytes: log.map_or(0, |log| log.bytes),
                });
            }
            listed.sort_by_key(|group| std::cmp::Reverse(group.used_at));
            Ok(listed)
        })
        .await
    }

    pub async fn delete(&self, group: &Key) -> Result<(), Failure> {
        self.run("delete what it stores", group.clone(), |backend, key| backend.delete(key)).await
    }

    pub async fn rename(&self, from: &Key, to: Key) -> Result<(), Failure> {
        self.run("move what it stores", from.clone(), move |backend, from| {
            backend.rename(from, &to)
        })
        .await
    }

    /// Names what runs in the group, so that a start after a crash finds it without reading logs.
    pub async fn mark(&self, group: &Key) -> Result<Option<String>, Failure> {
        let bytes = self.run("read what was running", group.child(MARK), read_object).await?;
        Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    /// Every turn does this twice, so it is not flushed.
    pub async fn set_mark(&self, group: &Key, mark: Option<String>) -> Result<(), Failure> {
        self.run("record the turn", group.child(MARK), |backend, key| match mark {
            Some(mark) => backend.write(key, &[mark.as_bytes()], Flush::No, None),
            None => backend.delete(key),
        })
        .await
    }

    pub async fn describe_log(&self, group: &Key) -> Result<Option<Metadata>, Failure> {
        self.describe(group.child(LOG)).await
    }

    /// Gives fewer bytes if the log ends sooner.
    pub async fn read_log(&self, group: &Key, range: Range<u64>) -> Result<Vec<u8>, Failure> {
        self.run("read the chat's log", group.child(LOG), move |backend, key| {
            let (mut bytes, length) = (Vec::new(), range.end - range.start);
            if let Some(log) = backend.read(key, range.start)? {
                bytes.reserve(length as usize);
                log.take(length).read_to_end(&mut bytes)?;
            }
            Ok(bytes)
        })
        .await
    }

    /// Goes on with the log after its first `length` bytes, and drops any others.
    pub fn append_log(&self, group: &Key, length: u64) -> io::Result<Box<dyn Appender>> {
        self.0.append(&group.child(LOG), length)
    }

    /// This does not count as a use of the group.
    pub async fn replace_log(&self, group: &Key, log: String) -> Result<(), Failure> {
        self.run("rewrite the chat's log", group.child(LOG), move |backend, key| {
            let modified = backend.describe(key)?.map(|old| old.modified);
            backend.write(key, &[log.as_bytes()], Flush::Yes, modified)
        })
        .await
    }

    async fn describe(&self, key: Key) -> Result<Option<Metadata>, Failure> {
        self.run("look at what it stores", key, |backend, key| backend.describe(key)).await
    }

    async fn run<T: Send + 'static>(
        &self,
        what: &str,
        key: Key,
        work: impl FnOnce(&dyn Backend, &Key) -> io::Result<T> + Send + 'static,
    ) -> Result<T, Failure> {
        let backend = self.0.clone();
        blocking(what, move || work(&*backend, &key)).await
    }
}

/// Runs file work off the async threads. `what` completes "the server could not".
pub async fn blocking<T: Send + 'static>(
    what: &str,
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T, Failure> {
    let result = tokio::task::spawn_blocking(work).await.map_err(io::Error::other).flatten();
    result.map_err(|error| failure(what, &error))
}

pub fn failure(what: &str, error: &io::Error) -> Failure {
    let failure = Failure::because(format_args!("the server could not {what}"), error);
    match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            failure.hint("ask the operator to free space in WORKSPACES_DIR")
        }
        _ => failure,
    }
}

fn read_record<R: Record>(backend: &dyn Backend, group: &Key) -> io::Result<Stored<R>> {
    let bytes = read_object(backend, &group.child(R::NAME))?;
    bytes.map_or(Ok(Stored::Missing), |bytes| record::decode(&bytes))
}

fn read_object(backend: &dyn Backend, key: &Key) -> io::Result<Option<Vec<u8>>> {
    let Some(mut object) = backend.read(key, 0)? else { return Ok(None) };
    let mut bytes = Vec::new();
    object.read_to_end(&mut bytes)?;
    Ok(Some(bytes))
}
