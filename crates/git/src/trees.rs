//! Counts the paths that trees expand to. Ten small trees that each name the next ten times hold
//! more paths than any git command could list.

use std::collections::HashMap;

use remote_llm_protocol::files::RelativePath;

const MOST_PATHS: u64 = 1_000_000;

/// `trees` has the content of the new ones, by id. Says why they are refused.
pub(crate) fn check(trees: &HashMap<String, Vec<u8>>, id_bytes: usize) -> Result<(), String> {
    let mut counter = Counter { trees, id_bytes, counts: HashMap::new() };
    match trees.keys().all(|id| counter.paths(id, 0).is_some()) {
        true => Ok(()),
        false => Err(format!("a commit has over {MOST_PATHS} paths, or folders nested too deep")),
    }
}

struct Counter<'a> {
    trees: &'a HashMap<String, Vec<u8>>,
    id_bytes: usize,
    /// The paths and the levels below each tree.
    counts: HashMap<&'a str, (u64, usize)>,
}

impl Counter<'_> {
    /// `None` past a limit.
    fn paths(&mut self, id: &str, depth: usize) -> Option<(u64, usize)> {
        let Some((id, tree)) = self.trees.get_key_value(id) else { return Some((0, 0)) };
        if let Some(count) = self.counts.get(id.as_str()) {
            return Some(*count);
        }
        if depth > RelativePath::MOST_PARTS {
            return None;
        }
        let (mut rest, mut paths, mut levels) = (&tree[..], 0, 0);
        while let Some(name_end) = rest.iter().position(|byte| *byte == 0) {
            let (entry, next) = rest.split_at_checked(name_end + 1 + self.id_bytes)?;
            paths += 1;
            if entry.starts_with(b"4") {
                let child: String =
                    entry[name_end + 1..].iter().map(|it| format!("{it:02x}")).collect();
                let below = self.paths(&child, depth + 1)?;
                (paths, levels) = (paths + below.0, levels.max(below.1 + 1));
            }
            rest = next;
        }
        self.counts.insert(id, (paths, levels));
        (paths <= MOST_PATHS && levels <= RelativePath::MOST_PARTS).then_some((paths, levels))
    }
}
