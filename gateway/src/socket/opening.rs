//! Opens a chat for a client, and has the socket follow its log.

use std::sync::Arc;

use remote_llm_protocol::extension::{self, ChatOpened, OpenChat};
use remote_llm_protocol::{ChatId, Failure, TurnId, rpc};
use serde_json::{Value, json};

use super::connection::{Connection, Parameters, chat_id, no_such_chat};
use super::outbox::{Follower, Outgoing};
use crate::chat::Chat;

const MAX_OPEN_CHATS: usize = 256;

impl Connection {
    pub async fn open(
        &mut self,
        id: &Value,
        method: &str,
        parameters: &Parameters,
    ) -> Result<(), Failure> {
        let wish: OpenChat = extension::from_meta(parameters.meta.as_ref())?.unwrap_or_default();
        let new = method == "session/new";
        let name = if new {
            wish.chat.clone().unwrap_or_else(ChatId::random)
        } else {
            chat_id(parameters)?
        };
        if self.chats.len() >= MAX_OPEN_CHATS && !self.chats.contains_key(&name) {
            let message = format!("a connection can have {MAX_OPEN_CHATS} chats open");
            return Err(Failure::invalid(message).hint("close one with session/close"));
        }
        let opened = async {
            let (chat, menu) = (self.session.chat(&name).await?, self.menu().await?);
            let in_use = Arc::strong_count(&chat) > 1;
            let expected = !new || wish.after.is_some_and(|after| after > 0);
            if expected && !chat.has_history() && !in_use {
                match self.gateway.moved(&self.session.user, &self.session.id).await {
                    Some(moved) if new => chat.notice(format!("The chat starts anew: {moved}")),
                    Some(moved) => return Err(moved),
                    None if new => {}
                    None => return Err(no_such_chat().hint("`remote-llm chats` lists the chats")),
                }
            }
            if !(wish.only_if_lost && chat.has_history()) {
                chat.record.lock().take_wishes(&menu, &wish)?;
            }
            Ok((chat, menu))
        };
        let opened = opened.await;
        self.chats
            .insert(name.clone(), opened.as_ref().map(|it| it.0.clone()).map_err(Failure::clone));
        let (chat, menu) = opened?;

        let after = wish.after.unwrap_or(if method == "session/resume" { u64::MAX } else { 0 });
        let mut result = {
            let record = chat.record.lock();
            json!({"modes": record.modes(), "configOptions": record.options(&menu)})
        };
        if new {
            result["sessionId"] = json!(name);
        }
        let (end, open) = chat.present();
        if self.extended {
            result["_meta"] = extension::to_meta(&self.describe(&chat, end, open)).into();
        }
        let follower = Follower::new(chat, after.min(end), self.extended);
        self.send(Outgoing::Follow(follower, end, rpc::response(id, &result))).await;
        Ok(())
    }

    /// The chat as it was after event `end`, where the turn `open` had started and not ended.
    fn describe(&self, chat: &Chat, end: u64, open: Option<TurnId>) -> ChatOpened {
        let first = self.session.queue.first_of(chat);
        // A turn whose end the disk did not take stays open in the log.
        let open = open.filter(|it| first.as_ref() == Some(it) || chat.ending_of(it).is_some());
        let waiting = open.is_none() && first.is_some();
        ChatOpened { last_event: end, running: open.or(first), waiting }
    }
}
