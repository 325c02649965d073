//! The methods for the files that travel, and for those that stayed in the copy.

use std::path::PathBuf;

use remote_llm_client::transfer;
use remote_llm_protocol::files::RelativePath;
use remote_llm_protocol::{ChatId, Failure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::chats::{self, Place};
use crate::setup::Setup;

/// Blocks.
pub fn list(setup: &Setup, Place { cwd }: Place) -> Result<Value, Failure> {
    let project = chats::locate(setup, &cwd)?;
    project.check_syncable()?;
    Ok(json!({ "paths": transfer::selection(&project.root, &project.state_directory)?.paths }))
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
    let (http, project) = (setup.http()?, chats::locate(setup, &cwd)?);
    let chat = setup.earlier_chat(&http, &project, Some(&session_id)).await?;
    if !project.is_copied_to(&chat.session) {
        return Err(Failure::invalid("that chat is not synced, so nothing is written for it"));
    }
    project.sync(&http).get(&chat.session, &path, force).await.map(|_| json!({}))
}
