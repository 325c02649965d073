//! What a job did to its copy, for showing and comparing.

use std::collections::BTreeMap;

use remote_llm_protocol::Failure;
use remote_llm_protocol::files::{Change, ChangeSummary, Offer, RelativePath};
use remote_llm_protocol::jobs::JobInfo;
use serde::Serialize;

use crate::{Delegator, ModelOutcome, UnifiedDiff};

/// What has not been applied yet. Lines need the files' content, which only a workspace fetches.
#[derive(Clone, Debug, Default, Serialize)]
pub struct JobChanges {
    pub files: usize,
    /// The first 50 of them.
    pub paths: Vec<RelativePath>,
    pub added: Option<usize>,
    pub removed: Option<usize>,
    /// A unified diff.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Compared {
    #[serde(flatten)]
    pub outcome: ModelOutcome,
    /// `None` for a job that did not start or is not over.
    pub changes: Option<JobChanges>,
}

impl Delegator {
    pub async fn changes(&self, job: &JobInfo) -> Result<JobChanges, Failure> {
        let net = net_changes(&self.get(&format!("/v1/sessions/{}/offer", job.id)).await?);
        let patch = match &self.workspace {
            Some(_) if net.is_empty() => Some(UnifiedDiff::default()),
            Some(workspace) => Some(workspace.patch(&job.id, &net).await?),
            None => None,
        };
        let (added, removed) = patch.as_ref().map(|patch| (patch.added, patch.removed)).unzip();
        let paths = net.iter().take(ChangeSummary::MOST_PATHS).map(|it| it.path.clone()).collect();
        Ok(JobChanges {
            files: net.len(),
            paths,
            added,
            removed,
            patch: patch.map(|patch| patch.text),
        })
    }

    /// Adds each job's changes to its outcome. Not getting them is that job's failure alone.
    pub async fn compare(&self, outcomes: Vec<ModelOutcome>) -> Vec<Compared> {
        let mut compared = Vec::new();
        for mut outcome in outcomes {
            let mut changes = None;
            if let Some(job) = outcome.job.as_ref().filter(|job| job.state.is_over()) {
                match self.changes(job).await {
                    Ok(found) => changes = Some(found),
                    Err(failure) => _ = outcome.failure.get_or_insert(failure),
                }
            }
            compared.push(Compared { outcome, changes });
        }
        compared
    }
}

/// What all the change sets come to, in the order of the paths.
fn net_changes(offer: &Offer) -> Vec<Change> {
    let mut net = BTreeMap::new();
    for change in offer.change_sets.iter().flat_map(|set| &set.changes) {
        net.entry(&change.path).or_insert_with(|| change.clone()).after = change.after.clone();
    }
    Change::to_show(&Vec::from_iter(net.into_values().filter(|it| it.before != it.after)))
}
