//! The loop of a turn: the model's step, its tool calls, and what has come in meanwhile.

use remote_llm_protocol::acp::StopReason;
use remote_llm_protocol::{Failure, random_hex};
use serde_json::{Value, json};

use super::conversation::Conversation;
use super::items;
use super::request::Preamble;
use super::tools::Toolbox;

const MAX_STEPS: usize = 1000;

/// Answers `prompt`, for the chat or for a subagent. Gives the model's last words too.
pub async fn work(
    tools: Toolbox<'_>,
    conversation: &mut Conversation,
    mut preamble: Preamble,
    prompt: Value,
) -> Result<(StopReason, String), Failure> {
    let turn = tools.turn;
    conversation.check_room(&preamble, &prompt)?;
    conversation.history.close_open_calls().await?;
    // Before the prompt, which must be last for a refusal of it to take it back.
    take_news(tools, conversation).await?;
    conversation.history.append(vec![prompt]).await?;

    let mut outcome = Ok((StopReason::MaxTurnRequests, String::new()));
    for _ in 0..MAX_STEPS {
        match step(tools, conversation, &mut preamble).await {
            // Nothing is awaited from this check to the response, so no news can fall between.
            Ok(Some(end)) if !turn.has_news() => return Ok(end),
            Ok(_) if !turn.is_cancelled() => take_news(tools, conversation).await?,
            Ok(_) => break,
            Err(failure) => {
                outcome = Err(failure);
                break;
            }
        }
    }
    // A message that the turn took is then read with the next prompt.
    take_news(tools, conversation).await?;
    outcome
}

/// Gives the turn's end, if the model has come to it.
async fn step(
    tools: Toolbox<'_>,
    conversation: &mut Conversation,
    preamble: &mut Preamble,
) -> Result<Option<(StopReason, String)>, Failure> {
    let Some(mut reply) = conversation.step(preamble, tools.turn).await? else { return Ok(None) };
    let words = reply.text();
    reply.items.retain(items::is_call);
    let tools = Toolbox { budget: conversation.window.output_bytes(), ..tools };
    let goes_on = tools.run_all(&reply.items, &mut conversation.history).await?;
    Ok((!goes_on).then_some((reply.stop_reason, words)))
}

/// Adds the results of tasks that have ended, and the user's messages.
async fn take_news(tools: Toolbox<'_>, conversation: &mut Conversation) -> Result<(), Failure> {
    let turn = tools.turn;
    while turn.has_news() {
        let mut news = Vec::new();
        for task in turn.ended_tasks() {
            news.extend(as_tool_result(task.id(), turn.tasks().read(&task)));
        }
        for message in turn.take_messages() {
            let mut message = items::user(&message)?;
            if !conversation.window.admits(&message) {
                turn.notice("Your message is too long for the model, and was shortened.".into())
                    .await;
                message = items::abridged(message, conversation.window.output_bytes());
            }
            news.push(message);
        }
        conversation.history.append(news).await?;
    }
    Ok(())
}

/// What a command printed must not pass for the user's words or ours.
fn as_tool_result(task: &str, result: String) -> [Value; 2] {
    let call = json!({
        "type": "function_call",
        "call_id": format!("call_{}", random_hex::<8>()),
        "name": "read_task",
        "arguments": json!({ "task": task }).to_string(),
    });
    let output = items::call_output(&call, result);
    [call, output]
}
