//! Which project a folder holds.
//!
//! Each folder that the client has known has a state directory, `projects/NAME`, with a record of
//! what it looked like. `paths/HASH` names the one that was last at a path, so that a folder which
//! has not changed is recognised without git and without a search.

mod kinship;
mod place;

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use remote_llm_protocol::{Failure, ProjectKey, random_hex};
use serde::{Deserialize, Serialize};

use self::kinship::{Folder, Kinship, Question, kinship};
pub use self::place::{FileId, Place};
use self::place::{Lineage, modified};
use crate::State;
use crate::project::hashed_key;
use crate::state::{cannot, create_private_directory};
use crate::transfer::remembered_paths;

const RECORD_FILE: &str = "folder.json";
const FORMAT: u32 = 1;

pub struct Identity {
    pub state_directory: PathBuf,
    pub record: Record,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    version: u32,
    /// Folders that have followed one another at a path, with one repository, share it.
    pub key: ProjectKey,
    /// Tells those folders apart.
    pub mark: String,
    pub place: Place,
    lineage: Lineage,
}

pub fn identify(state: &State, root: &Path) -> Result<Identity, Failure> {
    let place = Place::look(root).map_err(|error| cannot("open", root, &error))?;
    let hash = hashed_key(&[&state.machine_id()?, root.as_os_str().as_encoded_bytes()]);
    let pointer = state.directory().join("paths").join(hash.as_str());
    // The first release kept no records, and named both the directory and the key by that hash.
    let last_here = || {
        let named = fs::read_to_string(&pointer).ok().and_then(|name| name.parse().ok());
        named.unwrap_or_else(|| hash.clone())
    };
    if let Some(last) = Identity::read(state.project_directory(&last_here()))?
        && last.record.place == place
        && last.record.lineage.is_current(&place)
    {
        return Ok(last);
    }

    let _alone = lock(state)?;
    let identity = recognise(state, place, last_here())?;
    identity.write(state)?;
    let name = identity.state_directory.file_name().unwrap_or_default();
    fs::write(&pointer, name.as_encoded_bytes()).map_err(|e| cannot("write", &pointer, &e))?;
    Ok(identity)
}

/// Where the folder with this state directory was last seen, by any process.
pub fn last_seen(state_directory: &Path) -> Option<PathBuf> {
    Some(Identity::read(state_directory.to_owned()).ok()??.record.place.root.into())
}

impl State {
    /// The folders that are still where they were last seen, with their projects' keys.
    pub fn known_folders(&self) -> Vec<(ProjectKey, PathBuf)> {
        let all = fs::read_dir(self.directory().join("projects")).into_iter().flatten().flatten();
        let records = all.filter_map(|entry| Some(Identity::read(entry.path()).ok()??.record));
        let present = records.filter(|record| record.place.is_at(record.place.root()));
        present.map(|record| (record.key, record.place.root.into())).collect()
    }
}

fn recognise(state: &State, place: Place, last_here: ProjectKey) -> Result<Identity, Failure> {
    let (lineage, name) = (Lineage::read(&place), ProjectKey::random());
    let mut new = Identity {
        state_directory: state.project_directory(&name),
        record: Record { version: FORMAT, key: name, mark: random_hex::<8>(), place, lineage },
    };
    match closest(state, &new.record, &last_here)? {
        Some((Kinship::Recloned, known)) => new.record.key = known.record.key,
        Some((kinship, known)) => {
            if matches!(kinship, Kinship::Restored | Kinship::Carried) {
                // Should the original turn up again, it has its chats and its waiting changes.
                let mut record = known.record.clone();
                record.place.keepsakes.clear();
                Identity { state_directory: new.state_directory, record }.write(state)?;
            }
            if kinship != Kinship::Restored {
                new.record.mark = known.record.mark;
            }
            (new.state_directory, new.record.key) = (known.state_directory, known.record.key);
        }
        None => {
            let unrecorded = state.project_directory(&last_here);
            if unrecorded.exists()
                && Identity::read(unrecorded.clone())?.is_none()
                && !has_been_replaced(&unrecorded, &last_here, &new.record.place)?
            {
                (new.state_directory, new.record.key) = (unrecorded, last_here);
            }
        }
    }
    Ok(new)
}

/// For a state directory without a record. A folder that was made after its last use is another
/// project if it lacks most of the files that were synced.
fn has_been_replaced(
    state_directory: &Path,
    key: &ProjectKey,
    place: &Place,
) -> Result<bool, Failure> {
    let made = place.repository.as_ref().map_or(place.folder, |repository| repository.git).born;
    if made.is_some() && made <= used_at(state_directory) {
        return Ok(false);
    }
    let first_session = key.as_str().parse().expect("a key is a valid id");
    let paths = remembered_paths(state_directory, &first_session)?;
    let gone = paths.iter().filter(|path| modified(&place.root().join(path.as_str())).is_none());
    Ok(gone.count() * 2 > paths.len())
}

fn used_at(state_directory: &Path) -> Option<u64> {
    let entries = fs::read_dir(state_directory).ok()?.flatten();
    entries.filter_map(|entry| modified(&entry.path())).max()
}

/// Of two that are as close, the one that was used last.
fn closest(
    state: &State,
    new: &Record,
    last_here: &ProjectKey,
) -> Result<Option<(Kinship, Identity)>, Failure> {
    let all = fs::read_dir(state.directory().join("projects")).into_iter().flatten().flatten();
    let likeliest = state.project_directory(last_here);
    let others = all.map(|entry| entry.path()).filter(|directory| *directory != likeliest);
    let mut kin = Vec::new();
    for directory in [likeliest.clone()].into_iter().chain(others) {
        let Some(known) = Identity::read(directory)? else { continue };
        let was = &known.record.place;
        let answer = |question: Question| match question {
            Question::NewHasCommit(commit) => new.place.has_commit(commit),
            Question::NewPredatesItsRepository => new.place.predates_repository(),
            Question::KnownIsAtItsPath => was.is_at(was.root()),
            Question::KnownCanBeFound => was.whereabouts().is_some(),
            Question::KnownWasUsedAfter(time) => used_at(&known.state_directory) > Some(time),
        };
        match kinship(known.record.folder(), new.folder(), answer) {
            Some(Kinship::Same) => return Ok(Some((Kinship::Same, known))),
            kinship => kin.extend(kinship.map(|kinship| (kinship, known))),
        }
    }
    Ok(kin
        .into_iter()
        .min_by_key(|(kinship, it)| (*kinship, std::cmp::Reverse(used_at(&it.state_directory)))))
}

/// Of two first runs at once, both must end up with one project.
fn lock(state: &State) -> Result<File, Failure> {
    let paths = state.directory().join("paths");
    create_private_directory(&paths)?;
    let path = paths.join("lock");
    let locked = File::create(&path).and_then(|file| file.lock().map(|()| file));
    locked.map_err(|error| cannot("lock", &path, &error))
}

impl Identity {
    /// A damaged record reads as absent.
    fn read(state_directory: PathBuf) -> Result<Option<Self>, Failure> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let path = state_directory.join(RECORD_FILE);
        let bytes = match fs::read(&path) {
            Ok(bytes) => bytes,
            Err(error) => match error.kind() {
                ErrorKind::NotFound | ErrorKind::NotADirectory => return Ok(None),
                _ => return Err(cannot("read", &path, &error)),
            },
        };
        if serde_json::from_slice(&bytes).is_ok_and(|it: Versioned| it.version > FORMAT) {
            let message = format!("{} is from a newer remote-llm", path.display());
            return Err(Failure::other(message).hint("upgrade this one"));
        }
        Ok(serde_json::from_slice(&bytes).ok().map(|record| Self { state_directory, record }))
    }

    fn write(&self, state: &State) -> Result<(), Failure> {
        create_private_directory(&self.state_directory)?;
        let bytes = serde_json::to_vec(&self.record).expect("a record has no map");
        state.replace(&self.state_directory.join(RECORD_FILE), &bytes)
    }
}

impl Record {
    fn folder(&self) -> Folder<'_> {
        Folder { place: &self.place, lineage: &self.lineage }
    }
}
