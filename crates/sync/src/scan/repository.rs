//! What git knows of a work tree. It is asked again only after one of its own files has changed.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use remote_llm_protocol::files::RepositoryRules;
use serde::{Deserialize, Serialize};

use super::encryption::encrypting_filters;
use super::rules::{Rules, patterns};
use super::sources::Sources;
use crate::git;

/// Where a repository stands.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Checkout {
    pub branch: Option<String>,
    /// Empty before the first commit.
    pub commit: String,
    /// The way from the repository's top to the project, with a final `/`.
    pub(crate) prefix: String,
    /// The names of the filters under which it stores files encrypted.
    pub(crate) encrypting_filters: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Repository {
    pub checkout: Checkout,
    /// Paths from the project root, in order, each followed by a NUL. One string loads much
    /// faster than many.
    tracked: String,
    /// The executables and links, where the filesystem cannot show them.
    hidden_modes: BTreeMap<String, IndexMode>,
    has_modes: bool,
    pub outer_rules: RepositoryRules,
    pub sources: Sources,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum IndexMode {
    Plain,
    Executable,
    Link,
}

impl Checkout {
    pub fn encrypting_filters(&self) -> &[String] {
        &self.encrypting_filters
    }
}

/// The names of the filters under which the repository around `directory` stores files encrypted.
pub fn encrypting_filters_in(directory: &Path) -> io::Result<Vec<String>> {
    encrypting_filters(directory, &Settings::read(directory)?.filter_commands)
}

impl Repository {
    /// Reads the repository that `directory`, a path below `root`, lies in. Gives `None` if git
    /// is not installed, or if only a repository further up claims it, and tracks nothing here.
    pub fn read(root: &Path, directory: &str, started: SystemTime) -> io::Result<Option<Self>> {
        let here = root.join(directory);
        let ask = ["rev-parse", "--absolute-git-dir", "--git-common-dir", "--show-prefix"];
        // This comes alone, so that a machine without git learns that from one attempt.
        let places = match git::text(&here, &ask) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            places => places?,
        };
        let ((index, settings), (reference, commit)) = rayon::join(
            || {
                let index = || git::run(&here, &["ls-files", "--stage", "-z"], &[]);
                rayon::join(index, || Settings::read(&here))
            },
            || {
                let reference = git::text(&here, &["symbolic-ref", "-q", "HEAD"]);
                (reference, git::text(&here, &["rev-parse", "-q", "--verify", "HEAD"]))
            },
        );
        let mut places = places.split('\n');
        let mut place = || places.next().unwrap_or_default();
        let (own, common, prefix) = (here.join(place()), here.join(place()), place().to_owned());
        let (index, settings, reference, commit) = (index?, settings?, reference?, commit?);
        if !prefix.is_empty() && (index.is_empty() || !directory.is_empty()) {
            return Ok(None);
        }

        let mut ignore_files = vec![(&prefix[..], common.join("info/exclude"))];
        ignore_files.splice(0..0, settings.excludes_file.map(|file| (&prefix[..], file)));
        let ways = std::iter::successors(Some(&prefix[..]), |way| Some(way.split_once('/')?.1));
        for way in ways.filter(|way| !way.is_empty()) {
            let above = here.ancestors().nth(way.matches('/').count());
            ignore_files.extend(above.map(|above| (way, above.join(".gitignore"))));
        }
        let read = |(way, file): &(&str, PathBuf)| {
            let text = String::from_utf8_lossy(&std::fs::read(file).ok()?).into_owned();
            let text: String = patterns(&text).flat_map(|line| [line, "\n"]).collect();
            (!text.is_empty()).then(|| (way.to_string(), text))
        };
        let outer_files = ignore_files.iter().filter_map(read).collect();
        let encrypting_filters = encrypting_filters(&here, &settings.filter_commands)?;

        let mut sources = settings.files;
        sources.extend(ignore_files.into_iter().map(|(_, file)| file));
        sources.push(here.join(".gitattributes"));
        sources.extend(["index", "HEAD", "reftable/tables.list"].map(|name| own.join(name)));
        sources.extend(["packed-refs", "reftable/tables.list"].map(|name| common.join(name)));
        sources.extend((!reference.is_empty()).then(|| common.join(&reference)));

        let branch = reference.strip_prefix("refs/heads/").map(str::to_owned);
        let mut repository = Self {
            checkout: Checkout { branch, commit, prefix, encrypting_filters },
            tracked: String::new(),
            hidden_modes: BTreeMap::new(),
            has_modes: settings.has_modes,
            outer_rules: RepositoryRules { ignore_case: settings.ignore_case, outer_files },
            sources: Sources::new(sources, started),
        };
        repository.take_index(&index, directory, settings.has_links);
        Ok(Some(repository))
    }

    pub fn is_current(&self) -> bool {
        self.sources.are_current()
    }

    pub fn tracked(&self) -> Vec<&str> {
        self.tracked.split_terminator('\0').collect()
    }

    pub fn rules(&self, directory: &str) -> Rules {
        Rules::of_repository(directory, &self.outer_rules)
    }

    /// What a regular file is, if the filesystem's word does not count.
    pub fn mode_of(&self, path: &str) -> Option<IndexMode> {
        self.hidden_modes.get(path).copied().or((!self.has_modes).then_some(IndexMode::Plain))
    }

    fn take_index(&mut self, index: &[u8], directory: &str, has_links: bool) {
        let separator = if directory.is_empty() { "" } else { "/" };
        for (details, path) in git::records(index).filter_map(|record| record.split_once('\t')) {
            let start = self.tracked.len();
            self.tracked.extend([directory, separator, path]);
            let mode = match details.split(' ').next() {
                Some("100755") if !self.has_modes => Some(IndexMode::Executable),
                Some("120000") if !has_links => Some(IndexMode::Link),
                _ => None,
            };
            self.hidden_modes.extend(mode.map(|mode| (self.tracked[start..].to_owned(), mode)));
            self.tracked.push('\0');
        }
    }
}

struct Settings {
    excludes_file: Option<PathBuf>,
    has_modes: bool,
    has_links: bool,
    ignore_case: bool,
    /// By name, what each filter runs when a file is stored.
    filter_commands: BTreeMap<String, String>,
    /// Those that were read, and the user's own, which may appear later.
    files: Vec<PathBuf>,
}

impl Settings {
    fn read(directory: &Path) -> io::Result<Self> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        let home = variable("HOME").map(PathBuf::from).or_else(std::env::home_dir);
        let home = home.unwrap_or_default();
        let user = variable("XDG_CONFIG_HOME").map_or(home.join(".config"), PathBuf::from);
        let mut settings = Self {
            excludes_file: Some(user.join("git/ignore")),
            has_modes: cfg!(unix),
            has_links: true,
            ignore_case: false,
            filter_commands: BTreeMap::new(),
            files: vec![home.join(".gitconfig"), user.join("git/config")],
        };
        let output = git::run(directory, &["config", "--list", "--show-origin", "-z"], &[])?;
        let output = String::from_utf8_lossy(&output);
        let mut records = output.split('\0');
        while let (Some(origin), Some(setting)) = (records.next(), records.next()) {
            let file = origin.strip_prefix("file:").map(|file| directory.join(file));
            settings.files.extend(file.filter(|file| !settings.files.contains(file)));
            let (key, value) = setting.split_once('\n').unwrap_or((setting, "true"));
            let on = !["false", "no", "off", "0", ""].contains(&&*value.to_ascii_lowercase());
            match key {
                "core.filemode" => settings.has_modes = on && cfg!(unix),
                "core.symlinks" => settings.has_links = on,
                "core.ignorecase" => settings.ignore_case = on,
                "core.excludesfile" => {
                    let file = git::text(directory, &["config", "--path", key])?;
                    settings.excludes_file = (!file.is_empty()).then(|| directory.join(file));
                }
                _ => {
                    let filter = key.strip_prefix("filter.").and_then(|key| key.rsplit_once('.'));
                    if let Some((name, "clean" | "process")) = filter {
                        settings.filter_commands.insert(name.to_owned(), value.to_owned());
                    }
                }
            }
        }
        Ok(settings)
    }
}
