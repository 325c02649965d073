//! What the guards need to know of the local repository. It is read directly, because starting git
//! would take longer than all the rest of a small turn's write-back.

use std::fs;
use std::path::{Component, Path, PathBuf};

use remote_llm_protocol::files::RelativePath;

use super::names::{GIT_HOOKS, REPOSITORY, SENSITIVE};
use crate::git;

/// How many links are followed for one path, so that a loop ends.
const MOST_LINKS: u32 = 8;

pub(in crate::writeback) fn branch(root: &Path) -> Option<String> {
    let head = fs::read_to_string(git_directory(root)?.join("HEAD")).ok()?;
    match head.trim().strip_prefix("ref: refs/heads/")? {
        // The reftable format keeps the real HEAD in a binary table.
        ".invalid" => {
            git::text(root, &["branch", "--show-current"]).ok().filter(|name| !name.is_empty())
        }
        name => Some(name.to_owned()),
    }
}

/// Paths in the project that are sensitive under a name of their own, with the kind of each: the
/// repository's directory and its hooks, and where those and the root's settings link to.
pub(super) fn linked_paths<'a>(
    root: &Path,
    mut changed: impl Iterator<Item = &'a RelativePath>,
) -> Vec<(String, &'static str)> {
    let Ok(root) = &root.canonicalize() else { return Vec::new() };
    let is_begun = |name: &&&str| {
        let first = name.split_once('/').map_or(**name, |(first, _)| first);
        root.join(first).symlink_metadata().is_ok()
    };
    let named = SENSITIVE.iter().flat_map(|(kind, names)| {
        names.iter().filter(is_begun).map(|name| (root.join(name), *kind))
    });
    // Only git knows what its global and included settings say.
    let asked = changed.any(|path| may_be_hook(path.name())).then(|| {
        git::text(root, &["rev-parse", "--git-path", "hooks"]).ok().map(|path| root.join(path))
    });
    let hooks = hook_directory(root).into_iter().chain(asked.flatten()).map(|it| (it, GIT_HOOKS));
    let mut paths: Vec<_> = named.chain(hooks).collect();
    for (directory, kind) in paths.clone() {
        let entries = fs::read_dir(directory).into_iter().flatten().flatten();
        let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
        paths.extend(links.map(|link| (link.path(), kind)));
    }
    paths.extend(common_directory(root).map(|directory| (directory, REPOSITORY)));
    let within =
        |(path, kind): (PathBuf, _)| Some((from_root(root, &resolve(&path, MOST_LINKS))?, kind));
    paths.into_iter().filter_map(within).collect()
}

pub(super) fn from_root(root: &Path, path: &Path) -> Option<String> {
    Some(path.strip_prefix(root).ok()?.to_str()?.replace(std::path::MAIN_SEPARATOR, "/"))
}

/// Where a path leads, also if nothing is there yet: a turn may be about to make it.
fn resolve(path: &Path, links: u32) -> PathBuf {
    let mut place = match (path.canonicalize(), path.parent()) {
        (Ok(real), _) => return real,
        (Err(_), None) => return path.to_owned(),
        (Err(_), Some(parent)) => resolve(parent, links),
    };
    match (fs::read_link(path), path.components().next_back()) {
        (Ok(target), _) if links > 0 => return resolve(&place.join(target), links - 1),
        (_, Some(Component::ParentDir)) => _ = place.pop(),
        (_, name) => place.extend(name),
    }
    place
}

/// The directory that all work trees of the repository share.
fn common_directory(root: &Path) -> Option<PathBuf> {
    let directory = git_directory(root)?;
    let common = fs::read_to_string(directory.join("commondir")).unwrap_or_default();
    Some(directory.join(common.trim()))
}

/// Every hook's name is words joined by `-`, but for `update`.
fn may_be_hook(name: &str) -> bool {
    let stem = name.to_ascii_lowercase();
    let stem = stem.strip_suffix(".exe").unwrap_or(&stem);
    stem == "update" || stem.contains('-') && !stem.contains('.')
}

fn hook_directory(root: &Path) -> Option<PathBuf> {
    let (top, common) = (top(root)?, common_directory(root)?);
    let settings = fs::read_to_string(common.join("config")).unwrap_or_default();
    let configured = settings.lines().rev().find_map(|line| {
        let (key, value) = line.split_once('=')?;
        key.trim()
            .eq_ignore_ascii_case("hookspath")
            .then(|| top.join(value.trim().trim_matches('"')))
    });
    Some(configured.unwrap_or_else(|| common.join("hooks")))
}

fn git_directory(root: &Path) -> Option<PathBuf> {
    let top = top(root)?;
    let entry = top.join(".git");
    match fs::read_to_string(&entry) {
        Ok(pointer) => Some(top.join(pointer.strip_prefix("gitdir:")?.trim())),
        Err(_) => Some(entry),
    }
}

/// The top of the work tree, which a project may lie below.
pub(super) fn top(root: &Path) -> Option<&Path> {
    root.ancestors().find(|directory| directory.join(".git").exists())
}
