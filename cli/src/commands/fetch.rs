//! `fetch`, and the rows of `status` that lead to it.

use remote_llm_client::{ChatEvent, Offered, Setup, Whose, only_match};
use remote_llm_protocol::{Failure, SessionId};

use crate::output::{self, Exit};
use crate::view::{figures, notices};

const MOST_ROWS: usize = 8;

pub async fn run(setup: &Setup, id: Option<SessionId>, take: bool) -> Result<Exit, Failure> {
    let (http, project) = (setup.http()?, setup.project()?);
    let sessions = http.sessions().await?;
    let chosen = match id {
        Some(id) => vec![find(sessions.into_iter().map(|session| session.id).collect(), &id)?],
        None => {
            let offered = project.offered(&sessions).into_iter();
            offered.filter(|it| it.whose == Whose::Here).map(|it| it.session).collect()
        }
    };
    let (mut came, mut waits) = (false, false);
    for session in chosen {
        for event in project.fetch(&http, &session, setup.options.review, take).await? {
            came = true;
            waits |= matches!(&event, ChatEvent::Changes { report, .. } if report.waits());
            match setup.options.json {
                true => output::json(&event)?,
                false => output::lines(notices::of(&event))?,
            };
        }
    }
    if !came {
        output::tell("Nothing to fetch. `remote-llm status` lists what waits anywhere.");
    }
    Ok(Exit::unless_waiting(waits))
}

pub fn status_rows(offered: &[Offered]) -> Vec<(&'static str, String)> {
    let row = |Offered { whose, session, label, files, .. }: &Offered| {
        let changes = format!("changes to {}", figures::count(*files, "file"));
        match whose {
            Whose::Here => (
                "Left",
                format!("{changes} on the server; any run or `remote-llm fetch` gets them"),
            ),
            Whose::Job => ("Job", format!("{changes}; `remote-llm jobs apply {session}`")),
            Whose::Elsewhere => (
                "Elsewhere",
                format!("{changes} of {label}; `remote-llm fetch {session}` brings them here"),
            ),
        }
    };
    let mut rows: Vec<_> = offered.iter().take(MOST_ROWS).map(row).collect();
    if offered.len() > MOST_ROWS {
        rows.push(("", format!("and {} more, which --json lists", offered.len() - MOST_ROWS)));
    }
    rows
}

/// A sibling's id starts with that of the first session, so a whole id goes before a start.
fn find(mut ids: Vec<SessionId>, start: &SessionId) -> Result<SessionId, Failure> {
    let is_whole = ids.contains(start);
    ids.retain(|id| if is_whole { id == start } else { id.as_str().starts_with(start.as_str()) });
    only_match(ids, "session", start.as_str())
        .map_err(|failure| failure.hint("`remote-llm status` lists those in which changes wait"))
}
