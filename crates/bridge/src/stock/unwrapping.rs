//! avante.nvim sends the user's last few messages with each prompt, newest first, each in a tag that
//! calls it a previous one. The chat has the older ones already, and the tag hides a command.

use remote_llm_protocol::acp::ContentBlock;

const CLOSING_NOTE: &str = "<system_context>Continuing from previous session with ";

/// The newest message, and then what was attached to it. Any other prompt stays as it is.
pub fn unwrap_prompt(blocks: &mut Vec<ContentBlock>) {
    let is_wrapped = blocks.last().and_then(text).is_some_and(|it| it.starts_with(CLOSING_NOTE));
    let Some(newest) = blocks.iter().find_map(message).filter(|_| is_wrapped) else { return };
    let newest = newest.to_owned().into();
    blocks.pop();
    blocks.retain(|block| message(block).is_none());
    blocks.insert(0, newest);
}

fn message(block: &ContentBlock) -> Option<&str> {
    text(block)?.strip_prefix("<previous_user_message>")?.strip_suffix("</previous_user_message>")
}

fn text(block: &ContentBlock) -> Option<&str> {
    match block {
        ContentBlock::Text(block) => Some(&block.text),
        _ => None,
    }
}
