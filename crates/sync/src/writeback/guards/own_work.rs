//! Finds the changes that would throw away the user's own uncommitted work, as `git checkout .`,
//! `git clean` or `git checkout -f` in the copy do. Work that the turn has put into a commit or a
//! stash is kept, if that comes back too.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::path::Path;
use std::time::SystemTime;

use remote_llm_protocol::Failure;
use remote_llm_protocol::files::{Caps, ContentHash, RelativePath};

use super::repository;
use crate::committed::{self, Blob};
use crate::git;
use crate::scan::repository::Repository;
use crate::tree::Tree;
use crate::writeback::WriteBack;
use crate::writeback::commits::Admitted;
use crate::writeback::content::{Kind, Version};
use crate::writeback::history::Which;
use crate::writeback::record::{FileRecord, Status, TurnRecord};

/// So that the old content of a batch fits in memory.
const FILES_AT_ONCE: usize = 2000;
/// Older commits are not searched for a version that would be lost.
const MOST_COMMITS: &str = "--max-count=300";

/// A file whose present content the turn removes from the project.
struct Replaced<'a> {
    /// Its place in the turn's files.
    index: usize,
    file: &'a FileRecord,
    /// From the directory of its repository.
    path: &'a str,
    /// The commit that has its committed state.
    head: &'a str,
}

impl WriteBack {
    /// The places of those of the turn's files. `uploaded` is the tree that the turn started from.
    pub(in crate::writeback) fn discarded_work(
        &self,
        turn: &TurnRecord,
        uploaded: &Tree,
        commits: &Admitted,
    ) -> Result<HashSet<usize>, Failure> {
        if repository::top(&self.root).is_none() {
            return Ok(HashSet::new());
        }
        let mut repositories: BTreeMap<&str, Vec<Replaced>> = BTreeMap::new();
        let mut nested = HashMap::new();
        for (index, file) in vanishing(turn, uploaded) {
            let parent = file.path.split().0;
            let directory = *nested.entry(parent).or_insert_with(|| self.repository_above(parent));
            let path = file.path.as_str()[directory.len()..].trim_start_matches('/');
            // What the agent has committed itself is an edit, and no return to a committed state.
            let is_checked_out = directory.is_empty() && !commits.touched.contains(path);
            let head = commits.new_head.as_deref().filter(|_| is_checked_out).unwrap_or("HEAD");
            repositories.entry(directory).or_default().push(Replaced { index, file, path, head });
        }
        let mut discarded = HashSet::new();
        for (directory, files) in repositories {
            let coming = if directory.is_empty() { &commits.tips[..] } else { &[] };
            for batch in files.chunks(FILES_AT_ONCE) {
                match self.unsaved(directory, batch, coming) {
                    Ok(unsaved) => discarded.extend(unsaved),
                    // Without git, nothing counts as committed or uncommitted.
                    Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                    Err(error) => return Err(git::failure(&self.root, &error)),
                }
            }
        }
        self.drop_agents_work(turn, &mut discarded)?;
        Ok(discarded)
    }

    /// The directory of the nested repository that holds this one, or the root's, which is empty.
    fn repository_above<'a>(&self, directory: &'a str) -> &'a str {
        let above = directory.rmatch_indices('/').map(|(end, _)| &directory[..end]);
        let mut directories = [directory].into_iter().chain(above);
        directories.find(|it| self.root.join(it).join(".git").exists()).unwrap_or_default()
    }

    /// Those that go back to a committed or staged state, or are deleted without ever having been
    /// committed, and whose local content is in no commit or stash, counting those `coming`.
    fn unsaved(
        &self,
        repository: &str,
        files: &[Replaced],
        coming: &[String],
    ) -> io::Result<Vec<usize>> {
        let directory = &self.root.join(repository);
        let names = |file: &Replaced| {
            [format!("{}:./{}", file.head, file.path), format!(":./{}", file.path)]
        };
        let names: Vec<_> = files.iter().flat_map(names).collect();
        let mut blobs = committed::find(directory, &names)?;
        let mut reset = Vec::new();
        for (file, [at_head, staged]) in files.iter().zip(blobs.as_chunks_mut().0) {
            if file.file.after.is_none() {
                reset.extend(at_head.is_none().then_some(file));
                (*at_head, *staged) = (None, None);
            } else if at_head.as_ref().map(|it| &it.id) == staged.as_ref().map(|it| &it.id) {
                *staged = None;
            }
        }
        reset.extend(self.restored(directory, files, &names, &blobs)?);
        // A repository further up that tracks nothing here does not make this a git project.
        if reset.is_empty()
            || Repository::read(&self.root, repository, SystemTime::now())?.is_none()
        {
            return Ok(Vec::new());
        }
        reset.retain(|file| directory.join(file.path).is_file());
        let saved = are_saved(directory, &reset, coming)?;
        Ok(reset
            .iter()
            .zip(saved)
            .filter(|(_, saved)| !saved)
            .map(|(file, _)| file.index)
            .collect())
    }

    /// The files that become one of their two `blobs`.
    fn restored<'f>(
        &self,
        directory: &Path,
        files: &'f [Replaced<'f>],
        names: &[String],
        blobs: &[Option<Blob>],
    ) -> io::Result<Vec<&'f Replaced<'f>>> {
        let stored = committed::read(directory, blobs, Caps::MOST_FILE_BYTES)?;
        let written = files.iter().filter(|file| file.file.after.is_some());
        let conversions = committed::conversions(directory, written.map(|file| file.path))?;
        let mut restored = Vec::new();
        for ((file, names), stored) in files.iter().zip(names.chunks(2)).zip(stored.chunks(2)) {
            let after = self.history.content(file.file.after);
            let Some(after) = after.map_err(|failure| io::Error::other(failure.message))? else {
                continue;
            };
            let is_converted =
                conversions.get(file.path).is_some_and(|it| it.goes_beyond_line_endings());
            let is_after = |(name, stored): (&String, &Option<Vec<u8>>)| match stored {
                None => false,
                Some(stored) if is_converted => {
                    committed::as_checked_out(directory, name, stored).as_ref()
                        == Some(&after.bytes)
                }
                Some(stored) => without_returns(stored).eq(without_returns(&after.bytes)),
            };
            restored.extend(names.iter().zip(stored).any(is_after).then_some(file));
        }
        Ok(restored)
    }

    /// An agent may take back what agents made. Each file is followed back through the earlier
    /// turns, to the version that the user last left.
    fn drop_agents_work(
        &self,
        turn: &TurnRecord,
        discarded: &mut HashSet<usize>,
    ) -> Result<(), Failure> {
        let start = |index: &usize| {
            let file = &turn.files[*index];
            Some(((file.path.clone(), file.before?.hash), *index))
        };
        let mut trails: HashMap<(RelativePath, ContentHash), usize> =
            discarded.iter().filter_map(start).collect();
        let mut numbers =
            if trails.is_empty() { Vec::new() } else { self.history.numbers(Which::All)? };
        while let Some(number) = numbers.pop().filter(|_| !trails.is_empty()) {
            let earlier = self.history.turn(number)?;
            let applied = || {
                earlier
                    .files
                    .iter()
                    .filter(|file| !earlier.typed && file.status() == Status::Applied)
            };
            let deleted = applied().filter(|file| file.after.is_none());
            let deleted: HashMap<_, _> =
                deleted.filter_map(|file| Some((file.before?.hash, &file.path))).collect();
            for file in applied() {
                let Some(Version { hash, .. }) = file.after else { continue };
                let Some(index) = trails.remove(&(file.path.clone(), hash)) else { continue };
                let moved = deleted.get(&hash).map(|path| ((*path).clone(), hash));
                let source = file.before.map(|before| (file.path.clone(), before.hash)).or(moved);
                let target = turn.files[index].after.map(|after| after.hash);
                match source.filter(|(_, hash)| Some(*hash) != target) {
                    Some(source) => _ = trails.insert(source, index),
                    None => _ = discarded.remove(&index),
                }
            }
        }
        Ok(())
    }
}

/// The files whose content before the turn is in no file after it.
fn vanishing<'a>(turn: &'a TurnRecord, uploaded: &Tree) -> Vec<(usize, &'a FileRecord)> {
    let is_file = |version: &Version| matches!(version.kind, Kind::File | Kind::Executable);
    let before = |file: &FileRecord| Some(file.before.filter(is_file)?.hash);
    let mut lost: HashSet<_> = turn.files.iter().filter_map(before).collect();
    if !lost.is_empty() {
        let changed: HashSet<_> = turn.files.iter().map(|file| &file.path).collect();
        for (path, entry) in uploaded.entries() {
            if let Some(hash) =
                entry.hash().filter(|hash| lost.contains(hash) && !changed.contains(path))
            {
                lost.remove(&hash);
            }
        }
    }
    turn.files.iter().filter_map(|file| file.after).for_each(|after| _ = lost.remove(&after.hash));
    let files = turn.files.iter().enumerate();
    files.filter(|(_, file)| before(file).is_some_and(|hash| lost.contains(&hash))).collect()
}

/// For each file, whether a recent commit or a stash has what it holds now.
fn are_saved(directory: &Path, files: &[&Replaced], coming: &[String]) -> io::Result<Vec<bool>> {
    let mut ids = Vec::new();
    // A command line has room for only so many.
    for batch in files.chunks(100) {
        let arguments = ["hash-object", "--"].into_iter().chain(batch.iter().map(|file| file.path));
        ids.extend(git::text(directory, &Vec::from_iter(arguments))?.lines().map(str::to_owned));
    }
    if committed::find(directory, &ids)?.iter().all(Option::is_none) {
        return Ok(vec![false; files.len()]);
    }
    // The object may be only staged, or left over from that.
    let names: Vec<_> = files.iter().map(|file| format!("HEAD:./{}", file.path)).collect();
    let mut saved: HashSet<_> =
        committed::find(directory, &names)?.into_iter().flatten().map(|it| it.id).collect();
    if !ids.iter().all(|id| saved.contains(id)) {
        let stashes =
            git::text(directory, &["log", "--walk-reflogs", "--format=%H", "--glob=refs/stas[h]"])?;
        let options = [
            "--raw",
            "--root",
            "-m",
            "--no-abbrev",
            "--no-renames",
            "--no-show-signature",
            "--format=",
        ];
        // Our own refs keep what is held or rejected only for a while.
        let start = ["log", "--exclude=refs/remote-llm/*", "--all", "--stdin", MOST_COMMITS];
        let tips = stashes.lines().chain(coming.iter().map(String::as_str));
        let tips = Vec::from_iter(tips).join("\n");
        let log = git::run(directory, &[&start[..], &options].concat(), tips.as_bytes())?;
        let log = String::from_utf8_lossy(&log);
        saved.extend(log.lines().filter_map(|line| line.split(' ').nth(3)).map(str::to_owned));
    }
    Ok(ids.iter().map(|id| saved.contains(id)).collect())
}

fn without_returns(text: &[u8]) -> impl Iterator<Item = &u8> {
    text.iter().filter(|byte| **byte != b'\r')
}
