//! A pack that holds a line of text under the id of each withheld blob.
//!
//! Git refuses to commit a tree whose blobs are missing, so the ids must exist. No git would write
//! objects under wrong ids, so the pack is made here. It also has each line under its own id, to
//! which a replace ref leads, so that git finds the hash right. `gitformat-pack` describes both files.

use std::collections::{BTreeMap, BTreeSet};

use remote_llm_sync::git::stand_in;

use super::git::lines;

/// Gives the pack and its index, which is of version 1 and so needs no checksum for each entry.
pub fn pack(withheld: &BTreeSet<String>, is_sha256: bool) -> (Vec<u8>, Vec<u8>) {
    let mut objects = BTreeMap::new();
    for id in withheld {
        let text = stand_in(id);
        let ids = hex::decode(id).into_iter().chain([blob_id(&text, is_sha256)]);
        objects.extend(ids.map(|id| (id, blob_entry(text.as_bytes()))));
    }
    let first_bytes: Vec<_> = objects.keys().map(|id| id[0]).collect();
    let up_to = |byte| (first_bytes.partition_point(|first| *first <= byte) as u32).to_be_bytes();
    let mut index: Vec<u8> = (0..=u8::MAX).flat_map(up_to).collect();
    let mut pack = [*b"PACK", 2u32.to_be_bytes(), (objects.len() as u32).to_be_bytes()].concat();
    for (id, entry) in objects {
        index.extend((pack.len() as u32).to_be_bytes());
        index.extend(id);
        pack.extend(entry);
    }
    let checksum = hash(&pack, is_sha256);
    pack.extend(&checksum);
    index.extend(checksum);
    index.extend(hash(&index, is_sha256));
    (pack, index)
}

/// The lines of `packed-refs` that lead from each withheld id to its stand-in's.
pub fn replacements(withheld: &BTreeSet<String>, is_sha256: bool) -> Vec<u8> {
    let own_id = |id: &str| hex::encode(blob_id(&stand_in(id), is_sha256));
    lines(withheld.iter().map(|id| format!("{} refs/replace/{id}", own_id(id))))
}

fn blob_id(text: &str, is_sha256: bool) -> Vec<u8> {
    hash(format!("blob {}\0{text}", text.len()).as_bytes(), is_sha256)
}

fn hash(bytes: &[u8], is_sha256: bool) -> Vec<u8> {
    match is_sha256 {
        true => <sha2::Sha256 as sha2::Digest>::digest(bytes).to_vec(),
        false => <sha1::Sha1 as sha1::Digest>::digest(bytes).to_vec(),
    }
}

/// The header of a blob of under 2 KiB, and a zlib stream of one block that is not compressed.
fn blob_entry(content: &[u8]) -> Vec<u8> {
    const MORE_AND_BLOB: u8 = 0b1011_0000;
    const ADLER_MODULUS: u32 = 65_521;
    let length = content.len() as u16;
    let header = [MORE_AND_BLOB | (length & 0xf) as u8, (length >> 4) as u8, 0x78, 0x01, 0x01];
    let (low, high) = content.iter().fold((1, 0), |(low, high), byte| {
        let low = (low + u32::from(*byte)) % ADLER_MODULUS;
        (low, (high + low) % ADLER_MODULUS)
    });
    let checksum = (high << 16 | low).to_be_bytes();
    [&header[..], &length.to_le_bytes(), &(!length).to_le_bytes(), content, &checksum].concat()
}
