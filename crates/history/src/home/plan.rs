//! What is settled about one repository before any of its history is packed.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::{fs, io};

use remote_llm_protocol::files::{ContentHash, RelativePath};
use remote_llm_sync::stored;

use super::chain::Chain;
use super::git::{Children, Git, lines};
use super::goal::Extent;
use super::outbox::Outbox;
use super::snapshot::Snapshot;
use super::state::State;
use crate::wire::{Catalog, Layer, digest};

pub struct Plan<'a> {
    pub state: &'a State,
    pub snapshot: &'a Snapshot,
    pub extent: Extent,
    pub most_bytes: u64,
    /// Holds what the client keeps of this repository.
    pub directory: PathBuf,
}

impl<'a> Plan<'a> {
    /// `most_bytes` is the cap on history. With 0, none goes.
    pub fn new(state: &'a State, snapshot: &'a Snapshot, most_bytes: u64) -> Self {
        let settings = &snapshot.settings;
        let extent = if most_bytes == 0
            || snapshot.is_folder
            || settings.wants_history == Some(false)
            || settings.is_partial_clone && snapshot.directory.is_empty()
        {
            Extent::Single
        } else if snapshot.directory.is_empty() {
            Extent::History
        } else {
            Extent::Tip
        };
        let name = ContentHash::of(snapshot.directory.as_bytes()).to_string();
        Self { state, snapshot, extent, most_bytes, directory: state.directory.join(&name[..16]) }
    }

    /// Layers can be built on only under the terms that they were made under. The cap is not
    /// among them, since the client asks for layers before it knows that.
    pub fn terms(&self) -> ContentHash {
        let Self { state, snapshot, .. } = self;
        let rules = (state.exclusions.digest(), state.encryption, state.most_file_bytes);
        let extent = Self::new(state, snapshot, u64::MAX).extent;
        let filters = (!snapshot.settings.filters.is_empty()).then_some(&snapshot.attributes);
        let filters = filters.filter(|attributes| !attributes.is_empty());
        digest(&(rules, filters, extent, &snapshot.directory, &snapshot.shallow))
    }

    /// The chain that was last made. Its top may not have reached the server.
    pub fn known_layers(&self) -> Vec<Layer> {
        stored::load(&self.directory.join("layers")).ok().flatten().unwrap_or_default()
    }

    pub fn remember(&self, chain: &Chain) -> io::Result<()> {
        stored::save(&self.directory.join("layers"), &chain.0).map_err(io::Error::other)
    }

    /// A git that reads the user's objects, and writes new ones into the client's state.
    pub fn git(&self, children: &Children, catalog: &Catalog) -> io::Result<Git> {
        let objects = self.directory.join("objects");
        let is_built_on = self.known_layers().iter().any(|it| catalog.held.contains(&it.id()));
        // `pack` has only what a git that was killed has left there.
        fs::remove_dir_all(if is_built_on { objects.join("pack") } else { objects.clone() }).ok();
        fs::create_dir_all(objects.join("pack"))?;
        fs::create_dir_all(objects.join("info"))?;
        let borrowed = lines([self.snapshot.objects.as_os_str().as_encoded_bytes()]);
        fs::write(objects.join("info/alternates"), borrowed)?;
        let git = Git::new(self.state.root.join(&self.snapshot.directory), children.clone());
        Ok(git.with("GIT_OBJECT_DIRECTORY", objects))
    }

    /// Removes an object that [`git`](Self::git) has written, once it has been packed.
    pub fn discard(&self, id: &str) {
        fs::remove_file(self.directory.join("objects").join(&id[..2]).join(&id[2..])).ok();
    }

    /// A git that sees history end at these commits, as the copy's will.
    pub fn ending_at(&self, git: &Git, shallow: &BTreeSet<String>) -> io::Result<Git> {
        if shallow.is_empty() {
            return Ok(git.clone());
        }
        let file = self.directory.join("shallow");
        fs::write(&file, lines(shallow))?;
        Ok(git.with("GIT_SHALLOW_FILE", file))
    }

    /// Only layers whose tips are all here are built on. So a copy never gets the commits of
    /// another repository, or those that the user has purged.
    pub fn chain(
        &self,
        git: &Git,
        catalog: &Catalog,
        outbox: &Outbox,
        other_rules: &BTreeSet<ContentHash>,
    ) -> io::Result<Chain> {
        let mut layers = self.known_layers();
        layers.retain(|it| catalog.held.contains(&it.id()) || it.files().all(|id| outbox.has(id)));
        layers.extend(catalog.others.iter().cloned());
        let terms = self.terms();
        layers.retain(|layer| layer.terms == terms && layer.most_bytes == self.most_bytes);
        layers.retain(|layer| layer.other_rules.is_superset(other_rules));
        layers.retain(|layer| self.names_only_objects(layer));
        let here = git.find(layers.iter().flat_map(|layer| &layer.tips).map(String::as_str))?;
        let usable = layers.iter().filter(|it| it.tips.iter().all(|tip| here.contains_key(&**tip)));
        let most_bytes = if self.extent == Extent::History { self.most_bytes } else { u64::MAX };
        Ok(Chain::choose(usable.cloned().collect(), most_bytes))
    }

    /// Whether the copy lacks the file at this path of the index.
    pub fn is_absent(&self, path: &[u8]) -> bool {
        let name = str::from_utf8(path).ok().map(|path| self.snapshot.in_project(path));
        let name = name.filter(|name| name.parse::<RelativePath>().is_ok());
        self.snapshot.index.skip_worktree.contains(path)
            && !self.state.root.join(name.as_deref().unwrap_or_default()).is_file()
            || name.is_none_or(|name| self.state.stays(&name))
    }

    /// A layer may be the server's word, and its ids are given to git.
    fn names_only_objects(&self, layer: &Layer) -> bool {
        let is_id = |id: &String| {
            id.len() == self.snapshot.id_length() && id.bytes().all(|it| it.is_ascii_hexdigit())
        };
        let Layer { tips, withheld, shallow, left_out, .. } = layer;
        !tips.is_empty() && [tips, withheld, shallow, left_out].into_iter().flatten().all(is_id)
    }
}
