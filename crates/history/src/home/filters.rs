//! Lets git in the copy do without the user's filters, such as LFS.
//!
//! It gets a table of pairs: the id of a file's own bytes, and of the blob that the filter stores
//! for them. That is enough to tell that the file is unchanged, and to check it out again.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io;
use std::path::Path;
use std::time::SystemTime;

use remote_llm_sync::{committed, stored};

use super::git::{Git, lines, records, terminated};
use super::index::{GitPath, Listing};

/// Of the staged versions of files that the user has changed since.
const MOST_OLD_BYTES: usize = 64 << 20;

#[derive(Default)]
pub struct Table {
    /// Raw and stored.
    pub pairs: BTreeSet<(String, String)>,
    /// The raw blobs that no file in the copy holds.
    pub old: Vec<String>,
}

/// A file that was hashed before: its stored blob, size and time.
type Hashed = (String, u64, SystemTime);

/// Each path that has a filter, with the filter's name.
pub fn of_paths<'a>(
    git: &Git,
    paths: impl IntoIterator<Item = &'a [u8]>,
) -> io::Result<Vec<(GitPath, String)>> {
    let output = git.run(&["check-attr", "-z", "--stdin", "filter"], &terminated(paths, 0))?;
    let fields: Vec<_> = output.split(|byte| *byte == 0).collect();
    let named = |[path, _, name]: &[&[u8]; 3]| {
        let name = str::from_utf8(name).ok()?;
        (!["unspecified", "unset", "set"].contains(&name)).then(|| (path.to_vec(), name.into()))
    };
    Ok(fields.as_chunks().0.iter().filter_map(named).collect())
}

/// `present` is what the index has of the paths that travel.
pub fn table(
    git: &Git,
    filters: &BTreeSet<String>,
    present: &Listing,
    most_file_bytes: u64,
    cache_file: &Path,
) -> io::Result<Table> {
    let mut table = Table::default();
    if filters.is_empty() {
        return Ok(table);
    }
    let filtered = of_paths(git, present.keys().map(Vec::as_slice))?;
    let files =
        filtered.iter().filter(|(_, name)| filters.contains(name)).filter_map(|(path, _)| {
            let [version] = &present.get(path)?[..] else { return None };
            // Git reads the paths to hash from lines, and unquotes them.
            let path = str::from_utf8(path).ok().filter(|it| !it.contains(['\n', '\r', '"']))?;
            version.mode.starts_with("10").then_some((path, &*version.id))
        });
    let files: Vec<_> = files.collect();
    if files.is_empty() {
        return Ok(table);
    }
    let ask = ["diff", "--name-only", "--relative", "--no-renames", "--no-ext-diff", "-z"];
    let changed = git.run(&[&["-c", "diff.autoRefreshIndex=true"], &ask[..]].concat(), &[])?;
    let changed: HashSet<_> = records(&changed).collect();
    let (changed, unchanged): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|(path, _)| changed.contains(path.as_bytes()));
    table.pairs = hash_unchanged(git, &unchanged, cache_file)?;

    let (objects, mut room) = (git.find(changed.iter().map(|(_, id)| *id))?, MOST_OLD_BYTES);
    for (path, id) in changed {
        let Some(blob) = objects.get(id) else { continue };
        let stored = git.read(&[blob])?.concat();
        let content = committed::as_checked_out(&git.directory, &format!(":./{path}"), &stored);
        if let Some(content) = content.filter(|it| it.len() <= room.min(most_file_bytes as usize)) {
            room -= content.len();
            let raw = git.text(&["hash-object", "-w", "--no-filters", "--stdin"], &content)?;
            table.pairs.insert((raw.clone(), id.to_owned()));
            table.old.push(raw);
        }
    }
    Ok(table)
}

fn hash_unchanged(
    git: &Git,
    files: &[(&str, &str)],
    cache_file: &Path,
) -> io::Result<BTreeSet<(String, String)>> {
    let cache: HashMap<Hashed, String> =
        stored::load(cache_file).ok().flatten().unwrap_or_default();
    let (mut known, mut unknown) = (HashMap::new(), Vec::new());
    for (path, id) in files {
        let path = git.directory.join(path);
        let Ok(file) = path.symlink_metadata() else { continue };
        let key = ((*id).to_owned(), file.len(), file.modified()?);
        match cache.get(&key) {
            Some(raw) => drop(known.insert(key, raw.clone())),
            None => unknown.push((path.to_string_lossy().into_owned(), key)),
        }
    }
    if !unknown.is_empty() {
        let paths = lines(unknown.iter().map(|(path, _)| path));
        let hashed = git.text(&["hash-object", "--no-filters", "--stdin-paths"], &paths)?;
        known.extend(unknown.into_iter().map(|(_, key)| key).zip(hashed.lines().map(String::from)));
        // A cache that cannot be saved only costs time.
        stored::save(cache_file, &known).ok();
    }
    Ok(known.into_iter().map(|((stored, ..), raw)| (raw, stored)).collect())
}
