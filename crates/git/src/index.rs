//! Brings the index from one checkout to the next. A path that the user has staged meanwhile
//! keeps their entry.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::thread::sleep;
use std::time::Duration;

use remote_llm_protocol::files::{Checkout, IndexEntry};

use crate::Repository;
use crate::command::records;

/// An editor's `git status` holds the index's lock for a moment, and git does not wait for it.
const LOCK_PAUSE: Duration = Duration::from_millis(50);
const LOCK_ATTEMPTS: usize = 40;

/// The stages of each path, each with its mode and id.
type Entries = BTreeMap<Vec<u8>, BTreeSet<(u8, u32, String)>>;

pub(crate) struct Index {
    entries: Entries,
    /// The paths that a sparse checkout leaves out.
    skipped: BTreeSet<Vec<u8>>,
}

impl Index {
    /// Whether it has this content at this path, in any stage.
    pub fn has(&self, entry: &IndexEntry) -> bool {
        match self.entries.get(entry.path.as_bytes()) {
            Some(stages) => {
                stages.iter().any(|(_, mode, id)| (*mode, id) == (entry.mode, &entry.id))
            }
            None => entry.mode == 0,
        }
    }
}

impl Repository {
    pub(crate) fn index(&self) -> io::Result<Index> {
        let mut index = Index { entries: Entries::new(), skipped: BTreeSet::new() };
        for (words, path) in rows(&self.git.run(&["ls-files", "-z", "-t", "--stage"], "")?) {
            let [tag, mode, id, stage] = words[..] else { continue };
            let stage = (stage.parse().unwrap_or_default(), octal(mode), id.to_owned());
            index.entries.entry(path.to_vec()).or_default().insert(stage);
            index.skipped.extend((tag == "S").then(|| path.to_vec()));
        }
        Ok(index)
    }

    pub(crate) fn move_index(&self, before: &Checkout, after: &Checkout) -> io::Result<()> {
        let (before, after) = (self.entries_of(before)?, self.entries_of(after)?);
        let index = self.index()?;
        let empty = self.git.write(&["hash-object", "--stdin"], "")?;
        let is_sparse = self.git.is_set("core.sparseCheckout")?;
        let (mut updates, mut skips) = (Vec::new(), Vec::new());
        for path in BTreeSet::from_iter(before.keys().chain(after.keys())) {
            let [old, new, now] = [&before, &after, &index.entries].map(|it| it.get(path));
            // `git add -N` leaves an empty entry, which stages nothing.
            let is_only_intended =
                old.is_none() && now.into_iter().flatten().all(|it| it.2 == empty);
            if old == new || now != old && now != new && !is_only_intended {
                continue;
            }
            let removal = (0, 0, self.null_id());
            for (stage, mode, id) in [&removal].into_iter().chain(new.into_iter().flatten()) {
                updates
                    .extend([format!("{mode:o} {id} {stage}\t").as_bytes(), path, b"\0"].concat());
            }
            let is_absent = || !self.git.root().join(&*String::from_utf8_lossy(path)).exists();
            let is_skipped =
                index.skipped.contains(path) || is_sparse && old.is_none() && is_absent();
            if is_skipped && new.is_some_and(|stages| stages.iter().all(|it| it.0 == 0)) {
                skips.extend([path, &b"\0"[..]].concat());
            }
        }
        if updates.is_empty() {
            return Ok(());
        }
        self.update_index(&["-z", "--index-info"], &updates)?;
        if !skips.is_empty() {
            self.update_index(&["--skip-worktree", "-z", "--stdin"], &skips)?;
        }
        // Without sizes and times in the new entries, scripts would take their files for edited.
        // The next `git status` fills those in too.
        let _ = self.git.run(&["update-index", "-q", "--unmerged", "--refresh"], "");
        Ok(())
    }

    /// The files that differ between the two commits, apart from those with local edits.
    pub fn unedited_differences(&self, before: &str, after: &str) -> io::Result<Vec<String>> {
        let edited = self.edited()?;
        let names = ["diff-tree", "-r", "-z", "--name-only", "--no-renames", "--ignore-submodules"];
        let names = self.git.run(&[&names[..], &[before, after]].concat(), "")?;
        let names = records(&names).map(|name| String::from_utf8_lossy(name).into_owned());
        Ok(names.filter(|name| !edited.contains(name)).collect())
    }

    /// The tracked paths whose files are not as the index has them.
    pub fn edited(&self) -> io::Result<BTreeSet<String>> {
        let names = self.git.run(&["ls-files", "-z", "--modified"], "")?;
        Ok(records(&names).map(|name| String::from_utf8_lossy(name).into_owned()).collect())
    }

    fn entries_of(&self, checkout: &Checkout) -> io::Result<Entries> {
        let mut entries = Entries::new();
        if let Some(commit) = &checkout.commit {
            for (words, path) in rows(&self.git.run(&["ls-tree", "-r", "-z", commit], "")?) {
                let [mode, _, id] = words[..] else { continue };
                entries.insert(path.to_vec(), [(0, octal(mode), id.to_owned())].into());
            }
        }
        checkout.staged.iter().for_each(|entry| drop(entries.remove(entry.path.as_bytes())));
        for IndexEntry { path, stage, mode, id } in checkout.staged.iter().filter(|it| it.mode != 0)
        {
            entries.entry(path.clone().into_bytes()).or_default().insert((
                *stage,
                *mode,
                id.clone(),
            ));
        }
        Ok(entries)
    }

    fn update_index(&self, arguments: &[&str], input: &[u8]) -> io::Result<()> {
        let update = || self.git.run(&[&["update-index"], arguments].concat(), input).map(drop);
        for _ in 1..LOCK_ATTEMPTS {
            match update() {
                Err(error) if error.to_string().contains("index.lock") => sleep(LOCK_PAUSE),
                result => return result,
            }
        }
        update()
    }
}

/// Each record's words before the tab, and the path after it.
fn rows(output: &[u8]) -> impl Iterator<Item = (Vec<&str>, &[u8])> {
    records(output).filter_map(|record| {
        let tab = record.iter().position(|byte| *byte == b'\t')?;
        Some((str::from_utf8(&record[..tab]).ok()?.split(' ').collect(), &record[tab + 1..]))
    })
}

fn octal(mode: &str) -> u32 {
    u32::from_str_radix(mode, 8).unwrap_or_default()
}
