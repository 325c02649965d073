//! Ignore rules. They are compiled only when a path has no remembered verdict.

use std::sync::{Arc, OnceLock};

use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use remote_llm_protocol::files::{ContentHash, RepositoryRules};
use serde::{Deserialize, Serialize};

/// Of all the patterns that hold in one directory. Compiled, a pattern with a wildcard takes
/// hundreds of times its size, and so does any that ignores case.
const MOST_BYTES: usize = 512 << 10;
const MOST_WILDCARD_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Verdict {
    Silent,
    Ignore,
    /// A `!` pattern matched.
    Include,
}

/// The ignore files that hold in one directory. The one that was added last has the first word.
#[derive(Clone)]
pub struct Rules {
    innermost: Option<Arc<Layer>>,
    ignore_case: bool,
    digest: ContentHash,
    bytes: usize,
    wildcard_bytes: usize,
}

struct Layer {
    outer: Option<Arc<Layer>>,
    /// A path in the project becomes relative to the file by losing `strip` bytes and gaining
    /// `prefix`.
    strip: usize,
    prefix: String,
    text: String,
    matcher: OnceLock<Gitignore>,
}

impl Rules {
    pub fn new(ignore_case: bool) -> Self {
        let digest = [u8::from(ignore_case); 32].into();
        Self { innermost: None, ignore_case, digest, bytes: 0, wildcard_bytes: 0 }
    }

    /// What holds at the top of the repository in `directory`, before its own `.gitignore`.
    pub fn of_repository(directory: &str, repository: &RepositoryRules) -> Self {
        let add = |rules: Self, (way, text): &(String, String)| rules.with(directory, way, text);
        repository.outer_files.iter().fold(Self::new(repository.ignore_case), add)
    }

    /// Such rules are never compiled. They ignore everything, so what they meant to hide stays hidden.
    pub fn are_too_long(&self) -> bool {
        self.bytes > MOST_BYTES || self.wildcard_bytes > MOST_WILDCARD_BYTES
    }

    /// Adds a file that holds in `directory`. `prefix` leads there from a file that lies above it.
    pub fn with(&self, directory: &str, prefix: &str, text: &str) -> Self {
        let layer = Layer {
            outer: self.innermost.clone(),
            strip: if directory.is_empty() { 0 } else { directory.len() + 1 },
            prefix: prefix.to_owned(),
            text: text.trim_start_matches('\u{feff}').to_owned(),
            matcher: OnceLock::new(),
        };
        let digest = format!("{}\0{directory}\0{prefix}\0{text}", self.digest);
        let digest = ContentHash::of(digest.as_bytes());
        let is_costly = |line: &&str| self.ignore_case || line.contains(['*', '?', '[']);
        Self {
            innermost: Some(Arc::new(layer)),
            ignore_case: self.ignore_case,
            digest,
            bytes: self.bytes + patterns(text).map(str::len).sum::<usize>(),
            wildcard_bytes: self.wildcard_bytes
                + patterns(text).filter(is_costly).map(str::len).sum::<usize>(),
        }
    }

    /// Rules with the same digest give the same verdicts.
    pub fn digest(&self) -> ContentHash {
        self.digest
    }

    /// Judges the path itself, whatever its parents' verdicts are.
    pub fn judge(&self, path: &str, is_directory: bool) -> Verdict {
        if self.are_too_long() {
            return Verdict::Ignore;
        }
        for layer in self.layers() {
            let matcher = layer.matcher.get_or_init(|| compile(&layer.text, self.ignore_case));
            match matcher.matched(format!("{}{}", layer.prefix, &path[layer.strip..]), is_directory)
            {
                Match::None => {}
                Match::Ignore(_) => return Verdict::Ignore,
                Match::Whitelist(_) => return Verdict::Include,
            }
        }
        Verdict::Silent
    }

    /// Whether a `!` pattern spells out a way into this directory.
    pub fn includes_below(&self, directory: &str) -> bool {
        let directory = format!("{directory}/");
        let lines = self.layers().flat_map(|layer| layer.text.lines());
        lines.filter_map(|line| line.strip_prefix('!')).any(|pattern| {
            let pattern = pattern.trim_start_matches('/').trim_end().trim_end_matches('/');
            match pattern.split_once(['*', '?', '[']) {
                Some((start, _)) if start.contains('/') && directory.starts_with(start) => true,
                _ => pattern.starts_with(&directory),
            }
        })
    }

    fn layers(&self) -> impl Iterator<Item = &Layer> {
        std::iter::successors(self.innermost.as_deref(), |layer| layer.outer.as_deref())
    }
}

/// The lines of an ignore file that are neither blank nor comments.
pub fn patterns(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
}

fn compile(text: &str, ignore_case: bool) -> Gitignore {
    let mut builder = GitignoreBuilder::new(".");
    builder.allow_unclosed_class(false).case_insensitive(ignore_case).expect("it only sets a flag");
    for line in text.lines() {
        // In git too, a malformed pattern matches nothing.
        builder.add_line(None, &as_git_reads(line)).ok();
    }
    builder.build().unwrap_or_else(|_| {
        // Only a file too large to compile gets here. What it meant to hide stays hidden.
        let mut builder = GitignoreBuilder::new(".");
        builder.add_line(None, "*").and_then(|builder| builder.build()).expect("`*` is a pattern")
    })
}

/// The matcher reads braces as alternatives, where git does not, and lacks git's named classes.
fn as_git_reads(line: &str) -> String {
    let mut pattern = String::new();
    let mut escaped = false;
    for letter in line.chars() {
        if matches!(letter, '{' | '}') && !escaped {
            pattern.push('\\');
        }
        escaped = letter == '\\' && !escaped;
        pattern.push(letter);
    }
    let classes = [
        ("[:digit:]", "0-9"),
        ("[:lower:]", "a-z"),
        ("[:upper:]", "A-Z"),
        ("[:alpha:]", "a-zA-Z"),
        ("[:alnum:]", "a-zA-Z0-9"),
        ("[:xdigit:]", "0-9a-fA-F"),
        ("[:space:]", " \t"),
        ("[:blank:]", " \t"),
    ];
    classes.iter().fold(pattern, |pattern, (name, range)| pattern.replace(name, range))
}
