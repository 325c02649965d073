//! What is known about the chat, and the rows around the input that show it.

use std::collections::VecDeque;
use std::time::Instant;

use console::style;
use remote_llm_protocol::acp::{
    AvailableCommand, SessionConfigKind, SessionConfigOption, SessionConfigSelectOption,
    SessionConfigSelectOptions,
};
use remote_llm_protocol::http::Me;
use remote_llm_protocol::{ChatId, SessionId, TurnId};

use super::timeline::Retry;
use crate::text::one_line;
use crate::view::{figures, notices};

const SPINNER: [&str; 10] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"];

#[derive(Default)]
pub struct ChatStatus {
    /// Known once the chat is open.
    pub chat: Option<ChatId>,
    pub session: Option<SessionId>,
    pub synced: bool,
    pub has_turns: bool,
    pub me: Option<Me>,
    pub options: Vec<SessionConfigOption>,
    /// Unknown until the agent has started.
    pub commands: Option<Vec<AvailableCommand>>,
    /// Tokens in the context, and its size.
    pub context: Option<(u64, u64)>,
    pub offline: Option<String>,
    pub turn: Option<RunningTurn>,
    /// What is being done to the chat's past.
    pub changing: Option<&'static str>,
    /// Those whose result is awaited.
    pub retries: Vec<Retry>,
    pub offered_ports: VecDeque<u16>,
    /// The turn that the log has begun and not ended. It can overlap with the settling of the last.
    pub logged_turn: Option<TurnId>,
    /// When the log's latest turn started.
    pub started_at: Option<jiff::Timestamp>,
    /// That turn was typed here, so its prompt is on the screen already.
    pub hides_prompt: bool,
}

pub struct RunningTurn {
    pub id: TurnId,
    pub phase: TurnPhase,
    pub changes_wait: bool,
    pub since: Instant,
}

#[derive(Clone, Copy, PartialEq)]
pub enum TurnPhase {
    Starting,
    Uploading(u64, u64),
    Working,
    Cancelling,
    Settling,
    Downloading(u64, u64),
}

impl RunningTurn {
    pub fn new(id: TurnId, is_ours: bool) -> Self {
        let phase = if is_ours { TurnPhase::Starting } else { TurnPhase::Working };
        Self { id, phase, changes_wait: false, since: Instant::now() }
    }

    /// The user's cancel stays in view until the turn has ended.
    pub fn enter(&mut self, phase: TurnPhase) {
        let too_late =
            matches!(phase, TurnPhase::Uploading(..)) && self.phase == TurnPhase::Working;
        if phase == TurnPhase::Settling || !(too_late || self.phase == TurnPhase::Cancelling) {
            self.phase = phase;
        }
    }
}

impl ChatStatus {
    pub fn is_busy(&self) -> bool {
        self.turn.is_some() || self.changing.is_some()
    }

    /// The value of `model`, `mode`, `effort` or an option of the agent.
    pub fn value(&self, id: &str) -> Option<String> {
        self.choices(id).map(|(current, _)| current)
    }

    /// An option's value, and the values that it offers.
    pub fn choices(&self, id: &str) -> Option<(String, Vec<SessionConfigSelectOption>)> {
        let option = self.options.iter().find(|option| &*option.id.0 == id)?;
        let SessionConfigKind::Select(select) = &option.kind else { return None };
        let choices = match &select.options {
            SessionConfigSelectOptions::Ungrouped(choices) => choices.clone(),
            SessionConfigSelectOptions::Grouped(groups) => {
                groups.iter().flat_map(|group| group.options.clone()).collect()
            }
            _ => Vec::new(),
        };
        Some((select.current_value.to_string(), choices))
    }

    pub fn spinner(&self) -> &'static str {
        let ticks = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() / 100;
        SPINNER[ticks as usize % SPINNER.len()]
    }

    /// The row above the input.
    pub fn activity(&self) -> Option<String> {
        let spinner = style(self.spinner()).cyan();
        if let Some(reason) = &self.offline {
            let rest = match self.turn.as_ref().map(|turn| &turn.phase) {
                Some(TurnPhase::Starting | TurnPhase::Uploading(..)) => "; your prompt is kept",
                Some(_) => "; the turn goes on at the server",
                None => "",
            };
            return Some(style(format!("Reconnecting: {reason}{rest}")).yellow().to_string());
        }
        if let Some(doing) = self.changing {
            return Some(format!("{spinner} {doing}"));
        }
        let turn = self.turn.as_ref()?;
        let doing = match turn.phase {
            TurnPhase::Starting => "Starting".to_owned(),
            TurnPhase::Uploading(done, total) if done < total => {
                notices::progress("Uploading", done, total)
            }
            TurnPhase::Uploading(..) => "Starting".to_owned(),
            TurnPhase::Working => "Working".to_owned(),
            TurnPhase::Cancelling => "Cancelling".to_owned(),
            TurnPhase::Downloading(done, total) if done < total => {
                notices::progress("Downloading", done, total)
            }
            TurnPhase::Settling | TurnPhase::Downloading(..) => {
                "Bringing the changes back".to_owned()
            }
        };
        let time = figures::duration(turn.since.elapsed().as_secs());
        Some(format!("{spinner} {doing} {}", style(format!("{time} · Esc cancels")).dim()))
    }

    /// The row below the input.
    pub fn footer(&self) -> String {
        if self.chat.is_none() {
            return style("connecting…").dim().to_string();
        }
        let part = |text: String, urgent: bool| match urgent {
            true => style(text).yellow().to_string(),
            false => style(text).dim().to_string(),
        };
        let values = ["model", "effort", "mode"].into_iter().filter_map(|id| self.value(id));
        let values = values.filter(|value| value != "default");
        let mut parts: Vec<_> = values.map(|value| part(one_line(&value).into(), false)).collect();
        parts.extend((!self.synced).then(|| part("not synced".into(), true)));
        if let Some((used, size @ 1..)) = self.context {
            let percent = figures::percent(used, size);
            parts.push(part(format!("context {percent}%"), percent >= 80));
        }
        if let Some(me @ Me { cost_limit: Some(limit), .. }) = &self.me {
            parts.push(part(format!("{} left", *limit - me.cost_used), me.near_limit));
        }
        if let Some(me @ Me { token_limit: Some(limit), .. }) = &self.me {
            let left = figures::tokens(limit.saturating_sub(me.tokens_used));
            parts.push(part(format!("{left} tokens left"), me.near_limit));
        }
        parts.join(&style(" · ").dim().to_string())
    }
}
