//! What a job did to its copy, for showing and comparing.

use std::collections::BTreeMap;

use remote_llm_protocol::Failure;
use remote_llm_protocol::files::{Change, ChangeSummary, Offer, RelativePath};
use remote_llm_protocol::jobs::JobInfo;
use serde::Serialize;

use crate::{Delegator, Outcome};

/// What has not been applied yet. Lines need the files' content, which only a workspace fetches.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Changes {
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
    pub outcome: Outcome,
    /// `None` for a job that did not start or is not over.
    pub changes: Option<Changes>,
}

impl Delegator {
    pub async fn changes(&self, job: &JobInfo) -> Result<Changes, Failure> {
        let net = net_changes(&self.get(&format!("/v1/sessions/{}/offer", job.id)).await?);
        let patch = match &self.workspace {
            Some(_) if net.is_empty() => Some(String::new()),
            Some(workspace) => Some(workspace.patch(&job.id).await?),
            None => None,
        };
        let (added, removed) = patch.as_deref().map(count_lines).unzip();
        let paths = net.iter().take(ChangeSummary::MOST_PATHS).map(|it| it.path.clone()).collect();
        Ok(Changes { files: net.len(), paths, added, removed, patch })
    }

    /// Adds each job's changes to its outcome. Not getting them is that job's failure alone.
    pub async fn compare(&self, outcomes: Vec<Outcome>) -> Vec<Compared> {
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
pub fn net_changes(offer: &Offer) -> Vec<Change> {
    let mut net = BTreeMap::new();
    for change in offer.change_sets.iter().flat_map(|set| &set.changes) {
        net.entry(&change.path).or_insert_with(|| change.clone()).after = change.after.clone();
    }
    Change::to_show(&Vec::from_iter(net.into_values().filter(|it| it.before != it.after)))
}

/// Lines added and removed. A hunk's header says where it ends, as a removed `-- x` looks just like
/// the header of the next file.
fn count_lines(patch: &str) -> (usize, usize) {
    let (mut added, mut removed, mut left) = (0, 0, 0usize);
    for line in patch.lines() {
        if left == 0 {
            let ranges = line.strip_prefix("@@ ").into_iter().flat_map(|it| it.split(' ').take(2));
            let length = |range: &str| range.split_once(',').map_or(Ok(1), |(_, it)| it.parse());
            left = ranges.flat_map(length).sum();
            continue;
        }
        let (plus, minus) = (line.starts_with('+'), line.starts_with('-'));
        (added, removed) = (added + usize::from(plus), removed + usize::from(minus));
        let sides = if line.starts_with('\\') { 0 } else { 2 - usize::from(plus || minus) };
        left = left.saturating_sub(sides);
    }
    (added, removed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_are_not_counted_and_lines_that_look_like_them_are() {
        let patch = "--- a/x\n+++ b/x\n@@ -1,2 +1,3 @@ fn\n same\n--- comment\n+++i\n+b\n\
            --- a/y\n+++ b/y\n@@ -1 +1 @@\n-a\n\\ No newline at end of file\n+b\n";
        assert_eq!(count_lines(patch), (3, 2));
    }
}
