//! Cuts files into blocks by their content, and gathers the new blocks into packs.

use std::collections::HashSet;
use std::io::{self, Read};

use fastcdc::v2020::StreamCDC;
use remote_llm_protocol::files::ContentHash;
use remote_llm_protocol::random_hex;
use tokio::sync::mpsc;

use crate::catalog::{Block, PACKS};
use crate::roots::Writers;

const FULL_PACK_BYTES: usize = 8 << 20;
/// A log that has grown sends its last block again.
const USUAL_BLOCK_BYTES: usize = 32 << 10;
const BLOCK_BYTES_OF_FIXED_FILES: usize = 1 << 20;
const COMPRESSION_LEVEL: i32 = 1;

#[derive(Default)]
pub struct Pack {
    pub blocks: Vec<Block>,
    pub bytes: Vec<u8>,
}

pub struct Packer<'a> {
    held: &'a HashSet<ContentHash>,
    added: HashSet<ContentHash>,
    open: Pack,
    full: mpsc::Sender<(String, Pack)>,
    compressor: zstd::bulk::Compressor<'static>,
}

impl<'a> Packer<'a> {
    /// Each pack is sent to `full` with its name.
    pub fn new(
        held: &'a HashSet<ContentHash>,
        full: mpsc::Sender<(String, Pack)>,
    ) -> io::Result<Self> {
        let compressor = zstd::bulk::Compressor::new(COMPRESSION_LEVEL)?;
        Ok(Self { held, added: HashSet::new(), open: Pack::default(), full, compressor })
    }

    pub fn add_file(
        &mut self,
        file: impl Read,
        writers: Writers,
    ) -> io::Result<Vec<(ContentHash, u32)>> {
        let usual = match writers {
            Writers::ServerOnce => BLOCK_BYTES_OF_FIXED_FILES,
            Writers::Server | Writers::Sandbox => USUAL_BLOCK_BYTES,
        };
        let blocks = StreamCDC::new(file, usual / 2, usual, usual * 4);
        blocks.map(|block| self.add_block(&block?.data)).collect()
    }

    pub fn close_pack(&mut self) -> io::Result<()> {
        if self.open.blocks.is_empty() {
            return Ok(());
        }
        let pack = (format!("{PACKS}{}", random_hex::<16>()), std::mem::take(&mut self.open));
        self.full.blocking_send(pack).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    /// Gives the blocks that fill no pack.
    pub fn finish(self) -> Pack {
        self.open
    }

    fn add_block(&mut self, content: &[u8]) -> io::Result<(ContentHash, u32)> {
        let hash = ContentHash::of(content);
        if !self.held.contains(&hash) && self.added.insert(hash) {
            let packed = self.compressor.compress(content)?;
            self.open.blocks.push(Block { hash, packed_bytes: packed.len() as u32 });
            self.open.bytes.extend(packed);
        }
        if self.open.bytes.len() >= FULL_PACK_BYTES {
            self.close_pack()?;
        }
        Ok((hash, content.len() as u32))
    }
}
