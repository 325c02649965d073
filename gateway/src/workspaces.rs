use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use remote_llm_protocol::{Failure, random_hex};
use remote_llm_storage::{DirectoryBackend, Key, Record, Storage, Stored};
use remote_llm_store::UserId;
use serde::{Deserialize, Serialize};

/// The directory of all sessions, which one gateway has to itself.
pub struct Workspaces {
    path: PathBuf,
    storage: Storage,
    node: String,
    _lock: File,
}

#[derive(Serialize, Deserialize)]
struct Node {
    id: String,
}

impl Record for Node {
    const NAME: &str = "node.json";
}

impl Workspaces {
    pub async fn open(path: &Path) -> Result<Self, Failure> {
        let cannot_use = format!("cannot use {} for sessions", path.display());
        let failed = |error: std::io::Error| {
            Failure::because(&cannot_use, &error)
                .hint("set WORKSPACES_DIR to a directory that this user can write")
        };
        DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(failed)?;
        let path = path.canonicalize().map_err(failed)?;
        let lock = File::open(&path).map_err(failed)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::Error(error) => failed(error),
            TryLockError::WouldBlock => {
                Failure::other(format!("another gateway is using {}", path.display()))
                    .hint("stop it, or give this one its own WORKSPACES_DIR")
            }
        })?;
        let storage = Storage::new(DirectoryBackend(path.clone()));
        let unusable = |failure: Failure| failure.context(&cannot_use);
        let node = match storage.read(&Key::ROOT).await.map_err(unusable)? {
            Stored::Whole(node) => node,
            Stored::Missing => {
                let node = Node { id: random_hex::<6>() };
                storage.write(&Key::ROOT, &node).await.map_err(unusable)?;
                node
            }
            Stored::Damaged => {
                let hint = "restore it, or delete it to give this gateway a new name";
                return Err(unusable(Failure::other("node.json is damaged").hint(hint)));
            }
        };
        storage.delete(&Self::scratch()).await.map_err(unusable)?;
        Ok(Self { path, storage, node: node.id, _lock: lock })
    }

    /// For directories that are not whole yet, or no longer. A start empties it.
    pub(crate) fn scratch() -> Key {
        Key::ROOT.child(".scratch")
    }

    pub(crate) fn storage(&self) -> &Storage {
        &self.storage
    }

    /// Where a user or a session has the files that programs work on.
    pub(crate) fn directory(&self, key: &Key) -> PathBuf {
        self.path.join(key.as_str())
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// For what a user is told. File errors name their file, but where the server keeps sessions is
    /// only the operator's business.
    pub(crate) fn conceal(&self, failure: Failure) -> Failure {
        Failure { message: conceal(&self.path, &failure.message), ..failure }
    }

    /// Names this gateway in the store. It lasts as long as the sessions do.
    pub fn node(&self) -> &str {
        &self.node
    }
}

/// A path in a project may look like `root`, but has no user's directory after it.
fn conceal(root: &Path, text: &str) -> String {
    let root = root.join("").display().to_string();
    let mut pieces = text.split(&root);
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |text, rest| {
        let name = rest.split(|it: char| !it.is_ascii_alphanumeric()).next().unwrap_or_default();
        text + if name.parse::<UserId>().is_ok() { "WORKSPACES_DIR/" } else { &root } + rest
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_way_to_a_users_directory_is_concealed() {
        let text = r#"cannot write src/data/a: at "/data/0123456789abcdef/content""#;
        let expected = r#"cannot write src/data/a: at "WORKSPACES_DIR/0123456789abcdef/content""#;
        assert_eq!(conceal("/data".as_ref(), text), expected);
    }
}
