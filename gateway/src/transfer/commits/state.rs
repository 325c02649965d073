//! The state of a copy's repository as `baseline.sh` prints it, and what differs between two.

use std::collections::{BTreeMap, BTreeSet};

use remote_llm_protocol::files::{Checkout, GitChanges, IndexEntry, Operation, RefChange};

#[derive(Default)]
pub struct State {
    pub checkout: Checkout,
    /// The repository has a single commit in place of the user's history.
    pub is_made_up: bool,
    /// Branches, tags, and those of remotes.
    refs: BTreeMap<String, String>,
    /// Newest first.
    stashes: Vec<String>,
    /// The files in which git keeps the steps of a rebase or the like.
    steps: Vec<String>,
}

impl State {
    /// The text comes from the sandbox. What is not understood is left out, and the client checks
    /// the rest.
    pub fn parse(printed: &[u8]) -> Self {
        let end = printed.windows(2).position(|pair| pair == b"\n\n").unwrap_or(printed.len());
        let mut state = Self::default();
        for line in printed[..end].split(|byte| *byte == b'\n').flat_map(str::from_utf8) {
            match line.splitn(3, ' ').collect::<Vec<_>>()[..] {
                ["branch", name] => state.checkout.branch = Some(name.into()),
                ["commit", id] => state.checkout.commit = Some(id.into()),
                ["operation", id, name] => {
                    let operation = Operation { name: name.into(), commit: id.into() };
                    state.checkout.operation.get_or_insert(operation);
                }
                ["made-up"] => state.is_made_up = true,
                ["steps", name] => state.steps.push(name.into()),
                ["ref", id, name] => drop(state.refs.insert(name.into(), id.into())),
                ["stash", id] => state.stashes.push(id.into()),
                _ => {}
            }
        }
        let mut records = printed.get(end + 2..).unwrap_or_default().split(|byte| *byte == 0);
        while let Some(record) = records.next() {
            let entry = match record.starts_with(b":") {
                true => records.next().and_then(|path| staged(record, path)),
                false => unmerged(record),
            };
            state.checkout.staged.extend(entry);
        }
        state.checkout.staged.sort();
        state
    }

    /// What the agent has begun since the baseline and not finished.
    pub fn unfinished_since(&self, baseline: &Self) -> Option<&'static str> {
        let operation = self.checkout.operation.as_ref();
        let operation = operation.filter(|it| baseline.checkout.operation.as_ref() != Some(it));
        let steps = self.steps.iter().filter(|name| !baseline.steps.contains(name));
        Some(match steps.chain(operation.map(|it| &it.name)).next()?.as_str() {
            "rebase-merge" | "rebase-apply" => "rebase",
            "BISECT_START" => "bisection",
            "MERGE_HEAD" => "merge",
            _ => "cherry-pick or revert",
        })
    }

    pub fn changes_since(&self, baseline: &Self) -> GitChanges {
        let names = BTreeSet::from_iter(baseline.refs.keys().chain(self.refs.keys()));
        let change = |name: &String| RefChange {
            name: name.clone(),
            before: baseline.refs.get(name).cloned(),
            after: self.refs.get(name).cloned(),
        };
        let refs = names.into_iter().filter(|name| !name.starts_with("refs/remotes/")).map(change);
        let old_stashes = BTreeSet::from_iter(&baseline.stashes);
        GitChanges {
            before: baseline.checkout.clone(),
            after: self.checkout.clone(),
            refs: refs.filter(|change| change.before != change.after).collect(),
            stashes: self
                .stashes
                .iter()
                .rev()
                .filter(|id| !old_stashes.contains(id))
                .cloned()
                .collect(),
            is_given_up: false,
        }
    }

    /// The input of `print_pack`, for changes since this baseline.
    pub fn pack_request(&self, changes: &GitChanges) -> String {
        let known = self.refs.values().chain(&self.checkout.commit);
        let known = known.chain(self.checkout.operation.iter().map(|operation| &operation.commit));
        let was_staged = BTreeSet::from_iter(&changes.before.staged);
        let staged =
            changes.after.staged.iter().filter(|it| it.has_blob() && !was_staged.contains(it));
        (changes.tips().map(|id| format!("{id}\n")))
            .chain(known.map(|id| format!("^{id}\n")))
            .chain(staged.map(|entry| format!("+{}\n", entry.id)))
            .collect()
    }
}

/// A record of `diff-index`: both modes, both ids and a status.
fn staged(header: &[u8], path: &[u8]) -> Option<IndexEntry> {
    let [_, mode, _, id, _] = str::from_utf8(header).ok()?.split(' ').collect::<Vec<_>>()[..]
    else {
        return None;
    };
    entry(str::from_utf8(path).ok()?, "0", mode, id)
}

/// A record of `ls-files`.
fn unmerged(record: &[u8]) -> Option<IndexEntry> {
    let (header, path) = str::from_utf8(record).ok()?.split_once('\t')?;
    let [mode, id, stage] = header.split(' ').collect::<Vec<_>>()[..] else { return None };
    entry(path, stage, mode, id)
}

fn entry(path: &str, stage: &str, mode: &str, id: &str) -> Option<IndexEntry> {
    let (stage, mode) = (stage.parse().ok()?, u32::from_str_radix(mode, 8).ok()?);
    Some(IndexEntry { path: path.into(), stage, mode, id: id.into() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_differs_from_the_baseline_is_a_change() {
        let baseline = State::parse(
            b"branch refs/heads/main\ncommit 1\noperation 7 MERGE_HEAD\nref 1 refs/heads/main\n\
              ref 1 refs/heads/old\nref 1 refs/remotes/origin/main\nstash 5\n\n100644 8 2\ta b\0",
        );
        let now = State::parse(
            b"branch refs/heads/main\ncommit 1\noperation 7 MERGE_HEAD\nref 1 refs/heads/main\n\
              ref 2 refs/remotes/origin/main\nref 3 refs/tags/v1\nstash 6\nstash 4\nstash 5\n\n\
              :100644 100755 8 9 M\0a b\0:100644 100644 8 9 M\0\xff\0",
        );
        let changes = now.changes_since(&baseline);
        let names: Vec<_> = changes.refs.iter().map(|change| &change.name).collect();
        assert_eq!(names, ["refs/heads/old", "refs/tags/v1"]);
        assert_eq!(changes.stashes, ["4", "6"]);
        assert_eq!(changes.before.staged, [entry("a b", "2", "100644", "8").unwrap()]);
        assert_eq!(changes.after.staged, [entry("a b", "0", "100755", "9").unwrap()]);
        assert_eq!(now.unfinished_since(&baseline), None, "the merge is the user's");
        assert_eq!(now.unfinished_since(&State::default()), Some("merge"));
    }
}
