//! Checks names and ids before any of them reaches git.

use std::collections::BTreeSet;

use remote_llm_protocol::files::{Checkout, GitChanges, IndexEntry, Operation, RelativePath};

const MOST_REFS: usize = 1000;
const MOST_NAME_BYTES: usize = 200;
const MODES: [u32; 5] = [0, 0o100644, 0o100755, IndexEntry::LINK, IndexEntry::SUBMODULE];

/// Says what is wrong with the changes.
pub(crate) fn check(changes: &GitChanges, id_length: usize) -> Result<(), String> {
    let GitChanges { before, after, refs, stashes, .. } = changes;
    if refs.len() + stashes.len() > MOST_REFS {
        return Err(format!("more than {MOST_REFS} branches, tags and stashes would change"));
    }
    let mut names = BTreeSet::new();
    for change in refs {
        check_ref(&change.name, &["refs/heads/", "refs/tags/"])?;
        if !names.insert(&change.name) || change.before == change.after {
            return Err(format!("{} is named twice, or does not change", change.name));
        }
    }
    let made = || refs.iter().filter(|change| change.after.is_some()).map(|change| &change.name);
    if let Some(name) = made().find(|outer| made().any(|name| is_below(name, outer))) {
        return Err(format!("{name} would be both a ref and a folder of refs"));
    }
    [before, after].into_iter().try_for_each(check_checkout)?;
    if after.operation.is_some() && after.operation != before.operation {
        return Err("a merge would be left unfinished".into());
    }
    let of_checkouts = [before, after].into_iter().flat_map(|checkout| {
        let operation = checkout.operation.iter().map(|operation| &operation.commit);
        checkout.commit.iter().chain(operation).chain(checkout.staged.iter().map(|it| &it.id))
    });
    let of_refs = refs.iter().flat_map(|change| change.before.iter().chain(&change.after));
    match of_checkouts.chain(of_refs).chain(stashes).find(|id| !is_id(id, id_length)) {
        Some(id) => Err(format!("{} is not the id of an object", quoted(id))),
        None => Ok(()),
    }
}

/// For a name without `refs/heads/`.
pub fn check_branch_name(name: &str) -> Result<(), String> {
    check_ref(&format!("refs/heads/{name}"), &["refs/heads/"])
}

pub(crate) fn is_below(name: &str, outer: &str) -> bool {
    name.strip_prefix(outer).is_some_and(|rest| rest.starts_with('/'))
}

fn check_checkout(checkout: &Checkout) -> Result<(), String> {
    match &checkout.branch {
        Some(branch) => check_ref(branch, &["refs/heads/"])?,
        None if checkout.commit.is_none() => return Err("HEAD would name nothing".into()),
        None => {}
    }
    if let Some(Operation { name, .. }) = &checkout.operation
        && !Operation::NAMES.contains(&name.as_str())
    {
        return Err(format!("{} is not a merge, cherry-pick or revert", quoted(name)));
    }
    for IndexEntry { path, stage, mode, .. } in &checkout.staged {
        path.parse::<RelativePath>().map_err(|error| error.to_string())?;
        if *stage > 3 || !MODES.contains(mode) {
            return Err(format!("the index entry of {} is malformed", quoted(path)));
        }
    }
    Ok(())
}

/// Git's rules for a ref's name, and ours: no command may take it for an option or for HEAD.
fn check_ref(name: &str, folders: &[&str]) -> Result<(), String> {
    let Some(short) = folders.iter().find_map(|folder| name.strip_prefix(folder)) else {
        return Err(format!("{} is not a branch or a tag", quoted(name)));
    };
    let is_forbidden = |letter: char| letter.is_control() || " ~^:?*[\\".contains(letter);
    let is_bad_part = |part: &str| {
        part.is_empty() || part.starts_with('.') || part.to_lowercase().ends_with(".lock")
    };
    if short.starts_with('-') {
        Err(format!("{} could be taken for an option", quoted(name)))
    } else if name.len() > MOST_NAME_BYTES
        || name.contains(is_forbidden)
        || ["..", "@{"].iter().any(|text| name.contains(text))
        || name.ends_with('.')
        || short.split('/').any(is_bad_part)
        || short.starts_with("refs/")
        || ["HEAD", "@"].iter().any(|word| short.eq_ignore_ascii_case(word))
    {
        Err(format!("{} is not a valid name for a branch or a tag", quoted(name)))
    } else {
        Ok(())
    }
}

fn is_id(id: &str, length: usize) -> bool {
    id.len() == length && id.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

fn quoted(text: &str) -> String {
    format!("{:?}", text.chars().take(100).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_names_of_branches_and_tags_pass() {
        let check = |name: &str| check_ref(name, &["refs/heads/", "refs/tags/"]);
        for good in
            ["refs/heads/main", "refs/heads/ann/fix-é", "refs/tags/v1.0+x", "refs/tags/a/-b"]
        {
            assert_eq!(check(good), Ok(()));
        }
        let outside = ["HEAD", "--all", "refs/stash", "refs/replace/a", "refs/remotes/origin/a"];
        let malformed = ["", "-f", "--upload-pack=x", "a b", "a\nb", "../../config", "a/", "a//b"];
        let special = ["a.lock", "a.LOCK/b", ".a", "a.", "a@{1}", "a^", "a\\b", "head", "refs/a"];
        let below = malformed.iter().chain(&special).map(|name| format!("refs/heads/{name}"));
        for bad in below.chain(outside.map(str::to_owned)) {
            assert!(check(&bad).is_err(), "{bad:?}");
        }
    }
}
