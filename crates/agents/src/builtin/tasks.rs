//! A chat's tasks: commands that outlast their turn, and subagents.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use remote_llm_protocol::conversation::{Task, TaskKind, TaskState};
use remote_llm_protocol::{Failure, FailureKind, random_hex};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::process::{ProcessEvent, Running};
use crate::clip::{Clipped, clip};

const MAX_TASKS: usize = 16;
const MAX_TITLE_BYTES: usize = 300;

/// Dropping it stops them all.
pub struct Tasks {
    /// A command stays until the model has its result.
    open: Mutex<Vec<Arc<OpenTask>>>,
    endings: mpsc::UnboundedSender<Ending>,
}

pub struct OpenTask {
    task: Task,
    pub stop: CancellationToken,
    /// Fires once the client has been told of a command's end.
    pub ended: CancellationToken,
    budget: usize,
    progress: Mutex<Progress>,
}

struct Progress {
    unread: Clipped,
    status: String,
}

/// A command's end, of which nobody knows yet.
pub struct Ending {
    pub task: Task,
    /// For the user.
    pub output: String,
    status: String,
    open: Arc<OpenTask>,
}

impl Tasks {
    pub fn new() -> (Self, mpsc::UnboundedReceiver<Ending>) {
        let (endings, receiver) = mpsc::unbounded_channel();
        (Self { open: Mutex::default(), endings }, receiver)
    }

    /// `budget` is how many bytes of output are kept between two reads.
    pub fn add(
        &self,
        kind: TaskKind,
        title: &str,
        stop: CancellationToken,
        budget: usize,
    ) -> Result<Arc<OpenTask>, Failure> {
        let mut open = self.open.lock();
        if open.len() >= MAX_TASKS {
            return Err(Failure::other(format!("{MAX_TASKS} tasks are open, which is the most")));
        }
        let (id, title) = (format!("task_{}", random_hex::<4>()), clip(title, MAX_TITLE_BYTES));
        let task = Task { id, kind, title, state: TaskState::Running };
        let progress = Progress { unread: Clipped::new(budget), status: "still running".into() };
        let (ended, progress) = (CancellationToken::new(), Mutex::new(progress));
        let task = Arc::new(OpenTask { task, stop, ended, budget, progress });
        open.push(task.clone());
        Ok(task)
    }

    pub fn follow(&self, open: Arc<OpenTask>, running: Running, timeout: Duration) {
        let endings = self.endings.clone();
        tokio::spawn(async move { endings.send(open.follow(running, timeout).await) });
    }

    pub fn find(&self, id: &str) -> Result<Arc<OpenTask>, Failure> {
        let found = self.open.lock().iter().find(|open| open.id() == id).cloned();
        found.ok_or_else(|| {
            let message = format!("no task {id:.40} runs: it has ended, or was lost in a restart");
            Failure::new(FailureKind::NotFound, message)
        })
    }

    pub fn remove(&self, id: &str) {
        self.open.lock().retain(|open| open.id() != id);
    }

    /// The output since the last read, and how the command stands.
    pub fn read(&self, open: &OpenTask) -> String {
        if open.ended.is_cancelled() {
            self.remove(open.id());
        }
        let mut progress = open.progress.lock();
        let output = std::mem::replace(&mut progress.unread, Clipped::new(open.budget));
        format!("{}\n[{}]", output.into_text().trim_end(), progress.status)
    }

    /// The commands whose end the model has yet to read.
    pub fn ended(&self) -> Vec<Arc<OpenTask>> {
        self.open.lock().iter().filter(|open| open.ended.is_cancelled()).cloned().collect()
    }
}

impl Drop for Tasks {
    fn drop(&mut self) {
        self.open.get_mut().iter().for_each(|open| open.stop.cancel());
    }
}

impl OpenTask {
    pub fn id(&self) -> &str {
        &self.task.id
    }

    pub fn in_state(&self, state: TaskState) -> Task {
        Task { state, ..self.task.clone() }
    }

    async fn follow(self: Arc<Self>, mut running: Running, timeout: Duration) -> Ending {
        let (mut whole, mut killed_for) = (Clipped::new(self.budget), None);
        let stop = tokio::time::timeout(timeout, self.stop.clone().cancelled_owned());
        let mut stop = std::pin::pin!(stop);
        let (state, status) = loop {
            tokio::select! {
                event = running.next() => match event {
                    Ok(ProcessEvent::Output(_, bytes)) => {
                        whole.push(&bytes);
                        self.progress.lock().unread.push(&bytes);
                    }
                    Ok(ProcessEvent::Exited(code)) => {
                        let state = if code == 0 { TaskState::Done } else { TaskState::Failed };
                        break killed_for.unwrap_or((state, format!("exit status {code}")));
                    }
                    Err(failure) => break (TaskState::Failed, failure.message),
                },
                reason = &mut stop, if killed_for.is_none() => {
                    running.kill();
                    killed_for = Some(match reason {
                        Ok(()) => (TaskState::Stopped, "stopped on request".to_owned()),
                        Err(_) => (TaskState::Failed, "stopped after its timeout".to_owned()),
                    });
                }
            }
        };
        Ending { task: self.in_state(state), output: whole.into_text(), status, open: self }
    }
}

impl Ending {
    /// Lets the model see it.
    pub fn publish(self) {
        self.open.progress.lock().status = self.status;
        self.open.ended.cancel();
    }
}
