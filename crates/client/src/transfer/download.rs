//! Fetches the content of change sets, and files that stay in the copy.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::PathBuf;

use remote_llm_protocol::files::{Caps, ContentHash, CopyFile, RelativePath};
use remote_llm_protocol::{Failure, random_hex};
use remote_llm_sync::chunk::{self, Unpacked};
use remote_llm_sync::folder::{Folder, TEMPORARY_PREFIX};
use tokio::runtime::Handle;

use super::Shared;
use super::routes::SyncRoutes;

const HASHES_PER_REQUEST: usize = 1000;

impl Shared {
    /// Takes hashes with their sizes, and gives those that the gateway does not have.
    pub(super) fn download(
        &self,
        link: &SyncRoutes,
        needed: Vec<(ContentHash, u64)>,
        mut take: impl FnMut(Vec<(ContentHash, &[u8])>) -> Result<(), Failure>,
    ) -> Result<Vec<ContentHash>, Failure> {
        let total = needed.iter().fold(0, |sum, (_, size)| size.saturating_add(sum));
        let (mut done, mut unavailable) = (0u64, Vec::new());
        for batch in needed.chunks(HASHES_PER_REQUEST) {
            let mut lacking: HashMap<_, _> = batch.iter().copied().collect();
            while !lacking.is_empty() {
                self.downloads.send_replace((done, total));
                let hashes: Vec<_> = lacking.keys().copied().collect();
                let unpacked = unpack(&Handle::current().block_on(fetch_chunk(link, &hashes))?)?;
                let (sizes, contents): (Vec<_>, _) = (unpacked.contents())
                    .filter_map(|(hash, content)| Some((lacking.remove(&hash)?, (hash, content))))
                    .unzip();
                done = sizes.into_iter().fold(done, u64::saturating_add);
                take(contents)?;
                if lacking.len() == hashes.len() {
                    unavailable.extend(lacking.drain().map(|(hash, _)| hash));
                }
            }
        }
        self.downloads.send_replace((total, total));
        Ok(unavailable)
    }

    pub(super) fn get(
        &self,
        link: &SyncRoutes,
        path: &RelativePath,
        force: bool,
    ) -> Result<PathBuf, Failure> {
        let files = Handle::current().block_on(link.files(path))?;
        let below = format!("{path}/");
        for file in &files {
            let name = file.path.as_str();
            let asked = file.path == *path || name.starts_with(&below);
            if !asked || cfg!(windows) && name.contains(['\\', ':']) {
                return Err(Failure::other(format!("the gateway sent {name:?}, which is refused")));
            }
            if !force && self.root.join(name).symlink_metadata().is_ok() {
                return Err(Failure::invalid(format!("{name} exists here"))
                    .hint("move it away, or pass --force to replace it"));
            }
        }
        let unnamed = files.iter().map(|file| &file.path).filter(|file| !force && *file != path);
        if let Some((file, kind)) = self.lock()?.first_sensitive(unnamed) {
            let message =
                format!("{file} is among the {kind}, which can run or reveal things unasked");
            return Err(Failure::invalid(message).hint("pass --force to fetch it with the rest"));
        }
        let root = Folder::open(&self.root)?;
        let total = files.iter().fold(0, |sum, file| file.size.saturating_add(sum));
        self.downloads.send_replace((0, total));
        for file in &files {
            Handle::current().block_on(self.get_file(link, &root, file))?;
        }
        Ok(self.root.join(path.as_str()))
    }

    /// Writes through no link, and leaves no half file under the real name.
    async fn get_file(
        &self,
        link: &SyncRoutes,
        root: &Folder,
        file: &CopyFile,
    ) -> Result<(), Failure> {
        let cannot =
            |error: io::Error| Failure::because(format!("cannot write {}", file.path), &error);
        let mut response = link.file(&file.path).await?;
        let (directory, name) = file.path.split();
        let parent = root.make(directory).map_err(cannot)?;
        let temporary = format!("{TEMPORARY_PREFIX}{}", random_hex::<8>());
        let written = async {
            let mut output = parent.create(&temporary, file.executable).map_err(cannot)?;
            while let Some(piece) = link.read(&mut response).await? {
                output.write_all(&piece).map_err(cannot)?;
                self.downloads.send_modify(|(done, _)| *done += piece.len() as u64);
            }
            drop(output);
            parent.directory().rename(&temporary, parent.directory(), name).map_err(cannot)
        };
        written.await.inspect_err(|_| drop(parent.directory().remove_file(&temporary)))
    }
}

pub fn unpack(chunk: &[u8]) -> Result<Unpacked, Failure> {
    Unpacked::new(chunk, chunk::most_bytes(Caps::MOST_FILE_BYTES))
        .map_err(|error| Failure::because("a chunk from the gateway is refused", &error))
}

async fn fetch_chunk(link: &SyncRoutes, hashes: &[ContentHash]) -> Result<Vec<u8>, Failure> {
    let (mut response, mut chunk) = (link.contents(hashes).await?, Vec::new());
    while let Some(piece) = link.read(&mut response).await? {
        chunk.extend_from_slice(&piece);
        if chunk.len() > chunk::most_bytes(Caps::MOST_FILE_BYTES) {
            return Err(Failure::other("a chunk from the gateway is too large"));
        }
    }
    Ok(chunk)
}
