//! The files that are made for the server, kept until it has them. An upload that was cut therefore
//! goes on in the next run, with the same bytes.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use remote_llm_protocol::files::ContentHash;

use super::git::Git;
use crate::wire::{FileId, PIECE_BYTES, Pack, file_id};

#[derive(Clone)]
pub struct Outbox(pub(super) PathBuf);

impl Outbox {
    pub fn piece(&self, file: FileId, position: usize) -> io::Result<Vec<u8>> {
        let mut file = File::open(self.path(file))?;
        file.seek(SeekFrom::Start((position * PIECE_BYTES) as u64))?;
        next_piece(&mut file)
    }

    pub(super) fn has(&self, file: FileId) -> bool {
        self.path(file).exists()
    }

    /// Gives `None` for a file that is not here, or that a crash has damaged.
    pub(super) fn pieces(&self, file: FileId) -> Option<Vec<ContentHash>> {
        let pieces = pieces_of(&self.path(file)).ok().filter(|pieces| file_id(pieces) == file);
        if pieces.is_none() {
            fs::remove_file(self.path(file)).ok();
        }
        pieces
    }

    pub(super) fn add(&self, content: &[u8]) -> io::Result<FileId> {
        let id = file_id(&Vec::from_iter(content.chunks(PIECE_BYTES).map(ContentHash::of)));
        fs::remove_file(self.path(id)).ok();
        fs::write(self.path(id), content).map(|()| id)
    }

    pub(super) fn add_pack(&self, data: &[u8], index: &[u8]) -> io::Result<Pack> {
        Ok(Pack { data: self.add(data)?, index: self.add(index)?, bytes: data.len() as u64 })
    }

    /// Each line of `objects` is an id, with the path that helps git to find deltas. No delta in
    /// the pack builds on an object outside it.
    pub(super) fn pack(&self, git: &Git, objects: &[u8]) -> io::Result<Option<Pack>> {
        if objects.is_empty() {
            return Ok(None);
        }
        let start = self.0.join("new").to_string_lossy().into_owned();
        let name =
            git.text(&["pack-objects", "--quiet", "--delta-base-offset", &start], objects)?;
        let take = |ending: &str| {
            let made = PathBuf::from(format!("{start}-{name}.{ending}"));
            let (id, bytes) = (file_id(&pieces_of(&made)?), made.metadata()?.len());
            #[expect(clippy::disallowed_methods, reason = "its name is checked at each use")]
            fs::rename(made, self.path(id)).map(|()| (id, bytes))
        };
        let ((data, bytes), (index, _)) = (take("pack")?, take("idx")?);
        Ok(Some(Pack { data, index, bytes }))
    }

    pub(super) fn keep_only(&self, files: &[FileId]) -> io::Result<()> {
        fs::create_dir_all(&self.0)?;
        let kept: Vec<_> = files.iter().map(|file| self.path(*file)).collect();
        for entry in fs::read_dir(&self.0)? {
            let path = entry?.path();
            if !kept.contains(&path) {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }

    fn path(&self, file: FileId) -> PathBuf {
        self.0.join(file.to_string())
    }
}

fn pieces_of(path: &Path) -> io::Result<Vec<ContentHash>> {
    let (mut file, mut pieces) = (File::open(path)?, Vec::new());
    loop {
        match next_piece(&mut file)? {
            piece if piece.is_empty() => return Ok(pieces),
            piece => pieces.push(ContentHash::of(&piece)),
        }
    }
}

fn next_piece(file: &mut File) -> io::Result<Vec<u8>> {
    let mut piece = Vec::with_capacity(PIECE_BYTES);
    file.take(PIECE_BYTES as u64).read_to_end(&mut piece).map(|_| piece)
}
