//! Where history ends under the operator's cap. The newest commits go.

use std::collections::{BTreeSet, HashSet};
use std::io;

use super::git::{Git, first_word};

#[derive(Default)]
pub struct Cut {
    /// The commits that go without their parents.
    pub shallow: BTreeSet<String>,
    /// The tips that do not go.
    pub left_out: BTreeSet<String>,
}

pub struct Allowance {
    pub bytes: u64,
    /// A larger blob is withheld, and so takes no room.
    pub file_bytes: u64,
}

/// The commits in `needed` go whatever they take.
pub fn find(
    git: &Git,
    tips: &BTreeSet<String>,
    lower: &BTreeSet<String>,
    needed: &[&str],
    allowance: &Allowance,
) -> io::Result<Cut> {
    if stored_bytes(git)? <= allowance.bytes {
        return Ok(Cut::default());
    }
    let listed = git.walk(&["--objects", "--in-commit-order", "--date-order"], tips, lower)?;
    let objects = git.find(listed.lines().map(first_word))?;
    let (mut used, mut last_commit, mut staying) = (0, None, HashSet::new());
    for object in listed.lines().filter_map(|line| objects.get(first_word(line))) {
        if object.kind == "commit" {
            last_commit = Some(&*object.id);
        }
        if object.size <= allowance.file_bytes {
            used += object.stored_size;
        }
        if used > allowance.bytes {
            staying.extend(last_commit.filter(|commit| !needed.contains(commit)));
        }
    }
    if staying.is_empty() {
        return Ok(Cut::default());
    }

    let graph = git.walk(&["--parents"], tips, lower)?;
    let is_last = |line: &&str| {
        !staying.contains(first_word(line)) && line.split(' ').any(|id| staying.contains(id))
    };
    let shallow = graph.lines().filter(is_last).map(|line| first_word(line).to_owned()).collect();
    let peeled: Vec<_> = tips.iter().map(|tip| format!("{tip}^{{}}")).collect();
    let commits = git.find(peeled.iter().map(String::as_str))?;
    let stays = |name: &str| commits.get(name).is_some_and(|it| staying.contains(&*it.id));
    let left_out = tips.iter().zip(&peeled).filter(|(_, name)| stays(name));
    Ok(Cut { shallow, left_out: left_out.map(|(tip, _)| tip.clone()).collect() })
}

/// What the whole repository takes. Objects that it borrows from another could take anything.
fn stored_bytes(git: &Git) -> io::Result<u64> {
    let counts = git.without("GIT_OBJECT_DIRECTORY").text(&["count-objects", "-v"], &[])?;
    let bytes = |line: &str| match line.split_once(": ") {
        Some(("size" | "size-pack", kibibytes)) => kibibytes.parse().map_or(0, |it: u64| it << 10),
        Some(("alternate", _)) => u64::MAX,
        _ => 0,
    };
    Ok(counts.lines().map(bytes).fold(0, u64::saturating_add))
}
