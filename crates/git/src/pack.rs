//! Measures a pack before git unpacks it. A few kilobytes can inflate to any size.

use std::io::{self, Read};

use flate2::bufread::ZlibDecoder;
use remote_llm_protocol::figures;
use remote_llm_protocol::files::{Caps, GitWork};

const MOST_OBJECTS: u32 = 500_000;
const MOST_UNPACKED_BYTES: u64 = 1 << 30;

const OFFSET_DELTA: u8 = 6;
const ID_DELTA: u8 = 7;

/// Says why the pack is refused.
pub(crate) fn check(pack: &[u8], id_bytes: usize) -> Result<(), String> {
    if pack.len() > GitWork::MOST_PACK_BYTES {
        return Err(too_large());
    }
    let malformed = || "the pack of commits is malformed".to_owned();
    let header = pack.strip_prefix(b"PACK\0\0\0\x02").and_then(<[u8]>::split_first_chunk);
    let (count, mut rest) = header.ok_or_else(malformed)?;
    let count = u32::from_be_bytes(*count);
    if count > MOST_OBJECTS {
        return Err(format!("the commits have more than {MOST_OBJECTS} objects"));
    }
    let mut total = 0;
    for _ in 0..count {
        let size = skip_object(&mut rest, id_bytes).map_err(|_| malformed())?;
        total += size.min(MOST_UNPACKED_BYTES);
        if size > Caps::MOST_FILE_BYTES || total > MOST_UNPACKED_BYTES {
            let [each, all] = [Caps::MOST_FILE_BYTES, MOST_UNPACKED_BYTES].map(figures::bytes);
            return Err(format!("the commits unpack to over {each} a file, or {all} in all"));
        }
    }
    if rest.len() == id_bytes { Ok(()) } else { Err(malformed()) }
}

pub(crate) fn too_large() -> String {
    format!("the commits take more than {}", figures::bytes(GitWork::MOST_PACK_BYTES as u64))
}

/// Gives the size that the object unpacks to. One that is too large is not read to its end.
fn skip_object(rest: &mut &[u8], id_bytes: usize) -> io::Result<u64> {
    let first = byte(rest)?;
    let more = if first & 0x80 == 0 { 0 } else { number(rest)? };
    let size = more.saturating_mul(16) | u64::from(first & 15);
    if size > Caps::MOST_FILE_BYTES {
        return Ok(size);
    }
    let kind = first >> 4 & 7;
    match kind {
        OFFSET_DELTA => drop(number(rest)?),
        ID_DELTA => rest.read_exact(&mut vec![0; id_bytes])?,
        _ => {}
    }
    let mut body = ZlibDecoder::new(rest).take(size + 1);
    let mut result_size = 0;
    if matches!(kind, OFFSET_DELTA | ID_DELTA) {
        let _base_size = number(&mut body)?;
        result_size = number(&mut body)?;
    }
    io::copy(&mut body, &mut io::sink())?;
    if body.limit() == 1 {
        Ok(size.max(result_size))
    } else {
        Err(io::ErrorKind::InvalidData.into())
    }
}

/// Seven bits a byte, the lowest first.
fn number(input: &mut impl Read) -> io::Result<u64> {
    let mut number = 0;
    for shift in (0..63).step_by(7) {
        let byte = byte(input)?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Ok(number);
        }
    }
    Err(io::ErrorKind::InvalidData.into())
}

fn byte(input: &mut impl Read) -> io::Result<u8> {
    let mut byte = [0];
    input.read_exact(&mut byte).map(|()| byte[0])
}
