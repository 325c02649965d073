//! Where the key for the store's secrets comes from: the operator, or else the first start.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use remote_llm_protocol::{Failure, Secret};
use remote_llm_storage::atomic::{Draft, Flush};

use crate::StoreLocation;
use crate::backend::{Backend, Guard, Step, Table};
use crate::documents::{decode, put};
use crate::secrets::Keys;

const MADE_KEY: &str = "secret-key";
const MIN_LENGTH: usize = 16;

#[derive(Clone, Debug, Default)]
pub struct GivenKeys {
    pub current: Option<Secret>,
    /// It only opens.
    pub previous: Option<Secret>,
}

/// Where a SQLite store keeps the key that it made.
pub fn key_file(data_file: &Path) -> PathBuf {
    data_file.with_file_name("secret.key")
}

impl GivenKeys {
    pub(crate) async fn complete(
        &self,
        location: &StoreLocation,
        backend: &dyn Backend,
    ) -> Result<Keys, Failure> {
        let current = match (&self.current, location) {
            (Some(key), _) if key.expose().len() < MIN_LENGTH => {
                let message = format!("SECRET_KEY is shorter than {MIN_LENGTH} characters");
                return Err(Failure::invalid(message)
                    .hint("set it to the output of `openssl rand -hex 32`"));
            }
            (Some(key), _) => key.clone(),
            (None, StoreLocation::File(path)) => from_file(&key_file(path))?,
            (None, StoreLocation::Redis(_)) => from_backend(backend).await?,
        };
        Ok(Keys([current].into_iter().chain(self.previous.clone()).collect()))
    }
}

fn from_file(path: &Path) -> Result<Secret, Failure> {
    let read = || {
        if !path.try_exists()? {
            let draft = Draft::new(path, &[Secret::generate("").expose().as_bytes(), b"\n"])?;
            match draft.publish_as_new(Flush::Yes) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                published => published?,
            }
        }
        std::fs::read_to_string(path)
    };
    let text = read().map_err(|error| Failure::because(path.display(), &error))?;
    let key = text.trim_start_matches('\u{feff}').trim();
    if key.len() < MIN_LENGTH {
        let message = format!("{} holds no key", path.display());
        return Err(Failure::invalid(message).hint("restore that file, or set SECRET_KEY"));
    }
    Ok(Secret::new(key))
}

/// Servers on several hosts share nothing else.
async fn from_backend(backend: &dyn Backend) -> Result<Secret, Failure> {
    loop {
        if let Some(key) = backend.get(Table::Keys, MADE_KEY.to_owned()).await? {
            return decode(&key);
        }
        let guards = vec![Guard { table: Table::Keys, key: MADE_KEY.to_owned(), expected: None }];
        let writes = vec![put(Table::Keys, MADE_KEY, &Secret::generate("").expose())];
        backend.commit(Step { guards, ceilings: Vec::new(), writes }).await?;
    }
}
