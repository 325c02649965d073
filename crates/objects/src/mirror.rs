//! Reads and extends one chain of commits.

use std::collections::HashSet;
use std::io;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use remote_llm_protocol::{Failure, FailureKind};
use remote_llm_sync::folder::Folder;
use remote_llm_sync::{ages, stored};
use tokio::sync::mpsc;

use crate::bucket::Bucket;
use crate::catalog::{COMMITS, Catalog, Commit, Content, Head, PACKS};
use crate::packing::{Pack, Packer};
use crate::restoring::Restoration;
use crate::roots::{Root, Writers};
use crate::surveying::Survey;

const COMMITS_AT_ONCE: usize = 32;
const PACKS_AT_ONCE: usize = 6;

pub struct Mirror {
    bucket: Bucket,
    catalog: Arc<Catalog>,
    /// It was sent and not answered, so the store may have it.
    pending: Option<(Commit, Bytes)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Extent {
    /// What lies outside the roots stays as it is.
    Part,
    /// The roots are all that the mirror is to hold. It begins a new chain, whose base replaces the
    /// objects that are mostly of no use.
    Whole,
    /// The same, and no object stays that holds anything which has been deleted.
    Purged,
}

impl Mirror {
    pub async fn read(bucket: Bucket) -> Result<Self, Failure> {
        let names = commit_names(&bucket).await?;
        let read = |name| read_commit(bucket.clone(), name);
        let mut newest_first = stream::iter(names).map(read).buffered(COMMITS_AT_ONCE);
        let mut chain: Vec<Commit> = Vec::new();
        while chain.last().is_none_or(|commit| !commit.is_base) {
            let expected = chain.last().map(|commit| commit.head.number - 1);
            match (newest_first.try_next().await?, expected) {
                (None, None) => break,
                (Some(next), _) if expected.is_none_or(|it| it == next.head.number) => {
                    chain.push(next);
                }
                _ => return Err(Failure::other("a commit is missing in the object store")),
            }
        }
        drop(newest_first);
        let mut catalog = Catalog::default();
        chain.into_iter().rev().for_each(|commit| catalog.apply(commit));
        Ok(Self { bucket, catalog: Arc::new(catalog), pending: None })
    }

    /// `None` if nothing was ever saved.
    pub fn head(&self) -> Option<&Head> {
        self.catalog.head.as_ref()
    }

    pub fn commits_since_base(&self) -> usize {
        self.catalog.commits_since_base
    }

    /// Those whose files may still be in some object.
    pub fn removed_directories(&self) -> &[String] {
        &self.catalog.removed_directories
    }

    /// Makes an empty commit, after which no earlier writer can make another.
    pub async fn take_over(&mut self, writer: &str) -> Result<(), Failure> {
        self.settle().await?;
        self.commit(self.next_commit(writer, self.head().is_none()), Pack::default()).await
    }

    /// The roots are read in their order, so what a file refers to must come after it. The failure
    /// is a conflict if another writer has taken over.
    pub async fn save(
        &mut self,
        writer: &str,
        directory: &Path,
        roots: Vec<Root>,
        extent: Extent,
    ) -> Result<(), Failure> {
        self.settle().await?;
        let is_base = extent != Extent::Part || self.head().is_none();
        let mut commit = self.next_commit(writer, is_base);
        let (earlier, catalog) = match is_base {
            true => {
                let lean = self.catalog.without_wasteful_packs(extent == Extent::Purged);
                commit.packs.extend(lean.packs.clone());
                (self.bucket.names().await?, Arc::new(lean))
            }
            false => (Vec::new(), self.catalog.clone()),
        };

        let (top, (full, mut packs)) = (Folder::open(directory)?, mpsc::channel(1));
        let survey = blocking(move || {
            let mut survey = Survey::new(&catalog, Packer::new(&catalog.held, full)?);
            for (root, next) in roots.iter().zip(roots.iter().skip(1).map(Some).chain([None])) {
                survey.add(&top, root)?;
                // Files that never change get packs of their own, which later bases can keep.
                let is_fixed = |root: &Root| root.writers == Writers::ServerOnce;
                if is_base && next.is_none_or(|next| is_fixed(next) != is_fixed(root)) {
                    survey.packer.close_pack()?;
                }
            }
            Ok((survey.found, survey.packer.finish()))
        });
        let bucket = self.bucket.clone();
        let uploads =
            stream::poll_fn(move |task| packs.poll_recv(task)).map(move |(name, pack)| {
                let (bucket, Pack { blocks, bytes }): (_, Pack) = (bucket.clone(), pack);
                let name: String = name;
                async move { bucket.create(&name, bytes.into()).await.map(|_| (name, blocks)) }
            });
        let uploads = uploads.buffer_unordered(PACKS_AT_ONCE).try_collect::<Vec<_>>();
        let ((found, rest), uploaded) = tokio::try_join!(survey, uploads)?;
        commit.packs.extend(uploaded);

        let catalog = Arc::make_mut(&mut self.catalog);
        for (path, entry) in found {
            match entry {
                None if is_base => {}
                Some(entry) if !is_base && catalog.entries.get(&path) == Some(&entry) => {
                    if entry.content != Content::Directory {
                        catalog.note_reading(&path, entry.modified, commit.read_at);
                    }
                }
                entry => commit.entries.push((path, entry)),
            }
        }
        if commit.entries.is_empty() && !is_base {
            return Ok(());
        }
        self.commit(commit, rest).await?;
        self.delete_unused(earlier).await
    }

    /// `directory` must be empty. Files that were a sandbox's go to `sandbox_user`.
    pub async fn restore(
        &self,
        directory: &Path,
        sandbox_user: Option<(u32, u32)>,
    ) -> Result<(), Failure> {
        let (catalog, top) = (self.catalog.clone(), Folder::open(directory)?);
        let restoration = Arc::new(blocking(move || Restoration::begin(catalog, top)).await?);
        let fetch = |name: String| {
            let (bucket, restoration) = (self.bucket.clone(), restoration.clone());
            async move {
                let object = bucket.get(&name).await?;
                blocking(move || restoration.write_pack(&name, &object)).await
            }
        };
        let (commits, packs): (Vec<_>, Vec<_>) =
            restoration.needed_packs().into_iter().partition(|name| name.starts_with(COMMITS));
        let fetch_all = |names, at_once| {
            stream::iter(names).map(&fetch).buffer_unordered(at_once).try_collect::<()>()
        };
        tokio::try_join!(fetch_all(commits, COMMITS_AT_ONCE), fetch_all(packs, PACKS_AT_ONCE))?;
        blocking(move || restoration.finish(sandbox_user)).await
    }

    fn next_commit(&self, writer: &str, is_base: bool) -> Commit {
        let number = self.head().map_or(1, |head| head.number + 1);
        Commit {
            head: Head { number, writer: writer.to_owned() },
            is_base,
            read_at: ages::nanoseconds(std::time::SystemTime::now()),
            entries: Vec::new(),
            packs: Vec::new(),
        }
    }

    async fn commit(&mut self, mut commit: Commit, rest: Pack) -> Result<(), Failure> {
        commit.packs.push((commit.head.object_name(), rest.blocks));
        let object = [stored::encode(&commit), rest.bytes].concat();
        self.pending = Some((commit, object.into()));
        self.settle().await
    }

    async fn settle(&mut self) -> Result<(), Failure> {
        let Some((commit, object)) = &self.pending else { return Ok(()) };
        if !self.bucket.create(&commit.head.object_name(), object.clone()).await? {
            return Err(taken_over());
        }
        let (commit, _) = self.pending.take().expect("it was there above");
        Arc::make_mut(&mut self.catalog).apply(commit);
        Ok(())
    }

    /// `names` were listed before the last commit. A successor's own base may have freed that commit's
    /// number, so only a look afterwards shows that there is none.
    async fn delete_unused(&self, mut names: Vec<String>) -> Result<(), Failure> {
        let used: HashSet<_> = self.catalog.packs.keys().collect();
        names.retain(|it| (it.starts_with(COMMITS) || it.starts_with(PACKS)) && !used.contains(it));
        if names.is_empty() {
            return Ok(());
        }
        if commit_names(&self.bucket).await?.first() != self.head().map(Head::object_name).as_ref()
        {
            return Err(taken_over());
        }
        self.bucket.delete(&names).await
    }
}

/// Newest first.
async fn commit_names(bucket: &Bucket) -> Result<Vec<String>, Failure> {
    let mut names = bucket.child(COMMITS.trim_end_matches('/')).names().await?;
    names.sort_unstable();
    Ok(names.iter().rev().map(|name| format!("{COMMITS}{name}")).collect())
}

fn taken_over() -> Failure {
    Failure::new(FailureKind::Conflict, "another writer has taken over")
}

async fn read_commit(bucket: Bucket, name: String) -> Result<Commit, Failure> {
    let cannot = format!("cannot read {name} in the object store");
    let commit = stored::decode(&mut &bucket.get(&name).await?[..]);
    let commit = commit.map_err(|error| Failure::because(&cannot, &error))?;
    commit.ok_or_else(|| Failure::other("it is damaged").context(&cannot))
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T, Failure> {
    let result = tokio::task::spawn_blocking(work).await.map_err(io::Error::other).flatten();
    result.map_err(|error| Failure::because("cannot copy between disk and object store", &error))
}
