//! Takes a chat back to an earlier prompt, forks it there, or tries that prompt again as a job.
//! The project's files are the client's to take back. `docs/rewind.md` has the rules.

mod dropping;
mod fork;
mod retry;

use std::sync::Arc;

use remote_llm_protocol::rewind::{PastPrompt, PastTurn, PastTurns, TurnOutcome};
use remote_llm_protocol::{ChatId, Failure, FailureKind, Model, SessionId, TurnId, acp};
use remote_llm_store::Identity;

use crate::chat::outline::{LoggedTurn, Outline};
use crate::chat::{ChatHandle, ChatRecord, Memory, Place, recap};
use crate::job_record::{Job, output};
use crate::jobs::Jobs;
use crate::session::Session;

const MAX_PATHS_IN_A_NOTE: usize = 20;

/// One chat, as its user asks about its past.
pub struct Past {
    jobs: Jobs,
    caller: Identity,
    session: Arc<Session>,
    chat: ChatHandle,
}

impl Past {
    pub async fn open(
        jobs: Jobs,
        caller: Identity,
        session: &SessionId,
        chat: &ChatId,
    ) -> Result<Self, Failure> {
        let session = jobs.sessions.open(&caller.user, session).await?;
        let chat = session.chats.open(chat).await?;
        Ok(Self { jobs, caller, session, chat })
    }

    pub async fn turns(&self) -> Result<PastTurns, Failure> {
        let outline = Outline::of(&self.chat.log).await?;
        let checkpoints = self.session.copy.checkpoint_ids().await?;
        let agent = self.chat.record.lock().model.as_ref().map(|model| model.agent().to_owned());
        let (mut turns, mut is_first) = (Vec::new(), true);
        for turn in outline.0 {
            let mut prompt = None;
            if let Some(model) = turn.model.clone().filter(|_| turn.is_prompt()) {
                let record = self.chat.prompt_record(&turn.id).await?;
                let Memory { place, agent: name, .. } = &record.memory;
                let can_go_back = *place != Place::Unknown && agent.as_ref() == Some(name);
                prompt = Some(PastPrompt {
                    turn: turn.id.clone(),
                    at: turn.at,
                    title: turn.title(),
                    model,
                    mode: turn.mode,
                    files: turn.files,
                    recap_only: !std::mem::take(&mut is_first) && !can_go_back,
                    cannot_rewind_files: None,
                    cannot_retry: retry::checkpoint_of(&record, &checkpoints).err(),
                    retries: self.undecided(record.retries).await?,
                });
            }
            turns.push(PastTurn { turn: turn.id, has_changes: turn.has_changes, prompt });
        }
        Ok(PastTurns { turns, is_busy: !self.session.status().turns.is_empty() })
    }

    pub async fn outcome(&self, prompt: &TurnId) -> Result<TurnOutcome, Failure> {
        let outline = Outline::of(&self.chat.log).await?;
        let turn = &outline.since(prompt)?[0];
        let running = || Failure::new(FailureKind::Busy, "that turn is running").hint(WAIT);
        let end = turn.end.clone().ok_or_else(running)?;
        Ok(TurnOutcome {
            prompt: split_text(turn.prompt(&self.chat.log).await?).0,
            answer: output::of_turn(&self.chat.log, prompt).await?.text,
            failure: end.failure,
            usage: end.usage,
            seconds: end.at.duration_since(turn.at).as_secs_f64(),
        })
    }

    /// Makes `record` that of a chat which has only the events before `end`. If its agent cannot go
    /// back there, this gives what the user is to be told.
    async fn go_back(
        &self,
        record: &mut ChatRecord,
        mut memory: Memory,
        outline: &Outline,
        end: u64,
    ) -> Result<Option<String>, Failure> {
        if let Place::At { turn: Some(turn), .. } = &memory.place
            && let Some(unmarked) = outline.after(turn, end)
        {
            memory.notes.retain(|note| !recap::is_note(note));
            memory.notes.splice(..0, recap::note(&self.chat.log, unmarked).await?);
        }
        if memory.place != Place::Unknown {
            record.go_back_to(memory);
            return Ok(None);
        }
        let agent = record.model.as_ref().map(Model::agent).unwrap_or_default().to_owned();
        let news = format!(
            "{agent} cannot go back in a chat. It is given the latest messages, without tool calls."
        );
        let recap = recap::note(&self.chat.log, 1..end).await?;
        memory.notes.retain(|note| !recap::is_note(note));
        let (notes, place) = (recap.iter().cloned().chain(memory.notes).collect(), Place::Start);
        record.go_back_to(Memory { agent, place, notes, ..Memory::default() });
        Ok(recap.map(|_| news))
    }

    /// A job is deleted when the user has chosen.
    async fn undecided(&self, retries: Vec<SessionId>) -> Result<Vec<SessionId>, Failure> {
        let (mut left, user) = (Vec::new(), remote_llm_storage::Key::user(&self.caller.user));
        for id in retries {
            if self.session.storage.has::<Job>(&user.session(&id)).await? {
                left.push(id);
            }
        }
        Ok(left)
    }
}

const WAIT: &str = "wait for it, or cancel it";

/// A prompt's first text, and the rest of it.
fn split_text(mut blocks: Vec<acp::ContentBlock>) -> (String, Vec<acp::ContentBlock>) {
    let first = blocks.iter().position(|block| matches!(block, acp::ContentBlock::Text(_)));
    match first.map(|first| blocks.remove(first)) {
        Some(acp::ContentBlock::Text(content)) => (content.text, blocks),
        _ => (String::new(), blocks),
    }
}

/// For an agent that does not remember these turns, though their changes stay.
fn note_on_changes(turns: &[LoggedTurn]) -> Option<String> {
    let paths = std::collections::BTreeSet::from_iter(turns.iter().flat_map(|turn| &turn.paths));
    let some = paths.iter().take(MAX_PATHS_IN_A_NOTE).map(|path| path.as_str());
    let more = if paths.len() > MAX_PATHS_IN_A_NOTE { " and more" } else { "" };
    let list = Vec::from_iter(some).join(", ");
    (!paths.is_empty())
        .then(|| format!("These files may have changed since your last turn: {list}{more}."))
}
