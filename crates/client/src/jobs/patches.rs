//! Unified diffs: of the user's git change, for a review, and of what a job has done.

use std::collections::HashMap;
use std::io;
use std::path::Path;

use remote_llm_protocol::Failure;
use remote_llm_protocol::files::{Change, ContentHash, Entry, RelativePath};
use remote_llm_sync::folder::{Folder, Reader};
use remote_llm_sync::git;
use remote_llm_sync::scan::Scan;

use crate::{Project, transfer};

/// A larger file is named in a diff, and not shown.
const MAX_SHOWN_BYTES: u64 = 1 << 20;

/// The user's settings must neither change the form nor run a program.
const GIT_DIFF: [&str; 9] = [
    "diff",
    "--no-color",
    "--no-ext-diff",
    "--no-textconv",
    "--no-renames",
    "--ignore-submodules=all",
    "--relative",
    "--src-prefix=a/",
    "--dst-prefix=b/",
];

/// From the merge base with `base`, or else from HEAD, to the files as they are, untracked ones
/// included. It says nothing of a path that does not travel.
pub fn of_project(project: &Project, base: Option<&str>) -> Result<String, Failure> {
    let (root, scan) = (&project.root, transfer::scan(&project.root, &project.state_directory)?);
    if scan.checkout.is_none() {
        return Err(Failure::invalid(format!("{} is not in a git repository", root.display()))
            .hint("a review is of a git change; for other files, ask in a chat"));
    }
    let start = match base {
        Some(base) => merge_base(root, base)?,
        None => head(root).map_err(|error| git::failure(root, &error))?,
    };
    let mut diff = tracked(root, &scan, &start).map_err(|error| git::failure(root, &error))?;
    let folder = Folder::open(root)?;
    let mut reader = Reader::new(&folder);
    for path in &scan.untracked {
        let content = match scan.tree.get(path.as_str()) {
            Some(Entry::Symlink { target }) => Some(target.clone().into_bytes()),
            _ => reader.read(path, MAX_SHOWN_BYTES).ok().map(|(content, _)| content),
        };
        diff += &unified(path, Side::Absent, content.as_deref().map_or(Side::Unshown, Side::Bytes));
    }
    Ok(diff)
}

pub fn hashes_to_show(changes: &[Change]) -> Vec<ContentHash> {
    let entries = changes.iter().flat_map(|change| [&change.before, &change.after]).flatten();
    entries.filter(|entry| entry.size() <= MAX_SHOWN_BYTES).filter_map(Entry::hash).collect()
}

pub fn of_changes(changes: &[Change], contents: &HashMap<ContentHash, Vec<u8>>) -> String {
    let side = |entry| Side::of(entry, contents);
    let is_file = |it: &&Change| it.before.iter().chain(&it.after).any(Entry::is_file_or_link);
    changes
        .iter()
        .filter(is_file)
        .map(|it| unified(&it.path, side(&it.before), side(&it.after)))
        .collect()
}

#[derive(Clone, Copy)]
enum Side<'a> {
    Absent,
    Unshown,
    Bytes(&'a [u8]),
}

impl<'a> Side<'a> {
    fn of(entry: &'a Option<Entry>, contents: &'a HashMap<ContentHash, Vec<u8>>) -> Self {
        match entry {
            None | Some(Entry::Directory) => Self::Absent,
            Some(Entry::Symlink { target }) => Self::Bytes(target.as_bytes()),
            Some(Entry::File { hash, .. }) => {
                contents.get(hash).map_or(Self::Unshown, |it| Self::Bytes(it))
            }
        }
    }

    fn text(self) -> Option<&'a str> {
        match self {
            Self::Absent => Some(""),
            Self::Unshown => None,
            Self::Bytes(bytes) => str::from_utf8(bytes).ok().filter(|text| !text.contains('\0')),
        }
    }
}

fn unified(path: &RelativePath, before: Side, after: Side) -> String {
    let name = |prefix, side| match side {
        Side::Absent => "/dev/null".to_owned(),
        _ => format!("{prefix}/{path}"),
    };
    let (old_name, new_name) = (name("a", before), name("b", after));
    let Some((old, new)) = before.text().zip(after.text()) else {
        return format!("Binary or large files {old_name} and {new_name} differ\n");
    };
    let mut options = diffy::DiffOptions::new();
    options.set_original_filename(old_name).set_modified_filename(new_name);
    let formatter = diffy::PatchFormatter::new().suppress_blank_empty(false);
    formatter.fmt_patch(&options.create_patch(old, new)).to_string()
}

fn merge_base(root: &Path, base: &str) -> Result<String, Failure> {
    let found = git::text(root, &["merge-base", "--end-of-options", base, "HEAD"]);
    found.ok().filter(|commit| !commit.is_empty()).ok_or_else(|| {
        Failure::invalid(format!("git finds no commit that {base} and HEAD share"))
            .hint("check the name; in a shallow clone, fetch that branch and its history")
    })
}

/// Before the first commit, the empty tree.
fn head(root: &Path) -> io::Result<String> {
    match git::text(root, &["rev-parse", "--quiet", "--verify", "HEAD"])? {
        none if none.is_empty() => git::text(root, &["hash-object", "-t", "tree", "--stdin"]),
        commit => Ok(commit),
    }
}

fn tracked(root: &Path, scan: &Scan, start: &str) -> io::Result<String> {
    let changed =
        git::run(root, &[&GIT_DIFF[..], &["--name-only", "-z", start, "--"]].concat(), &[])?;
    let travels = |name: &[u8]| {
        let path: RelativePath = str::from_utf8(name).ok()?.parse().ok()?;
        let is_deleted = || root.join(path.as_str()).symlink_metadata().is_err();
        let travels =
            scan.tree.has_file_or_link(path.as_str()) || is_deleted() && !scan.excludes(&path);
        travels.then_some(path)
    };
    let mut diff = Vec::new();
    let paths: Vec<_> = changed.split(|byte| *byte == 0).filter_map(travels).collect();
    // A command line has room for only so many.
    for batch in paths.chunks(100) {
        // Where a file has replaced a directory, its path would also match what was in there.
        let specs = |path| [format!(":(literal){path}"), format!(":(exclude,literal){path}/")];
        let specs: Vec<_> = batch.iter().flat_map(specs).collect();
        let arguments =
            GIT_DIFF.into_iter().chain([start, "--"]).chain(specs.iter().map(String::as_str));
        diff.extend(git::run(root, &arguments.collect::<Vec<_>>(), &[])?);
    }
    Ok(String::from_utf8_lossy(&diff).into_owned())
}
