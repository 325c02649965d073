//! `write_file`, and the writing that `edit_file` shares with it.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use remote_llm_protocol::Failure;
use remote_llm_storage::atomic::{Draft, Flush};
use serde::{Deserialize, Serialize};

use super::text::{Text, line_number, shared_ends};
use super::{FileResult, load};
use crate::clip::clip;

/// Up to this size a diff holds the whole file, so that a client can number its lines.
const WHOLE_DIFF_BYTES: usize = 64 << 10;
const LONGEST_DIFF_BYTES: usize = 1 << 20;
const CONTEXT_LINES: usize = 3;

#[derive(Clone, Serialize, Deserialize)]
pub struct WriteFile {
    pub path: PathBuf,
    content: String,
}

/// What to show of a change.
#[derive(Debug, Serialize, Deserialize)]
pub struct Change {
    /// `None` for a new file.
    pub old_text: Option<String>,
    pub new_text: String,
    pub first_line: usize,
}

impl WriteFile {
    pub(super) fn run(&self, preview: bool) -> Result<FileResult, Failure> {
        let old = self.path.exists().then(|| load(&self.path)).transpose()?.map(Text::decode);
        let bytes = rewritten(old.as_ref().and_then(Option::as_ref), &self.content)?;
        change(&self.path, old.as_ref().map(shown), bytes, preview)
    }
}

/// The bytes for `content` in the place of all of `old`.
pub(super) fn rewritten(old: Option<&Text>, content: &str) -> Result<Vec<u8>, Failure> {
    // The model never saw the file's line endings and mark, so it cannot mean to drop them.
    match old.filter(|_| !content.contains(['\r', '\u{feff}'])) {
        Some(old) => old.replace([(0..old.view().len(), content)]),
        None => Ok(content.into()),
    }
}

/// What a diff shows of a file that may not be text.
pub(super) fn shown(text: &Option<Text>) -> &str {
    text.as_ref().map_or("[binary content]\n", Text::view)
}

/// Describes the change from `old` to `new`, and makes it unless this is a preview.
pub(super) fn change(
    path: &Path,
    old: Option<&str>,
    new: Vec<u8>,
    preview: bool,
) -> Result<FileResult, Failure> {
    if !preview {
        let written = if old.is_some() { replace(path, &new) } else { create(path, &new) };
        written.map_err(|error| {
            Failure::because(format!("cannot write {}", path.display()), &error)
        })?;
    }
    Ok(FileResult::Changed(Change::between(old, shown(&Text::decode(new)))))
}

pub(super) fn create(path: &Path, bytes: &[u8]) -> io::Result<()> {
    path.parent().map(fs::create_dir_all).transpose()?;
    fs::write(path, bytes)
}

/// Replaces by renaming, so that a kill or a full disk cannot leave half a file to be sent back.
pub(super) fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let target = path.canonicalize()?;
    let permissions = target.metadata()?.permissions();
    if permissions.readonly() {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let draft = Draft::new(&target, &[bytes])?;
    draft.file().set_permissions(permissions)?;
    draft.publish(Flush::No)
}

impl Change {
    pub(super) fn between(old: Option<&str>, new: &str) -> Self {
        let (mut before, mut after) = shared_ends(old.unwrap_or_default(), new);
        let first_line = line_number(new, before);
        if new.len().max(old.map_or(0, str::len)) <= WHOLE_DIFF_BYTES {
            (before, after) = (0, 0);
        } else {
            let start = new[..before].rmatch_indices('\n').nth(CONTEXT_LINES);
            let end = new[new.len() - after..].match_indices('\n').nth(CONTEXT_LINES);
            before = start.map_or(0, |(at, _)| at + 1);
            after = end.map_or(0, |(at, _)| after - at - 1);
        }
        let shown = |text: &str| clip(&text[before..text.len() - after], LONGEST_DIFF_BYTES);
        Self { old_text: old.map(shown), new_text: shown(new), first_line }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    fn write(path: &Path, content: &str, preview: bool) {
        WriteFile { path: path.into(), content: content.into() }.run(preview).unwrap();
    }

    #[test]
    fn a_rewrite_keeps_the_link_the_mode_and_the_line_endings() {
        let directory = tempfile::tempdir().unwrap();
        let (file, link) = (directory.path().join("file"), directory.path().join("link"));
        fs::write(&file, "\u{feff}a\r\nb\r\n").unwrap();
        fs::set_permissions(&file, fs::Permissions::from_mode(0o750)).unwrap();
        symlink("file", &link).unwrap();

        write(&link, "x\ny\nz\n", false);

        assert_eq!(fs::read_to_string(&file).unwrap(), "\u{feff}x\r\ny\r\nz\r\n");
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o750);
        assert!(link.is_symlink());
        assert_eq!(directory.path().read_dir().unwrap().count(), 2);
    }

    #[test]
    fn a_preview_makes_nothing_and_a_write_makes_the_folders() {
        let directory = tempfile::tempdir().unwrap();
        let file = directory.path().join("a/b/file");
        write(&file, "x", true);
        assert!(!directory.path().join("a").exists());
        write(&file, "x", false);
        assert_eq!(fs::read(&file).unwrap(), b"x");
    }

    #[test]
    fn the_diff_of_a_large_file_holds_only_the_lines_around_the_change() {
        let old: String = (1..=20_000).map(|number| format!("{number}\n")).collect();
        let change = Change::between(Some(&old), &old.replace("\n500\n", "\n5x0\n"));
        assert_eq!(change.old_text.unwrap(), "497\n498\n499\n500\n501\n502\n503\n");
        assert_eq!(change.new_text, "497\n498\n499\n5x0\n501\n502\n503\n");
        assert_eq!(change.first_line, 500);
    }
}
