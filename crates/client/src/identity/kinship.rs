//! Decides what a folder is to one that the client has known.

use super::place::{Lineage, Place};

/// The closest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kinship {
    /// The same folder at the same path.
    Same,
    /// The same folder at another path.
    Moved,
    /// A copy of it that has taken its path.
    Restored,
    /// A copy of it that was made as it vanished, which is how a move to another disk looks.
    Carried,
    /// Another clone of its repository that has taken its path.
    Recloned,
}

#[derive(Clone, Copy)]
pub struct Folder<'a> {
    pub place: &'a Place,
    pub lineage: &'a Lineage,
}

/// What takes longer to find out, and so is asked only if it decides.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Question<'a> {
    NewHasCommit(&'a str),
    NewPredatesItsRepository,
    KnownIsAtItsPath,
    KnownCanBeFound,
    KnownWasUsedAfter(u64),
}

pub fn kinship(known: Folder, new: Folder, ask: impl Fn(Question) -> bool) -> Option<Kinship> {
    let (was, now) = (known.place, new.place);
    let same_path = was.root == now.root;
    let kept = was.keepsakes.iter().filter(|keepsake| now.keepsakes.contains(keepsake)).count();
    let is_copy = kept * 2 > was.keepsakes.len();
    // Forks share their commits, so those count only where a remote cannot tell.
    let is_same_repository = || match (&known.lineage.origin, &new.lineage.origin) {
        (Some(one), Some(other)) => one == other,
        _ => {
            let commit = known.lineage.commit.as_deref().filter(|_| now.repository.is_some());
            commit.is_some_and(|commit| ask(Question::NewHasCommit(commit)))
        }
    };

    let same_folder = was.folder == now.folder;
    let has_same_ids = match (&was.repository, &now.repository) {
        (Some(was), Some(now)) => was.git == now.git && (was.within == now.within || same_folder),
        (Some(_), None) => false,
        (None, Some(_)) => {
            same_folder && (new.lineage.origin.is_none() || ask(Question::NewPredatesItsRepository))
        }
        (None, None) => same_folder,
    };
    let has_nothing_else = same_path && was.keepsakes.is_empty() && was.repository.is_none();
    if has_same_ids
        && (now.folder.born.is_some() || is_copy || has_nothing_else || is_same_repository())
    {
        // A filesystem's snapshot has the ids of its original.
        return match same_path {
            true => Some(Kinship::Same),
            false => (!ask(Question::KnownIsAtItsPath)).then_some(Kinship::Moved),
        };
    }
    match (same_path, is_copy) {
        (true, true) => Some(Kinship::Restored),
        (true, false) => is_same_repository().then_some(Kinship::Recloned),
        (false, true) => {
            let lived_on = |born| ask(Question::KnownWasUsedAfter(born));
            (!ask(Question::KnownCanBeFound) && !now.folder.born.is_some_and(lived_on))
                .then_some(Kinship::Carried)
        }
        (false, false) => None,
    }
}

#[cfg(test)]
mod tests {
    use super::super::place::{FileId, Repository};
    use super::Kinship::*;
    use super::Question::*;
    use super::*;

    /// Reads words such as `/a folder=1 git=2 origin=x`. An id of 0 is one without a birth time.
    fn read(words: &str) -> (Place, Lineage) {
        let value = |name: &str| {
            words.split(' ').find_map(|word| word.strip_prefix(name)?.strip_prefix('='))
        };
        let id = |name| {
            let inode = value(name)?.parse().unwrap();
            Some(FileId { inode, born: (inode > 0).then_some(inode) })
        };
        let within = value("within").unwrap_or_default().to_owned();
        let place = Place {
            root: words.split(' ').next().unwrap().into(),
            folder: id("folder").unwrap(),
            repository: id("git").map(|git| Repository { git, within }),
            keepsakes: value("keep").unwrap_or_default().chars().map(String::from).collect(),
        };
        let [origin, commit] = ["origin", "commit"].map(|name| value(name).map(str::to_owned));
        (place, Lineage { origin, commit, git_changed: None })
    }

    #[track_caller]
    fn check(known: &str, new: &str, yes: &[Question], expected: Option<Kinship>) {
        let folders = [known, new].map(read);
        let [known, new] = folders.each_ref().map(|(place, lineage)| Folder { place, lineage });
        assert_eq!(kinship(known, new, |question| yes.contains(&question)), expected);
    }

    const CLONE: &str = "/a folder=1 git=2 keep=k origin=x commit=c";
    const PLAIN: &str = "/a folder=1 keep=klm";

    #[test]
    fn at_the_same_path() {
        check(CLONE, "/a folder=1 git=2 keep=n origin=y", &[], Some(Same));
        check(CLONE, "/a folder=3 git=4 keep=k origin=x", &[], Some(Restored));
        check(CLONE, "/a folder=3 git=4 keep=n origin=x", &[], Some(Recloned));
        check(CLONE, "/a folder=3 git=4 keep=n", &[NewHasCommit("c")], Some(Recloned));
        check(CLONE, "/a folder=3 git=4 keep=n origin=fork", &[NewHasCommit("c")], None);
        check(CLONE, "/a folder=1 git=4 keep=n", &[], None);
        check(CLONE, "/a folder=1 keep=n", &[], None);
    }

    #[test]
    fn at_another_path() {
        check(CLONE, "/b folder=1 git=2", &[], Some(Moved));
        check(CLONE, "/b folder=1 git=2 keep=k", &[KnownIsAtItsPath], None);
        check(CLONE, "/b folder=3 git=4 keep=k", &[], Some(Carried));
        check(CLONE, "/b folder=3 git=4 keep=k", &[KnownCanBeFound], None);
        check(CLONE, "/b folder=3 git=4 keep=k", &[KnownWasUsedAfter(3)], None);
        check(CLONE, "/b folder=3 git=4 keep=n origin=x", &[], None);
    }

    #[test]
    fn without_git() {
        check(PLAIN, "/a folder=1", &[], Some(Same));
        check(PLAIN, "/a folder=3 keep=klx", &[], Some(Restored));
        check(PLAIN, "/a folder=3 keep=kxy", &[], None);
        check(PLAIN, "/a folder=1 git=2", &[], Some(Same));
        check(PLAIN, "/a folder=1 git=2 origin=x", &[NewPredatesItsRepository], Some(Same));
        check(PLAIN, "/a folder=1 git=2 origin=x", &[], None);
    }

    #[test]
    fn a_folder_of_a_repository() {
        let part = "/a/web folder=5 git=2 within=web";
        check(part, "/a/web folder=6 git=2 within=web", &[], Some(Same));
        check(part, "/a/site folder=5 git=2 within=site", &[], Some(Moved));
        check(part, "/a/api folder=6 git=2 within=api", &[], None);
    }

    #[test]
    fn an_inode_without_a_birth_time_is_not_enough() {
        let known = "/a folder=0 git=0 keep=k origin=x";
        check(known, "/a folder=0 git=0 keep=n origin=x", &[], Some(Same));
        check(known, "/a folder=0 git=0 keep=n origin=y", &[], None);
        check("/a folder=0 keep=k", "/a folder=0 keep=n", &[], None);
        check("/a folder=0", "/a folder=0 keep=n", &[], Some(Same));
    }
}
