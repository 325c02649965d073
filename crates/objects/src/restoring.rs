//! Writes what a catalog names into an empty directory. All of it blocks.

use std::collections::HashMap;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use cap_std::fs::{OpenOptions, Permissions, PermissionsExt};
use remote_llm_protocol::files::ContentHash;
use remote_llm_sync::folder::Folder;
use rustix::fs::{AtFlags, Gid, Uid};

use crate::catalog::{Catalog, Content};

pub struct Restoration {
    catalog: Arc<Catalog>,
    top: Folder,
    /// Each place that a block goes to: the file, the offset and the length.
    places: HashMap<ContentHash, Vec<(String, u64, u32)>>,
}

impl Restoration {
    /// Makes the directories, and the files without their content.
    pub fn begin(catalog: Arc<Catalog>, top: Folder) -> io::Result<Self> {
        let (mut places, mut shared) = (HashMap::<_, Vec<_>>::new(), HashMap::new());
        for (path, entry) in &catalog.entries {
            match &entry.content {
                Content::Directory => top.directory().create_dir_all(path)?,
                Content::Link(_) => {}
                Content::File { blocks, may_share } => {
                    // A file has only so many names.
                    let link = |first| top.directory().hard_link(first, top.directory(), path);
                    let identity = (blocks, entry.modified);
                    if *may_share && shared.get(&identity).is_some_and(|it| link(*it).is_ok()) {
                        continue;
                    }
                    shared.extend(may_share.then_some((identity, path)));
                    top.create(path, false)?;
                    let mut offset = 0;
                    for (hash, length) in blocks {
                        places.entry(*hash).or_default().push((path.clone(), offset, *length));
                        offset += u64::from(*length);
                    }
                }
            }
        }
        if !places.keys().all(|hash| catalog.held.contains(hash)) {
            return Err(damaged("a commit"));
        }
        Ok(Self { catalog, top, places })
    }

    pub fn needed_packs(&self) -> Vec<String> {
        let packs = self.catalog.packs.iter();
        let needed =
            packs.filter(|(_, all)| all.iter().any(|it| self.places.contains_key(&it.hash)));
        needed.map(|(name, _)| name.clone()).collect()
    }

    pub fn write_pack(&self, name: &str, mut object: &[u8]) -> io::Result<()> {
        let mut decompressor = zstd::bulk::Decompressor::new()?;
        for block in self.catalog.packs[name].iter().rev() {
            let start = object.len().checked_sub(block.packed_bytes as usize);
            let packed;
            (object, packed) = object.split_at(start.ok_or_else(|| damaged(name))?);
            let Some(places) = self.places.get(&block.hash) else { continue };
            let content = decompressor.decompress(packed, places[0].2 as usize).ok();
            let content = content.filter(|content| ContentHash::of(content) == block.hash);
            let content = content.ok_or_else(|| damaged(name))?;
            for (path, offset, _) in places {
                let file = self.top.directory().open_with(path, OpenOptions::new().write(true))?;
                file.into_std().write_all_at(&content, *offset)?;
            }
        }
        Ok(())
    }

    /// Links come only now, so that nothing is written through one. Each directory comes after
    /// what is in it, which would change its time and may need its permissions.
    pub fn finish(&self, sandbox_user: Option<(u32, u32)>) -> io::Result<()> {
        for (path, entry) in self.catalog.entries.iter().rev() {
            let (parent, name) = path.rsplit_once('/').unwrap_or(("", path));
            let parent = self.top.descend(parent)?;
            if let Content::Link(target) = &entry.content {
                parent.directory().symlink_contents(target, name)?;
            }
            if let Some((user, group)) = sandbox_user.filter(|_| entry.is_given_away) {
                let (user, group) = (Some(Uid::from_raw(user)), Some(Gid::from_raw(group)));
                rustix::fs::chownat(
                    parent.directory(),
                    name,
                    user,
                    group,
                    AtFlags::SYMLINK_NOFOLLOW,
                )?;
            }
            let age = Duration::from_nanos(entry.modified.try_into().unwrap_or_default());
            parent.set_modified(name, SystemTime::UNIX_EPOCH + age)?;
            if !matches!(entry.content, Content::Link(_)) {
                parent.directory().set_permissions(name, Permissions::from_mode(entry.mode))?;
            }
        }
        Ok(())
    }
}

fn damaged(name: &str) -> io::Error {
    io::Error::other(format!("{name} is damaged in the object store"))
}
