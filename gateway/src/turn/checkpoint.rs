//! Keeps what a prompt starts from, so that its chat can go back there. A failure here costs only
//! that, and never the turn.

use std::sync::Arc;

use remote_llm_protocol::Failure;
use tokio_util::task::AbortOnDropHandle;

use crate::chat::{Place, PromptRecord};
use crate::session::{Session, Turn, TurnKind};

pub struct Checkpoint(Option<AbortOnDropHandle<()>>);

impl Checkpoint {
    /// Must come before the turn changes the chat's record. The storing goes on beside the turn.
    pub async fn begin(session: &Arc<Session>, turn: &Arc<Turn>) -> Self {
        if !matches!(turn.kind, TurnKind::Prompt) {
            return Self(None);
        }
        let memory = turn.chat.memory().await;
        if let Some(agent) = turn.chat.record.lock().agent.as_mut()
            && agent.place == Place::Start
        {
            agent.place = Place::Unknown;
        }
        let (session, turn) = (session.clone(), turn.clone());
        let store = async move {
            let (request, mut memory) = (&turn.request, memory?);
            memory.notes.extend(request.notes.iter().cloned());
            let record = PromptRecord {
                memory,
                files: session.copy.add_checkpoint().await.inspect_err(warn).unwrap_or_default(),
                subfolder: request.subfolder.clone(),
                allow_hosts: request.allow_hosts.clone(),
                retries: Vec::new(),
            };
            turn.chat.save_prompt_record(&request.turn, &record).await
        };
        let task = tokio::spawn(async { drop(store.await.inspect_err(warn)) });
        Self(Some(AbortOnDropHandle::new(task)))
    }

    /// Must come before the turn's changes are captured.
    pub async fn finish(self) {
        if let Some(task) = self.0 {
            let _ = task.await;
        }
    }
}

fn warn(failure: &Failure) {
    tracing::warn!(%failure, "could not keep what a prompt started from");
}
