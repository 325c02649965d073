//! Decides which of an agent's notifications go into the chat's log.

use remote_llm_protocol::methods::Notified;
use remote_llm_protocol::rpc;
use serde_json::Value;

use crate::chat::log::Kind;
use crate::chat::{Chat, title_from};

const MAX_OPTIONS_BYTES: usize = 256 << 10;

/// Updates that we do not know pass unchanged. The agent's id of the chat and its `_meta` do not.
pub fn record(chat: &Chat, notified: &Notified) {
    let (Some(kind), update) = (notified.kind(), notified.update) else { return };
    match &*kind {
        // The prompt is in the log already, and the mode is ours.
        "user_message_chunk" | "current_mode_update" => {}
        "config_option_update" if update.get().len() > MAX_OPTIONS_BYTES => {}
        "config_option_update" => {
            let update: Value = rpc::decode(update).unwrap_or_default();
            if let (Some(options), Some(agent)) =
                (update["configOptions"].as_array(), &mut chat.record.lock().agent)
            {
                agent.options.clone_from(options);
            }
        }
        "cursor_update" => chat.note_cursor(&rpc::decode(update).unwrap_or_default()),
        "session_info_update" => {
            if let Some(title) = rpc::decode::<Value>(update).unwrap_or_default()["title"].as_str()
            {
                chat.record.lock().title = Some(title_from(title));
            }
            chat.log.push_update(Kind::Update, update);
        }
        _ => chat.log.push_update(Kind::Update, update),
    }
}
