//! Shows the sandbox's `/project/…` paths as those of this machine, so that they can be opened.

use std::path::{Path, PathBuf};

use remote_llm_protocol::PROJECT_ROOT;

use crate::text::one_line;

/// A longer word is no path.
const MAX_HELD_BYTES: usize = 4096;

/// The default leaves all text as it is.
#[derive(Clone, Default)]
pub struct LocalPaths {
    root: Option<PathBuf>,
}

/// The same for text that comes in pieces, which may part inside a path.
#[derive(Default)]
pub struct PathStream {
    held: Vec<u8>,
    /// The byte before those.
    last: Option<u8>,
}

impl LocalPaths {
    /// Only a copy that is `synced` has this project's files.
    pub fn of(root: &Path, synced: bool) -> Self {
        Self { root: synced.then(|| root.to_owned()) }
    }

    pub fn show(&self, text: &str) -> String {
        let Some(root) = &self.root else { return text.to_owned() };
        let (mut shown, mut copied) = (String::new(), 0);
        for (start, _) in text.match_indices(PROJECT_ROOT) {
            let end = start + PROJECT_ROOT.len();
            if starts_a_word(&text[..start]) && names_a_file(&text[end..], root) {
                shown.extend([&text[copied..start], &one_line(&root.to_string_lossy())]);
                copied = end;
            }
        }
        shown + &text[copied..]
    }
}

impl PathStream {
    /// Holds back a last word that may yet become such a path.
    pub fn push(&mut self, bytes: &[u8], paths: &LocalPaths) -> Vec<u8> {
        if paths.root.is_none() {
            return bytes.to_vec();
        }
        self.held.extend(bytes);
        let word = self.held.rsplit(u8::is_ascii_whitespace).next().unwrap_or_default();
        let root = PROJECT_ROOT.as_bytes();
        let is_open = word.len() < MAX_HELD_BYTES
            && (0..word.len()).any(|at| word[at..].iter().zip(root).all(|(a, b)| a == b));
        self.release(self.held.len() - if is_open { word.len() } else { 0 }, paths)
    }

    pub fn finish(&mut self, paths: &LocalPaths) -> Vec<u8> {
        let rest = self.release(self.held.len(), paths);
        self.last = None;
        rest
    }

    fn release(&mut self, count: usize, paths: &LocalPaths) -> Vec<u8> {
        let skipped = usize::from(self.last.is_some());
        let bytes: Vec<_> = self.last.into_iter().chain(self.held.drain(..count)).collect();
        self.last = bytes.last().copied();
        let mut shown = Vec::new();
        for chunk in bytes.utf8_chunks() {
            shown.extend(paths.show(chunk.valid()).bytes().chain(chunk.invalid().iter().copied()));
        }
        shown.split_off(skipped)
    }
}

fn starts_a_word(before: &str) -> bool {
    let is_code = |c: char| c.is_ascii_digit() || c == ';';
    let after_color = before
        .strip_suffix(['m', 'K'])
        .is_some_and(|rest| rest.trim_end_matches(is_code).ends_with("\x1b["));
    after_color || before.ends_with("://") || !before.ends_with(is_in_path)
}

/// A route such as `/project/42` does not: it has no extension, and the project has no `42`.
fn names_a_file(after: &str, root: &Path) -> bool {
    let path = after.split(|c| !is_in_path(c)).next().unwrap_or_default().trim_end_matches('.');
    let Some(below) = path.strip_prefix('/') else { return false };
    let first = below.split('/').next().unwrap_or_default();
    Path::new(below).extension().is_some() || !first.is_empty() && root.join(first).exists()
}

fn is_in_path(character: char) -> bool {
    character.is_alphanumeric() || "/._-~".contains(character)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_paths_of_the_project_change_however_the_text_is_cut() {
        let root = tempfile::tempdir().unwrap();
        std::fs::create_dir(root.path().join("src")).unwrap();
        let paths = LocalPaths::of(root.path(), true);
        for expected in [
            "File \"ROOT/new.py\", line 3 é",
            "in ROOT/src.\nfile://ROOT/src/a",
            "a/project/b.py /projects/b.py http://host/project/b.py GET /project/42 /project/:id",
        ] {
            let text = expected.replace("ROOT", PROJECT_ROOT);
            for size in 1..=text.len() {
                let mut stream = PathStream::default();
                let pieces = text.as_bytes().chunks(size).map(|it| stream.push(it, &paths));
                let shown = [pieces.collect::<Vec<_>>().concat(), stream.finish(&paths)].concat();
                let shown = String::from_utf8(shown).unwrap();
                assert_eq!(
                    shown.replace(root.path().to_str().unwrap(), "ROOT"),
                    expected,
                    "{size}"
                );
            }
        }
        assert!(!paths.show("\x1b[01m\x1b[K/project/a.c:1").contains(PROJECT_ROOT));
    }
}
