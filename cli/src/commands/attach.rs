//! `attach`: follows a chat of any of the user's projects.

use remote_llm_client::{Setup, find_chat, reopen};
use remote_llm_protocol::http::{ChatInfo, SessionInfo};
use remote_llm_protocol::{Failure, FailureKind};

use crate::output::Exit;
use crate::text::one_line;
use crate::view::rows::chat_cells;
use crate::{chat, script};

pub async fn run(setup: &Setup, id: Option<String>) -> Result<Exit, Failure> {
    let (http, project) = (setup.http()?, setup.project()?);
    let (mut chats, sessions) = tokio::try_join!(http.chats(None), http.sessions())?;
    chats.sort_by_key(|chat| !chat.running);
    let interactive = chat::is_possible(setup);
    let running = chats.iter().filter(|chat| chat.running).count();
    let chosen = match id {
        Some(id) => match chats.iter().position(|chat| chat.session.as_str() == id) {
            Some(position) => chats.swap_remove(position),
            None => find_chat(chats, &id)?,
        },
        None if running == 1 => chats.swap_remove(0),
        None if interactive && !chats.is_empty() => {
            let rows: Vec<_> = chats.iter().map(|chat| row(chat, &sessions)).collect();
            let Some(position) = chat::pick("Attach to", &rows).await? else {
                return Ok(Exit::Done);
            };
            chats.swap_remove(position)
        }
        None => {
            let message = match running {
                0 => "none of your chats is running".to_owned(),
                _ => format!("{running} of your chats are running"),
            };
            return Err(Failure::new(FailureKind::NotFound, message)
                .hint("name one from `remote-llm chats --all`"));
        }
    };
    setup.check_reopenable(&project, &chosen)?;
    if interactive {
        chat::run(setup, http, project, reopen(chosen, true), None).await
    } else {
        script::run(setup, http, project, reopen(chosen, true), None).await
    }
}

fn row(chat: &ChatInfo, sessions: &[SessionInfo]) -> Vec<String> {
    let session = sessions.iter().find(|session| session.id == chat.session);
    let label = session.map_or(chat.session.as_str(), |session| &session.label);
    [vec![one_line(label).into()], chat_cells(chat)].concat()
}
