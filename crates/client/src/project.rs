use std::path::{Path, PathBuf};

use remote_llm_protocol::{Failure, ProjectKey};

use crate::State;
use crate::identity::{Identity, Place, identify, last_seen};
use crate::state::cannot;

/// A local project, and the names that the gateway knows it by.
#[derive(Clone, Debug)]
pub struct Project {
    /// Canonical.
    pub root: PathBuf,
    /// Where the user is below the root, with `/` between its parts.
    pub subfolder: String,
    pub key: ProjectKey,
    /// Where the client keeps what it knows of this project.
    pub state_directory: PathBuf,
    pub(crate) state: State,
    /// Names this folder on this machine, among all that have had the project's key.
    pub(crate) mark: ProjectKey,
    place: Place,
    /// Why the project must not be synced, though it was the one found.
    refusal: Option<Failure>,
}

impl Project {
    /// The project is `workspace`, else the git root above `current`, else `current`.
    pub fn locate(
        state: &State,
        current: &Path,
        workspace: Option<&Path>,
    ) -> Result<Self, Failure> {
        let current = canonical(current)?;
        let home = home();
        let root = match workspace {
            Some(workspace) => canonical(&current.join(workspace))?,
            None => find_top(&current, home.as_deref()).unwrap_or(&current).to_owned(),
        };
        if !root.is_dir() {
            return Err(Failure::invalid(format!("{} is not a directory", root.display())));
        }
        let refusal = (workspace.is_none() && is_too_wide(&root, home.as_deref())).then(|| {
            Failure::invalid(format!("{} is too much to upload as a project", root.display())).hint(
                "change to a project's directory, chat without files with --no-sync, \
                 or name this one with --workspace",
            )
        });

        let below = current.strip_prefix(&root).unwrap_or(Path::new(""));
        let parts: Vec<_> = below.iter().map(|part| part.to_string_lossy()).collect();
        Ok(Self { subfolder: parts.join("/"), refusal, ..Self::at(state, root)? })
    }

    /// The project where it is now. Its folder may have moved since it was located, and another
    /// may have taken its path.
    pub fn followed(&self) -> Result<Self, Failure> {
        if self.place.is_at(&self.root) {
            return Ok(self.clone());
        }
        // A process's directory moves with the folder that it is in.
        let current = std::env::current_dir().unwrap_or_default();
        let above = current.ancestors().filter_map(|path| canonical(path).ok());
        let elsewhere = above.chain(self.place.whereabouts()).filter(|path| self.place.is_at(path));
        let places = [self.root.clone()].into_iter().chain(elsewhere);
        for root in places.chain(last_seen(&self.state_directory)).filter(|root| root.is_dir()) {
            let found = Self::at(&self.state, root)?;
            if found.state_directory == self.state_directory {
                let (subfolder, refusal) = (self.subfolder.clone(), self.refusal.clone());
                return Ok(Self { subfolder, refusal, ..found });
            }
        }
        Err(Failure::other(format!("the project is no longer at {}", self.root.display())).hint(
            "run remote-llm in its new place; if it is gone, `remote-llm status` shows what waits",
        ))
    }

    /// Refuses a home directory or a filesystem root that the user did not name.
    pub fn check_syncable(&self) -> Result<(), Failure> {
        self.refusal.clone().map_or(Ok(()), Err)
    }

    pub fn name(&self) -> String {
        self.root.file_name().unwrap_or(self.root.as_os_str()).to_string_lossy().into_owned()
    }

    fn at(state: &State, root: PathBuf) -> Result<Self, Failure> {
        let Identity { state_directory, record } = identify(state, &root)?;
        Ok(Self {
            root,
            subfolder: String::new(),
            key: record.key,
            state_directory,
            state: state.clone(),
            mark: hashed_key(&[record.mark.as_bytes(), &state.fingerprint()?]),
            place: record.place,
            refusal: None,
        })
    }
}

pub(crate) fn hashed_key(parts: &[&[u8]]) -> ProjectKey {
    short_hash(parts).parse().expect("a hash in hexadecimal is a valid key")
}

pub(crate) fn short_hash(parts: &[&[u8]]) -> String {
    blake3::hash(&parts.join(&0)).to_hex()[..16].to_owned()
}

/// The top of the work tree that `path` lies in.
pub(crate) fn find_repository(path: &Path) -> Option<&Path> {
    find_top(path, home().as_deref())
}

/// A home directory that is a repository of dotfiles is not the root of what lies below it.
fn find_top<'a>(path: &'a Path, home: Option<&Path>) -> Option<&'a Path> {
    let mut candidates = path.ancestors().take_while(|path| !is_too_wide(path, home));
    candidates.find(|path| path.join(".git").exists())
}

fn canonical(path: &Path) -> Result<PathBuf, Failure> {
    dunce::canonicalize(path).map_err(|error| cannot("open", path, &error))
}

fn home() -> Option<PathBuf> {
    std::env::home_dir().and_then(|home| dunce::canonicalize(home).ok())
}

fn is_too_wide(path: &Path, home: Option<&Path>) -> bool {
    path.parent().is_none() || home.is_some_and(|home| home.starts_with(path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_folder_of_a_repository_is_one_project() {
        let directory = tempfile::tempdir().unwrap();
        let state = State::at(directory.path().join("state")).unwrap();
        let root = directory.path().join("app");
        for folder in [".git", "src/deep"] {
            std::fs::create_dir_all(root.join(folder)).unwrap();
        }
        let top = Project::locate(&state, &root, None).unwrap();
        let deep = Project::locate(&state, &root.join("src/deep"), None).unwrap();
        assert_eq!((&deep.key, &*deep.subfolder, &*deep.name()), (&top.key, "src/deep", "app"));

        let named = Project::locate(&state, &root, Some(Path::new("src"))).unwrap();
        assert_ne!(named.key, top.key);
        assert_eq!(named.subfolder, "");

        let other_machine = State::at(directory.path().join("other")).unwrap();
        assert_ne!(Project::locate(&other_machine, &root, None).unwrap().key, top.key);
    }

    #[test]
    fn a_repository_of_dotfiles_does_not_swallow_the_folders_in_it() {
        let home = tempfile::tempdir().unwrap();
        let notes = home.path().join("notes");
        std::fs::create_dir(home.path().join(".git")).unwrap();
        assert_eq!(find_top(&notes, Some(home.path())), None);
        assert!(is_too_wide(home.path(), Some(home.path())));
        assert!(is_too_wide(home.path().parent().unwrap(), Some(home.path())));
    }
}
