//! Drops a chat's latest turns, and brings them back.
//!
//! The chat's record is stored before its log tells of the change. After a crash between the two,
//! the log still has the prompt, so the rewind can be repeated.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use remote_llm_protocol::rewind::{NewRewind, RewindScope, RewindUndone};
use remote_llm_protocol::{Failure, FailureKind, SessionId, TurnId};
use remote_llm_storage::{Key, Record};
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use super::{Past, WAIT, note_on_changes};
use crate::chat::outline::{LoggedTurn, Outline, running_tasks};
use crate::chat::{ChatHandle, ChatRecord, PromptRecord, recap};
use crate::session::Claim;

/// For a task or a sandbox that is stopping, and for a turn whose end the client has already seen.
const PATIENCE: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(20);

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct LastRewind {
    /// How many turns the log had after it. With any other number it cannot be undone.
    turns: Option<usize>,
    dropped: Option<Range<u64>>,
    adopted: Option<TurnId>,
    before: ChatRecord,
}

impl Record for LastRewind {
    const NAME: &str = "rewind.json";
}

impl Past {
    pub async fn rewind(self, new: NewRewind) -> Result<(), Failure> {
        // Claude would answer the end of a task with a turn of its own.
        let held_back = self.chat.lines.hold_agent_back().await;
        if new.scope.has_chat() && self.session.status().turns.is_empty() {
            Outline::of(&self.chat.log).await?.since(&new.before)?;
            self.stop_tasks().await?;
        }
        let (_idle, chat) = (self.between_turns().await?, &self.chat);
        drop(held_back);
        let outline = Outline::of(&chat.log).await?;
        let since = outline.since(&new.before)?;
        let (title, first_event) = (since[0].title(), since[0].events.start);
        let before = chat.record.lock().clone();
        let mut last = LastRewind { turns: Some(outline.0.len()), before, ..LastRewind::default() };
        if new.scope == RewindScope::Files {
            self.save_last(&last).await?;
            chat.record.lock().add_note(format!(
                "The user has taken back the changes to the files since the prompt \"{title}\"."
            ));
            chat.save().await?;
            chat.notice(format!("Rewound the files to before \"{title}\"."));
            return chat.log.flush();
        }

        let (prompt, mut record) = (chat.prompt_record(&new.before).await?, last.before.clone());
        let warning =
            self.go_back(&mut record, prompt.memory.clone(), &outline, first_event).await?;
        if !new.scope.has_files() {
            note_on_changes(since).into_iter().for_each(|note| record.add_note(note));
        }
        let retry = match &new.adopt {
            Some(job) => Some(self.retry_to_adopt(job, &prompt, &mut record).await?),
            None => None,
        };
        last.dropped = Some(first_event..chat.log.last() + 1);
        if let Some((_, turns)) = &retry {
            last.turns = Some(outline.0.len() + turns.len());
            last.adopted = Some(turns[0].id.clone());
            let prompt = PromptRecord { retries: Vec::new(), ..prompt };
            chat.save_prompt_record(&turns[0].id, &prompt).await?;
        }
        self.save_last(&last).await?;
        self.restore(record).await?;

        let what = if new.scope.has_files() { "chat and the files" } else { "chat" };
        chat.log.push_rewind(
            &new.before,
            first_event,
            format!("Rewound the {what} to before \"{title}\"."),
        );
        chat.end_tasks(&chat.log, 1..first_event).await?;
        warning.into_iter().for_each(|warning| chat.notice(warning));
        if let Some((job, _)) = retry {
            chat.copy_turns(&job.log, 1..u64::MAX).await?;
        }
        self.publish().await
    }

    pub async fn undo_rewind(self) -> Result<RewindUndone, Failure> {
        let (_idle, chat) = (self.between_turns().await?, &self.chat);
        let last: LastRewind =
            self.session.storage.read(&self.key()).await?.whole().unwrap_or_default();
        let outline = Outline::of(&chat.log).await?;
        if last.turns != Some(outline.0.len()) {
            return Ok(RewindUndone { chat: false });
        }
        // The turns are written to the log again.
        self.jobs.disk.shortage(&self.session).await.map_or(Ok(()), Err)?;
        self.restore(last.before).await?;
        let text = "The rewind is undone.".to_owned();
        match last.adopted.and_then(|turn| outline.since(&turn).ok()) {
            Some([first, ..]) => chat.log.push_rewind(&first.id, first.events.start, text),
            _ => chat.notice(text),
        }
        if let Some(dropped) = last.dropped.clone() {
            chat.copy_turns(&chat.log, dropped).await?;
        }
        self.publish().await?;
        self.save_last(&LastRewind::default()).await?;
        Ok(RewindUndone { chat: last.dropped.is_some() })
    }

    /// No turn starts while the claim is held.
    pub(super) async fn between_turns(&self) -> Result<Claim, Failure> {
        let borrow = async {
            loop {
                match self.session.borrow_copy().await {
                    Ok(claim) => return claim,
                    Err(_) => tokio::time::sleep(POLL).await,
                }
            }
        };
        let busy = |_| Failure::new(FailureKind::Busy, "a turn is running").hint(WAIT);
        tokio::time::timeout(PATIENCE, borrow).await.map_err(busy)
    }

    /// Their agent is about to go, and what it leaves running could go on changing the files.
    async fn stop_tasks(&self) -> Result<(), Failure> {
        let (log, grown) = (&self.chat.log, Arc::new(Notify::new()));
        log.subscribe(&grown);
        let stop = async {
            let mut running = running_tasks(log, 1..u64::MAX).await?;
            for task in &running {
                self.chat.lines.stop_task(task.id.clone()).await;
            }
            while !running.is_empty() {
                grown.notified().await;
                running = running_tasks(log, 1..u64::MAX).await?;
            }
            Ok(())
        };
        tokio::time::timeout(PATIENCE, stop).await.unwrap_or(Ok(()))
    }

    /// The job's chat and its turns. The chat's own agent is told what they came to.
    async fn retry_to_adopt(
        &self,
        id: &SessionId,
        prompt: &PromptRecord,
        record: &mut ChatRecord,
    ) -> Result<(ChatHandle, Vec<LoggedTurn>), Failure> {
        if !prompt.retries.contains(id) {
            return Err(Failure::new(FailureKind::NotFound, "that prompt has no such retry"));
        }
        let (session, job) = self.jobs.find(&self.caller.user, id).await?;
        let chat = session.chats.open(&job.info.chat).await?;
        let Outline(turns) = Outline::of(&chat.log).await?;
        if !job.is_over() || turns.is_empty() {
            return Err(Failure::new(FailureKind::Conflict, "the retry has no result"));
        }
        record.add_note(format!(
            "The user had {} answer the last prompt in your place, and has kept its work:\n\n{}",
            job.info.model,
            recap::recap(&chat.log, 1..u64::MAX).await?
        ));
        note_on_changes(&turns).into_iter().for_each(|note| record.add_note(note));
        Ok((chat, turns))
    }

    /// Takes only what the agent knows from `other`. The user may have changed a setting since.
    async fn restore(&self, other: ChatRecord) -> Result<(), Failure> {
        let swap = |mut other: ChatRecord| {
            let record = &mut *self.chat.record.lock();
            std::mem::swap(&mut record.agent, &mut other.agent);
            std::mem::swap(&mut record.notes, &mut other.notes);
            std::mem::swap(&mut record.subfolder, &mut other.subfolder);
            std::mem::swap(&mut record.branch, &mut other.branch);
            other
        };
        let earlier = swap(other);
        self.chat.save().await.inspect_err(|_| drop(swap(earlier)))
    }

    async fn publish(&self) -> Result<(), Failure> {
        self.chat.log.flush()?;
        self.chat.log.rest().await
    }

    async fn save_last(&self, last: &LastRewind) -> Result<(), Failure> {
        self.session.storage.write(&self.key(), last).await
    }

    fn key(&self) -> Key {
        self.session.key.chat(&self.chat.id)
    }
}
