//! Tasks in a transcript. Each has a transcript of its own, so its words never join the answer.

use console::style;
use remote_llm_protocol::acp::SessionUpdate;
use remote_llm_protocol::conversation::{Task, TaskState};

use super::{Block, TranscriptView};
use crate::view::details::Details;
use crate::view::task::{INDENT, heading, indented};

const RUNNING_LINES: usize = 3;
const FINISHED_LINES: usize = 8;

pub(super) struct TaskView {
    task: Task,
    pub transcript: TranscriptView,
    said: Details,
}

impl TranscriptView {
    pub fn running_tasks(&self) -> impl Iterator<Item = &Task> {
        self.tasks.iter().map(|view| &view.task)
    }

    pub fn task(&mut self, task: Task) {
        let position = self.tasks.iter().position(|view| view.task.id == task.id);
        let mut view = position.map(|at| self.tasks.remove(at)).unwrap_or_else(|| TaskView {
            task: task.clone(),
            transcript: TranscriptView { paths: self.paths.clone(), ..TranscriptView::default() },
            said: Details::default(),
        });
        view.task = task;
        if view.task.state == TaskState::Running {
            return self.tasks.insert(position.unwrap_or(self.tasks.len()), view);
        }
        view.transcript.end_turn();
        view.collect();
        let heading = heading(&view.task, "", self.width);
        let hidden = view.said.lines().len().saturating_sub(FINISHED_LINES);
        let gap = self.look().cut_mark(hidden, "line");
        let gap = gap.map(|mark| indented(&style(mark).dim().to_string()));
        let last = view.said.lines().skip(hidden).map(indented);
        self.begin(Block::Tools);
        self.commit([heading.clone()].into_iter().chain(gap).chain(last));
        self.keep([heading].into_iter().chain(view.said.lines().map(indented)).collect());
    }

    pub fn task_update(&mut self, id: &str, update: SessionUpdate) {
        if let Some(view) = self.tasks.iter_mut().find(|view| view.task.id == id) {
            view.transcript.width = self.width.saturating_sub(INDENT.chars().count());
            view.transcript.update(update);
            view.collect();
        }
    }

    /// The end of a task is not logged if the server has crashed under it.
    pub fn end_tasks_but(&mut self, open: &[Task]) {
        let lost = self.running_tasks().filter(|task| open.iter().all(|it| it.id != task.id));
        for task in lost.cloned().collect::<Vec<_>>() {
            self.task(Task { state: TaskState::Stopped, ..task });
        }
    }

    /// For a chat that is left.
    pub fn forget_tasks(&mut self) {
        self.tasks.clear();
    }
}

impl TaskView {
    pub fn running(&self, spinner: &str, width: usize) -> Vec<String> {
        self.lines(spinner, width, RUNNING_LINES)
    }

    pub fn in_full(&self, width: usize) -> Vec<String> {
        self.lines("…", width, usize::MAX)
    }

    fn lines(&self, spinner: &str, width: usize, most: usize) -> Vec<String> {
        let changing = self.transcript.changing(spinner);
        let all = self.said.lines().chain(changing.iter().map(String::as_str));
        let last = all.rev().filter(|line| !line.is_empty()).take(most).map(indented);
        let mut lines: Vec<_> = last.chain([heading(&self.task, spinner, width)]).collect();
        lines.reverse();
        lines
    }

    fn collect(&mut self) {
        self.said.add(self.transcript.take_final().into_iter().filter(|line| !line.is_empty()));
    }
}
