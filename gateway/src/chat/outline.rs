//! Finds a chat's turns in its log, and copies them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use jiff::Timestamp;
use remote_llm_protocol::conversation::{Task, TaskState};
use remote_llm_protocol::extension::{Event, TurnEnd};
use remote_llm_protocol::files::RelativePath;
use remote_llm_protocol::transcript::Said;
use remote_llm_protocol::{Failure, FailureKind, Mode, Model, TurnId, acp};

use super::log::{EventLog, Kind, Line};
use super::{Chat, title_from};

/// Every turn that the log has, oldest first.
pub struct Outline(pub Vec<LoggedTurn>);

pub struct LoggedTurn {
    pub id: TurnId,
    pub events: Range<u64>,
    pub at: Timestamp,
    /// Only of an agent's turn that is still in the chat.
    pub model: Option<Model>,
    by_agent: bool,
    pub mode: Mode,
    pub title: Option<String>,
    pub has_changes: bool,
    pub files: usize,
    /// Some of those files.
    pub paths: BTreeSet<RelativePath>,
    pub end: Option<TurnEnd>,
}

impl Outline {
    pub async fn of(log: &EventLog) -> Result<Self, Failure> {
        let (mut turns, dropped) = (Vec::new(), log.dropped_before(u64::MAX));
        log.for_each(|line| {
            if line.kind == Kind::TurnStarted
                && let Some(Event::TurnStarted { turn, at, model, mode, by_agent }) = line.update()
            {
                turns.push(LoggedTurn {
                    id: turn,
                    events: line.number..line.number,
                    at,
                    model: model.filter(|_| !dropped.contains(line.number)),
                    by_agent,
                    mode,
                    title: None,
                    has_changes: false,
                    files: 0,
                    paths: BTreeSet::new(),
                    end: None,
                });
            }
            if let Some(turn) = turns.last_mut().filter(|turn| turn.end.is_none()) {
                turn.add(&line);
            }
        })
        .await?;
        Ok(Self(turns))
    }

    /// The turn of a prompt, and all that followed it.
    pub fn since(&self, prompt: &TurnId) -> Result<&[LoggedTurn], Failure> {
        let place = self.0.iter().position(|turn| turn.id == *prompt && turn.is_prompt());
        let missing = || Failure::new(FailureKind::NotFound, "the chat has no such prompt");
        Ok(&self.0[place.ok_or_else(missing)?..])
    }

    /// The events of the agent's turns that came after `turn` and before event `end`.
    pub fn after(&self, turn: &TurnId, end: u64) -> Option<Range<u64>> {
        let turns = self.0.iter().filter(|it| it.model.is_some() && it.events.start < end);
        let next = turns.skip_while(|it| it.id != *turn).nth(1)?;
        Some(next.events.start..end)
    }
}

impl LoggedTurn {
    pub fn is_prompt(&self) -> bool {
        self.model.is_some() && !self.by_agent
    }

    pub fn title(&self) -> String {
        self.title.clone().unwrap_or_else(|| title_from(""))
    }

    /// All that the user sent, with the messages that steered the turn.
    pub async fn prompt(&self, log: &EventLog) -> Result<Vec<acp::ContentBlock>, Failure> {
        let mut blocks = Vec::new();
        log.for_each_kept(self.events.clone(), |line| {
            let chunk = (line.kind == Kind::Prompt).then(|| line.update::<acp::ContentChunk>());
            blocks.extend(chunk.flatten().map(|chunk| chunk.content));
        })
        .await?;
        Ok(blocks)
    }

    fn add(&mut self, line: &Line) {
        self.events.end = line.number + 1;
        let changes = match line.kind {
            Kind::Prompt if self.title.is_none() => {
                let Some(Said::UserMessageChunk { content }) = line.update() else { return };
                return self.title = Some(title_from(&content.text));
            }
            Kind::Extension | Kind::TurnEnded => match line.update() {
                Some(Event::ChangesOffered(changes)) => Some(changes),
                Some(Event::TurnEnded(end)) => self.end.insert(end).changes.clone(),
                _ => None,
            },
            _ => None,
        };
        let Some(changes) = changes else { return };
        self.has_changes |= changes.files > 0 || changes.git;
        self.paths.extend(changes.paths);
        self.files = self.files.max(changes.files).max(self.paths.len());
    }
}

impl Chat {
    /// Adds those events of a log that are part of a transcript, for the next flush.
    pub async fn copy_turns(&self, log: &EventLog, events: Range<u64>) -> Result<(), Failure> {
        log.for_each_kept(events.clone(), |line| match line.kind {
            Kind::Question | Kind::Rewound => {}
            Kind::Extension if matches!(line.update(), Some(Event::PermissionSettled { .. })) => {}
            Kind::TurnEnded => {
                let Some(Event::TurnEnded(end)) = line.update() else { return };
                let end = TurnEnd { open_tasks: Vec::new(), ..end };
                self.log.push_event(&Event::TurnEnded(end.clone()));
                self.history.lock().end(end);
            }
            _ => self.log.push_copy(&line),
        })
        .await?;
        self.end_tasks(log, events).await
    }

    /// Logs an end for each task that these events leave running, since no agent will.
    pub async fn end_tasks(&self, log: &EventLog, events: Range<u64>) -> Result<(), Failure> {
        for task in running_tasks(log, events).await? {
            self.log.push_event(&Event::Task { task: Task { state: TaskState::Stopped, ..task } });
        }
        Ok(())
    }
}

pub async fn running_tasks(log: &EventLog, events: Range<u64>) -> Result<Vec<Task>, Failure> {
    let mut tasks = BTreeMap::new();
    log.for_each_kept(events, |line| {
        if line.kind == Kind::Extension
            && let Some(Event::Task { task }) = line.update()
        {
            tasks.insert(task.id.clone(), task);
        }
    })
    .await?;
    Ok(tasks.into_values().filter(|task| task.state == TaskState::Running).collect())
}
