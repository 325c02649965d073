//! Finds what is new in a turn's commits, for the user's eyes and for the guards.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io;

use remote_llm_protocol::files::{GitChanges, IndexEntry};
use serde::{Deserialize, Serialize};

use crate::command::{one_a_line, records};
use crate::{Known, Repository};

/// Older commits that a turn replaces are not searched for what they changed.
const MOST_REPLACED: &str = "--max-count=2000";
const MOST_SUBJECT_LETTERS: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Commit {
    pub id: String,
    pub author: String,
    pub subject: String,
}

pub struct Inspection {
    /// Those that no ref of the user's reaches, oldest first.
    pub commits: Vec<Commit>,
    pub stashes: Vec<Commit>,
    /// What the commits, the stashes and the index change. What the user had staged, or had
    /// committed in the commits that these replace, is left out.
    pub touches: Vec<Touch>,
    /// The blobs that were staged before, and are in no new commit and not staged after.
    pub unstaged: Vec<String>,
}

#[derive(Debug)]
pub struct Touch {
    pub path: String,
    /// It names content that the server did not send. Knowing a withheld file's id must not be
    /// enough to have it stored under a name that travels.
    pub is_unproven: bool,
    /// The filter that would have stored something else.
    pub skipped_filter: Option<String>,
    pub link_target: Option<String>,
    /// If it is no larger than the caller has asked for.
    pub small_content: Option<Vec<u8>>,
}

impl Repository {
    /// `signed` are earlier commits that the repository has under other ids.
    pub fn inspect<'a>(
        &self,
        changes: &'a GitChanges,
        known: &Known,
        small_bytes: u64,
        signed: impl IntoIterator<Item = &'a String>,
    ) -> io::Result<Inspection> {
        let mut old = self.position()?.tips();
        old.extend(signed.into_iter().cloned());
        let tips = || changes.tips().filter(|id| !changes.stashes.contains(id));
        let commits = self.describe(&["--topo-order", "--reverse"], tips(), &old)?;
        let stashes = self.describe(&["--no-walk=unsorted"], &changes.stashes, [])?;

        let mut entries = self.changed_by(&self.git.walk(&[], changes.tips(), &old)?)?;
        let committed: HashSet<_> = entries.iter().map(|entry| entry.id.clone()).collect();
        let staged_before: BTreeSet<_> = changes.before.staged.iter().collect();
        let staged = changes.after.staged.iter();
        entries.extend(staged.filter(|entry| !staged_before.contains(entry)).cloned());
        let befores = changes.refs.iter().flat_map(|it| &it.before).chain(&changes.before.commit);
        let replaced = self.changed_by(&self.git.walk(&[MOST_REPLACED], befores, tips())?)?;
        let index = self.index()?;
        entries.retain(|entry| !replaced.contains(entry) && !index.has(entry));

        let still_staged: HashSet<_> = changes.after.staged.iter().map(|it| &it.id).collect();
        let unstaged = staged_before.iter().filter(|entry| entry.has_blob()).map(|it| &it.id);
        let unstaged = unstaged.filter(|id| !committed.contains(*id) && !still_staged.contains(id));
        let touches = self.touches(&entries, known, small_bytes)?;
        Ok(Inspection { commits, stashes, touches, unstaged: unstaged.cloned().collect() })
    }

    /// Whether the copy's HEAD has gained only these new commits, and has lost none.
    pub fn adds_only(&self, changes: &GitChanges, commits: &[Commit]) -> io::Result<bool> {
        let (old, new) = (&changes.before.commit, &changes.after.commit);
        let ids: HashSet<_> = commits.iter().map(|commit| &commit.id).collect();
        Ok(old == new
            || self.git.walk(&["-1"], old, new)?.is_empty()
                && self.git.walk(&[], new, old)?.iter().all(|id| ids.contains(id)))
    }

    /// The messages and patches of the commits that no ref of the user's reaches, oldest first.
    /// None of the user's programs for diffs is run on them.
    pub fn show(&self, changes: &GitChanges) -> io::Result<String> {
        let commits = self.git.walk(
            &["--topo-order", "--reverse"],
            changes.tips(),
            &self.position()?.tips(),
        )?;
        let arguments =
            ["diff-tree", "--stdin", "--cc", "--root", "--always", "--pretty=medium", "-M"];
        let text = self.git.run(&arguments, one_a_line(commits))?;
        Ok(String::from_utf8_lossy(&text).into_owned())
    }

    fn describe<'a>(
        &self,
        order: &[&str],
        tips: impl IntoIterator<Item = &'a String>,
        known: impl IntoIterator<Item = &'a String>,
    ) -> io::Result<Vec<Commit>> {
        let format = ["--encoding=UTF-8", "--format=%H%x00%an%x00%s"];
        let lines = self.git.walk(&[order, &format].concat(), tips, known)?;
        let commit = |line: &String| {
            let mut fields =
                line.split('\0').map(|it| it.chars().take(MOST_SUBJECT_LETTERS).collect());
            Some(Commit { id: fields.next()?, author: fields.next()?, subject: fields.next()? })
        };
        Ok(lines.iter().filter_map(commit).collect())
    }

    /// What each commit has at the paths where it differs from all its parents.
    fn changed_by(&self, commits: &[String]) -> io::Result<BTreeSet<IndexEntry>> {
        let form = ["--raw", "-z", "--no-abbrev", "--no-commit-id", "--no-renames"];
        let arguments = [&["diff-tree", "--stdin", "-r", "-c", "--root"][..], &form].concat();
        let output = self.git.run(&arguments, one_a_line(commits))?;
        let fields: Vec<_> = records(&output).map(String::from_utf8_lossy).collect();
        let entry = |[header, path]: &[std::borrow::Cow<str>; 2]| {
            // A mode and then an id for each parent and for the result, and last a status.
            let words: Vec<_> = header.split(' ').collect();
            let sides = words.len() / 2;
            let mode = u32::from_str_radix(words.get(sides.checked_sub(1)?)?, 8).ok()?;
            let id = (*words.get(2 * sides - 1)?).to_owned();
            Some(IndexEntry { path: path.to_string(), stage: 0, mode, id })
        };
        let entries: Option<_> = fields.as_chunks().0.iter().map(entry).collect();
        entries.ok_or_else(|| io::Error::other("git listed a change in an unknown form"))
    }

    fn touches(
        &self,
        entries: &BTreeSet<IndexEntry>,
        known: &Known,
        small_bytes: u64,
    ) -> io::Result<Vec<Touch>> {
        let blobs = BTreeSet::from_iter(
            entries.iter().map(|entry| &entry.id).filter(|id| known.contains(*id)),
        );
        let sizes =
            self.git.lines(&["cat-file", "--batch-check=%(objectsize)"], one_a_line(&blobs))?;
        let is_small = |size: &String| size.parse().is_ok_and(|size: u64| size <= small_bytes);
        let small =
            Vec::from_iter(blobs.iter().zip(sizes).filter(|it| is_small(&it.1)).map(|it| *it.0));
        let small: HashMap<_, _> = small.iter().copied().zip(self.git.contents(&small)?).collect();
        let filters = self.filters(entries.iter().map(|entry| &entry.path))?;
        let touch = |entry: &IndexEntry| {
            let is_unproven = entry.has_blob() && !known.contains(&entry.id);
            let path = entry.path.clone();
            let mut touch = Touch {
                path,
                is_unproven,
                skipped_filter: None,
                link_target: None,
                small_content: small.get(&entry.id).cloned(),
            };
            let filter = filters.get(&entry.path);
            if !entry.has_blob()
                || is_unproven
                || filter.is_none() && entry.mode != IndexEntry::LINK
            {
                return Ok(touch);
            }
            let content = self.git.contents([&entry.id])?.concat();
            if entry.mode == IndexEntry::LINK {
                touch.link_target = Some(String::from_utf8_lossy(&content).into_owned());
            } else {
                // A filter that fails on the content has not cleaned it either.
                let path = format!("--path={}", entry.path);
                let cleaned = self.git.write(&["hash-object", "--stdin", &path], content).ok();
                touch.skipped_filter =
                    filter.filter(|_| cleaned.as_ref() != Some(&entry.id)).cloned();
            }
            Ok(touch)
        };
        entries.iter().map(touch).collect()
    }

    /// The filter of each path that has one.
    fn filters<'a>(
        &self,
        paths: impl Iterator<Item = &'a String>,
    ) -> io::Result<HashMap<String, String>> {
        let input: String = paths.map(|path| format!("{path}\0")).collect();
        let output = self.git.run(&["check-attr", "-z", "--stdin", "filter"], input)?;
        let fields: Vec<_> = records(&output).map(String::from_utf8_lossy).collect();
        let named = fields.as_chunks().0.iter();
        let named =
            named.filter(|[_, _, value]| !["unspecified", "unset", "set"].contains(&&**value));
        Ok(named.map(|[path, _, value]| (path.to_string(), value.to_string())).collect())
    }
}
