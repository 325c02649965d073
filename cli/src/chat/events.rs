//! What the chat's events do to the screen.

use console::style;
use remote_llm_client::{ChatEvent, Finished, Opened};
use remote_llm_protocol::Failure;
use remote_llm_protocol::acp::SessionUpdate;
use remote_llm_protocol::extension::{Event, TurnEnd};

use super::status::{RunningTurn, TurnPhase};
use super::{App, MenuPurpose};
use crate::changes;
use crate::view::{figures, notices};

impl App {
    pub async fn on_event(&mut self, event: ChatEvent) -> Result<(), Failure> {
        if let Some(text) = notices::of(&event) {
            self.transcript.paragraph(&notices::with_slash_commands(&text));
        }
        match (event, &mut self.status.turn) {
            (ChatEvent::Opened(opened), _) => self.opened(opened),
            (ChatEvent::Offline { reason }, _) => self.status.offline = Some(reason),
            (ChatEvent::Update(update), _) => {
                update.parse().into_iter().for_each(|it| self.updated(it))
            }
            (ChatEvent::Log(event), _) => self.logged(event),
            (ChatEvent::Permission(permission), _) => self.permissions.push_back(*permission),
            (ChatEvent::OptionSet { failure: Some(failure), .. }, _) => self.complain(&failure),
            (ChatEvent::OptionSet { options, .. }, _) => self.status.options = options,
            (ChatEvent::Upload { done, total }, Some(turn)) => {
                turn.enter(TurnPhase::Uploading(done, total))
            }
            (ChatEvent::Download { done, total }, Some(turn)) => {
                turn.enter(TurnPhase::Downloading(done, total));
            }
            (ChatEvent::Changes { report, .. }, Some(turn)) => turn.changes_wait |= report.waits(),
            (ChatEvent::Finished(finished), _) => self.finished(*finished).await?,
            (ChatEvent::Failed(failure), _) => return Err(failure),
            _ => {}
        }
        Ok(())
    }

    fn opened(&mut self, opened: Opened) {
        let status = &mut self.status;
        (status.chat, status.synced, status.offline) = (Some(opened.chat), opened.synced, None);
        (status.me, status.options) = (opened.me, opened.options);
        if let Some(turn) = opened.running {
            status.turn.get_or_insert_with(|| RunningTurn::new(turn, false));
        }
    }

    fn updated(&mut self, update: SessionUpdate) {
        match update {
            SessionUpdate::UserMessageChunk(_) if self.status.hides_prompt => {}
            SessionUpdate::AvailableCommandsUpdate(update) => {
                self.status.commands = update.available_commands;
            }
            SessionUpdate::ConfigOptionUpdate(update) => {
                self.status.options = update.config_options
            }
            SessionUpdate::UsageUpdate(usage) => {
                self.status.context = Some((usage.used, usage.size))
            }
            update => self.transcript.update(update),
        }
    }

    fn logged(&mut self, event: Event) {
        match event {
            Event::TurnStarted { turn, at, model, .. } => {
                self.transcript.is_command = model.is_none();
                (self.status.has_turns, self.status.started_at) = (true, Some(at));
                self.status.hides_prompt = false;
                match &mut self.status.turn {
                    Some(running) if running.id == turn => {
                        running.enter(TurnPhase::Working);
                        self.status.hides_prompt = true;
                    }
                    None if self.status.chat.is_some() => {
                        self.status.turn = Some(RunningTurn::new(turn, false))
                    }
                    _ => {}
                }
            }
            Event::TurnEnded(end) => {
                self.transcript.end_turn();
                self.withdraw_permissions(None);
                match &mut self.status.turn {
                    Some(running) if running.id == end.turn => running.enter(TurnPhase::Settling),
                    _ => self.show_end(Some(&end), end.failure.as_ref(), false),
                }
            }
            Event::Output { data, .. } => self.transcript.output(&String::from_utf8_lossy(&data.0)),
            Event::PermissionSettled { request, allowed, .. } => {
                if self.withdraw_permissions(Some(&request)) {
                    let outcome = if allowed { "allowed" } else { "denied" };
                    self.transcript
                        .note(&style(format!("  → {outcome} elsewhere")).dim().to_string());
                }
            }
            _ => {}
        }
    }

    async fn finished(&mut self, finished: Finished) -> Result<(), Failure> {
        self.status.me = finished.me.or(self.status.me.take());
        let Some(turn) = self.status.turn.take_if(|turn| turn.id == finished.turn) else {
            return Ok(());
        };
        self.transcript.end_turn();
        self.withdraw_permissions(None);
        // The dialogue takes single keys, so it must not start under the hands of someone typing.
        let reviews_now = self.options.review && self.editor.text().is_empty();
        if turn.changes_wait && !reviews_now {
            self.transcript
                .note(&format!("{} /review goes through what waits", style("hint:").cyan()));
        }
        self.show_end(finished.end.as_ref(), finished.failure.as_ref(), self.status.synced);
        self.paths = None;
        if turn.changes_wait && reviews_now {
            self.with_changes(changes::review).await?;
        }
        let stopped =
            finished.end.is_none_or(|end| notices::stopped_short(end.stop_reason).is_some());
        if stopped || finished.failure.is_some() {
            self.unqueue();
        } else {
            self.send_queued();
        }
        Ok(())
    }

    /// Unless the turn's changes were `reported` as they came back, they are named here.
    fn show_end(&mut self, end: Option<&TurnEnd>, failure: Option<&Failure>, reported: bool) {
        if let Some(failure) = failure {
            self.complain(failure);
        }
        let reason = end
            .map_or(Some("the turn was cancelled"), |end| notices::stopped_short(end.stop_reason));
        if let Some(reason) = reason.filter(|_| failure.is_none()) {
            self.transcript.paragraph(&notices::note(reason));
        }
        let Some(end) = end else { return };
        let took = self.status.started_at.map_or(0, |at| end.at.duration_since(at).as_secs());
        let changed = end.changes.as_ref().filter(|changes| !reported && changes.files > 0);
        let parts = [
            (took > 1).then(|| format!("took {}", figures::duration(took.unsigned_abs()))),
            (end.usage.total() > 0).then(|| notices::usage(&end.usage)),
            end.exit_code
                .filter(|status| *status != 0 && reason.is_none())
                .map(|status| format!("exit status {status}")),
            changed.map(|changes| format!("{} changed", figures::count(changes.files, "file"))),
        ];
        let line = parts.into_iter().flatten().collect::<Vec<_>>().join(" · ");
        if !line.is_empty() {
            self.transcript.note(&style(line).dim().to_string());
        }
    }

    /// Withdraws one request or all, and says whether the user was looking at it.
    fn withdraw_permissions(&mut self, request: Option<&str>) -> bool {
        let is_meant = |id: &str| request.is_none_or(|request| request == id);
        self.permissions.retain(|permission| !is_meant(&permission.id));
        let is_shown = |(_, purpose): &mut (_, MenuPurpose)| matches!(purpose, MenuPurpose::Permission(permission) if is_meant(&permission.id));
        self.menu.take_if(is_shown).is_some()
    }
}
