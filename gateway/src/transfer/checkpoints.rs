//! The files that a session's latest prompts started from.

use remote_llm_history::wire::{Stage, StateId};
use remote_llm_protocol::files::Head;
use remote_llm_protocol::{Failure, FailureKind};
use remote_llm_sync::copy::{Checkpoints, MOST_CHECKPOINTS, ProjectCopy};

use super::session_copy::Shared;
use super::{SessionCopy, blocking};

impl SessionCopy {
    /// Keeps what the copy was last brought to, and gives its id. `None` without sync.
    pub async fn add_checkpoint(&self) -> Result<Option<String>, Failure> {
        let Some(present) = self.with(|copy| Ok(copy.present())).await? else { return Ok(None) };
        let checkpoints = self.0.checkpoints();
        blocking(move || checkpoints.add(present).map(Some)).await
    }

    pub async fn checkpoint_ids(&self) -> Result<Vec<String>, Failure> {
        let checkpoints = self.0.checkpoints();
        blocking(move || Ok(checkpoints.list()?.into_iter().map(|it| it.id).collect())).await
    }

    /// Makes a new session of the same user hold what this copy did at a checkpoint.
    pub async fn fork_at(&self, checkpoint: String, target: &Self) -> Result<(), Failure> {
        let present = self.with(|copy| Ok(copy.present())).await?;
        let (source, own) = (self.0.clone(), target.0.clone());
        let start = move |copy: &mut ProjectCopy| {
            let origin = source.checkpoints().origin(&checkpoint)?.zip(present);
            let origin = origin.filter(|(origin, present)| origin.withholds_the_same(present));
            let (mut origin, _) = origin.ok_or_else(files_not_kept)?;
            if source.store()?.holds(origin.hashes()).contains(&false) {
                return Err(files_not_kept());
            }
            // Git would wait for a history that no client is going to send.
            let state = origin.head.as_ref().map(|head| source.state_name(head));
            let state = state.filter(|name| source.shelf().has(name, Stage::Whole));
            origin.head.take_if(|_| state.is_none());
            copy.start_from(origin)?;
            own.inherit_repository(copy, &source, state)
        };
        target.with(start).await?;
        target.flush_later();
        Ok(())
    }
}

impl Shared {
    pub(super) fn checkpoints(&self) -> Checkpoints {
        Checkpoints::of(&self.directory)
    }

    /// The states on the shelf that checkpoints need.
    pub(super) fn checkpoint_states(&self) -> Result<Vec<String>, Failure> {
        let heads = self.checkpoints().list()?.into_iter().filter_map(|it| it.head);
        Ok(heads.map(|head| self.state_name(&head)).collect())
    }

    fn state_name(&self, &Head { version, withholding, .. }: &Head) -> String {
        self.shelf().name(StateId { version, withholding })
    }
}

pub fn files_not_kept() -> Failure {
    let message = "the server no longer has the files that this prompt started from";
    Failure::new(FailureKind::NotFound, message).hint(format!(
        "it keeps them for a session's last {MOST_CHECKPOINTS} prompts, while your uploads have \
         room and .remotellmignore stays the same; rewind to the prompt and send it again"
    ))
}
