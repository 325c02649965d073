//! How the project's files at git's HEAD differ from those that travel now.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use remote_llm_protocol::Failure;
use remote_llm_protocol::files::{Cap, Edit, Entry, RelativePath};

use crate::folder::{Folder, Reader};
use crate::scan::{Checkout, Scan};
use crate::{committed, git};

#[derive(Default)]
pub struct Uncommitted {
    /// They turn the scanned tree into the one at HEAD.
    pub edits: Vec<Edit>,
    pub contents: Vec<Vec<u8>>,
}

/// Files of nested repositories count as committed. So do those whose old content is out of reach,
/// since `git checkout` in the copy must never write anything else in its place.
pub fn uncommitted(
    root: &Path,
    scan: &Scan,
    checkout: &Checkout,
    cap: Cap,
) -> Result<Uncommitted, Failure> {
    compare(root, &Folder::open(root)?, scan, checkout, cap).map_err(|e| git::failure(root, &e))
}

/// A path that HEAD has in another state.
struct Committed<'a> {
    path: RelativePath,
    mode: &'a str,
    object: &'a str,
}

fn compare(
    root: &Path,
    folder: &Folder,
    scan: &Scan,
    checkout: &Checkout,
    cap: Cap,
) -> io::Result<Uncommitted> {
    let options = ["--porcelain=v2", "-z", "-uno", "--no-renames", "--ignore-submodules=all", "."];
    let status = git::run(root, &[&["status"][..], &options].concat(), &[])?;
    let directories = scan.tree.entries().iter().filter(|(_, entry)| !entry.is_file_or_link());
    let unknown_to_git = scan.untracked.iter().chain(directories.map(|(path, _)| path));
    let mut at_head: BTreeMap<_, _> = unknown_to_git.map(|path| (path.clone(), None)).collect();
    let mut changed = Vec::new();
    for file in git::records(&status).filter_map(|record| parse(record, &checkout.prefix)) {
        let travels = scan.tree.has_file_or_link(file.path.as_str());
        let deleted = || root.join(file.path.as_str()).symlink_metadata().is_err();
        if file.mode == "000000" {
            at_head.insert(file.path, None);
        } else if file.mode != "160000" && (travels || deleted() && !scan.excludes(&file.path)) {
            changed.push(file);
        }
    }

    let objects: Vec<_> = changed.iter().map(|file| file.object.to_owned()).collect();
    let stored = committed::read(root, &committed::find(root, &objects)?, cap.file_bytes)?;
    let conversions = committed::conversions(root, changed.iter().map(|file| file.path.as_str()))?;
    let (mut contents, mut reader) = (Vec::new(), Reader::new(folder));
    for (file, stored) in changed.into_iter().zip(stored) {
        let Some(stored) = stored else { continue };
        if file.mode == "120000" {
            let target = String::from_utf8(stored).ok().filter(|to| file.path.may_link_to(to));
            at_head.insert(file.path, target.map(|target| Entry::Symlink { target }));
            continue;
        }
        let conversion = conversions.get(file.path.as_str()).cloned().unwrap_or_default();
        if conversion.filter.as_ref().is_some_and(|it| checkout.encrypting_filters.contains(it)) {
            continue;
        }
        // A checkout that converts line endings would otherwise differ in every line.
        let has_crlf = |bytes: &[u8]| memchr::memmem::find(bytes, b"\r\n").is_some();
        let local = reader.read(&file.path, cap.file_bytes);
        let wants_crlf = conversion.wants_crlf || local.is_ok_and(|(local, _)| has_crlf(&local));
        let content = if conversion.goes_beyond_line_endings() || wants_crlf && !has_crlf(&stored) {
            committed::as_checked_out(root, &format!("HEAD:./{}", file.path), &stored)
        } else {
            Some(stored)
        };
        if let Some(content) = content.filter(|content| content.len() as u64 <= cap.file_bytes) {
            at_head.insert(file.path, Some(Entry::file(&content, file.mode == "100755")));
            contents.push(content);
        }
    }
    let edits = at_head.into_iter().map(|(path, entry)| Edit { path, entry }).collect();
    Ok(Uncommitted { edits, contents })
}

/// Reads a changed (`1`) or unmerged (`u`) record. For the latter, our side is HEAD.
fn parse<'a>(record: &'a str, prefix: &str) -> Option<Committed<'a>> {
    let (mode, object, path) = match record.split_once(' ')?.0 {
        "1" => (3, 6, 8),
        "u" => (4, 8, 10),
        _ => return None,
    };
    let fields: Vec<&str> = record.splitn(path + 1, ' ').collect();
    let path = fields.get(path)?.strip_prefix(prefix)?.parse().ok()?;
    Some(Committed { path, mode: fields[mode], object: fields[object] })
}
