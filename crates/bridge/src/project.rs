//! From the folder that a request names to its project.

use std::path::{Path, PathBuf};

use remote_llm_client::{Project, Setup};
use remote_llm_protocol::Failure;
use serde::Deserialize;

#[derive(Deserialize)]
pub struct InFolder {
    pub cwd: PathBuf,
}

pub fn locate(setup: &Setup, cwd: &Path) -> Result<Project, Failure> {
    if !cwd.is_absolute() {
        return Err(Failure::invalid(format!("cwd must be an absolute path, not {cwd:?}")));
    }
    Project::locate(&setup.state, cwd, setup.options.workspace.as_deref())
}

/// For what may wait for the project's lock.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|error| Failure::because("the request stopped", &error))?
}
