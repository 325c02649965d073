//! Finds the plans that would take commits from the user.

use std::collections::{HashMap, HashSet};
use std::io;

use crate::{Plan, Repository};

#[derive(Debug, PartialEq, Eq)]
pub enum Loss {
    /// This branch would no longer have commits that a remote has.
    RewritesPushed(String),
    /// So many commits would be on no branch or tag, and have no successor there.
    Drops(usize),
}

/// What tells whether one commit is a new form of another.
#[derive(Debug)]
struct Likeness<'a> {
    id: &'a str,
    tree: &'a str,
    parents: &'a str,
    /// The author's address and time, which a rebase and an amendment keep.
    authorship: &'a str,
    subject: &'a str,
}

const LIKENESS: &str = "--format=%H%x00%T%x00%P%x00%ae %at%x00%s";

impl Repository {
    pub fn loss(&self, plan: &Plan) -> io::Result<Option<Loss>> {
        match self.rewrites_pushed(plan)? {
            Some(loss) => Ok(Some(loss)),
            None => self.drops(plan),
        }
    }

    pub fn rewrites_pushed(&self, plan: &Plan) -> io::Result<Option<Loss>> {
        let remote =
            plan.position.refs.iter().filter(|(name, _)| name.starts_with("refs/remotes/"));
        let remote: Vec<_> = remote.map(|(_, id)| id).collect();
        for change in plan.followed.refs.iter().filter(|_| !remote.is_empty()) {
            let (Some(branch), Some(before), Some(after)) =
                (change.name.strip_prefix("refs/heads/"), &change.before, &change.after)
            else {
                continue;
            };
            let known = remote.iter().copied().chain([after]);
            if self.git.walk(&[], [before], [after])? != self.git.walk(&[], [before], known)? {
                return Ok(Some(Loss::RewritesPushed(branch.to_owned())));
            }
        }
        Ok(None)
    }

    fn drops(&self, Plan { followed, position, .. }: &Plan) -> io::Result<Option<Loss>> {
        let mut refs = position.refs.clone();
        for change in &followed.refs {
            match &change.after {
                Some(id) => refs.insert(change.name.clone(), id.clone()),
                None => refs.remove(&change.name),
            };
        }
        let head = if followed.before == followed.after {
            &position.commit
        } else {
            &followed.after.commit
        };
        let (old, new) = (position.tips(), Vec::from_iter(refs.into_values().chain(head.clone())));
        let gone = self.git.walk(&["--topo-order", LIKENESS], &old, &new)?;
        if gone.is_empty() {
            return Ok(None);
        }
        let come = self.git.walk(&[LIKENESS], &new, &old)?;
        let count = without_successor(&likenesses(&gone), &likenesses(&come));
        Ok((count > 0).then_some(Loss::Drops(count)))
    }
}

fn likenesses(lines: &[String]) -> Vec<Likeness<'_>> {
    let fields =
        lines.iter().filter_map(|line| Vec::from_iter(line.splitn(5, '\0')).try_into().ok());
    let likeness = |[id, tree, parents, authorship, subject]: [_; 5]| Likeness {
        id,
        tree,
        parents,
        authorship,
        subject,
    };
    fields.map(likeness).collect()
}

/// `gone` has children before their parents. A commit has a successor if it was rebased or
/// amended, or if a new commit has its files or those of a later one, as after a squash.
fn without_successor(gone: &[Likeness], come: &[Likeness]) -> usize {
    let trees: HashSet<_> = come.iter().map(|commit| commit.tree).collect();
    let mut by_authorship: HashMap<_, Vec<_>> = HashMap::new();
    come.iter().for_each(|commit| by_authorship.entry(commit.authorship).or_default().push(commit));
    let mut squashed = HashSet::new();
    let mut is_dropped = |old: &&'_ Likeness<'_>| {
        if trees.contains(old.tree) || squashed.contains(old.id) {
            squashed.extend(old.parents.split(' ').map(str::to_owned));
            return false;
        }
        let mut same_author = by_authorship.get(old.authorship).into_iter().flatten();
        !same_author.any(|new| new.subject == old.subject || new.parents == old.parents)
    };
    gone.iter().filter(|old| is_dropped(old)).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each commit is `id tree parent authorship subject`.
    fn dropped(gone: &[&str], come: &[&str]) -> usize {
        let lines =
            |commits: &[&str]| Vec::from_iter(commits.iter().map(|it| it.replace(' ', "\0")));
        without_successor(&likenesses(&lines(gone)), &likenesses(&lines(come)))
    }

    #[test]
    fn a_commit_that_lives_on_in_another_is_not_dropped() {
        let two = ["b B a 2 second", "a A 0 1 first"];
        assert_eq!(dropped(&two, &["d D c 2 second", "c C 9 1 first"]), 0, "rebased");
        assert_eq!(dropped(&two[..1], &["c C a 2 better"]), 0, "amended");
        assert_eq!(dropped(&two, &["c B 0 7 both"]), 0, "squashed");
        assert_eq!(dropped(&two, &[]), 2, "reset");
        assert_eq!(dropped(&two, &["c C 0 7 first"]), 2, "reset, and other work");
        assert_eq!(dropped(&two, &["c C 9 2 second"]), 1, "left out of a rebase");
    }
}
