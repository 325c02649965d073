//! What a walk finds.

use std::io;
use std::path::Path;

use remote_llm_protocol::files::{IgnoreRules, RelativePath, SkipReason, Skipped};

use super::listing::Known;
use super::repository::IndexMode;
use super::stamp::Stamp;
use crate::committed;

#[derive(Default)]
pub struct Found<'c> {
    /// In order. Runs are not joined, as that would copy each once for each directory above it.
    pub runs: Vec<Vec<Candidate<'c>>>,
    pub empty_directories: Vec<RelativePath>,
    pub skipped: Vec<Skipped>,
    /// Only a project's are gathered.
    pub rules: IgnoreRules,
}

pub struct Candidate<'c> {
    pub path: &'c RelativePath,
    /// `None` until the file has been read.
    pub known: &'c mut Option<Known>,
    pub stamp: Stamp,
    pub is_link: bool,
    pub tracked: bool,
    /// `.remotellmignore` lifts the filter for it.
    pub let_go: bool,
    pub mode: Option<IndexMode>,
}

impl Found<'_> {
    pub fn skip(&mut self, path: String, reason: SkipReason) {
        self.skipped.push(Skipped { path, reason });
    }

    pub fn append(&mut self, mut other: Self) {
        self.runs.append(&mut other.runs);
        self.empty_directories.append(&mut other.empty_directories);
        self.skipped.append(&mut other.skipped);
        self.rules.repositories.extend(other.rules.repositories);
        self.rules.ignored_files.extend(other.rules.ignored_files);
    }

    pub fn is_empty(&self) -> bool {
        self.runs.iter().all(Vec::is_empty) && self.empty_directories.is_empty()
    }

    /// Skips the files that lie under one of the `filters` of the repository in `directory`. Git is
    /// asked at each scan, since any new file or attribute may put a path under one.
    pub fn skip_encrypted(
        &mut self,
        root: &Path,
        directory: &str,
        filters: &[String],
    ) -> io::Result<()> {
        if filters.is_empty() {
            return Ok(());
        }
        let start = if directory.is_empty() { 0 } else { directory.len() + 1 };
        let paths = self.runs.iter().flatten().map(|file| &file.path.as_str()[start..]);
        let conversions = committed::conversions(&root.join(directory), paths)?;
        let is_encrypted = |file: &mut Candidate| {
            let conversion = conversions.get(&file.path.as_str()[start..]);
            let filter = conversion.and_then(|conversion| conversion.filter.as_ref());
            !file.let_go && filter.is_some_and(|filter| filters.contains(filter))
        };
        for run in &mut self.runs {
            let skip = |file: Candidate| Skipped {
                path: file.path.to_string(),
                reason: SkipReason::Encrypted,
            };
            self.skipped.extend(run.extract_if(.., is_encrypted).map(skip));
        }
        Ok(())
    }
}
