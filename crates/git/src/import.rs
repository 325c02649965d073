//! Checks a turn's objects in a directory of their own, and only then adds them to the repository.

use std::collections::{HashMap, HashSet};
use std::io;

use remote_llm_protocol::files::{GitChanges, GitWork};

use crate::command::{Git, one_a_line};
use crate::{Error, Repository, form, pack, trees};

const MOST_COMMITS: usize = 20_000;

/// The objects whose content the server has shown that it has.
pub type Known = HashSet<String>;

impl Repository {
    /// Refuses what is wrong before any content is fetched for it.
    pub fn check_form(&self, changes: &GitChanges, pieces: usize) -> Result<(), Error> {
        if pieces > GitWork::MOST_PACK_BYTES / GitWork::PIECE_BYTES {
            return Err(Error::Refused(pack::too_large()));
        }
        form::check(changes, self.id_length).map_err(Error::Refused)
    }

    /// Adds the packs' objects. After a refusal the repository is as it was.
    pub fn import(&self, changes: &GitChanges, packs: &[Vec<u8>]) -> Result<Known, Error> {
        self.check_form(changes, 0)?;
        let id_bytes = self.id_length / 2;
        packs.iter().try_for_each(|pack| pack::check(pack, id_bytes)).map_err(Error::Refused)?;

        let directory = tempfile::tempdir()?;
        let alone = self.git.with("GIT_OBJECT_DIRECTORY", directory.path()).with("LC_ALL", "C");
        let alternate = self.objects_directory.to_string_lossy().replace('\\', "\\\\");
        let alternate = format!("\"{}\"", alternate.replace('"', "\\\""));
        let trial = alone.with("GIT_ALTERNATE_OBJECT_DIRECTORIES", alternate);
        for pack in packs {
            trial.run(&["index-pack", "--stdin", "--strict"], pack).map_err(refusal)?;
        }
        let listing =
            ["cat-file", "--batch-all-objects", "--batch-check=%(objectname) %(objecttype)"];
        let listing = alone.lines(&listing, "")?;
        let objects = || listing.iter().filter_map(|line| line.split_once(' '));
        let of_type = |wanted| objects().filter(move |it| it.1 == wanted).map(|it| it.0.to_owned());
        if of_type("commit").count() > MOST_COMMITS {
            return Err(Error::Refused(format!("there are more than {MOST_COMMITS} commits")));
        }
        let new_trees: HashMap<_, _> =
            of_type("tree").zip(alone.contents(of_type("tree"))?).collect();
        trees::check(&new_trees, id_bytes).map_err(Error::Refused)?;
        check_tips(&trial, changes)?;

        for pack in packs {
            self.git.run(&["index-pack", "--stdin"], pack)?;
        }
        Ok(objects().map(|(id, _)| id.to_owned()).collect())
    }
}

/// Each ref must get an object of the right type, with all that is behind it.
fn check_tips(trial: &Git, changes: &GitChanges) -> Result<(), Error> {
    let refs = changes.refs.iter().filter_map(|change| {
        let peel = if change.name.starts_with("refs/tags/") { "^{}" } else { "" };
        Some((format!("{}{peel}", change.after.as_ref()?), "commit"))
    });
    let commits = changes.after.commit.iter().chain(&changes.stashes).cloned();
    // A stash is a merge of HEAD and the index.
    let stashed = changes.stashes.iter().map(|id| format!("{id}^2"));
    let staged = changes.after.staged.iter().filter(|entry| entry.has_blob());
    let wanted: Vec<_> = (refs.chain(commits.chain(stashed).map(|id| (id, "commit"))))
        .chain(staged.map(|entry| (entry.id.clone(), "blob")))
        .collect();
    let types = trial.types(wanted.iter().map(|(name, _)| name)).map_err(refusal)?;
    if let Some(((name, kind), _)) = wanted.iter().zip(types).find(|((_, kind), is)| is != kind) {
        return Err(Error::Refused(format!("{name:.12} is missing, or is not a {kind}")));
    }
    let walk = ["rev-list", "--objects", "--quiet", "--missing=allow-promisor", "--stdin"];
    let walk = [&walk[..], &["--not", "--all"]].concat();
    trial.run(&walk, one_a_line(changes.tips())).map(drop).map_err(refusal)
}

/// Git's exit status does not tell a bad object from a full disk, which must not cost the commits.
fn refusal(error: io::Error) -> Error {
    let text = error.to_string();
    let is_local = ["No space left", "Out of diskspace", "quota exceeded", "Cannot allocate"];
    if error.kind() != io::ErrorKind::Other || is_local.iter().any(|words| text.contains(words)) {
        return Error::Failed(error);
    }
    Error::Refused(format!("git finds fault with the commits: {text}"))
}
