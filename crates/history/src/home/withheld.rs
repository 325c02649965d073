//! Decides which blobs stay at home: what may not travel as a file does not travel as history.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;

use remote_llm_protocol::files::ContentHash;
use remote_llm_sync::scan::{self, Exclusions, OWN_IGNORE_FILE, secrets};

use super::git::{Git, Object, records};
use super::goal::Extent;
use super::index::{EMPTY_BLOBS, Listing, Version, blobs};
use super::plan::Plan;
use super::snapshot::Snapshot;
use super::state::State;

/// Keys and tools' files of credentials are small. To read every old blob would take minutes.
const MOST_SECRET_BYTES: u64 = 64 << 10;
const BLOBS_READ_AT_ONCE: usize = 2000;

/// A path, and a blob that was or is there.
pub type Placed<'a> = (&'a [u8], &'a str);

pub struct Judge<'a> {
    git: &'a Git,
    state: &'a State,
    snapshot: &'a Snapshot,
    /// What the index holds.
    tracked: &'a Listing,
    encrypting_filters: Vec<String>,
    /// Each branch that goes may exclude paths that the work tree knows nothing of.
    other_rules: Vec<Exclusions>,
    too_large: HashSet<&'a [u8]>,
    /// The tracked paths that stay, also if their files have been deleted.
    pub staying: HashSet<&'a [u8]>,
    /// The tracked blobs that travel. The same content may be anywhere else too.
    pub travelling: HashSet<&'a str>,
}

impl<'a> Judge<'a> {
    pub fn new(git: &'a Git, plan: &Plan<'a>, tracked: &'a Listing) -> io::Result<Self> {
        let (state, snapshot, other_rules) =
            (plan.state, plan.snapshot, rules_of_branches(git, plan)?);
        let encrypting_filters = scan::encrypting_filters_in(&git.directory)?;
        let objects = git.find(blobs(tracked).map(|(_, id)| id))?;
        let is_too_large =
            |id: &str| objects.get(id).is_some_and(|it| it.size > state.most_file_bytes);
        let too_large = blobs(tracked).filter(|(_, id)| is_too_large(id)).map(|it| it.0).collect();
        let (staying, travelling) = (HashSet::new(), HashSet::from(EMPTY_BLOBS));
        let mut judge = Self {
            git,
            state,
            snapshot,
            tracked,
            encrypting_filters,
            other_rules,
            too_large,
            staying,
            travelling,
        };
        let staying = judge.paths(blobs(tracked).map(|(path, _)| path))?;
        let travelling = blobs(tracked).filter(|(path, _)| !staying.contains(path));
        judge.travelling.extend(travelling.map(|(_, id)| id));
        Ok(Self { staying, ..judge })
    }

    pub fn other_rules(&self) -> BTreeSet<ContentHash> {
        self.other_rules.iter().map(Exclusions::digest).collect()
    }

    /// The paths at which no file would travel now, even if it were tracked.
    pub fn paths<'p>(
        &self,
        paths: impl IntoIterator<Item = &'p [u8]>,
    ) -> io::Result<HashSet<&'p [u8]>> {
        let paths: HashSet<_> = paths.into_iter().collect();
        let mut staying = self.encrypted(&paths)?;
        staying.retain(|path| !self.is_let_go(path));
        staying.extend(paths.into_iter().filter(|path| {
            self.too_large.contains(path) || self.state.exclusions.excludes(&self.in_project(path))
        }));
        Ok(staying)
    }

    /// The blobs that stay. One stays if it does so at any of its paths.
    pub fn blobs(&self, versions: &[Placed]) -> io::Result<BTreeSet<String>> {
        let versions = || versions.iter().filter(|(_, id)| !self.travelling.contains(id));
        let all_paths: HashSet<_> = versions().map(|(path, _)| *path).collect();
        let mut paths = self.paths(all_paths.iter().copied())?;
        paths.extend(all_paths.into_iter().filter(|path| self.stays_as_history(path)));
        let objects = self.git.find(HashSet::<_>::from_iter(versions().map(|(_, id)| *id)))?;
        let (mut staying, mut doubtful) = (BTreeSet::new(), BTreeSet::new());
        for (path, id) in versions() {
            let size = objects.get(id).map_or(u64::MAX, |object| object.size);
            if paths.contains(path) || size > self.state.most_file_bytes {
                staying.insert((*id).to_owned());
            } else if size <= MOST_SECRET_BYTES && self.may_be_secret(path) {
                doubtful.insert(*id);
            }
        }
        // In the order of history, git finds each delta's base in its cache.
        let doubtful = versions().filter(|(_, id)| doubtful.remove(id)).map(|(_, id)| &objects[id]);
        for batch in doubtful.collect::<Vec<&Object>>().chunks(BLOBS_READ_AT_ONCE) {
            let read = batch.iter().zip(self.git.read(batch)?);
            let secret = read.filter(|(_, content)| secrets::is_secret_content(content));
            staying.extend(secret.map(|(blob, _)| blob.id.clone()));
        }
        Ok(staying)
    }

    fn encrypted<'p>(&self, paths: &HashSet<&'p [u8]>) -> io::Result<HashSet<&'p [u8]>> {
        if self.encrypting_filters.is_empty() {
            return Ok(HashSet::new());
        }
        let filtered = super::filters::of_paths(self.git, paths.iter().copied())?;
        let encrypted = filtered.iter().filter(|(_, name)| self.encrypting_filters.contains(name));
        Ok(encrypted.filter_map(|(path, _)| paths.get(&path[..]).copied()).collect())
    }

    fn stays_as_history(&self, path: &[u8]) -> bool {
        let name = self.in_project(path);
        self.may_be_secret(path) && secrets::is_secret_path(&name)
            || !self.is_let_go(path) && self.other_rules.iter().any(|rules| rules.excludes(&name))
    }

    /// A secret that was moved away is often replaced by a link to its new place.
    fn may_be_secret(&self, path: &[u8]) -> bool {
        let is_file = |version: &Version| version.is_blob() && !version.is_link();
        !self.tracked.get(path).is_some_and(|versions| versions.iter().any(is_file))
            && !self.is_let_go(path)
    }

    fn is_let_go(&self, path: &[u8]) -> bool {
        self.state.exclusions.lets_go(&self.in_project(path))
    }

    fn in_project(&self, path: &[u8]) -> String {
        self.snapshot.in_project(&String::from_utf8_lossy(path))
    }
}

/// The `.remotellmignore` at the tip of each branch, unless it is the work tree's.
fn rules_of_branches(git: &Git, plan: &Plan) -> io::Result<Vec<Exclusions>> {
    if plan.extent != Extent::History {
        return Ok(Vec::new());
    }
    // The work tree has the last word on its own branch, which lets the user take a rule back.
    let tips =
        plan.snapshot.branches.iter().filter(|it| Some(it.0) != plan.snapshot.branch.as_ref());
    let names: BTreeSet<_> = tips.map(|(_, tip)| format!("{tip}:{OWN_IGNORE_FILE}")).collect();
    let files = git.find(names.iter().map(String::as_str))?;
    let files: BTreeMap<_, _> =
        files.values().filter(|it| it.kind == "blob").map(|it| (&it.id, it)).collect();
    if files.is_empty() {
        return Ok(Vec::new());
    }
    let texts = git.read(&files.into_values().collect::<Vec<_>>())?;
    let rules = texts.iter().map(|text| plan.state.exclusions.with_file(text));
    Ok(rules.filter(|rules| rules.digest() != plan.state.exclusions.digest()).collect())
}

/// Lists what each of these commits changes. `rev-list` would name only one path of each blob.
///
/// A merge is listed where it differs from all its parents, as the rest was made elsewhere.
pub fn changes(git: &Git, commits: &str) -> io::Result<Vec<u8>> {
    let options = ["-r", "-c", "--root", "--raw", "--no-renames", "--no-commit-id", "-z"];
    git.run(&[&["diff-tree", "--stdin"], &options[..]].concat(), format!("{commits}\n").as_bytes())
}

/// The blobs before and after each of the [`changes`].
pub fn versions(changes: &[u8]) -> Vec<Placed<'_>> {
    let (mut records, mut versions) = (records(changes), Vec::new());
    while let Some(record) = records.next() {
        let Some(details) = str::from_utf8(record).ok().filter(|it| it.starts_with(':')) else {
            continue;
        };
        let path = records.next().unwrap_or_default();
        let fields: Vec<_> = details.trim_start_matches(':').split(' ').collect();
        let (modes, ids) = fields.split_at(fields.len() / 2);
        let is_blob = |mode: &str| mode.starts_with("10") || mode.starts_with("12");
        let sides = modes.iter().zip(ids).filter(|(mode, _)| is_blob(mode));
        versions.extend(sides.map(|(_, id)| (path, *id)));
    }
    versions
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_side_of_a_change_is_a_version() {
        let changes = b":000000 100644 0 a A\0:new\0::100644 120000 100755 b c d MM\0merged\0\
            :160000 160000 e f M\0module\0";
        let found: Vec<_> = versions(changes)
            .iter()
            .map(|(path, id)| format!("{} {id}", path.escape_ascii()))
            .collect();
        assert_eq!(found, [":new a", "merged b", "merged c", "merged d"]);
    }
}
