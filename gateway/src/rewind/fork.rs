//! Makes a second chat of a chat's start. Both are in one session, whose HOME has what the agent
//! remembers.

use remote_llm_agents::Bookmark;
use remote_llm_protocol::rewind::NewFork;
use remote_llm_protocol::{Failure, FailureKind};
use remote_llm_storage::blocking;

use super::{Past, note_on_changes};
use crate::chat::PromptRecord;
use crate::chat::outline::Outline;

impl Past {
    pub async fn fork(self, new: NewFork) -> Result<(), Failure> {
        let (_idle, chat) = (self.between_turns().await?, &self.chat);
        let (outline, mut record) = (Outline::of(&chat.log).await?, chat.record.lock().clone());
        let (memory, later) = match &new.before {
            Some(prompt) => (chat.prompt_record(prompt).await?.memory, outline.since(prompt)?),
            None => (chat.memory().await?, &[][..]),
        };
        let Some(title) = record.title.take() else {
            return Err(Failure::invalid("the chat has nothing to fork yet"));
        };
        self.jobs.disk.shortage(&self.session).await.map_or(Ok(()), Err)?;
        let fork = self.session.chats.open(&new.chat).await?;
        if fork.has_history() || *fork.followers.borrow() > 0 {
            return Err(Failure::new(FailureKind::Conflict, "a chat with that id is in use"));
        }

        let end = later.first().map_or(chat.log.last() + 1, |turn| turn.events.start);
        let warning = self.go_back(&mut record, memory, &outline, end).await?;
        note_on_changes(later).into_iter().for_each(|note| record.add_note(note));
        let (from, to) = (chat.agent_directory(), fork.agent_directory());
        blocking("fork the chat", move || Bookmark::share(&from, &to)).await?;
        for turn in outline.0.iter().filter(|turn| turn.is_prompt() && turn.events.start < end) {
            let prompt = chat.prompt_record(&turn.id).await?;
            let prompt = PromptRecord { retries: Vec::new(), ..prompt };
            fork.save_prompt_record(&turn.id, &prompt).await?;
            fork.inherit_changes(chat, &turn.id).await?;
        }
        let dropped = chat.log.dropped_before(u64::MAX);
        let start = outline
            .0
            .iter()
            .map(|it| it.events.start)
            .find(|it| !dropped.contains(*it))
            .unwrap_or(end);
        fork.copy_turns(&chat.log, start..end).await?;
        fork.notice(format!("This chat is a fork of \"{title}\"."));
        warning.into_iter().for_each(|warning| fork.notice(warning));
        fork.log.flush()?;
        fork.log.rest().await?;
        // Its record comes last, since that is what lists it.
        record.title = Some(format!("{} (fork)", title.trim_end_matches(" (fork)")));
        *fork.record.lock() = record;
        fork.save().await?;
        self.jobs.disk.measure(&self.session, false).await;
        Ok(())
    }
}
