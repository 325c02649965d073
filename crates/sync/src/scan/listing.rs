//! The stat cache: what was last seen of each directory and file.

use std::io;
use std::time::SystemTime;

use remote_llm_protocol::files::{ContentHash, Entry, RelativePath};
use serde::{Deserialize, Serialize};

use super::allowance::Allowance;
use super::repository::Repository;
use super::rules::Verdict;
use super::stamp::Stamp;
use crate::folder::{Folder, TEMPORARY_PREFIX, is_absent};

pub const MOST_IGNORE_FILE_BYTES: u64 = 1 << 20;

#[derive(Default, Serialize, Deserialize)]
pub struct Listing {
    /// While the directory has this stamp, it has these names.
    stamp: Option<Stamp>,
    /// In the order in which the paths below them sort.
    pub children: Vec<Child>,
    /// Paths that a [`RelativePath`] cannot hold, made readable.
    pub misnamed: Vec<String>,
    pub has_git: bool,
    pub repository: Option<Box<Repository>>,
    pub ignore_file: Option<IgnoreFile>,
    /// What the names that were not tracked took of the scan's allowance.
    cost: u64,
    /// Some names were left out, because the allowance was spent.
    pub is_cut: bool,
    /// The digests of git's rules and of ours that the children's verdicts came from.
    pub judged_by: Option<[ContentHash; 2]>,
}

#[derive(Serialize, Deserialize)]
pub struct IgnoreFile {
    /// `None` if the file must be read again.
    stamp: Option<Stamp>,
    /// `None` if it is too long.
    pub text: Option<String>,
}

/// What a directory is listed under.
pub struct Terms<'a> {
    pub started: SystemTime,
    pub allowance: &'a Allowance,
    /// The paths below it that are listed whatever is left of the allowance, in order.
    pub tracked: &'a [&'a str],
}

#[derive(Serialize, Deserialize)]
pub struct Child {
    pub path: RelativePath,
    pub git_verdict: Option<Verdict>,
    pub own_verdict: Option<Verdict>,
    pub node: Node,
}

#[derive(Serialize, Deserialize)]
pub enum Node {
    /// Anything but a directory.
    File(Option<Known>),
    Directory(Box<Listing>),
}

/// While a path has this stamp, it holds this.
#[derive(Clone, Serialize, Deserialize)]
pub struct Known {
    pub stamp: Stamp,
    pub entry: Entry,
    pub is_secret: bool,
    /// It can be written under another name, of which no watcher hears.
    pub has_other_names: bool,
}

impl Listing {
    pub fn is_settled(&self) -> bool {
        self.stamp.is_some() && self.ignore_file.as_ref().is_none_or(|file| file.stamp.is_some())
    }

    /// Brings the names and the ignore file up to date. Says whether it had to list the directory.
    pub fn refresh(&mut self, folder: &Folder, path: &str, terms: &Terms) -> io::Result<bool> {
        let stamp = Stamp::of(&folder.0.dir_metadata()?);
        let changed = self.stamp != Some(stamp) || !terms.allowance.take(self.cost);
        if changed {
            self.stamp = None;
            self.list(folder, path, terms)?;
            self.stamp = stamp.settled_by(terms.started).filter(|_| !self.is_cut);
        }
        if changed || self.ignore_file.is_some() {
            self.read_ignore_file(folder, terms).inspect_err(|_| self.stamp = None)?;
        }
        Ok(changed)
    }

    fn list(&mut self, folder: &Folder, directory: &str, terms: &Terms) -> io::Result<()> {
        (self.cost, self.is_cut) = (0, false);
        let separator = if directory.is_empty() { "" } else { "/" };
        let (mut children, mut misnamed, mut has_git) = (Vec::new(), Vec::new(), false);
        for entry in folder.0.entries()? {
            let entry = entry?;
            let name = entry.file_name();
            has_git |= name == ".git";
            if name == ".git" || name.as_encoded_bytes().starts_with(TEMPORARY_PREFIX.as_bytes()) {
                continue;
            }
            let path = [directory, separator, &name.to_string_lossy()].concat();
            if terms.tracked.binary_search(&&*path).is_err()
                && below(terms.tracked, &path).is_empty()
            {
                let cost = Allowance::cost_of_path(&path);
                if !terms.allowance.take(cost) {
                    self.is_cut = true;
                    continue;
                }
                self.cost += cost;
            }
            let Some(path) = name.to_str().and(path.parse().ok()) else {
                misnamed.push(path);
                continue;
            };
            let kind = entry.file_type()?;
            // Some filesystems leave the type out of a listing.
            let is_directory = kind.is_dir()
                || !kind.is_file() && entry.metadata().is_ok_and(|metadata| metadata.is_dir());
            let node =
                if is_directory { Node::Directory(Box::default()) } else { Node::File(None) };
            children.push(Child { path, git_verdict: None, own_verdict: None, node });
        }
        let skip = directory.len();
        children.sort_unstable_by(|left, right| left.key(skip).cmp(right.key(skip)));
        let mut old = std::mem::take(&mut self.children).into_iter().peekable();
        for child in &mut children {
            while old.next_if(|old| old.key(skip).lt(child.key(skip))).is_some() {}
            if let Some(old) = old.next_if(|old| old.key(skip).eq(child.key(skip))) {
                *child = old;
            }
        }
        (self.children, self.misnamed, self.has_git) = (children, misnamed, has_git);
        Ok(())
    }

    /// Like git, this takes no rules from a link.
    fn read_ignore_file(&mut self, folder: &Folder, terms: &Terms) -> io::Result<()> {
        let stamp = match folder.0.symlink_metadata(".gitignore") {
            Ok(metadata) => metadata.is_file().then(|| Stamp::of(&metadata)),
            Err(error) if is_absent(&error) => None,
            Err(error) => return Err(error),
        };
        let Some(stamp) = stamp else {
            self.ignore_file = None;
            return Ok(());
        };
        let cost = Allowance::cost_of_rules(stamp.size());
        if stamp.size() > MOST_IGNORE_FILE_BYTES || !terms.allowance.take(cost) {
            self.ignore_file = Some(IgnoreFile { stamp: None, text: None });
        } else if self.ignore_file.as_ref().is_none_or(|old| old.stamp != Some(stamp)) {
            let (text, metadata) = folder.read(".gitignore", MOST_IGNORE_FILE_BYTES)?;
            self.ignore_file = Some(IgnoreFile {
                stamp: Stamp::of(&metadata).settled_by(terms.started),
                text: Some(String::from_utf8_lossy(&text).into_owned()),
            });
        }
        Ok(())
    }
}

impl Child {
    pub fn is_directory(&self) -> bool {
        matches!(self.node, Node::Directory(_))
    }

    pub fn forget_content(&mut self) {
        if let Node::File(known) = &mut self.node {
            *known = None;
        }
    }

    fn key(&self, skip: usize) -> impl Iterator<Item = u8> {
        self.path.as_str()[skip..].bytes().chain(self.is_directory().then_some(b'/'))
    }
}

/// Those of the sorted paths that lie in a directory.
pub fn below<'a>(sorted: &'a [&'a str], directory: &str) -> &'a [&'a str] {
    let prefix = format!("{directory}/");
    let sorted = &sorted[sorted.partition_point(|path| **path < *prefix)..];
    &sorted[..sorted.partition_point(|path| path.starts_with(&prefix))]
}
