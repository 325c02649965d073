//! A pack that holds the same short text under the id of each withheld blob.
//!
//! Git refuses to commit a tree whose blobs are missing, so the ids must exist. No git would write
//! objects under wrong ids, so the pack is made here. A replace ref for each id then keeps git from
//! checking its hash. `gitformat-pack` describes both files.

use std::collections::BTreeSet;

use remote_llm_protocol::files::ContentHash;
use remote_llm_sync::git::STAND_IN;

/// Gives the pack and its index, which is of version 1 and so needs no checksum for each entry.
pub fn pack(ids: &BTreeSet<String>, id_length: usize) -> (Vec<u8>, Vec<u8>) {
    let ids: Vec<_> = ids.iter().filter_map(|id| hex::decode(id).ok()).collect();
    let mut pack = [*b"PACK", 2u32.to_be_bytes(), (ids.len() as u32).to_be_bytes()].concat();
    let up_to = |first: u8| (ids.partition_point(|id| id[0] <= first) as u32).to_be_bytes();
    let mut index: Vec<u8> = (0..=u8::MAX).flat_map(up_to).collect();
    let entry = blob_entry(STAND_IN.as_bytes());
    for id in &ids {
        index.extend((pack.len() as u32).to_be_bytes());
        index.extend(id);
        pack.extend(&entry);
    }
    // In reading, git only compares the pack's checksum with the index's copy of it.
    let checksum = ContentHash::of(&index).as_bytes()[..id_length / 2].to_vec();
    pack.extend(&checksum);
    index.extend(checksum.repeat(2));
    (pack, index)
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
