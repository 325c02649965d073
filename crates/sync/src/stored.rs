//! The binary form of everything that sync keeps: records with a version and a checksum.
//!
//! A record that a crash has torn reads as absent, so a file that is only a cache needs no flush.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use remote_llm_protocol::Failure;
use remote_llm_storage::atomic;
#[cfg(target_os = "linux")]
pub(crate) use remote_llm_storage::atomic::Flush;
use serde::Serialize;
use serde::de::DeserializeOwned;

const VERSION: u32 = 3;
/// A checksum of all that follows it, the version, and the length of the body.
const HEADER_BYTES: usize = 8 + 4 + 4;

pub fn encode(value: &(impl Serialize + ?Sized)) -> Vec<u8> {
    let mut record =
        postcard::to_extend(value, vec![0; HEADER_BYTES]).expect("stored types have known lengths");
    let length = (record.len() - HEADER_BYTES) as u32;
    record[8..12].copy_from_slice(&VERSION.to_le_bytes());
    record[12..16].copy_from_slice(&length.to_le_bytes());
    let checksum = blake3::hash(&record[8..]);
    record[..8].copy_from_slice(&checksum.as_bytes()[..8]);
    record
}

/// Reads the next record. Gives `None` at the end, and for a damaged record.
pub fn decode<T: DeserializeOwned>(reader: &mut impl Read) -> io::Result<Option<T>> {
    decode_upgrading(reader, Some)
}

/// [`decode`], for a type that had the shape `Old` in format 1.
pub(crate) fn decode_upgrading<Old: DeserializeOwned, T: DeserializeOwned>(
    reader: &mut impl Read,
    upgrade: fn(Old) -> Option<T>,
) -> io::Result<Option<T>> {
    decode_by_format(reader, upgrade, |body| postcard::from_bytes(body).ok())
}

/// The same, for a type whose shape was another in format 2 as well.
pub(crate) fn decode_by_format<Old: DeserializeOwned, T: DeserializeOwned>(
    reader: &mut impl Read,
    upgrade: fn(Old) -> Option<T>,
    read_format_2: fn(&[u8]) -> Option<T>,
) -> io::Result<Option<T>> {
    let mut record = Vec::new();
    if reader.take(HEADER_BYTES as u64).read_to_end(&mut record)? < HEADER_BYTES {
        return Ok(None);
    }
    let number = |at: usize| u32::from_le_bytes(*record[at..].first_chunk().expect("a header"));
    let (version, length) = (number(8), number(12));
    record.reserve(length.min(64 << 20) as usize);
    reader.take(length.into()).read_to_end(&mut record)?;
    if blake3::hash(&record[8..]).as_bytes()[..8] != record[..8] {
        return Ok(None);
    }
    if version > VERSION {
        return Err(io::Error::other(format!(
            "it has format {version}, from a newer remote-llm; upgrade this one, which has {VERSION}"
        )));
    }
    let body = &record[HEADER_BYTES..];
    Ok(match version {
        1 => postcard::from_bytes(body).ok().and_then(upgrade),
        2 => read_format_2(body),
        _ => postcard::from_bytes(body).ok(),
    })
}

/// Reads a file of one record. Gives `None` if it is absent or damaged.
pub fn load<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, Failure> {
    load_upgrading(path, Some)
}

/// [`load`], for what can be made again. A file of an older format reads as absent.
pub(crate) fn load_cache<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, Failure> {
    load_upgrading(path, |()| None)
}

pub(crate) fn load_upgrading<Old: DeserializeOwned, T: DeserializeOwned>(
    path: &Path,
    upgrade: fn(Old) -> Option<T>,
) -> Result<Option<T>, Failure> {
    match std::fs::File::open(path).and_then(|mut file| decode_upgrading(&mut file, upgrade)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map_err(|error| cannot("read", path, &error)),
    }
}

/// Replaces a file by one record, without a flush.
pub fn save(path: &Path, value: &impl Serialize) -> Result<(), Failure> {
    Draft::new(path, value)?.publish()
}

/// A [`save`] of which only the last, quick step is left.
pub struct Draft {
    draft: atomic::Draft,
    path: PathBuf,
}

impl Draft {
    pub fn new(path: &Path, value: &impl Serialize) -> Result<Self, Failure> {
        let draft =
            atomic::Draft::new(path, &[&encode(value)]).map_err(|e| cannot("write", path, &e))?;
        Ok(Self { draft, path: path.to_owned() })
    }

    /// The file's modification time is that of this step.
    pub fn publish(self) -> Result<(), Failure> {
        self.draft.file().set_modified(crate::ages::file_clock()).ok();
        self.draft.publish(atomic::Flush::No).map_err(|e| cannot("write", &self.path, &e))
    }
}

fn cannot(verb: &str, path: &Path, error: &io::Error) -> Failure {
    Failure::because(format!("cannot {verb} {}", path.display()), error)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_record_reads_as_absent() {
        let record = encode("some text");
        assert_eq!(decode::<String>(&mut &record[..]).unwrap().unwrap(), "some text");
        for at in 0..record.len() {
            assert_eq!(decode::<String>(&mut &record[..at]).unwrap(), None);
            let mut flipped = record.clone();
            flipped[at] ^= 1;
            assert_eq!(decode::<String>(&mut &flipped[..]).unwrap(), None);
        }
    }

    #[test]
    fn a_newer_format_is_refused() {
        let mut record = encode("some text");
        record[8] += 1;
        let checksum = blake3::hash(&record[8..]);
        record[..8].copy_from_slice(&checksum.as_bytes()[..8]);
        let error = decode::<String>(&mut &record[..]).unwrap_err();
        assert!(error.to_string().contains("from a newer remote-llm"), "{error}");
    }
}
