//! One user's content on the server. Chunks are kept as they arrived, each in a pack behind
//! the list of its hashes. Content is hashed whenever it is read, so uploads need no flush: a pack
//! that a crash has damaged is dropped, and its content is asked for again.

mod collect;
mod wait;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::io::{self, Read};
use std::time::SystemTime;

use parking_lot::{Condvar, Mutex};
use remote_llm_protocol::extension::Base64;
use remote_llm_protocol::files::{Caps, ContentHash, Edit, Missing};
use remote_llm_protocol::{Failure, random_hex};
use remote_llm_storage::atomic::Flush;
use remote_llm_storage::{Backend, Entry, Key};

pub(crate) use self::collect::Packing;
pub use self::wait::{Patience, Receiving};
use crate::chunk::{self, Packer, Unpacked};
use crate::{stored, tree};

/// The index is in memory, so a store takes the files of this many of the largest trees.
const MOST_TREES: u64 = 10;

pub struct ContentStore {
    backend: Box<dyn Backend>,
    caps: Caps,
    most_bytes: u64,
    index: Mutex<Index>,
    arrival: Condvar,
    /// A copy has taken a recent pack.
    taken: Condvar,
}

#[derive(Default)]
struct Index {
    /// By serial number, which rises with each arrival.
    packs: BTreeMap<u64, Pack>,
    next_serial: u64,
    holders: HashMap<ContentHash, u64>,
    /// Packs that came while a copy waits for content, so that it need not unpack them again.
    recent: Vec<(u64, Unpacked)>,
    waiting: usize,
    receiving: usize,
    abandoned: VecDeque<u32>,
}

struct Pack {
    key: Key,
    bytes: u64,
    contents: usize,
    /// When a client was last told that it need not send something in it.
    promised: SystemTime,
}

impl ContentStore {
    /// All that is in `backend` belongs to this store. Uploads are refused once the packs take `most_bytes`.
    pub fn open(
        backend: impl Backend + 'static,
        caps: Caps,
        most_bytes: u64,
    ) -> Result<Self, Failure> {
        let (index, arrival, taken) = Default::default();
        let store = Self { backend: Box::new(backend), caps, most_bytes, index, arrival, taken };
        store.reload(&mut store.index.lock()).map_err(|error| store_failure(&error))?;
        Ok(store)
    }

    pub fn most_chunk_bytes(&self) -> usize {
        chunk::most_bytes(self.caps.together().file_bytes)
    }

    /// Whether an upload of this size would be kept.
    pub fn has_room(&self, bytes: usize) -> bool {
        let index = self.index.lock();
        let used: u64 = index.packs.values().map(|pack| pack.bytes).sum();
        used + bytes as u64 <= self.most_bytes && index.holders.len() as u64 <= self.most_files()
    }

    /// Keeps a chunk from a client.
    pub fn add_upload(&self, chunk: &[u8]) -> Result<(), Failure> {
        if !self.has_room(chunk.len()) {
            let (bytes, files) = (self.most_bytes, self.most_files());
            let message = format!("your uploads have reached {bytes} bytes or {files} files");
            return Err(Failure::other(message)
                .hint("delete old sessions (`remote-llm sessions`), or ask your admin for more"));
        }
        self.keep_pace(self.index.lock());
        let unpacked = Unpacked::new(chunk, self.most_chunk_bytes())
            .map_err(|error| Failure::invalid(format!("a chunk is refused: {error}")))?;
        let hashes: Vec<_> = unpacked.contents().map(|(hash, _)| hash).collect();
        self.add(chunk, &hashes, Some(unpacked), Flush::No)
    }

    /// For each hash, whether its content is here. What is, is kept for a while.
    pub fn holds(&self, hashes: impl IntoIterator<Item = ContentHash>) -> Vec<bool> {
        let (index, now) = (&mut *self.index.lock(), SystemTime::now());
        let held = hashes.into_iter().map(|hash| {
            let pack = index.holders.get(&hash).and_then(|serial| index.packs.get_mut(serial));
            pack.map(|pack| pack.promised = now).is_some()
        });
        held.collect()
    }

    pub fn missing(&self, pages: &[ContentHash]) -> Result<Missing, Failure> {
        self.holds(pages.iter().copied());
        let answer = |edits: Vec<Edit>| {
            let hashes = edits
                .iter()
                .enumerate()
                .filter_map(|(at, edit)| Some((at, edit.entry.as_ref()?.hash()?)));
            let (positions, hashes): (Vec<_>, Vec<_>) = hashes.unzip();
            let mut bits = vec![0; edits.len().div_ceil(8)];
            for (at, held) in positions.into_iter().zip(self.holds(hashes)) {
                bits[at / 8] |= u8::from(!held) << (at % 8);
            }
            Base64(bits)
        };
        Ok(Missing {
            pages: self.read_pages(pages)?.into_iter().map(|page| page.map(answer)).collect(),
        })
    }

    /// Gives `None` if it is not here.
    pub fn content(&self, wanted: ContentHash) -> Result<Option<Vec<u8>>, Failure> {
        let mut found = None;
        self.read([wanted], |unpacked| {
            found = unpacked.contents().find(|(hash, _)| *hash == wanted).map(|it| it.1.to_vec());
            Ok(found.is_none())
        })?;
        Ok(found)
    }

    /// Those of them that are here. Each pack is read once.
    pub fn contents(
        &self,
        mut wanted: HashSet<ContentHash>,
    ) -> Result<HashMap<ContentHash, Vec<u8>>, Failure> {
        let mut found = HashMap::new();
        self.read(wanted.clone(), |unpacked| {
            let contents = unpacked.contents().filter(|(hash, _)| wanted.remove(hash));
            found.extend(contents.map(|(hash, content)| (hash, content.to_vec())));
            Ok(!wanted.is_empty())
        })?;
        Ok(found)
    }

    /// One chunk with as much of the content as fits.
    pub fn pack(&self, hashes: &[ContentHash]) -> Result<Vec<u8>, Failure> {
        let (mut wanted, mut packer) = (HashSet::<_>::from_iter(hashes), Packer::default());
        self.read(hashes.iter().copied(), |unpacked| {
            for (hash, content) in unpacked.contents() {
                if packer.bytes() < chunk::FULL_BYTES && wanted.remove(&hash) {
                    packer.add(content);
                }
            }
            Ok(packer.bytes() < chunk::FULL_BYTES)
        })?;
        Ok(packer.finish(chunk::USUAL_LEVEL))
    }

    /// Calls `take` with each pack that has any of the content, until it returns false.
    pub(crate) fn read(
        &self,
        hashes: impl IntoIterator<Item = ContentHash>,
        mut take: impl FnMut(&Unpacked) -> Result<bool, Failure>,
    ) -> Result<(), Failure> {
        let hashes: Vec<_> = hashes.into_iter().collect();
        let holders = || self.index.lock().holders_of(hashes.iter().copied());
        let mut serials = holders();
        while let Some(serial) = serials.pop_first() {
            match self.unpack(serial)? {
                Some(unpacked) if take(&unpacked)? => {}
                Some(_) => break,
                // The packs have new numbers now, and `take` may see one twice.
                None => serials = holders(),
            }
        }
        Ok(())
    }

    /// The edits on each page, or `None` for a page that is not here.
    pub(crate) fn read_pages(
        &self,
        pages: &[ContentHash],
    ) -> Result<Vec<Option<Vec<Edit>>>, Failure> {
        let mut room = self.caps.together().files;
        let mut read: HashMap<_, _> = pages.iter().map(|page| (*page, None)).collect();
        self.read(pages.iter().copied(), |unpacked| {
            for (hash, page) in unpacked.contents() {
                if let Some(slot @ None) = read.get_mut(&hash) {
                    let edits = slot.insert(tree::read_page(page)?).len() as u64;
                    room = (room.checked_sub(edits))
                        .ok_or_else(|| Failure::invalid("the manifest has too many files"))?;
                }
            }
            Ok(true)
        })?;
        Ok(pages.iter().map(|page| read.remove(page).flatten()).collect())
    }

    pub(crate) fn add(
        &self,
        chunk: &[u8],
        hashes: &[ContentHash],
        unpacked: Option<Unpacked>,
        flush: Flush,
    ) -> Result<(), Failure> {
        let key = Key::ROOT.child(&format!("{}.pack", random_hex::<12>()));
        let header = stored::encode(hashes);
        self.backend
            .write(&key, &[&header, chunk], flush, None)
            .map_err(|error| store_failure(&error))?;
        let bytes = (header.len() + chunk.len()) as u64;
        let mut index = self.index.lock();
        let pack = Pack { key, bytes, contents: hashes.len(), promised: SystemTime::now() };
        let serial = index.insert(pack, hashes);
        let is_wanted = index.waiting > 0 && index.recent_bytes() < wait::MOST_RECENT_BYTES;
        index.recent.extend(unpacked.filter(|_| is_wanted).map(|unpacked| (serial, unpacked)));
        self.arrival.notify_all();
        Ok(())
    }

    fn most_files(&self) -> u64 {
        self.caps.together().files.saturating_mul(MOST_TREES)
    }

    /// Gives `None` if the pack is lost.
    fn unpack(&self, serial: u64) -> Result<Option<Unpacked>, Failure> {
        let mut index = self.index.lock();
        if let Some(at) = index.recent.iter().position(|(recent, _)| *recent == serial) {
            self.taken.notify_one();
            return Ok(Some(index.recent.remove(at).1));
        }
        let Some(key) = index.packs.get(&serial).map(|pack| pack.key.clone()) else {
            return Ok(None);
        };
        drop(index);
        if let Some(unpacked) = self.read_pack(&key).map_err(|error| store_failure(&error))? {
            return Ok(Some(unpacked));
        }
        tracing::warn!(pack = key.as_str(), "a pack is lost; clients will send its content again");
        self.backend.delete(&key).map_err(|error| store_failure(&error))?;
        self.reload(&mut self.index.lock()).map_err(|error| store_failure(&error))?;
        Ok(None)
    }

    fn reload(&self, index: &mut Index) -> io::Result<()> {
        index.packs.clear();
        index.holders.clear();
        for Entry { name, metadata } in self.backend.list(&Key::ROOT)? {
            let key = Key::ROOT.child(&name);
            let Ok(Some(mut object)) = self.backend.read(&key, 0) else { continue };
            // What is not a whole pack gets no hashes, and so is collected once it is old.
            let hashes: Vec<ContentHash> = match name.ends_with(".pack") {
                true => stored::decode(&mut object)?.unwrap_or_default(),
                false => Vec::new(),
            };
            let (bytes, promised) = (metadata.bytes, metadata.modified);
            index.insert(Pack { key, bytes, contents: hashes.len(), promised }, &hashes);
        }
        Ok(())
    }

    /// Gives `None` if the pack is missing or damaged.
    fn read_pack(&self, key: &Key) -> io::Result<Option<Unpacked>> {
        let Some(mut pack) = self.backend.read(key, 0)? else { return Ok(None) };
        let hashes: Vec<ContentHash> = stored::decode(&mut pack)?.unwrap_or_default();
        let mut chunk = Vec::new();
        pack.read_to_end(&mut chunk)?;
        // The cap may have been higher when the pack arrived.
        let unpacked = Unpacked::new(&chunk, chunk::most_bytes(Caps::MOST_FILE_BYTES)).ok();
        Ok(unpacked.filter(|unpacked| unpacked.contents().map(|(hash, _)| hash).eq(hashes)))
    }
}

impl Index {
    fn insert(&mut self, pack: Pack, hashes: &[ContentHash]) -> u64 {
        let serial = self.next_serial;
        self.next_serial += 1;
        self.packs.insert(serial, pack);
        self.holders.extend(hashes.iter().map(|hash| (*hash, serial)));
        serial
    }

    fn holders_of(&self, hashes: impl IntoIterator<Item = ContentHash>) -> BTreeSet<u64> {
        hashes.into_iter().filter_map(|hash| self.holders.get(&hash).copied()).collect()
    }
}

fn store_failure(error: &io::Error) -> Failure {
    Failure::because("the server cannot use its content store", error)
        .hint("ask your admin to check the disk that holds WORKSPACES_DIR")
}
