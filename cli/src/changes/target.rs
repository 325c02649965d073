//! From the turn and paths that the user typed to parts of turns.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use clap::Args;
use remote_llm_protocol::{Failure, FailureKind};
use remote_llm_sync::writeback::{FileReport, Selection, WriteBack};

#[derive(Args)]
pub struct TypedSelection {
    /// Only these files or folders
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// The turn with this number, as `diff --list` shows them
    #[arg(long, value_name = "NUMBER")]
    pub turn: Option<u32>,
}

impl TypedSelection {
    /// Those of `turns`, or else the named turn, that have a typed path for which `concerns` holds.
    /// Oldest first. A path that none of them has is an error, which says that it is not `what`.
    pub fn select(
        &self,
        write_back: &WriteBack,
        root: &Path,
        turns: Vec<u32>,
        concerns: impl Fn(&FileReport) -> bool,
        what: &str,
    ) -> Result<Vec<Selection>, Failure> {
        let turns = self.turn.map_or(turns, |turn| vec![turn]);
        if self.paths.is_empty() {
            return Ok(turns.into_iter().map(Selection::whole).collect());
        }
        let mut files = Vec::new();
        for turn in turns {
            let concerned = write_back.report(turn)?.files.into_iter().filter(&concerns);
            files.extend(concerned.map(|file| (turn, file.path)));
        }
        let mut selections = BTreeMap::new();
        for typed in &self.paths {
            let below = |outer: &PathBuf| {
                Vec::from_iter(
                    files.iter().filter(|(_, path)| Path::new(path.as_str()).starts_with(outer)),
                )
            };
            let found = readings(root, typed).iter().map(below).find(|found| !found.is_empty());
            for (turn, path) in found.ok_or_else(|| {
                let message = format!("{} has no change {what}", typed.display());
                Failure::new(FailureKind::NotFound, message)
                    .hint("`remote-llm diff --list` shows the turns and their files")
            })? {
                let selection = selections.entry(turn).or_insert_with(|| Selection::whole(*turn));
                selection.paths.insert(path.clone());
            }
        }
        Ok(selections.into_values().collect())
    }
}

/// A path is read from the current directory, as a shell completes it, and then from the root, as
/// our lists print it. The file need not exist.
fn readings(root: &Path, typed: &Path) -> Vec<PathBuf> {
    let Ok(root) = root.canonicalize() else { return Vec::new() };
    let mut starts = Vec::from_iter(Path::new(".").canonicalize());
    // A shell writes `.` and `..`, and our lists do not.
    starts.extend(
        matches!(typed.components().next(), Some(Component::Normal(_))).then(|| root.clone()),
    );
    starts.iter().filter_map(|start| from_root(&root, &start.join(typed))).collect()
}

fn from_root(root: &Path, path: &Path) -> Option<PathBuf> {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = plain.pop(),
            part => plain.push(part),
        }
    }
    Some(plain.strip_prefix(root).ok()?.to_owned())
}
