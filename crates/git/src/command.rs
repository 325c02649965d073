//! The plumbing commands with which commits are checked and brought in.

use std::ffi::OsString;
use std::io;
use std::path::Path;

use crate::runner::{Lifetime, Runner};

const SETTINGS: [&str; 6] = [
    "gc.auto=0",
    "maintenance.auto=false",
    "core.fsync=added,reference,pack-metadata",
    "log.showSignature=false",
    // An editor's `git status` holds such locks for a moment.
    "core.filesRefLockTimeout=1000",
    "core.packedRefsTimeout=2000",
];

#[derive(Clone)]
pub(crate) struct Git(Runner);

impl Git {
    pub fn new(root: &Path) -> Self {
        let mut runner = Runner::plumbing(root, &SETTINGS);
        runner.lifetime = Lifetime::Own;
        Self(runner)
    }

    pub fn root(&self) -> &Path {
        &self.0.directory
    }

    pub fn with(&self, name: &'static str, value: impl Into<OsString>) -> Self {
        Self(self.0.with(name, value))
    }

    /// For a command that may ask for a passphrase on the terminal.
    pub fn asking(mut self) -> Self {
        self.0.lifetime = Lifetime::Ours;
        self
    }

    pub fn run(&self, arguments: &[&str], input: impl AsRef<[u8]>) -> io::Result<Vec<u8>> {
        self.0.run(arguments, input.as_ref())
    }

    pub fn lines(&self, arguments: &[&str], input: impl AsRef<[u8]>) -> io::Result<Vec<String>> {
        let output = self.run(arguments, input)?;
        Ok(String::from_utf8_lossy(&output).lines().map(str::to_owned).collect())
    }

    /// The first line, if there is any.
    pub fn answer(&self, arguments: &[&str]) -> io::Result<Option<String>> {
        Ok(self.lines(arguments, "")?.into_iter().next())
    }

    /// Runs a command that writes one object, and gives its id.
    pub fn write(&self, arguments: &[&str], input: impl AsRef<[u8]>) -> io::Result<String> {
        self.lines(arguments, input)?.pop().ok_or_else(|| io::Error::other("git named no object"))
    }

    pub fn is_set(&self, setting: &str) -> io::Result<bool> {
        Ok(self.answer(&["config", "--type=bool", setting])?.is_some_and(|value| value == "true"))
    }

    /// Runs `rev-list` over what `tips` reach and `known` do not. Those that are gone are skipped.
    pub fn walk<'a>(
        &self,
        options: &[&str],
        tips: impl IntoIterator<Item = &'a String>,
        known: impl IntoIterator<Item = &'a String>,
    ) -> io::Result<Vec<String>> {
        let known = known.into_iter().map(|id| format!("^{id}\n"));
        let input: String = tips.into_iter().map(|id| format!("{id}\n")).chain(known).collect();
        self.lines(&[&["rev-list", "--ignore-missing", "--stdin"], options].concat(), input)
    }

    /// The type of each object, or `missing`.
    pub fn types(&self, names: impl IntoIterator<Item: AsRef<str>>) -> io::Result<Vec<String>> {
        let answers =
            self.lines(&["cat-file", "--batch-check=%(objecttype)"], one_a_line(names))?;
        Ok(answers.iter().filter_map(|line| line.rsplit(' ').next().map(str::to_owned)).collect())
    }

    /// The content of each object. One that is missing is an error.
    pub fn contents(&self, ids: impl IntoIterator<Item: AsRef<str>>) -> io::Result<Vec<Vec<u8>>> {
        let output = self.run(&["cat-file", "--batch=%(objectsize)"], one_a_line(ids))?;
        let (mut rest, mut contents) = (&output[..], Vec::new());
        while let Some(end) = rest.iter().position(|byte| *byte == b'\n') {
            let header = String::from_utf8_lossy(&rest[..end]);
            let content = header.parse().ok().and_then(|size: usize| rest[end + 1..].get(..size));
            let content = content.ok_or_else(|| io::Error::other(format!("object {header}")))?;
            contents.push(content.to_vec());
            rest = rest.get(end + content.len() + 2..).unwrap_or_default();
        }
        Ok(contents)
    }
}

pub(crate) fn one_a_line(items: impl IntoIterator<Item: AsRef<str>>) -> String {
    items.into_iter().map(|item| format!("{}\n", item.as_ref())).collect()
}

/// The records of `-z` output.
pub(crate) fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.strip_suffix(&[0]).into_iter().flat_map(|output| output.split(|byte| *byte == 0))
}
