//! `apply_patch`: changes to several files in the format that OpenAI's models are trained on. All
//! of a patch is worked out in memory first, so one that does not fit changes nothing.

mod hunks;
mod parse;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::path::{self, Path, PathBuf};
use std::{fs, io};

use remote_llm_protocol::Failure;
use serde::{Deserialize, Serialize};

use super::text::Text;
use super::write::{self, shown};
use super::{Change, load};
use hunks::Hunk;

#[derive(Clone, Serialize, Deserialize)]
pub struct Patch {
    pub files: Vec<FilePatch>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct FilePatch {
    pub path: PathBuf,
    pub action: Action,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Action {
    Add(String),
    Rewrite(String),
    Delete,
    Update { move_to: Option<PathBuf>, hunks: Vec<Hunk> },
}

/// The files as the patch so far leaves them, by their real paths. `None` is one that is gone.
#[derive(Default)]
struct Draft(HashMap<PathBuf, Option<Vec<u8>>>);

impl Patch {
    pub(super) fn run(&self, preview: bool) -> Result<Vec<Change>, Failure> {
        let mut draft = Draft::default();
        let plan = self.files.iter().map(|file| {
            let context = format!("no file was changed, because of {}", file.path.display());
            file.work_out(&mut draft).map_err(|failure| failure.context(context))
        });
        let (contents, changes): (Vec<_>, Vec<_>) = plan.collect::<Result<_, _>>()?;
        for (done, (file, content)) in self.files.iter().zip(contents).enumerate() {
            if !preview && let Err(error) = file.write(&content) {
                let path = file.path.display();
                let what = format!("the patch stopped at {path}, with {done} of its files done");
                return Err(Failure::because(what, &error));
            }
        }
        Ok(changes)
    }
}

impl FilePatch {
    /// The file's new content, and what to show of that.
    fn work_out(&self, draft: &mut Draft) -> Result<(Vec<u8>, Change), Failure> {
        if let Action::Add(content) = &self.action {
            draft.add(&self.path, content.clone().into())?;
            return Ok((content.clone().into(), Change::between(None, content)));
        }
        let leaves = matches!(self.action, Action::Delete) || self.last_path() != self.path;
        if leaves && self.path.is_symlink() {
            return Err(Failure::invalid("it is a link; move or delete it with a command"));
        }
        let bytes = draft.take(&self.path)?;
        let old = Text::decode(bytes.clone());
        let new = match (&self.action, &old) {
            (Action::Delete, _) => return Ok((Vec::new(), Change::between(Some(shown(&old)), ""))),
            (Action::Add(content) | Action::Rewrite(content), _) => {
                write::rewritten(old.as_ref(), content)?
            }
            (Action::Update { hunks, .. }, _) if hunks.is_empty() => bytes,
            (Action::Update { hunks, .. }, Some(text)) => hunks::apply(text, hunks)?,
            (Action::Update { .. }, None) => {
                return Err(Failure::invalid("the file is binary or UTF-16; use a command on it"));
            }
        };
        draft.add(self.last_path(), new.clone())?;
        let change = Change::between(Some(shown(&old)), shown(&Text::decode(new.clone())));
        Ok((new, change))
    }

    fn last_path(&self) -> &Path {
        match &self.action {
            Action::Update { move_to: Some(target), .. } => target,
            _ => &self.path,
        }
    }

    fn write(&self, content: &[u8]) -> io::Result<()> {
        match &self.action {
            Action::Add(_) => write::create(&self.path, content),
            Action::Delete => fs::remove_file(&self.path),
            Action::Rewrite(_) => write::replace(&self.path, content),
            Action::Update { move_to, hunks } => {
                if !hunks.is_empty() {
                    write::replace(&self.path, content)?;
                }
                move_to.as_ref().map_or(Ok(()), |target| {
                    target.parent().map(fs::create_dir_all).transpose()?;
                    #[expect(clippy::disallowed_methods, reason = "the patch moves the file")]
                    fs::rename(&self.path, target)
                })
            }
        }
    }
}

impl Draft {
    /// Gives the file's content, and leaves its place free.
    fn take(&mut self, path: &Path) -> Result<Vec<u8>, Failure> {
        match self.0.insert(real_path(path), None) {
            None => load(path),
            Some(drafted) => drafted.ok_or_else(|| Failure::invalid("the patch has removed it")),
        }
    }

    /// Never replaces a file, whose content the model may not have seen.
    fn add(&mut self, path: &Path, content: Vec<u8>) -> Result<(), Failure> {
        let earlier = self.0.insert(real_path(path), Some(content));
        if earlier.map_or_else(|| path.symlink_metadata().is_ok(), |drafted| drafted.is_some()) {
            return Err(Failure::invalid(format!("{} exists already", path.display()))
                .hint("update it, or delete it earlier in the patch"));
        }
        Ok(())
    }
}

/// One name for a file, however the patch spells its path.
fn real_path(path: &Path) -> PathBuf {
    let path = path::absolute(path).unwrap_or_default();
    let resolved = path.ancestors().find_map(|existing| {
        Some(existing.canonicalize().ok()?.join(path.strip_prefix(existing).ok()?))
    });
    resolved.unwrap_or(path)
}
