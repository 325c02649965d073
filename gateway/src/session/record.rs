//! What is stored of a session beside its chats and its copy.

use remote_llm_protocol::ProjectKey;
use remote_llm_protocol::extension::Recipient;
use remote_llm_protocol::http::SessionInfo;
use remote_llm_storage::Record;
use serde::{Deserialize, Serialize};

/// The label of a job whose project has no name.
pub const UNNAMED_JOB: &str = "job";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SessionRecord {
    pub project: Option<ProjectKey>,
    pub label: Option<String>,
    pub ephemeral: bool,
    pub recipient: Option<Recipient>,
    /// The setup script and lockfiles with which the setup last succeeded.
    pub set_up: Option<String>,
    /// Up to a minute old while turns run.
    pub disk_bytes: u64,
    /// What the user is told when the next turn starts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<String>,
}

impl Record for SessionRecord {
    const NAME: &str = "session.json";
}

impl SessionRecord {
    /// The label, without what tells this session from the project's others.
    pub fn project_name(&self) -> Option<String> {
        let label = self.label.as_deref().filter(|label| *label != UNNAMED_JOB)?;
        Some(label.split_once(" (").map_or(label, |(name, _)| name).to_owned())
    }

    /// For a damaged record. The store's list of sessions has most of what it said.
    pub(super) fn stand_in(listed: Option<SessionInfo>) -> Self {
        let notice = "This session's record was damaged on the server's disk, and has been made \
                      again. Its files and chats are not affected.";
        let record = Self { notices: vec![notice.to_owned()], ..Self::default() };
        let Some(listed) = listed else { return record };
        Self {
            project: listed.project,
            label: Some(listed.label),
            recipient: listed.waiting.and_then(|waiting| waiting.recipient),
            disk_bytes: listed.disk_bytes,
            ..record
        }
    }
}
