//! `models`, `chats` and `sessions`.

use clap::Subcommand;
use console::style;
use remote_llm_client::{Setup, find_chat};
use remote_llm_protocol::http::{ChatInfo, ModelInfo, SessionInfo};
use remote_llm_protocol::{ChatId, Failure, SessionId};

use crate::output::{self, Exit};
use crate::text::one_line;
use crate::view::figures;
use crate::view::rows::{activity, chat_cells};

#[derive(Subcommand)]
pub enum ChatsAction {
    /// List the chats (the default)
    List,
    /// Delete a chat's transcript from the server, and cancel its turn; its changes stay
    Delete {
        /// The chat's id, or the start of it
        id: ChatId,
    },
}

#[derive(Subcommand)]
pub enum SessionsAction {
    /// List your sessions (the default)
    List,
    /// Delete a session's copy and chats, with any change that has not come back yet
    Delete {
        /// The session's id, as the list shows it
        id: SessionId,
    },
}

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
    output::list(
        setup.options.json,
        &models,
        &["MODEL", "NAME", "STATE"],
        row,
        "The server offers no model.",
    )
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
    output::list(
        setup.options.json,
        &chats,
        &["CHAT", "TITLE", "MODEL", "ACTIVE"],
        row,
        "No chats yet.",
    )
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
    output::list(setup.options.json, &http.sessions().await?, &heading, row, "No sessions yet.")
}
