//! What a directory holds, as a value: its identity, its differences from another, its pages.

use std::cmp::Ordering;

use remote_llm_protocol::Failure;
use remote_llm_protocol::files::{Cap, ContentHash, Edit, Entry, RelativePath};
use serde::{Deserialize, Serialize};

use crate::scan::Allowance;
use crate::stored;

/// Paths in order, each once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tree(Vec<(RelativePath, Entry)>);

impl Tree {
    pub(crate) fn from_sorted(entries: Vec<(RelativePath, Entry)>) -> Self {
        debug_assert!(entries.is_sorted_by(|left, right| left.0 < right.0));
        Self(entries)
    }

    pub fn entries(&self) -> &[(RelativePath, Entry)] {
        &self.0
    }

    pub fn get(&self, path: &str) -> Option<&Entry> {
        self.position(path).ok().map(|at| &self.0[at].1)
    }

    pub fn has_file_or_link(&self, path: &str) -> bool {
        self.get(path).is_some_and(Entry::is_file_or_link)
    }

    /// The paths of the files and links.
    pub fn files(&self) -> impl Iterator<Item = &RelativePath> {
        self.0.iter().filter(|(_, entry)| entry.is_file_or_link()).map(|(path, _)| path)
    }

    pub fn at_or_below(&self, path: &str) -> impl Iterator<Item = &(RelativePath, Entry)> {
        let below = format!("{path}/");
        let rest = self.0[self.position(&below).unwrap_or_else(|at| at)..].iter();
        let own = self.position(path).ok().map(|at| &self.0[at]);
        own.into_iter().chain(rest.take_while(move |(other, _)| other.as_str().starts_with(&below)))
    }

    pub fn hashes(&self) -> impl Iterator<Item = ContentHash> {
        self.0.iter().filter_map(|(_, entry)| entry.hash())
    }

    pub fn id(&self) -> ContentHash {
        let mut hasher = blake3::Hasher::new();
        let mut bytes = Vec::new();
        for entries in self.0.chunks(1024) {
            bytes = postcard::to_extend(entries, bytes).expect("entries have known lengths");
            hasher.update(&bytes);
            bytes.clear();
        }
        ContentHash::from(*hasher.finalize().as_bytes())
    }

    /// The edits that turn this tree into `other`, in order.
    pub fn edits_to(&self, other: &Self) -> Vec<Edit> {
        let (mut old, mut new, mut edits) = (&self.0[..], &other.0[..], Vec::new());
        loop {
            let order = match (old.first(), new.first()) {
                (None, None) => return edits,
                (Some(_), None) => Ordering::Less,
                (None, Some(_)) => Ordering::Greater,
                (Some(old), Some(new)) => old.0.cmp(&new.0),
            };
            if order.is_lt() {
                edits.push(Edit { path: old[0].0.clone(), entry: None });
            } else if order.is_gt() || old[0].1 != new[0].1 {
                edits.push(Edit { path: new[0].0.clone(), entry: Some(new[0].1.clone()) });
            }
            old = &old[usize::from(order.is_le())..];
            new = &new[usize::from(order.is_ge())..];
        }
    }

    /// The edits may come in any order. Of several for one path, the last holds.
    pub fn apply(&mut self, edits: impl IntoIterator<Item = Edit>) {
        let mut edits: Vec<Edit> = edits.into_iter().collect();
        edits.reverse();
        edits.sort_by(|left, right| left.path.cmp(&right.path));
        edits.dedup_by(|earlier, later| earlier.path == later.path);
        let (mut added, mut removed) = (Vec::new(), Vec::new());
        for Edit { path, entry } in edits {
            match (self.position(path.as_str()), entry) {
                (Ok(at), Some(entry)) => self.0[at].1 = entry,
                (Ok(_), None) => removed.push(path),
                (Err(_), entry) => added.extend(entry.map(|entry| (path, entry))),
            }
        }
        if !removed.is_empty() {
            let mut removed = removed.iter().peekable();
            self.0.retain(|(path, _)| removed.next_if_eq(&path).is_none());
        }
        if !added.is_empty() {
            self.0.append(&mut added);
            self.0.sort_by(|left, right| left.0.cmp(&right.0));
        }
    }

    /// Applies edits from a peer, which must leave a tree that is within `cap` and that a
    /// filesystem can hold.
    pub fn apply_checked(&mut self, edits: &[Edit], cap: Cap) -> Result<(), Failure> {
        self.apply(edits.iter().cloned());
        let refuse = |problem| Err(Failure::invalid(format!("the manifest is refused: {problem}")));
        let bytes = self.0.iter().fold(0, |sum, (_, entry)| entry.size().saturating_add(sum));
        if self.0.len() as u64 > cap.files || bytes > cap.total_bytes {
            return refuse(format!("it is past {} files or {} bytes", cap.files, cap.total_bytes));
        }
        if !Allowance::covers(cap, self.0.iter().map(|(path, _)| path.as_str())) {
            return refuse("its paths are too long together".into());
        }
        let mut checked_directory = "";
        for Edit { path, entry } in edits {
            match entry {
                None => continue,
                Some(entry) if entry.size() > cap.file_bytes => {
                    return refuse(format!("{path} is larger than {} bytes", cap.file_bytes));
                }
                Some(Entry::Symlink { target }) if !path.may_link_to(target) => {
                    return refuse(format!("{path} is a link that may lead out of the project"));
                }
                Some(_) => {}
            }
            let directory = path.split().0;
            let mut parents = path.as_str().match_indices('/').map(|(at, _)| &path.as_str()[..at]);
            let below = format!("{path}/");
            let next = self.0.get(self.position(&below).unwrap_or_else(|at| at));
            if next.is_some_and(|(other, _)| other.as_str().starts_with(&below))
                || directory != checked_directory
                    && parents.any(|parent| self.get(parent).is_some())
            {
                return refuse(format!("a part of {path} is both a file and a directory"));
            }
            checked_directory = directory;
        }
        Ok(())
    }

    /// The path's place in [`entries`](Self::entries), or where it would be.
    pub fn position(&self, path: &str) -> Result<usize, usize> {
        self.0.binary_search_by(|(other, _)| other.as_str().cmp(path))
    }
}

/// Cuts sorted edits into pages, which are content like any other. A page ends after about one
/// path in 256, picked by the path alone, so two similar trees share most of their pages.
pub fn pages(edits: &[Edit]) -> impl Iterator<Item = (&[Edit], Vec<u8>)> {
    let ends_page = |edit: &Edit| blake3::hash(edit.path.as_str().as_bytes()).as_bytes()[0] == 0;
    let pages = edits.split_inclusive(ends_page).flat_map(|run| run.chunks(MOST_PAGE_EDITS));
    pages.map(|edits| (edits, stored::encode(edits)))
}

pub fn read_page(mut page: &[u8]) -> Result<Vec<Edit>, Failure> {
    let edits: Option<Vec<Edit>> =
        if page.len() <= MOST_PAGE_BYTES { stored::decode(&mut page).ok().flatten() } else { None };
    edits
        .filter(|edits| edits.len() <= MOST_PAGE_EDITS)
        .ok_or_else(|| Failure::invalid("a page of the manifest is malformed"))
}

const MOST_PAGE_EDITS: usize = 500;
const MOST_PAGE_BYTES: usize = MOST_PAGE_EDITS * (2 * RelativePath::MOST_BYTES + 64);

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use remote_llm_protocol::files::Caps;

    use super::*;

    fn edit(path: &str, content: Option<u8>) -> Edit {
        Edit { path: path.parse().unwrap(), entry: content.map(|byte| Entry::file(&[byte], false)) }
    }

    fn tree(edits: impl IntoIterator<Item = Edit>) -> Tree {
        let mut tree = Tree::default();
        tree.apply(edits);
        tree
    }

    fn any_edits() -> impl Strategy<Value = Vec<Edit>> {
        let one = ("[ab]{1,2}(/[ab])?", proptest::option::of(0..3u8));
        proptest::collection::vec(one.prop_map(|(path, content)| edit(&path, content)), 0..20)
    }

    proptest! {
        #[test]
        fn the_edits_between_two_trees_lead_from_one_to_the_other(a in any_edits(), b in any_edits()) {
            let mut one_by_one = Tree::default();
            a.iter().for_each(|edit| one_by_one.apply([edit.clone()]));
            let (mut from, to) = (tree(a), tree(b));
            prop_assert_eq!(&one_by_one, &from);
            prop_assert_eq!(from == to, from.id() == to.id());
            from.apply(from.edits_to(&to));
            prop_assert_eq!(from, to);
        }
    }

    #[test]
    fn one_new_file_changes_one_or_two_pages() {
        let mut edits: Vec<_> = (0..5000).map(|at| edit(&format!("{at:04}"), Some(1))).collect();
        let before: Vec<_> = pages(&edits).map(|(_, page)| page).collect();
        let read: Vec<_> = before.iter().flat_map(|page| read_page(page).unwrap()).collect();
        assert_eq!(read, edits);
        edits.insert(101, edit("0100x", Some(2)));
        assert!(before.len() > 10);
        assert!(pages(&edits).filter(|(_, page)| !before.contains(page)).count() <= 2);
    }

    #[test]
    fn a_tree_that_cannot_be_or_is_too_large_is_refused() {
        let cap = Cap { files: 3, ..Caps::default().tracked };
        let check = |edits: &[Edit], cap| {
            let mut tree = tree([edit("a", Some(1)), edit("d/e", Some(1))]);
            tree.apply_checked(edits, cap).err().map(|failure| failure.message).unwrap_or_default()
        };
        assert_eq!(check(&[edit("a", None), edit("a/b", Some(1))], cap), "");
        assert!(check(&[edit("a/b", Some(1))], cap).contains("both a file and a directory"));
        assert!(check(&[edit("d", Some(1))], cap).contains("both a file and a directory"));
        assert!(check(&[edit("b", Some(1)), edit("c", Some(1))], cap).contains("past 3 files"));
        assert!(check(&[edit("b", Some(1))], Cap { file_bytes: 0, ..cap }).contains("larger than"));
        let link = Edit { entry: Some(Entry::Symlink { target: "..".into() }), ..edit("l", None) };
        assert!(check(&[link], cap).contains("may lead out"));
    }
}
