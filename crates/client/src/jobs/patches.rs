//! Unified diffs: of the user's git change, for a review, and of what a job has done.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::Path;

use remote_llm_delegation::UnifiedDiff;
use remote_llm_protocol::Failure;
use remote_llm_protocol::files::{Change, ContentHash, Entry, RelativePath};
use remote_llm_sync::folder::{Folder, Reader};
use remote_llm_sync::git;
use remote_llm_sync::scan::Scan;
use remote_llm_sync::writeback::{self, Content, Counts, DiffLine, Kind, text_hunks};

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
    let text = tracked(root, &scan, &start).map_err(|error| git::failure(root, &error))?;
    let mut diff = UnifiedDiff { text, ..UnifiedDiff::default() };
    let folder = Folder::open(root)?;
    let mut reader = Reader::new(&folder);
    for path in &scan.untracked {
        let content = match scan.tree.get(path.as_str()) {
            Some(Entry::Symlink { target }) => Some(target.clone().into_bytes()),
            _ => reader.read(path, MAX_SHOWN_BYTES).ok().map(|(content, _)| content),
        };
        add_file(
            &mut diff,
            path,
            Side::Absent,
            content.as_deref().map_or(Side::Unshown, Side::Bytes),
        );
    }
    Ok(diff.text)
}

pub fn hashes_to_show(changes: &[Change]) -> Vec<ContentHash> {
    let entries = changes.iter().flat_map(|change| [&change.before, &change.after]).flatten();
    entries.filter(|entry| entry.size() <= MAX_SHOWN_BYTES).filter_map(Entry::hash).collect()
}

pub fn of_changes(changes: &[Change], contents: &HashMap<ContentHash, Vec<u8>>) -> UnifiedDiff {
    let side = |entry| Side::of(entry, contents);
    let is_file = |it: &&Change| it.before.iter().chain(&it.after).any(Entry::is_file_or_link);
    let mut patch = UnifiedDiff::default();
    for change in changes.iter().filter(is_file) {
        add_file(&mut patch, &change.path, side(&change.before), side(&change.after));
    }
    patch
}

/// Of files with their content before and after.
pub fn of_versions(files: &BTreeMap<RelativePath, [Option<Content>; 2]>) -> UnifiedDiff {
    let mut patch = UnifiedDiff::default();
    for (path, versions) in files.iter().filter(|(_, [before, after])| before != after) {
        let sides = versions.each_ref().map(|version| match version {
            None | Some(Content { kind: Kind::Directory, .. }) => Side::Absent,
            Some(content) if content.bytes.len() as u64 > MAX_SHOWN_BYTES => Side::Unshown,
            Some(content) => Side::Bytes(&content.bytes),
        });
        if !matches!(sides, [Side::Absent, Side::Absent]) {
            add_file(&mut patch, path, sides[0], sides[1]);
        }
    }
    patch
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

fn add_file(patch: &mut UnifiedDiff, path: &RelativePath, before: Side, after: Side) {
    let name = |prefix, side| match side {
        Side::Absent => "/dev/null".to_owned(),
        _ => format!("{prefix}/{path}"),
    };
    let (old_name, new_name) = (name("a", before), name("b", after));
    let Some((old, new)) = before.text().zip(after.text()) else {
        patch.text += &format!("Binary or large files {old_name} and {new_name} differ\n");
        return;
    };
    patch.text += &format!("--- {}\n+++ {}\n", quoted(&old_name), quoted(&new_name));
    for hunk in text_hunks(old.as_bytes(), new.as_bytes()) {
        patch.text += &format!("{}\n", hunk.header(Counts::UnlessOne));
        for DiffLine { side, text } in &hunk.lines {
            patch.added += usize::from(*side == writeback::Side::Added);
            patch.removed += usize::from(*side == writeback::Side::Removed);
            let end = if text.ends_with('\n') { "" } else { "\n\\ No newline at end of file\n" };
            patch.text += &format!("{}{text}{end}", side.sign());
        }
    }
}

/// As git reads a name that could end its line or its field.
fn quoted(name: &str) -> String {
    let escape = |character: char| match character {
        '"' | '\\' => format!("\\{character}"),
        _ if character.is_ascii_control() => format!("\\{:03o}", u32::from(character)),
        _ => character.to_string(),
    };
    let escaped: String = name.chars().map(escape).collect();
    if escaped == name { escaped } else { format!("\"{escaped}\"") }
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
        let travels = scan.tree.has_file_or_link(path.as_str())
            || is_deleted() && !scan.exclusions.excludes(path.as_str());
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn git_applies_a_patch_and_its_lines_are_counted() {
        let root = tempfile::tempdir().unwrap();
        let mut patch = UnifiedDiff::default();
        let files = [
            ("plain", "same\n-- comment\n\n", "same\n++i\nb\n\n"),
            ("no end", "a", "b"),
            ("crlf", "a\r\nb\r\n", "a\r\nB\r\n"),
            ("a\t\"b\"\n", "a\n", "a\nb\n"),
        ];
        for (name, old, new) in files {
            std::fs::write(root.path().join(name), old).unwrap();
            let (old, new) = (Side::Bytes(old.as_bytes()), Side::Bytes(new.as_bytes()));
            add_file(&mut patch, &name.parse().unwrap(), old, new);
        }
        assert_eq!((patch.added, patch.removed), (5, 3));
        git::run(root.path(), &["apply", "-"], patch.text.as_bytes()).unwrap();
        for (name, _, new) in files {
            assert_eq!(std::fs::read_to_string(root.path().join(name)).unwrap(), new);
        }
    }
}
