//! Starts a job from an earlier prompt and its files.

use remote_llm_protocol::jobs::{JobInfo, NewJob};
use remote_llm_protocol::rewind::NewRetry;
use remote_llm_protocol::{Failure, FailureKind, Mode};

use super::{Past, split_text};
use crate::chat::outline::Outline;
use crate::chat::{PromptRecord, recap};
use crate::jobs::Earlier;
use crate::transfer::files_not_kept;

impl Past {
    pub async fn retry(self, new: NewRetry) -> Result<JobInfo, Failure> {
        let (chat, log) = (&self.chat, &self.chat.log);
        let outline = Outline::of(log).await?;
        let turn = &outline.since(&new.turn)?[0];
        if turn.end.is_none() {
            return Err(Failure::new(FailureKind::Busy, "that turn is running").hint(super::WAIT));
        }
        if turn.mode == Mode::Ask && !new.unasked {
            let message = "that prompt ran in the mode ask, and a retry has nobody to ask";
            return Err(Failure::invalid(message).hint("agree to its commands running unasked"));
        }
        let prompt = chat.prompt_record(&turn.id).await?;
        let checkpoint = checkpoint_of(&prompt, &self.session.copy.checkpoint_ids().await?)?;
        let (text, attachments) = split_text(turn.prompt(log).await?);
        // The job has a HOME of its own, so no agent there remembers the chat.
        let recap = recap::note(log, 1..turn.events.start).await?;
        let others = prompt.memory.notes.into_iter().filter(|note| !recap::is_note(note));
        let notes = recap.into_iter().chain(others).collect();
        let job = NewJob {
            prompt: text,
            from: Some(self.session.id.clone()),
            model: Some(new.model),
            write: matches!(turn.mode, Mode::Auto | Mode::Ask),
            title: Some(format!("Retry: {}", turn.title())),
            subfolder: prompt.subfolder,
            allow_hosts: prompt.allow_hosts,
            ..NewJob::default()
        };
        let earlier = Earlier { checkpoint, attachments, notes };
        let info = self.jobs.clone().create_from(self.caller.clone(), job, Some(earlier)).await?;
        // Another retry of this prompt may be starting too.
        let _alone = chat.retrying.lock().await;
        let mut prompt = chat.prompt_record(&turn.id).await?;
        prompt.retries = self.undecided(prompt.retries).await?;
        prompt.retries.push(info.id.clone());
        chat.save_prompt_record(&turn.id, &prompt).await?;
        Ok(info)
    }
}

pub fn checkpoint_of(prompt: &PromptRecord, kept: &[String]) -> Result<String, Failure> {
    let Some(id) = &prompt.files else {
        let message = "the server kept no files for this prompt";
        return Err(Failure::new(FailureKind::NotFound, message)
            .hint("fork the chat before it, change the model there and send it again"));
    };
    kept.contains(id).then(|| id.clone()).ok_or_else(files_not_kept)
}
