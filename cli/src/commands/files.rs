//! `files` and `get`.

use std::path::{Component, Path};

use remote_llm_client::{Project, Setup, transfer};
use remote_llm_protocol::files::RelativePath;
use remote_llm_protocol::{Failure, FailureKind, PROJECT_ROOT};

use crate::output::{self, Exit};
use crate::text::one_line;

pub fn list(setup: &Setup, skipped: bool) -> Result<Exit, Failure> {
    let project = setup.project()?;
    project.check_syncable()?;
    let selection = transfer::selection(&project.root, &project.state_directory)?;
    match (skipped, setup.options.json) {
        (false, false) => output::lines(selection.paths.iter().map(|path| one_line(path.as_str()))),
        (false, true) => output::json(&selection.paths),
        (true, false) => output::lines(
            (selection.skipped.iter())
                .map(|file| format!("{}\t{}", one_line(&file.path), file.reason)),
        ),
        (true, true) => output::json(&selection.skipped),
    }
}

/// Looks in the project's sibling sessions, the one used last first.
pub async fn get(setup: &Setup, path: &Path, force: bool) -> Result<Exit, Failure> {
    let (http, project) = (setup.http()?, setup.project()?);
    let path = within(&project, path)?;
    let (sync, siblings) =
        (project.sync(&http), setup.siblings(&project).ids().collect::<Vec<_>>());
    let mut missing = Failure::new(FailureKind::NotFound, "the server has no copy of this project");
    for session in http.sessions().await?.iter().filter(|session| siblings.contains(&session.id)) {
        match sync.get(&session.id, &path, force).await {
            Ok(_) => return output::lines([format!("Fetched {}", one_line(path.as_str()))]),
            Err(failure) if failure.kind == FailureKind::NotFound => missing = failure,
            Err(failure) => return Err(failure),
        }
    }
    Err(missing)
}

/// Reads a path as the shell would from the user's folder, or as the agent names it. The file need
/// not exist here.
fn within(project: &Project, path: &Path) -> Result<RelativePath, Failure> {
    let outside = || Failure::invalid(format!("{} is not in the project", path.display()));
    let whole = match path.strip_prefix(PROJECT_ROOT) {
        Ok(below) if !path.starts_with(&project.root) => project.root.join(below),
        _ => project.root.join(&project.subfolder).join(path),
    };
    let mut parts = Vec::new();
    for part in whole.strip_prefix(&project.root).map_err(|_| outside())?.components() {
        match part {
            Component::ParentDir => drop(parts.pop().ok_or_else(outside)?),
            part => parts.push(part.as_os_str().to_string_lossy()),
        }
    }
    parts.join("/").parse().map_err(|error| Failure::invalid(format!("{error}")))
}
