use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::time::Duration;

use remote_llm_client::{ChatEvent, Options, Prompt};
use remote_llm_protocol::Failure;
use remote_llm_protocol::acp::{SessionUpdate, ToolCallUpdate};
use remote_llm_protocol::extension::{Event, Stream};

use crate::progress::ProgressBar;
use crate::text::visible;
use crate::view::paths::{LocalPaths, PathStream};
use crate::view::transcript::{TranscriptView, text_of};
use crate::view::{figures, local, notices, wrap};
use crate::{output, ports};

/// Sends each event of a turn to the stream that it belongs on.
pub struct Printer {
    json: bool,
    transcript: TranscriptView,
    progress: ProgressBar,
    root: PathBuf,
    stdout: Outlet,
    stderr: Outlet,
    /// The answer so far does not end with a line break.
    line_is_open: bool,
    is_offline: bool,
    had_notice: bool,
}

/// Paths become local ones only for a terminal. A pipe gets every byte as it was.
#[derive(Default)]
struct Outlet {
    paths: LocalPaths,
    stream: PathStream,
}

impl Outlet {
    fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.stream.push(bytes, &self.paths)
    }

    fn finish(&mut self) -> Vec<u8> {
        self.stream.finish(&self.paths)
    }
}

impl Printer {
    pub fn new(options: &Options, prompt: Option<&Prompt>, root: &Path) -> Self {
        let progress = ProgressBar::start();
        let mut transcript = TranscriptView::new(progress.width.unwrap_or(wrap::UNLIMITED));
        transcript.is_command = prompt.is_some_and(Prompt::is_shell_command);
        let mut printer = Self {
            json: options.json,
            transcript,
            progress,
            root: root.to_owned(),
            stdout: Outlet::default(),
            stderr: Outlet::default(),
            line_is_open: false,
            is_offline: false,
            had_notice: false,
        };
        printer.map_paths(!options.no_sync);
        printer
    }

    pub fn print(&mut self, event: &ChatEvent) -> Result<(), Failure> {
        if self.json {
            return output::json(event).map(drop);
        }
        self.progress.follow(event);
        if matches!(event, ChatEvent::Log(_) | ChatEvent::Update(_)) {
            self.progress.clear();
        }
        self.had_notice |= matches!(event, ChatEvent::Log(Event::Notice { .. }));
        if let ChatEvent::Opened(opened) = event {
            self.map_paths(opened.synced);
        }
        match event {
            ChatEvent::Update(update) => match update.parse() {
                Some(SessionUpdate::AgentMessageChunk(chunk)) => {
                    self.answer(&text_of(chunk.content))?
                }
                Some(SessionUpdate::UserMessageChunk(_) | SessionUpdate::AgentThoughtChunk(_))
                | None => {}
                Some(update) => {
                    if matches!(update, SessionUpdate::ToolCall(_)) {
                        self.close_line();
                    }
                    self.transcript.update(update);
                }
            },
            ChatEvent::Log(Event::Output { stream, data }) => match stream {
                Stream::Stdout => output::write(&self.stdout.push(&data.0))?,
                Stream::Stderr => output::write_error(&self.stderr.push(&data.0)),
            },
            ChatEvent::Log(Event::TurnStarted { by_agent: true, .. }) => {
                self.tell(notices::BY_AGENT)
            }
            ChatEvent::Log(Event::Task { task }) => self.transcript.task(task.clone()),
            ChatEvent::Log(Event::TaskUpdate { task, update }) => {
                if let Ok(update) = serde_json::from_value(update.clone()) {
                    self.transcript.task_update(task, update);
                }
            }
            ChatEvent::Log(Event::TurnEnded(end)) => {
                self.transcript.end_turn();
                self.flush_tools()?;
                if !end.open_tasks.is_empty() {
                    self.tell(&notices::note(&notices::still_running(&end.open_tasks)));
                }
            }
            ChatEvent::Port(event) => {
                ports::describe(event).iter().for_each(|it| self.tell(&notices::note(it)))
            }
            ChatEvent::Local(event) => {
                local::as_tool(event).into_iter().for_each(|it| self.transcript.update(it))
            }
            ChatEvent::Offline { reason } => {
                self.is_offline = true;
                self.tell(&notices::note(&format!("{reason}; reconnecting")));
            }
            ChatEvent::Opened(_) if std::mem::take(&mut self.is_offline) => {
                self.tell(&notices::note("connected again"));
            }
            // The gateway warns as the limit comes near. This reminds on the runs after that.
            ChatEvent::Finished(finished) if !self.had_notice && finished.failure.is_none() => {
                let spent = finished.end.as_ref().is_some_and(|end| end.usage.total() > 0);
                if let Some(me) = finished.me.as_ref().filter(|me| spent && me.near_limit) {
                    self.tell(&notices::note(&notices::allowance(me)));
                }
            }
            // It can come in the middle of a word, and a script must get the answer unbroken.
            ChatEvent::Log(Event::Notice { .. }) if !std::io::stdout().is_terminal() => {
                notices::of(event).iter().for_each(|text| output::tell(text));
            }
            event => notices::of(event).iter().for_each(|text| self.tell(text.trim_end())),
        }
        self.flush_tools()
    }

    pub fn width(&self) -> usize {
        self.transcript.width
    }

    pub fn waits(&mut self, patience: Duration) {
        if !self.json && !patience.is_zero() {
            let time = figures::duration(patience.as_secs());
            self.tell(&notices::note(&format!(
                "waiting up to {time} for it; an interrupt stops it"
            )));
        }
    }

    pub fn consent(&mut self, call: ToolCallUpdate) {
        self.transcript.consent(call);
        let lines = self.transcript.take_final();
        self.tell(&lines.join("\n"));
    }

    pub fn tell(&mut self, text: &str) {
        self.finish();
        output::tell(text);
    }

    /// Leaves the cursor at the start of a line.
    pub fn finish(&mut self) {
        self.progress.clear();
        self.close_line();
    }

    fn map_paths(&mut self, synced: bool) {
        let paths = |is_terminal| LocalPaths::of(&self.root, synced && is_terminal);
        self.stdout.paths = paths(std::io::stdout().is_terminal());
        self.stderr.paths = paths(std::io::stderr().is_terminal());
        // What the user's own command prints passes through standard output's.
        if !self.transcript.is_command {
            self.transcript.paths = self.stderr.paths.clone();
        }
    }

    fn answer(&mut self, text: &str) -> Result<(), Failure> {
        if !text.is_empty() {
            self.line_is_open = !text.ends_with('\n');
        }
        output::write(&self.stdout.push(visible(&text.replace("\r\n", "\n")).as_bytes()))
    }

    /// What the user's own command printed is the answer.
    fn flush_tools(&mut self) -> Result<(), Failure> {
        for line in self.transcript.take_final() {
            if self.transcript.is_command {
                self.answer(&(line + "\n"))?;
            } else if !line.is_empty() {
                self.tell(&line);
            }
        }
        Ok(())
    }

    fn close_line(&mut self) {
        let _ = output::write(&self.stdout.finish());
        output::write_error(&self.stderr.finish());
        if std::mem::take(&mut self.line_is_open) {
            let _ = output::write(b"\n");
        }
    }
}
