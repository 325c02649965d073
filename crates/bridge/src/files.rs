//! The methods for the files that travel, and for those that stayed in the copy.

use std::path::PathBuf;

use parking_lot::Mutex;
use remote_llm_client::mentions::best_matches;
use remote_llm_client::{Setup, transfer};
use remote_llm_protocol::files::RelativePath;
use remote_llm_protocol::{ChatId, Failure};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::project::{InFolder, locate};

/// Listing is a scan, so the last list and its folder are kept for the keys that follow.
#[derive(Default)]
pub struct FileList(Mutex<Option<(PathBuf, Vec<String>)>>);

#[derive(Deserialize)]
pub struct Mentions {
    cwd: PathBuf,
    query: String,
    limit: usize,
}

impl FileList {
    /// Blocks.
    pub fn list(&self, setup: &Setup, InFolder { cwd }: InFolder) -> Result<Value, Failure> {
        let project = locate(setup, &cwd)?;
        project.check_syncable()?;
        let paths = transfer::selection(&project.root, &project.state_directory)?.paths;
        let names = paths.iter().map(|path| seen_from(&project.subfolder, path.as_str()));
        *self.0.lock() = Some((cwd, names.collect()));
        Ok(json!({ "paths": paths }))
    }

    /// Blocks.
    pub fn suggest(&self, setup: &Setup, request: Mentions) -> Result<Value, Failure> {
        let Mentions { cwd, query, limit } = request;
        loop {
            if let Some((_, names)) = self.0.lock().as_ref().filter(|(folder, _)| *folder == cwd) {
                return Ok(json!({ "names": best_matches(names, &query, limit) }));
            }
            self.list(setup, InFolder { cwd: cwd.clone() })?;
        }
    }
}

/// The way from a folder of the project to one of its paths.
fn seen_from(folder: &str, path: &str) -> String {
    let folders = folder.split_terminator('/');
    let shared = folders.clone().zip(path.split('/')).take_while(|(a, b)| a == b).count();
    let up = folders.skip(shared).map(|_| "..");
    Vec::from_iter(up.chain(path.split('/').skip(shared))).join("/")
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Get {
    cwd: PathBuf,
    session_id: ChatId,
    path: RelativePath,
    #[serde(default)]
    force: bool,
}

pub async fn get(setup: &Setup, request: Get) -> Result<Value, Failure> {
    let Get { cwd, session_id, path, force } = request;
    let (http, project) = (setup.http()?, locate(setup, &cwd)?);
    let chat = setup.earlier_chat(&http, &project, Some(&session_id)).await?;
    if !project.is_copied_to(&chat.session) {
        return Err(Failure::invalid("that chat is not synced, so nothing is written for it"));
    }
    project.sync(&http).get(&chat.session, &path, force).await.map(|_| json!({}))
}
