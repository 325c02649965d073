//! `personal`: the user's own instructions, skills, commands, subagents and hooks.

use std::io::IsTerminal;

use clap::Subcommand;
use remote_llm_client::personal::{Found, LeftOut, Personal, PersonalItem};
use remote_llm_client::{Http, Setup};
use remote_llm_protocol::{Failure, figures};
use serde_json::json;

use crate::output::{self, Exit};
use crate::text::one_line;
use crate::view::wrap::listing;

const SENT: &str = "Sent. From now on, changes to these folders are sent before your next prompt.";

#[derive(Subcommand)]
pub enum PersonalAction {
    /// Show what would be sent, send it, and keep it current
    Sync {
        /// Do not ask first
        #[arg(short, long)]
        yes: bool,
    },
    /// List what the server has, and what stays here (the default)
    List,
    /// Remove your setup from the server, and stop sending it
    Clear,
}

pub async fn run(setup: &Setup, action: Option<PersonalAction>) -> Result<Exit, Failure> {
    let http = setup.http()?;
    let personal = Personal::new(&setup.state, &http)?;
    match action.unwrap_or(PersonalAction::List) {
        PersonalAction::Sync { yes } => sync(&personal, &http, yes, setup.options.json).await,
        PersonalAction::List => list(&personal, setup.options.json).await,
        PersonalAction::Clear => {
            personal.clear().await?;
            output::tell("The server no longer has your personal setup.");
            Ok(Exit::Done)
        }
    }
}

/// For the start of a chat at a terminal. It asks once for each gateway, and the chat opens
/// whatever comes of it.
pub async fn offer(setup: &Setup, http: &Http) {
    let offering = async {
        let personal = Personal::new(&setup.state, http)?;
        let Some(found) = personal.offer() else { return Ok(()) };
        output::tell("Agents on the server can use your own setup from this machine:\n");
        show(&found.items(), &found.left_out, false)?;
        if is_confirmed(http)? {
            return send(&personal, found).await;
        }
        output::tell("Nothing was sent. `remote-llm personal sync` does that at any time.");
        personal.decline()
    };
    if let Err(failure) = offering.await {
        output::tell(&crate::view::notices::error(&failure));
    }
}

async fn sync(personal: &Personal, http: &Http, yes: bool, as_json: bool) -> Result<Exit, Failure> {
    let found = personal.find();
    show(&found.items(), &found.left_out, as_json)?;
    if found.setup.files.is_empty() {
        return Err(Failure::invalid("this machine has no personal setup to send")
            .hint("it is looked for in ~/.claude, ~/.codex, ~/.grok and ~/.agents/skills"));
    }
    if !yes && !std::io::stdin().is_terminal() {
        return Err(Failure::invalid("nothing was sent, as there is no terminal to ask at")
            .hint("check the list, then add --yes"));
    }
    if yes || is_confirmed(http)? {
        send(personal, found).await?;
    } else {
        output::tell("Nothing was sent.");
    }
    Ok(Exit::Done)
}

async fn send(personal: &Personal, found: Found) -> Result<(), Failure> {
    personal.accept(found).await.map(|()| output::tell(SENT))
}

async fn list(personal: &Personal, as_json: bool) -> Result<Exit, Failure> {
    let Some(info) = personal.on_server().await? else {
        output::tell(
            "The server has no personal setup of yours; `remote-llm personal sync` sends it.",
        );
        return show(&[], &[], as_json);
    };
    let mut left_out = Vec::new();
    if personal.is_source_of(&info) {
        left_out = personal.find().left_out;
    } else {
        output::tell("Another machine sent this setup, and keeps it current.");
    }
    show(&PersonalItem::group(&info.files), &left_out, as_json)
}

fn show(items: &[PersonalItem], left_out: &[LeftOut], as_json: bool) -> Result<Exit, Failure> {
    if as_json {
        return output::json(&json!({ "items": items, "leftOut": left_out }));
    }
    let row = |item: &PersonalItem| {
        let (path, size) =
            (format!("~/{}", one_line(&item.path)), figures::bytes(item.bytes as u64));
        vec![item.kind.name().to_owned(), path, item.files.to_string(), size]
    };
    let mut lines = Vec::new();
    if !items.is_empty() {
        lines.extend(listing(&["KIND", "PATH", "FILES", "SIZE"], items.iter().map(row)));
    }
    if !left_out.is_empty() {
        lines.push("\nLeft out:".to_owned());
        let line = |it: &LeftOut| format!("  ~/{}: {}", one_line(&it.path), one_line(&it.reason));
        lines.extend(left_out.iter().map(line));
    }
    output::lines(lines)
}

fn is_confirmed(http: &Http) -> Result<bool, Failure> {
    let question = format!("\nSend these to {}, and keep them current? [y/N] ", http.gateway());
    output::write_error(question.as_bytes());
    let mut answer = String::new();
    let read = std::io::stdin().read_line(&mut answer);
    read.map_err(|error| Failure::because("cannot read your answer", &error))?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}
