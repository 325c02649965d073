//! Reads the versions of files that the user's repository holds.

use std::collections::HashMap;
use std::path::Path;
use std::{fs, io};

use crate::git;

/// No more content than this is read at once.
const MOST_BYTES: u64 = 64 << 20;
pub(crate) const LFS_POINTER: &str = "version https://git-lfs.github.com/spec/";

#[derive(Clone)]
pub struct Blob {
    pub id: String,
    pub size: u64,
}

/// What a checkout does to a file's content.
#[derive(Clone, Default)]
pub struct Conversion {
    pub filter: Option<String>,
    /// It expands `$Id$` or changes the encoding.
    pub rewrites: bool,
}

/// `names` are ids, or of the form `HEAD:./path`. A name that is no blob here gives `None`.
pub fn find(directory: &Path, names: &[String]) -> io::Result<Vec<Option<Blob>>> {
    if names.is_empty() {
        return Ok(Vec::new());
    }
    // Git reads one name a line.
    let line = |name: &String| if name.contains('\n') { "\n".into() } else { format!("{name}\n") };
    let input: String = names.iter().map(line).collect();
    let format = "--batch-check=%(objecttype) %(objectname) %(objectsize)";
    let output = git::run(directory, &["cat-file", format], input.as_bytes())?;
    let blob = |line: &str| {
        let (id, size) = line.strip_prefix("blob ")?.split_once(' ')?;
        Some(Blob { id: id.to_owned(), size: size.parse().ok()? })
    };
    Ok(String::from_utf8_lossy(&output).lines().map(blob).collect())
}

/// The content as git stores it. What is too large gives `None`.
pub fn read(
    directory: &Path,
    blobs: &[Option<Blob>],
    most_file_bytes: u64,
) -> io::Result<Vec<Option<Vec<u8>>>> {
    let mut room = MOST_BYTES;
    let mut fits = |blob: &&Blob| {
        let fits = blob.size <= most_file_bytes.min(room);
        room -= if fits { blob.size } else { 0 };
        fits
    };
    let wanted: Vec<_> = blobs.iter().map(|blob| blob.as_ref().filter(&mut fits)).collect();
    let input: String = wanted.iter().flatten().flat_map(|blob| [&blob.id, "\n"]).collect();
    if input.is_empty() {
        return Ok(vec![None; blobs.len()]);
    }
    let output = git::run(directory, &["cat-file", "--batch=-"], input.as_bytes())?;
    let mut rest = &output[..];
    let mut next = |size: usize| {
        let framed = rest.split_off(.."-\n".len() + size + "\n".len())?;
        Some(framed[2..2 + size].to_vec())
    };
    Ok(wanted.into_iter().map(|blob| next(blob?.size as usize)).collect())
}

/// Has only the paths whose attributes convert them.
pub fn conversions<'a>(
    directory: &Path,
    paths: impl IntoIterator<Item = &'a str>,
) -> io::Result<HashMap<String, Conversion>> {
    let input: String = paths.into_iter().flat_map(|path| [path, "\0"]).collect();
    let mut found: HashMap<String, Conversion> = HashMap::new();
    if input.is_empty() {
        return Ok(found);
    }
    let output = git::run(directory, &["check-attr", "-z", "--stdin", "--all"], input.as_bytes())?;
    let output = String::from_utf8_lossy(&output);
    for [path, name, value] in Vec::from_iter(output.split('\0')).as_chunks().0 {
        let is_converting = ["filter", "ident", "working-tree-encoding"].contains(name);
        if is_converting && *value != "unset" {
            let conversion = found.entry((*path).to_owned()).or_default();
            match *name {
                "filter" => conversion.filter = Some((*value).to_owned()),
                _ => conversion.rewrites = true,
            }
        }
    }
    Ok(found)
}

impl Conversion {
    pub fn goes_beyond_line_endings(&self) -> bool {
        self.filter.is_some() || self.rewrites
    }
}

/// What a checkout would write for the blob `name`, which holds `stored`. Gives `None` if a filter
/// fails, and for an LFS object that would have to be downloaded.
pub fn as_checked_out(directory: &Path, name: &str, stored: &[u8]) -> Option<Vec<u8>> {
    let Some(pointer) = str::from_utf8(stored).ok().filter(|it| it.starts_with(LFS_POINTER)) else {
        return git::run(directory, &["cat-file", "--filters", name], &[]).ok();
    };
    let id = pointer.lines().find_map(|line| line.strip_prefix("oid sha256:"))?;
    if id.len() != 64 || !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return None;
    }
    let common = git::text(directory, &["rev-parse", "--git-common-dir"]).ok()?;
    let objects = directory.join(common).join("lfs/objects");
    let object = objects.join(&id[..2]).join(&id[2..4]).join(id);
    object.metadata().ok().filter(|metadata| metadata.len() <= MOST_BYTES)?;
    fs::read(object).ok()
}
