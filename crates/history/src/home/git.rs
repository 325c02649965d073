//! Runs git's plumbing in the user's repository.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::io;
use std::ops::Deref;
use std::path::PathBuf;

pub use remote_llm_git::Children;
use remote_llm_git::Runner;

/// Whatever the user has set, nothing is written beside an index, and a pack is one file with one
/// index.
const SETTINGS: [&str; 4] = [
    "core.splitIndex=false",
    "pack.packSizeLimit=0",
    "pack.indexVersion=2",
    "pack.writeReverseIndex=false",
];
/// The largest repositories take this much to list their objects.
const MOST_OUTPUT_BYTES: u64 = 2 << 30;

#[derive(Clone)]
pub struct Git(Runner);

#[derive(Clone, Debug)]
pub struct Object {
    pub id: String,
    pub kind: String,
    pub size: u64,
    /// Compressed, and perhaps as a delta.
    pub stored_size: u64,
}

impl Git {
    pub fn new(directory: PathBuf, children: Children) -> Self {
        let mut runner = Runner::plumbing(&directory, &SETTINGS);
        (runner.children, runner.most_output_bytes) = (children, MOST_OUTPUT_BYTES);
        Self(runner)
    }

    #[must_use]
    pub fn with(&self, name: &'static str, value: impl Into<OsString>) -> Self {
        Self(self.0.with(name, value))
    }

    /// By name, the objects that exist. A name is an id, or such as `ID^{commit}`.
    pub fn find<'a>(
        &self,
        names: impl IntoIterator<Item = &'a str>,
    ) -> io::Result<HashMap<&'a str, Object>> {
        let names: Vec<_> = names.into_iter().collect();
        if names.is_empty() {
            return Ok(HashMap::new());
        }
        let format = "--batch-check=%(objectname) %(objecttype) %(objectsize) %(objectsize:disk)";
        let output = self.text(&["cat-file", "--buffer", format], &lines(&names))?;
        let object = |line: &str| {
            let mut fields = line.split(' ');
            let (id, kind) = (fields.next()?.to_owned(), fields.next()?.to_owned());
            let (size, stored_size) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
            Some(Object { id, kind, size, stored_size })
        };
        let found = names.into_iter().zip(output.lines());
        Ok(found.filter_map(|(name, line)| Some((name, object(line)?))).collect())
    }

    /// The content of each of these blobs, which must exist.
    pub fn read(&self, blobs: &[&Object]) -> io::Result<Vec<Vec<u8>>> {
        let ids = lines(blobs.iter().map(|blob| &blob.id));
        let output = self.run(&["cat-file", "--buffer", "--batch=-"], &ids)?;
        let mut rest = &output[..];
        let next = |blob: &&Object| {
            let size = blob.size as usize;
            let framed = rest.split_off(.."-\n".len() + size + "\n".len());
            framed.map(|it| it[2..2 + size].to_vec()).ok_or(io::ErrorKind::UnexpectedEof.into())
        };
        blobs.iter().map(next).collect()
    }

    /// Runs `rev-list` over what `tips` reach and `lower` do not.
    pub fn walk(
        &self,
        options: &[&str],
        tips: &BTreeSet<String>,
        lower: &BTreeSet<String>,
    ) -> io::Result<String> {
        let input = lines(tips.iter().cloned().chain(lower.iter().map(|id| format!("^{id}"))));
        self.text(&[&["rev-list", "--stdin"], options].concat(), &input)
    }
}

impl Deref for Git {
    type Target = Runner;

    fn deref(&self) -> &Runner {
        &self.0
    }
}

pub fn lines(items: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    terminated(items, b'\n')
}

/// The input of a command with `-z`.
pub fn terminated(items: impl IntoIterator<Item = impl AsRef<[u8]>>, end: u8) -> Vec<u8> {
    let mut joined = Vec::new();
    for item in items {
        joined.extend_from_slice(item.as_ref());
        joined.push(end);
    }
    joined
}

/// The records of `-z` output.
pub fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0).filter(|record| !record.is_empty())
}

/// The id with which a line of `rev-list` starts.
pub fn first_word(line: &str) -> &str {
    line.split(' ').next().unwrap_or_default()
}
