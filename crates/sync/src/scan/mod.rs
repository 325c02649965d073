//! Decides what travels, and hashes it. One scanner serves both ends: in a project git says what
//! is tracked, and in a copy the manifest does.
//!
//! A scan of an unchanged tree lists no directory, reads no file and starts no git.

mod allowance;
mod dependencies;
mod encryption;
mod exclusions;
mod found;
mod listing;
mod read;
pub(crate) mod repository;
pub(crate) mod rules;
pub mod secrets;
mod sources;
mod stamp;
mod walk;
mod watch;

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::time::SystemTime;

use remote_llm_protocol::Failure;
use remote_llm_protocol::files::{
    Caps, ContentHash, IgnoreRules, RelativePath, SkipReason, Skipped,
};

pub(crate) use self::allowance::Allowance;
pub use self::exclusions::Exclusions;
pub use self::repository::{Checkout, encrypting_filters_in};
use self::rules::Rules;
pub use self::sources::Sources;
use self::walk::{Context, Place, Walk};
#[cfg(target_os = "linux")]
pub(crate) use self::{listing::Known, stamp::Stamp};
use crate::folder::{Folder, is_absent};
use crate::tree::Tree;
use crate::{git, stored};

pub const OWN_IGNORE_FILE: &str = ".remotellmignore";

/// Work that a saved cache would have spared, in bytes that take as long to hash.
const OPEN_EFFORT: u64 = 16 << 10;
const GIT_EFFORT: u64 = 16 << 20;
const EFFORT_WORTH_A_SAVE: u64 = 1 << 20;

/// Is given each selected file that the scan had to read, from any thread.
pub type OnRead<'a> = &'a (dyn Fn(ContentHash, Vec<u8>) + Sync);

#[derive(Default)]
pub struct Scanner {
    cache: listing::Listing,
    effort: AtomicU64,
    watcher: Option<watch::Watcher>,
    hidden: Option<RelativePath>,
}

pub struct Scan {
    pub tree: Tree,
    /// For each of the tree's entries, its modification time in nanoseconds since 1970.
    pub modified: Vec<i64>,
    /// In order.
    pub skipped: Vec<Skipped>,
    /// The tree's files and links that no repository tracks.
    pub untracked: Vec<RelativePath>,
    pub rules: IgnoreRules,
    /// Of the repository that the root lies in.
    pub checkout: Option<Checkout>,
    /// Changes when the settings, the index or HEAD of that repository do. `None` if they are too
    /// new to tell.
    pub git_sources: Option<ContentHash>,
    pub exclusions: Exclusions,
}

impl Scanner {
    pub fn load(cache_file: &Path) -> Result<Self, Failure> {
        Ok(Self { cache: stored::load_cache(cache_file)?.unwrap_or_default(), ..Self::default() })
    }

    /// Does nothing while the saved cache is nearly as good.
    pub fn save(&mut self, cache_file: &Path) -> Result<(), Failure> {
        if *self.effort.get_mut() >= EFFORT_WORTH_A_SAVE {
            stored::save(cache_file, &self.cache)?;
            *self.effort.get_mut() = 0;
        }
        Ok(())
    }

    /// Keeps a directory of the project from travelling, whatever any rule says.
    pub fn hide(&mut self, directory: RelativePath) {
        self.hidden = Some(directory);
    }

    /// Lets later scans of the project skip the directories in which nothing has happened.
    pub fn watch(&mut self, root: &Path) {
        self.watcher = self.watcher.take().or_else(|| watch::Watcher::new(root));
    }

    /// Whether something has happened since the last scan. `None` if the project is not watched.
    pub fn is_stirred(&self) -> Option<bool> {
        self.watcher.as_ref().map(watch::Watcher::is_stirred)
    }

    /// `adopted` are files that an agent made. They have the caps of tracked ones.
    pub fn scan_project(
        &mut self,
        root: &Path,
        caps: Caps,
        adopted: &BTreeSet<RelativePath>,
        on_read: OnRead,
    ) -> Result<Scan, Failure> {
        let folder = Folder::open(root)?;
        let own_text = read_own_file(&folder).map_err(|error| {
            Failure::because(format!("cannot read {OWN_IGNORE_FILE}"), &error)
                .hint("it must be a readable file of at most 1 MiB, and not a link")
        })?;
        let own_rules = own_rules(own_text.as_deref()).ok_or_else(|| {
            Failure::invalid(format!("{OWN_IGNORE_FILE} has too many patterns"))
                .hint("it may have 512 KiB of them, of which 64 KiB may have wildcards")
        })?;
        self.watcher = self.watcher.take().and_then(watch::Watcher::catch_up);
        let (started, effort) = (SystemTime::now(), &self.effort);
        let (watcher, hidden) = (self.watcher.as_ref(), self.hidden.as_ref());
        let walk = Walk {
            project: Some(root),
            own_rules: &own_rules,
            sent_rules: &IgnoreRules::default(),
            allowance: &Allowance::unlimited(),
            hidden,
            watcher,
            started,
            effort,
        };
        let in_git = root.ancestors().any(|directory| directory.join(".git").exists());
        walk.refresh_repository(&mut self.cache.repository, "", in_git)
            .map_err(|error| git::failure(root, &error))?;
        let checkout = self.cache.repository.as_ref().map(|found| found.checkout.clone());
        let git_sources = self.cache.repository.as_ref().and_then(|found| found.sources.digest());
        let found = walk_root(&walk, &folder, &mut self.cache, &[])?;
        let written = &HashMap::new();
        let reading =
            read::Reading { root: &folder, caps, adopted, written, on_read, started, effort };
        let exclusions = Exclusions { rules: own_rules.clone(), hidden: hidden.cloned() };
        let mut scan = Scan { checkout, git_sources, exclusions, ..reading.select(found) };
        let ignored = Skipped { path: OWN_IGNORE_FILE.into(), reason: SkipReason::Ignored };
        scan.rules.own_file = own_text.filter(|_| scan.skipped.binary_search(&ignored).is_ok());
        Ok(scan)
    }

    /// Scans every path of `manifest` and the new ones that are not ignored. The new ones have the
    /// caps of tracked files.
    #[cfg(target_os = "linux")]
    pub(crate) fn scan_copy(
        &mut self,
        root: &Folder,
        caps: Caps,
        manifest: &Tree,
        sent_rules: &IgnoreRules,
        written: &HashMap<RelativePath, Known>,
    ) -> Result<Scan, Failure> {
        let own_text = read_own_file(root).ok().flatten();
        let own_rules = own_rules(own_text.as_deref().or(sent_rules.own_file.as_deref()));
        let own_rules = &own_rules.unwrap_or(Rules::new(false));
        let tracked: Vec<&str> = manifest.files().map(RelativePath::as_str).collect();
        let allowance = &Allowance::beside(caps.together(), tracked.iter().copied());
        let (started, effort) = (SystemTime::now(), &self.effort);
        let (project, hidden, watcher) = (None, None, None);
        let walk =
            Walk { project, own_rules, sent_rules, allowance, hidden, watcher, started, effort };
        let found = walk_root(&walk, root, &mut self.cache, &tracked)?;
        let unlimited = remote_llm_protocol::files::Cap {
            files: u64::MAX,
            total_bytes: u64::MAX,
            ..caps.together()
        };
        let caps = Caps { tracked: unlimited, untracked: caps.tracked };
        let (adopted, on_read) = (&BTreeSet::new(), &|_, _| {});
        Ok(read::Reading { root, caps, adopted, written, on_read, started, effort }.select(found))
    }
}

impl Scan {
    /// Changes when other files are excluded or encrypted.
    pub fn withholding(&self) -> ContentHash {
        let encrypted = self.skipped.iter().filter(|it| it.reason == SkipReason::Encrypted);
        let paths: Vec<_> = encrypted.map(|skipped| skipped.path.as_str()).collect();
        ContentHash::of(format!("{} {paths:?}", self.exclusions.digest()).as_bytes())
    }

    pub fn modified_at(&self, path: &str) -> Option<i64> {
        self.tree.position(path).ok().map(|at| self.modified[at])
    }
}

fn walk_root<'c>(
    walk: &Walk,
    root: &Folder,
    cache: &'c mut listing::Listing,
    tracked: &[&str],
) -> Result<found::Found<'c>, Failure> {
    let context = Context {
        repository: None,
        tracked,
        rules: &Rules::new(false),
        barrier: None,
        manifests: &[],
    };
    walk.directory(&Place::Root(root), "", cache, context)
        .map_err(|error| Failure::because("cannot read the project or its .gitignore", &error))
}

/// `None` if they are too long.
fn own_rules(text: Option<&str>) -> Option<Rules> {
    let rules = text.map_or(Rules::new(false), |text| Rules::new(false).with("", "", text));
    (!rules.are_too_long()).then_some(rules)
}

fn read_own_file(root: &Folder) -> io::Result<Option<String>> {
    match root.read(OWN_IGNORE_FILE, listing::MOST_IGNORE_FILE_BYTES) {
        Err(error) if is_absent(&error) => Ok(None),
        read => Ok(Some(decode_own_file(&read?.0))),
    }
}

fn decode_own_file(bytes: &[u8]) -> String {
    // Windows PowerShell writes UTF-16.
    let wide = |unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = bytes.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16_lossy(&units)
    };
    let text = match bytes {
        [0xff, 0xfe, ..] => wide(u16::from_le_bytes),
        [0xfe, 0xff, ..] => wide(u16::from_be_bytes),
        _ => String::from_utf8_lossy(bytes).into_owned(),
    };
    text.replace("\r\n", "\n").replace('\r', "\n")
}
