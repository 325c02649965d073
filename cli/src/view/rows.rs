//! The cells that lists and menus show of a chat.

use console::style;
use remote_llm_protocol::http::ChatInfo;

use super::figures;
use super::wrap::clip;
use crate::text::one_line;

const TITLE_WIDTH: usize = 50;

/// The title, the model and the last activity.
pub fn chat_cells(chat: &ChatInfo) -> Vec<String> {
    let model = chat.model.as_ref().map_or("unknown".to_owned(), ToString::to_string);
    vec![clip(&one_line(&chat.title), TITLE_WIDTH), model, activity(chat.running, chat.active_at)]
}

pub fn activity(running: bool, at: jiff::Timestamp) -> String {
    if running { style("running").green().to_string() } else { figures::age(at) }
}
