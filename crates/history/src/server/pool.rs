//! The files of one user's histories, and the layers that they make up.
//!
//! A file is needed while a session links to it. Its change time tells when it last was.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use remote_llm_protocol::Failure;
use remote_llm_protocol::files::ContentHash;
use remote_llm_storage::atomic::{Draft, Flush};
use remote_llm_sync::content::ContentStore;
use remote_llm_sync::stored;

use super::{entries, failure, make_public, public};
use crate::wire::{Catalog, Delivery, FileId, Lacking, Layer, Question, file_id};

/// A file that is this new may belong to a delivery that is under way.
const SHORTEST_GRACE: Duration = Duration::from_secs(120);

pub struct Pool {
    directory: PathBuf,
    most_bytes: u64,
}

impl Pool {
    /// Files are refused once they would take more than `most_bytes`. This touches no disk.
    pub fn new(directory: PathBuf, most_bytes: u64) -> Self {
        Self { directory, most_bytes }
    }

    /// Fills in the layers. Those that are named are kept for a while.
    pub fn answer(&self, question: &Question, catalog: &mut Catalog) -> Result<(), Failure> {
        for (terms, known) in &question.known {
            let stored = |file: &Path| stored::load::<Layer>(file).ok().flatten();
            let is_whole = |it: &Layer| it.files().all(|id| make_public(&self.file(id)).is_ok());
            let known = known.iter().filter_map(|id| stored(&self.layer(*terms, *id)));
            let held: Vec<_> = known.filter(is_whole).map(|layer| layer.id()).collect();
            if held.is_empty() {
                let files = entries(&self.layers(*terms)).map_err(failure)?;
                let has_files = |it: &Layer| it.files().all(|id| self.file(id).exists());
                catalog.others.extend(files.iter().filter_map(|it| stored(it)).filter(has_files));
            }
            catalog.held.extend(held);
        }
        Ok(())
    }

    /// Puts the delivery's files together, if all of their pieces are in `store`.
    pub fn take(&self, delivery: &Delivery, store: &ContentStore) -> Result<Lacking, Failure> {
        let mut wanted = Vec::new();
        for id in delivery.files.values().filter(|id| make_public(&self.file(**id)).is_err()) {
            let pieces = delivery.pieces.get(id).filter(|pieces| file_id(pieces) == *id);
            let lost = || Failure::invalid("a file of the history is named but was not sent");
            wanted.push((*id, pieces.ok_or_else(lost)?));
        }
        let pieces = || wanted.iter().flat_map(|(_, pieces)| pieces.iter().copied());
        let lacking = pieces().zip(store.holds(pieces())).filter(|(_, is_held)| !is_held);
        let lacking: Vec<_> = lacking.map(|(piece, _)| piece).collect();
        if !lacking.is_empty() {
            return Ok(lacking);
        }

        let mut room = self.room().map_err(failure)?;
        for (id, pieces) in wanted {
            self.assemble(id, pieces, store, &mut room).map_err(failure)?;
        }
        for layer in &delivery.layers {
            if layer.packs.is_empty() || !layer.files().all(|id| self.file(id).exists()) {
                return Err(Failure::invalid(
                    "a layer of the history names packs that are missing",
                ));
            }
            stored::save(&self.layer(layer.terms, layer.id()), layer)?;
        }
        Ok(Vec::new())
    }

    /// Removes the files that no session has needed since `cutoff`, and their layers.
    pub fn collect(&self, cutoff: SystemTime) -> Result<(), Failure> {
        let collect = || {
            let cutoff = cutoff.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
            for file in entries(&self.directory.join("files"))? {
                let is_dead = |it: fs::Metadata| {
                    it.nlink() == 1 && it.ctime().unsigned_abs() < cutoff.as_secs()
                };
                if file.metadata().is_ok_and(is_dead) {
                    fs::remove_file(file)?;
                }
            }
            for terms in entries(&self.directory.join("layers"))? {
                for file in entries(&terms)? {
                    let layer = stored::load::<Layer>(&file).ok().flatten();
                    if layer.is_some_and(|it| !it.files().all(|id| self.file(id).exists())) {
                        fs::remove_file(file)?;
                    }
                }
                // It stays if it has layers.
                fs::remove_dir(terms).ok();
            }
            Ok(())
        };
        collect().map_err(failure)
    }

    pub(super) fn file(&self, id: FileId) -> PathBuf {
        self.directory.join("files").join(id.to_string())
    }

    fn assemble(
        &self,
        id: FileId,
        pieces: &[ContentHash],
        store: &ContentStore,
        room: &mut u64,
    ) -> io::Result<()> {
        let draft = Draft::new(&self.file(id), &[])?;
        for piece in pieces {
            let content = store.content(*piece).map_err(io::Error::other)?;
            let content = content.ok_or_else(|| io::Error::other("a piece of it is lost"))?;
            let bytes = content.len() as u64;
            if *room < bytes {
                self.collect(SystemTime::now() - SHORTEST_GRACE).map_err(io::Error::other)?;
                *room = self.room()?;
            }
            *room = room.checked_sub(bytes).ok_or_else(|| io::Error::other(self.full()))?;
            draft.file().write_all(&content)?;
        }
        draft.file().set_permissions(public())?;
        // A name in the pool vouches for the content, also after a loss of power.
        match draft.publish_as_new(Flush::Yes) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
            _ => Ok(()),
        }
    }

    fn room(&self) -> io::Result<u64> {
        let files = entries(&self.directory.join("files"))?;
        let used: u64 = files.iter().filter_map(|file| Some(file.metadata().ok()?.len())).sum();
        Ok(self.most_bytes.saturating_sub(used))
    }

    fn full(&self) -> Failure {
        Failure::other(format!("your git histories have reached {} bytes", self.most_bytes))
            .hint("delete old sessions (`remote-llm sessions`), or ask your admin for more")
    }

    fn layers(&self, terms: ContentHash) -> PathBuf {
        self.directory.join("layers").join(terms.to_string())
    }

    fn layer(&self, terms: ContentHash, id: ContentHash) -> PathBuf {
        self.layers(terms).join(id.to_string())
    }
}
