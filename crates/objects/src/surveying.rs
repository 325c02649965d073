//! Reads what has changed below some roots. Others may be writing there, and no link is followed.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, ErrorKind, Read};

use cap_std::fs::{Metadata, MetadataExt};
use remote_llm_sync::folder::Folder;

use crate::catalog::{Catalog, Content, Entry};
use crate::packing::Packer;
use crate::roots::{Children, Root, Writers};

/// Of one root that a sandbox writes.
const MOST_BYTES: u64 = 2 << 30;
const MOST_ENTRIES: u64 = 100_000;
const MOST_DEPTH: usize = 64;
/// Of a root in which files are replaced by others while it is read.
const MOST_PASSES: usize = 5;

pub struct Survey<'a> {
    catalog: &'a Catalog,
    pub packer: Packer<'a>,
    /// Every path that was looked at. One that is not there has no entry.
    pub found: BTreeMap<String, Option<Entry>>,
    /// By inode, time and size, so that a file with many names is read once.
    shared: HashMap<(u64, i64, u64), Content>,
    own_user: u32,
}

/// One pass over one root.
struct Pass {
    writers: Writers,
    bytes: u64,
    entries: u64,
    has_missed_a_file: bool,
}

impl<'a> Survey<'a> {
    pub fn new(catalog: &'a Catalog, packer: Packer<'a>) -> Self {
        let own_user = rustix::process::geteuid().as_raw();
        Self { catalog, packer, found: BTreeMap::new(), shared: HashMap::new(), own_user }
    }

    /// Also notes the directories above the root.
    pub fn add(&mut self, top: &Folder, root: &Root) -> io::Result<()> {
        let mut parent = top.descend("")?;
        let mut start = 0;
        for (end, _) in root.path.match_indices('/') {
            let (path, name) = (&root.path[..end], &root.path[start..end]);
            let Some(next) = unless_absent(parent.descend(name), root.writers)? else {
                self.take_for_deleted(path, Children::All);
                return Ok(());
            };
            let entry = self.entry(Content::Directory, &next.directory().dir_metadata()?);
            self.found.insert(path.to_owned(), Some(entry));
            (parent, start) = (next, end + 1);
        }
        self.take_for_deleted(&root.path, root.children);
        for _ in 0..MOST_PASSES {
            let mut pass =
                Pass { writers: root.writers, bytes: 0, entries: 0, has_missed_a_file: false };
            self.visit(&parent, &root.path, root.children, &mut pass)?;
            if pass.bytes > MOST_BYTES || pass.entries > MOST_ENTRIES {
                tracing::warn!(folder = root.path, "a folder is too large, and is saved in part");
            }
            // What a file that went held may now be in one that the listing did not have yet.
            if !pass.has_missed_a_file || root.writers != Writers::ServerOnce {
                return Ok(());
            }
        }
        Err(io::Error::other(format!("{} keeps changing", root.path)))
    }

    /// Until it is found again.
    fn take_for_deleted(&mut self, path: &str, children: Children) {
        let below = self.catalog.below(path).filter(|(_, name)| !children.spares(name));
        let itself = self.catalog.entries.get_key_value(path).map(|(path, _)| path);
        for path in below.map(|(path, _)| path).chain(itself) {
            self.found.entry(path.clone()).or_default();
        }
    }

    fn visit(
        &mut self,
        parent: &Folder,
        path: &str,
        children: Children,
        pass: &mut Pass,
    ) -> io::Result<()> {
        let name = path.rsplit('/').next().unwrap_or(path);
        let Some(metadata) =
            unless_absent(parent.directory().symlink_metadata(name), pass.writers)?
        else {
            return Ok(());
        };
        if !pass.has_room_for(path, &metadata) {
            return Ok(());
        }
        let entry = if metadata.is_dir() {
            let Some(folder) = unless_absent(parent.descend(name), pass.writers)? else {
                return Ok(());
            };
            let listed = unless_absent(folder.directory().entries(), pass.writers)?;
            for child in listed.into_iter().flatten() {
                let Some(child) = unless_absent(child, pass.writers)? else { break };
                // Files that are being written have such names.
                let is_draft =
                    |name: &str| pass.writers != Writers::Sandbox && name.starts_with(".tmp");
                if let Ok(name) = child.file_name().into_string()
                    && children.takes(&name)
                    && !is_draft(&name)
                {
                    let path = format!("{path}/{name}");
                    self.visit(&folder, &path, Children::All, pass)?;
                    let is_there = self.found.get(&path).is_some_and(Option::is_some);
                    pass.has_missed_a_file |= !is_there && child.file_type()?.is_file();
                }
            }
            Some(self.entry(Content::Directory, &metadata))
        } else if metadata.is_symlink() {
            let target = unless_absent(parent.directory().read_link_contents(name), pass.writers)?;
            let target = target.and_then(|it| it.into_os_string().into_string().ok());
            target.map(|target| self.entry(Content::Link(target), &metadata))
        } else if metadata.is_file() {
            self.read_file(parent, name, path, &metadata, pass.writers)?
        } else {
            None
        };
        self.found.extend(entry.map(|entry| (path.to_owned(), Some(entry))));
        Ok(())
    }

    fn read_file(
        &mut self,
        parent: &Folder,
        name: &str,
        path: &str,
        listed: &Metadata,
        writers: Writers,
    ) -> io::Result<Option<Entry>> {
        let may_share = writers == Writers::ServerOnce;
        let identity = |it: &Metadata| (it.ino(), modified(it), it.len());
        let is_unchanged = |known: &&Entry| {
            matches!(known.content, Content::File { .. })
                && (known.modified, known.bytes()) == (modified(listed), listed.len())
                && !self.catalog.unsettled.contains(path)
                && known.blocks().iter().all(|(hash, _)| self.catalog.held.contains(hash))
        };
        let known = self.catalog.entries.get(path).filter(is_unchanged).map(|it| &it.content);
        let known = known.or_else(|| self.shared.get(&identity(listed)).filter(|_| may_share));
        let (content, metadata) = match known.cloned() {
            Some(content) => (content, listed.clone()),
            None => {
                let Some((file, opened)) = unless_absent(parent.open_file(name), writers)? else {
                    return Ok(None);
                };
                let most = if writers == Writers::Sandbox { MOST_BYTES } else { u64::MAX };
                let blocks = self.packer.add_file(file.take(opened.len().min(most)), writers)?;
                (Content::File { blocks, may_share }, opened)
            }
        };
        if may_share {
            self.shared.insert(identity(&metadata), content.clone());
        }
        Ok(Some(self.entry(content, &metadata)))
    }

    fn entry(&self, content: Content, metadata: &Metadata) -> Entry {
        let is_given_away = metadata.uid() != self.own_user;
        Entry {
            content,
            mode: metadata.mode() & 0o777,
            modified: modified(metadata),
            is_given_away,
        }
    }
}

impl Pass {
    fn has_room_for(&mut self, path: &str, metadata: &Metadata) -> bool {
        if self.writers != Writers::Sandbox {
            return true;
        }
        self.entries += 1;
        self.bytes = self.bytes.saturating_add(metadata.len());
        self.entries <= MOST_ENTRIES
            && self.bytes <= MOST_BYTES
            && path.matches('/').count() < MOST_DEPTH
    }
}

fn modified(metadata: &Metadata) -> i64 {
    metadata.mtime().saturating_mul(1_000_000_000).saturating_add(metadata.mtime_nsec())
}

/// A sandbox may also make a file unreadable, or put another kind in its place.
fn unless_absent<T>(result: io::Result<T>, writers: Writers) -> io::Result<Option<T>> {
    let is_a_sandboxs_doing = |error: &io::Error| {
        use ErrorKind::{InvalidInput, NotADirectory, PermissionDenied};
        matches!(error.kind(), PermissionDenied | NotADirectory | InvalidInput)
            || rustix::io::Errno::from_io_error(error) == Some(rustix::io::Errno::LOOP)
    };
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) if writers == Writers::Sandbox && is_a_sandboxs_doing(&error) => Ok(None),
        result => result.map(Some),
    }
}
