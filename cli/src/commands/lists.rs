//! `models`, `chats` and `sessions`.

use console::style;
use remote_llm_protocol::Failure;
use remote_llm_protocol::http::{ChatInfo, ModelInfo, SessionInfo};

use crate::arguments::{ChatsAction, SessionsAction};
use crate::setup::{Setup, find_chat};
use crate::text::one_line;
use crate::view::figures;
use crate::view::wrap::{clip, listing};
use crate::{Exit, output};

const TITLE_WIDTH: usize = 50;

pub async fn models(setup: &Setup) -> Result<Exit, Failure> {
    let mut models = setup.http()?.models().await?;
    if !setup.options.json {
        // An agent that cannot run gets one row, however many models it has.
        models.dedup_by(|next, first| {
            next.problem.is_some() && next.model.agent() == first.model.agent()
        });
    }
    let row = |model: &ModelInfo| {
        let state = match &model.problem {
            Some(problem) => style(one_line(&problem.message).into_owned()).dim(),
            None => style(if model.default { "default" } else { "ready" }.to_owned()).green(),
        };
        vec![model.model.to_string(), one_line(&model.title).into(), state.to_string()]
    };
    show(setup, &models, &["MODEL", "NAME", "STATE"], row, "The server offers no model.")
}

pub async fn chats(setup: &Setup, all: bool, action: Option<ChatsAction>) -> Result<Exit, Failure> {
    let (http, project) = (setup.http()?, setup.project()?);
    let chats = http.chats((!all).then_some(&project.key)).await?;
    if let Some(ChatsAction::Delete { id }) = action {
        let chat = find_chat(chats, id.as_str())?;
        http.delete_chat(&chat).await?;
        return output::lines([format!("Deleted chat {}.", chat.id)]);
    }
    let row = |chat: &ChatInfo| [vec![chat.id.to_string()], chat_cells(chat)].concat();
    show(setup, &chats, &["CHAT", "TITLE", "MODEL", "ACTIVE"], row, "No chats yet.")
}

pub async fn sessions(setup: &Setup, action: Option<SessionsAction>) -> Result<Exit, Failure> {
    let http = setup.http()?;
    if let Some(SessionsAction::Delete { id }) = action {
        http.delete_session(&id).await?;
        let project = setup.project()?;
        if project.is_copied_to(&id) {
            project.forget(&http, &id).await?;
        }
        return output::lines([format!("Deleted session {id}.")]);
    }
    let row = |session: &SessionInfo| {
        let active = activity(session.running.is_some(), session.active_at);
        let label = one_line(&session.label).into();
        vec![session.id.to_string(), label, figures::bytes(session.disk_bytes), active]
    };
    let heading = ["SESSION", "PROJECT", "DISK", "ACTIVE"];
    show(setup, &http.sessions().await?, &heading, row, "No sessions yet.")
}

/// The title, the model and the last activity.
pub fn chat_cells(chat: &ChatInfo) -> Vec<String> {
    let model = chat.model.as_ref().map_or("unknown".to_owned(), ToString::to_string);
    vec![clip(&one_line(&chat.title), TITLE_WIDTH), model, activity(chat.running, chat.active_at)]
}

fn activity(running: bool, at: jiff::Timestamp) -> String {
    if running { style("running").green().to_string() } else { figures::age(at) }
}

pub fn show<T: serde::Serialize>(
    setup: &Setup,
    items: &[T],
    heading: &[&str],
    row: impl Fn(&T) -> Vec<String>,
    if_none: &str,
) -> Result<Exit, Failure> {
    if setup.options.json {
        output::json(&items)
    } else if items.is_empty() {
        output::tell(if_none);
        Ok(Exit::Done)
    } else {
        output::lines(listing(heading, items.iter().map(row)))
    }
}
