//! Opens a chat for a client, and has the socket follow its log.

use remote_llm_protocol::extension::{self, ChatOpened, OpenChat};
use remote_llm_protocol::methods::Open;
use remote_llm_protocol::{ChatId, Failure, TurnId, rpc};
use serde_json::{Value, json};

use super::connection::{Connection, chat_id, no_such_chat};
use super::outbox::{Follower, Outgoing};
use crate::chat::Chat;

const MAX_OPEN_CHATS: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub enum Opening {
    New,
    Load,
    /// Without the chat's past.
    Resume,
}

impl Connection {
    pub async fn open(&mut self, id: &Value, how: Opening, open: &Open) -> Result<(), Failure> {
        let wish: OpenChat = extension::from_meta(open.meta.as_ref())?.unwrap_or_default();
        let is_new = how == Opening::New;
        let name = if is_new {
            wish.chat.clone().unwrap_or_else(ChatId::random)
        } else {
            chat_id(open.chat()?)?
        };
        if self.chats.len() >= MAX_OPEN_CHATS && !self.chats.contains_key(&name) {
            let message = format!("a connection can have {MAX_OPEN_CHATS} chats open");
            return Err(Failure::invalid(message).hint("close one with session/close"));
        }
        let opened = async {
            let (chat, catalog) = (self.session.chats.open(&name).await?, self.catalog().await?);
            let exists = *chat.followers.borrow() > 0
                || self.first_turn_of(&chat).is_some()
                || chat.has_history();
            if !exists && !is_new {
                return Err(no_such_chat().hint("`remote-llm chats` lists the chats"));
            }
            if !(wish.only_if_lost && chat.has_history()) {
                chat.record.lock().take_wishes(&catalog, &wish)?;
            }
            Ok((chat, catalog))
        };
        let opened = opened.await;
        self.chats
            .insert(name.clone(), opened.as_ref().map(|it| it.0.clone()).map_err(Failure::clone));
        let (chat, catalog) = opened?;

        let after = wish.after.unwrap_or(if how == Opening::Resume { u64::MAX } else { 0 });
        let mut result = {
            let record = chat.record.lock();
            json!({"modes": record.modes(), "configOptions": record.options(&catalog)})
        };
        if is_new {
            result["sessionId"] = json!(name);
        }
        let (end, open) = chat.present();
        if self.extended {
            result["_meta"] = extension::to_meta(&self.describe(&chat, end, open)).into();
        }
        let mut follower = Follower::new(chat, after.min(end), self.extended, self.takes_forms);
        follower.takes_batches = wish.batches;
        self.send(Outgoing::Follow(follower, end, rpc::response(id, &result))).await;
        Ok(())
    }

    /// The chat as it was after event `end`, where the turn `open` had started and not ended.
    fn describe(&self, chat: &Chat, end: u64, open: Option<TurnId>) -> ChatOpened {
        let first = self.first_turn_of(chat);
        // A turn whose end the disk did not take stays open in the log.
        let open = open.filter(|it| first.as_ref() == Some(it) || chat.ending_of(it).is_some());
        let waiting = open.is_none() && first.is_some();
        let subfolder = chat.record.lock().subfolder.clone();
        ChatOpened { last_event: end, running: open.or(first), waiting, subfolder }
    }

    /// The chat's first turn that has not ended.
    fn first_turn_of(&self, chat: &Chat) -> Option<TurnId> {
        let status = self.session.status();
        let turns = status.turns.iter().filter(|turn| turn.chat.id == chat.id);
        turns.map(|turn| &turn.request.turn).find(|id| chat.ending_of(id).is_none()).cloned()
    }
}
