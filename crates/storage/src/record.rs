//! A record is stored as JSON, with a version and a checksum.

use std::io;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

const VERSION: u32 = 1;

/// A group has at most one record of each type.
pub trait Record: Serialize + DeserializeOwned + Send + 'static {
    /// Its name in the group, such as `chat.json`.
    const NAME: &str;
}

#[derive(Debug, PartialEq)]
pub enum Stored<R> {
    Missing,
    Damaged,
    Whole(R),
}

#[derive(Serialize, Deserialize)]
struct Envelope<'a> {
    version: u32,
    /// The CRC-32 of `record`. The first release wrote none.
    checksum: Option<u32>,
    #[serde(borrow)]
    record: &'a RawValue,
}

impl<R> Stored<R> {
    pub fn whole(self) -> Option<R> {
        match self {
            Self::Whole(record) => Some(record),
            Self::Missing | Self::Damaged => None,
        }
    }
}

pub(crate) fn encode(record: &impl Record) -> Vec<u8> {
    let record = &serde_json::value::to_raw_value(record).expect("records have string keys");
    let envelope = Envelope { version: VERSION, checksum: Some(checksum(record)), record };
    serde_json::to_vec(&envelope).expect("an envelope is plain JSON")
}

/// A record of a newer server is an error and not damage, so that nobody writes over it.
pub(crate) fn decode<R: Record>(bytes: &[u8]) -> io::Result<Stored<R>> {
    let Ok(envelope) = serde_json::from_slice::<Envelope>(bytes) else {
        return Ok(Stored::Damaged);
    };
    if envelope.version > VERSION {
        return Err(io::Error::other("it was written by a newer version of the server"));
    }
    if envelope.checksum.is_some_and(|stored| stored != checksum(envelope.record)) {
        return Ok(Stored::Damaged);
    }
    Ok(serde_json::from_str(envelope.record.get()).map_or(Stored::Damaged, Stored::Whole))
}

fn checksum(record: &RawValue) -> u32 {
    crc32fast::hash(record.get().as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Note(String);

    impl Record for Note {
        const NAME: &str = "note.json";
    }

    #[test]
    fn no_damaged_byte_gives_another_record() {
        let whole = Stored::Whole(Note("read-only".into()));
        let bytes = encode(&Note("read-only".into()));
        assert_eq!(decode(&bytes).unwrap(), whole);
        for at in 0..bytes.len() {
            let mut damaged = bytes.clone();
            damaged[at] ^= 1;
            let read = decode(&damaged).unwrap();
            assert!(read == Stored::Damaged || read == whole, "byte {at}: {read:?}");
        }
    }

    #[test]
    fn a_record_without_a_checksum_is_read_and_a_newer_one_is_refused() {
        let released = decode(br#"{"version":1,"record":"a"}"#).unwrap();
        assert_eq!(released, Stored::Whole(Note("a".into())));
        let error = decode::<Note>(br#"{"version":2,"record":"a"}"#).unwrap_err();
        assert!(error.to_string().contains("newer version"));
    }
}
