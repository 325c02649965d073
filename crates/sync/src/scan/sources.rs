//! The files that some knowledge came from, to tell cheaply whether it still holds.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cap_std::fs::Metadata;
use remote_llm_protocol::files::ContentHash;
use serde::{Deserialize, Serialize};

use super::stamp::Stamp;
use crate::stored;

/// `None` if one was too new to trust.
#[derive(Serialize, Deserialize)]
pub struct Sources(Option<Vec<(String, Option<Stamp>)>>);

impl Sources {
    /// The files need not exist. They were read after `started`.
    pub fn new(paths: Vec<PathBuf>, started: SystemTime) -> Self {
        let settle = |path: PathBuf| match stamp(&path) {
            Some(stamp) => Some((path.to_str()?.to_owned(), Some(stamp.settled_by(started)?))),
            None => Some((path.to_str()?.to_owned(), None)),
        };
        Self(paths.into_iter().map(settle).collect())
    }

    pub fn are_current(&self) -> bool {
        let unchanged = |(path, old): &(String, Option<Stamp>)| stamp(Path::new(path)) == *old;
        self.0.as_ref().is_some_and(|sources| sources.iter().all(unchanged))
    }

    pub(super) fn digest(&self) -> Option<ContentHash> {
        self.0.as_ref().map(|sources| ContentHash::of(&stored::encode(sources)))
    }
}

fn stamp(path: &Path) -> Option<Stamp> {
    Some(Stamp::of(&Metadata::from_just_metadata(std::fs::metadata(path).ok()?)))
}
