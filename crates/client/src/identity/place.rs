//! What can be seen of a project's folder. Nothing is written into it, so it is known by what the
//! filesystem and git have put there.

use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use remote_llm_sync::git;
use serde::{Deserialize, Serialize};

use crate::project::{find_repository, short_hash};

/// A folder without git has as keepsakes the oldest few of its first entries.
const ENTRIES_SEEN: usize = 64;
const KEEPSAKES: usize = 8;

/// It takes a few `stat` calls to see this, and no git.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub root: OsString,
    pub folder: FileId,
    pub repository: Option<Repository>,
    /// Names with their modification times, which `cp -a` and a move to another disk keep.
    pub keepsakes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Repository {
    /// Of `.git`, which is a file in a linked work tree.
    pub git: FileId,
    /// The way from the top of the work tree to the project.
    pub within: String,
}

/// Lasts through a rename, and differs in a copy. An inode alone is used again after a deletion.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileId {
    pub inode: u64,
    /// In nanoseconds, where the filesystem keeps it.
    pub born: Option<u64>,
}

/// What git says of where a repository came from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Lineage {
    /// A hash, as the address may hold a password.
    pub origin: Option<String>,
    pub commit: Option<String>,
    /// Before the first commit, when `.git` last changed.
    pub git_changed: Option<u64>,
}

impl Place {
    pub fn look(root: &Path) -> io::Result<Self> {
        let folder = FileId::of(&root.metadata()?);
        let (repository, keepsakes) = match find_repository(root) {
            Some(top) => {
                let git = top.join(".git");
                let within = root.strip_prefix(top).unwrap_or(root).to_string_lossy().into_owned();
                let settings = if git.is_dir() { git.join("config") } else { git.clone() };
                let keepsake = modified(&settings).and_then(|time| keepsake(&within, time));
                let repository = Repository { git: FileId::of(&git.metadata()?), within };
                (Some(repository), Vec::from_iter(keepsake))
            }
            None => (None, oldest_entries(root)),
        };
        Ok(Self { root: root.into(), folder, repository, keepsakes })
    }

    pub fn root(&self) -> &Path {
        self.root.as_ref()
    }

    /// Whether this very folder, with the same repository, is at `path`.
    pub fn is_at(&self, path: &Path) -> bool {
        let git = |place: &Self| place.repository.as_ref().map(|repository| repository.git);
        path.metadata().is_ok_and(|metadata| FileId::of(&metadata) == self.folder)
            && Self::look(path).is_ok_and(|now| git(&now) == git(self))
    }

    /// Where the folder is, if it has stayed, or if it or a folder above it has only been renamed.
    pub fn whereabouts(&self) -> Option<PathBuf> {
        let root = self.root();
        let missing = root.ancestors().skip(1).take_while(|above| !above.exists());
        let under_other_names = |renamed: &Path| {
            let rest = root.strip_prefix(renamed).unwrap_or(root).to_owned();
            let beside = renamed.parent().and_then(|parent| fs::read_dir(parent).ok());
            let folders = beside.into_iter().flatten().flatten();
            let folders = folders.filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir()));
            folders.map(move |entry| entry.path().iter().chain(&rest).collect())
        };
        let others = [root].into_iter().chain(missing).flat_map(under_other_names);
        [root.to_owned()].into_iter().chain(others).find(|path| self.is_at(path))
    }

    /// Whether something was in the folder before its repository. A clone starts in an empty one.
    pub fn predates_repository(&self) -> bool {
        let repository = self.repository.as_ref().and_then(|repository| repository.git.born);
        let entries = fs::read_dir(self.root()).into_iter().flatten().flatten();
        let mut births = entries.filter_map(|entry| FileId::of(&entry.metadata().ok()?).born);
        births.any(|born| Some(born) < repository)
    }

    pub fn has_commit(&self, commit: &str) -> bool {
        // With `--missing`, a partial clone does not ask its remote for it.
        let ask =
            ["rev-list", "--no-walk", "--ignore-missing", "--missing=allow-any", commit, "--"];
        git::text(self.root(), &ask).is_ok_and(|found| found == commit)
    }

    fn git_changed(&self) -> Option<u64> {
        modified(&find_repository(self.root())?.join(".git"))
    }
}

impl FileId {
    pub fn of(metadata: &Metadata) -> Self {
        #[cfg(unix)]
        let inode = std::os::unix::fs::MetadataExt::ino(metadata);
        #[cfg(not(unix))]
        let inode = 0;
        Self { inode, born: metadata.created().ok().and_then(nanoseconds) }
    }
}

impl Lineage {
    /// A repository that git cannot read has none.
    pub fn read(place: &Place) -> Self {
        if place.repository.is_none() {
            return Self::default();
        }
        let git_changed = place.git_changed();
        let ask = |arguments: &[&str]| git::text(place.root(), arguments).unwrap_or_default();
        let remotes = ask(&["config", "--local", "--get-regexp", r"^remote\..*\.url$"]);
        let remotes = remotes.lines().filter_map(|line| line.split_once(' '));
        let origin = remotes.min_by_key(|(name, _)| *name != "remote.origin.url");
        let commit =
            Some(ask(&["rev-parse", "-q", "--verify", "HEAD"])).filter(|it| !it.is_empty());
        Self {
            origin: origin.map(|(_, address)| short_hash(&[host_and_path(address).as_bytes()])),
            git_changed: git_changed.filter(|_| commit.is_none()),
            commit,
        }
    }

    /// A change of the remotes shows in the place's keepsake, so only a first commit is looked for.
    pub fn is_current(&self, place: &Place) -> bool {
        self.commit.is_some() || self.git_changed == place.git_changed()
    }
}

pub fn modified(path: &Path) -> Option<u64> {
    nanoseconds(path.symlink_metadata().ok()?.modified().ok()?)
}

fn nanoseconds(time: SystemTime) -> Option<u64> {
    time.duration_since(UNIX_EPOCH).ok()?.as_nanos().try_into().ok().filter(|time| *time > 0)
}

fn oldest_entries(root: &Path) -> Vec<String> {
    let entries = fs::read_dir(root).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.map(|entry| entry.file_name()).collect();
    names.sort();
    let dated = |name: &OsString| {
        let time = modified(&root.join(name))?;
        Some((time, keepsake(&name.to_string_lossy(), time)?))
    };
    let mut dated: Vec<_> = names.iter().take(ENTRIES_SEEN).filter_map(dated).collect();
    dated.sort();
    dated.into_iter().take(KEEPSAKES).map(|(_, keepsake)| keepsake).collect()
}

/// A time in whole seconds is none, as archives give one such time to unrelated files.
fn keepsake(name: &str, time: u64) -> Option<String> {
    let is_fine = !time.is_multiple_of(1_000_000_000);
    is_fine.then(|| short_hash(&[name.as_bytes(), &time.to_le_bytes()]))
}

/// The same for each way of reaching one repository.
fn host_and_path(address: &str) -> String {
    let rest = address.split_once("://").map_or(address, |(_, rest)| rest);
    let (authority, _) = rest.split_once('/').unwrap_or((rest, ""));
    let rest = &rest[authority.rfind('@').map_or(0, |at| at + 1)..];
    let rest = rest.trim_end_matches('/').trim_end_matches(".git").trim_end_matches('/');
    rest.replacen(':', "/", 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ssh_and_https_name_one_repository() {
        for address in [
            "git@host.test:team/app.git",
            "ssh://git@host.test/team/app",
            "https://me:p@ss@host.test/team/app.git/",
        ] {
            assert_eq!(host_and_path(address), "host.test/team/app");
        }
        assert_eq!(host_and_path("/srv/a@b/app/.git"), host_and_path("file:///srv/a@b/app"));
        assert_ne!(host_and_path("/one/a@b/app"), host_and_path("/two/a@b/app"));
    }
}
