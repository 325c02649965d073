//! What the chat's events do to the screen.

use std::time::Duration;

use console::style;
use remote_llm_client::{ChatEvent, Finished, Opened};
use remote_llm_protocol::Failure;
use remote_llm_protocol::acp::SessionUpdate;
use remote_llm_protocol::extension::{Event, TurnEnd};

use super::App;
use super::queue::Queued;
use super::status::{RunningTurn, TurnPhase};
use crate::changes;
use crate::request::Request;
use crate::view::paths::LocalPaths;
use crate::view::{figures, notices, question};

/// After a shorter turn the user is still there, unless the terminal says otherwise.
const RING_AFTER: Duration = Duration::from_secs(5);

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
            (ChatEvent::Permission(permission), _) => self.ask(Request::Permission(permission)),
            (ChatEvent::Port(event), _) => self.on_port(event),
            (ChatEvent::Local(event), _) => self.on_local(event),
            (ChatEvent::Question(question), _) => self.ask(Request::Question(question)),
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
        self.transcript.paths = LocalPaths::of(&self.project.root, opened.synced);
        let status = &mut self.status;
        (status.chat, status.synced, status.offline) = (Some(opened.chat), opened.synced, None);
        (status.session, status.me) = (Some(opened.session), opened.me);
        status.options = opened.options;
        if let Some(turn) = opened.running {
            status.turn.get_or_insert_with(|| RunningTurn::new(turn, false));
        }
    }

    fn updated(&mut self, update: SessionUpdate) {
        match update {
            SessionUpdate::UserMessageChunk(_) if self.status.hides_prompt => {}
            SessionUpdate::AvailableCommandsUpdate(update) => {
                self.status.commands = Some(update.available_commands);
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
            Event::TurnStarted { turn, at, model, by_agent, .. } => {
                self.transcript.is_command = model.is_none();
                (self.status.has_turns, self.status.started_at) = (true, Some(at));
                (self.status.logged_turn, self.status.hides_prompt) = (Some(turn.clone()), false);
                let was_message = self.take_steering(&turn).is_some();
                if by_agent {
                    self.transcript.paragraph(&style(notices::BY_AGENT).dim().to_string());
                }
                match &mut self.status.turn {
                    Some(running) if running.id == turn => {
                        running.enter(TurnPhase::Working);
                        self.status.hides_prompt = !was_message;
                    }
                    // Turns that come back after a rewind are over already.
                    None if self.status.chat.is_some() && self.status.changing.is_none() => {
                        self.status.turn = Some(RunningTurn::new(turn, false))
                    }
                    _ => {}
                }
            }
            Event::Steered { message } => {
                self.take_steering(&message);
                self.transcript.end_text();
                self.status.hides_prompt = false;
            }
            Event::Task { task } => self.transcript.task(task),
            Event::TaskUpdate { task, update } => {
                if let Ok(update) = serde_json::from_value(update) {
                    self.transcript.task_update(&task, update);
                }
            }
            Event::TurnEnded(end) => {
                self.status.logged_turn = None;
                self.transcript.end_tasks_but(&end.open_tasks);
                if !self.transcript.is_command && end.failure.is_none() {
                    self.status.commands.get_or_insert_default();
                }
                self.transcript.end_turn();
                self.withdraw_turns_requests();
                match &mut self.status.turn {
                    Some(running) if running.id == end.turn => running.enter(TurnPhase::Settling),
                    _ => self.show_end(Some(&end), end.failure.as_ref(), false),
                }
            }
            Event::Output { data, .. } => self.transcript.output(&String::from_utf8_lossy(&data.0)),
            Event::PermissionSettled { request, allowed, .. } => {
                let is_question = matches!(self.dialogue, Some(super::Dialogue::Form(..)));
                if self.withdraw_request(&request) {
                    self.transcript.note(&question::answered(match allowed {
                        _ if is_question => question::NOT_NEEDED,
                        true => "allowed elsewhere",
                        false => "denied elsewhere",
                    }));
                }
            }
            _ => {}
        }
    }

    async fn finished(&mut self, finished: Finished) -> Result<(), Failure> {
        self.status.me = finished.me.or(self.status.me.take());
        let unsent = self.take_steering(&finished.turn).map(|it| Queued::Prompt(it.text));
        let is_unsent = unsent.map(|prompt| self.queued.push_front(prompt)).is_some();
        let Some(turn) = self.status.turn.take_if(|turn| turn.id == finished.turn) else {
            if is_unsent {
                finished.failure.iter().for_each(|failure| self.complain(failure));
                self.unqueue();
            }
            return Ok(());
        };
        let next = self.status.logged_turn.clone().filter(|next| *next != turn.id);
        if next.is_none() {
            self.transcript.end_turn();
            self.withdraw_turns_requests();
        }
        // The dialogue takes single keys, so it must not start under the hands of someone typing.
        let reviews_now =
            self.options.review && self.editor.text().is_empty() && self.pager.is_none();
        if turn.changes_wait && !reviews_now {
            self.transcript
                .note(&format!("{} /review goes through what waits", style("hint:").cyan()));
        }
        self.show_end(finished.end.as_ref(), finished.failure.as_ref(), self.status.synced);
        self.paths = None;
        // A message that the turn did not take runs next.
        let own = self.steering.first().map(|it| RunningTurn::new(it.id.clone(), true));
        self.status.turn = next.map(|id| RunningTurn::new(id, false)).or(own);
        let is_away = self.screen.has_focus == Some(false) || turn.since.elapsed() > RING_AFTER;
        if is_away && self.status.turn.is_none() && self.queued.is_empty() {
            self.screen.call_user();
        }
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
}
