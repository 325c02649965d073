//! `list_dir` and `search`.

use std::fmt::Write;
use std::io;
use std::path::{Path, PathBuf};

use ignore::WalkBuilder;
use ignore::overrides::OverrideBuilder;
use rayon::prelude::*;
use regex::{Regex, RegexBuilder};
use remote_llm_protocol::Failure;
use serde::{Deserialize, Serialize};

use super::text::{Text, shorten_line};
use super::{FileResult, load};

const MAX_ENTRIES: usize = 1000;
const MAX_RESULTS: usize = 200;
/// These are searched side by side, while the next ones are being found.
const FILES_AT_ONCE: usize = 256;
/// Each holds a file, and counts towards the session's limit on processes.
const MOST_THREADS: usize = 4;

#[derive(Clone, Serialize, Deserialize)]
pub struct List {
    pub path: Option<PathBuf>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Search {
    /// Without one, the files themselves are the results.
    pub pattern: Option<String>,
    pub path: Option<PathBuf>,
    pub glob: Option<String>,
    ignore_case: Option<bool>,
}

impl List {
    pub(super) fn run(&self) -> Result<FileResult, Failure> {
        let path = or_project(self.path.as_deref());
        let name = |entry: io::Result<std::fs::DirEntry>| {
            let entry = entry?;
            let slash = if entry.path().is_dir() { "/" } else { "" };
            Ok(format!("{}{slash}", entry.file_name().display()))
        };
        let mut names: Vec<String> = path
            .read_dir()
            .and_then(|entries| entries.map(name).collect::<io::Result<_>>())
            .map_err(|error| Failure::because(format!("cannot list {}", path.display()), &error))?;
        names.sort();
        if names.len() > MAX_ENTRIES {
            let more = names.drain(MAX_ENTRIES..).count();
            names.push(format!("[{more} more entries]"));
        }
        Ok(FileResult::Text(if names.is_empty() { "[empty]".into() } else { names.join("\n") }))
    }
}

impl Search {
    pub(super) fn run(&self, budget: usize) -> Result<FileResult, Failure> {
        let pattern = self.pattern.as_deref().filter(|pattern| !pattern.is_empty());
        let pattern = pattern.map(|pattern| self.compile(pattern)).transpose()?;
        let results_in = |path: PathBuf| match &pattern {
            Some(pattern) => matching_lines(&path, pattern),
            None => vec![path.display().to_string()],
        };
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let threads = rayon::ThreadPoolBuilder::new().num_threads(cores.min(MOST_THREADS)).build();
        let threads =
            threads.map_err(|error| Failure::because("cannot start to search", &error))?;
        let mut files = self.files()?;
        let mut next_batch = || Vec::from_iter(files.by_ref().take(FILES_AT_ONCE));
        let mut next = next_batch();
        let results = std::iter::from_fn(|| {
            let batch = Some(std::mem::take(&mut next)).filter(|batch| !batch.is_empty())?;
            let search = || Vec::from_par_iter(batch.into_par_iter().flat_map_iter(results_in));
            let results;
            (next, results) = threads.join(&mut next_batch, search);
            Some(results)
        });
        let mut text = String::new();
        for (count, result) in results.flatten().enumerate() {
            if count == MAX_RESULTS || count > 0 && text.len() + result.len() > budget {
                text.push_str("[there are more results; narrow the search]");
                break;
            }
            _ = writeln!(text, "{result}");
        }
        Ok(FileResult::Text(if text.is_empty() { "[no results]".into() } else { text }))
    }

    fn compile(&self, pattern: &str) -> Result<Regex, Failure> {
        RegexBuilder::new(pattern)
            .case_insensitive(self.ignore_case == Some(true))
            .multi_line(true)
            .build()
            .map_err(|error| Failure::because("the pattern is not valid", &error))
    }

    /// In order, so that the same search stops at the same place.
    fn files(&self) -> Result<impl Iterator<Item = PathBuf>, Failure> {
        let root = or_project(self.path.as_deref());
        root.metadata().map_err(|error| {
            Failure::because(format!("cannot search {}", root.display()), &error)
        })?;
        // As a filter of ours and not the walker's, where a glob would beat the ignore rules.
        let glob = OverrideBuilder::new(root)
            .add(self.glob.as_deref().unwrap_or_default())
            .and_then(|builder| builder.build())
            .map_err(|error| Failure::because("the glob is not valid", &error))?;
        let walk = WalkBuilder::new(root)
            .hidden(false)
            .require_git(false)
            .filter_entry(|entry| entry.file_name() != ".git")
            .sort_by_file_name(Ord::cmp)
            .build();
        Ok(walk
            .flatten()
            .filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()))
            .filter(move |entry| {
                entry.depth() == 0 || !glob.matched(entry.path(), false).is_ignore()
            })
            .map(|entry| entry.path().strip_prefix(".").unwrap_or(entry.path()).to_owned()))
    }
}

fn or_project(path: Option<&Path>) -> &Path {
    path.filter(|path| !path.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn matching_lines(path: &Path, pattern: &Regex) -> Vec<String> {
    // Most files have no match, and one search of the whole is far cheaper than one for each line.
    let text = load(path).ok().and_then(Text::decode).filter(|text| pattern.is_match(text.view()));
    (1..)
        .zip(text.iter().flat_map(|text| text.view().lines()))
        .filter(|(_, line)| pattern.is_match(line))
        .map(|(number, line)| format!("{}:{number}:{}", path.display(), shorten_line(line)))
        .take(MAX_RESULTS + 1)
        .collect()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn project() -> tempfile::TempDir {
        let directory = tempfile::tempdir().unwrap();
        for (path, content) in [
            (".gitignore", "made.rs\n"),
            (".git/config", "Нужно"),
            ("made.rs", "Нужно"),
            ("notes.md", "нужно\n"),
            ("src/a.rs", "one\r\nНужно\r\n"),
            ("src/binary.rs", "Нужно\0"),
        ] {
            let path = directory.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
        directory
    }

    #[test]
    fn a_search_skips_what_is_ignored_or_binary() {
        let project = project();
        let cases = [
            (Some("^Нужно$"), None, false, "src/a.rs:2:Нужно\n"),
            (Some("нужно"), None, true, "notes.md:1:нужно\nsrc/a.rs:2:Нужно\n"),
            (Some("нужно"), Some("*.md"), true, "notes.md:1:нужно\n"),
            (None, Some("*.rs"), false, "src/a.rs\nsrc/binary.rs\n"),
            (Some("absent"), None, false, "[no results]"),
        ];
        for (pattern, glob, ignore_case, expected) in cases {
            let search = Search {
                pattern: pattern.map(Into::into),
                path: Some(project.path().into()),
                glob: glob.map(Into::into),
                ignore_case: Some(ignore_case),
            };
            let found = search.run(1000).unwrap().text();
            assert_eq!(found.replace(&format!("{}/", project.path().display()), ""), expected);
        }
    }

    #[test]
    fn a_list_is_sorted_and_marks_folders() {
        let project = project();
        let list = List { path: Some(project.path().into()) }.run().unwrap().text();
        assert_eq!(list, ".git/\n.gitignore\nmade.rs\nnotes.md\nsrc/");
    }
}
