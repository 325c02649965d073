//! `shell`, and an `exec` that has a terminal, has input, or joins an open chat.

mod keyboard;

use std::io::IsTerminal;

use remote_llm_client::streams::{
    PortEvent, Program, ProgramEvent, ProgramHandle, Signal, Terminal,
};
use remote_llm_client::{ChatEvent, Http, Project, Setup, Siblings};
use remote_llm_protocol::Failure;
use remote_llm_protocol::extension::{Event, Stream};

use self::keyboard::Keyboard;
use super::printer::Printer;
use super::raw_terminal::{self, RawMode};
use crate::changes;
use crate::input;
use crate::output::{self, Exit};
use crate::ports;
use crate::text::one_line;
use crate::view::notices;

/// Of the change sets that came back while a terminal was open, the last ones are listed after it.
const LISTED_AFTERWARDS: usize = 5;

#[derive(Clone, Copy, PartialEq)]
pub enum Input {
    None,
    Stream,
    Terminal,
}

struct Screen {
    printer: Printer,
    json: bool,
    input: Input,
    /// While the program has this terminal.
    raw: Option<RawMode>,
    /// Told now, they would land in the middle of what the program draws.
    afterwards: Vec<ChatEvent>,
    changes_wait: bool,
    had_output: bool,
}

pub async fn run(
    setup: &Setup,
    http: Http,
    project: Project,
    among: Siblings,
    words: Vec<String>,
    input: Input,
) -> Result<Exit, Failure> {
    output::color_for_standard_error();
    let json = setup.options.json;
    let attended = !json && std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
    let kind = input::variable("TERM").unwrap_or_default();
    let terminal =
        (input == Input::Terminal).then(|| Terminal { kind, size: raw_terminal::size() });
    let program = Program { words, terminal, ..Program::default() };
    let options = setup.chat_options();
    let (handle, mut events) = ProgramHandle::start(http, project.clone(), among, program, options);
    let printer = Printer::new(&setup.options, None, &project.root);
    let mut screen = Screen {
        printer,
        json,
        input,
        raw: None,
        afterwards: Vec::new(),
        changes_wait: false,
        had_output: false,
    };
    let (mut interrupts, mut resizes) = (input::interrupts()?, raw_terminal::resizes()?);
    let (keyboard, mut answered) = Keyboard::new(handle.clone());
    let mut hang_ups = std::pin::pin!(raw_terminal::hang_up());
    let (mut is_running, mut interrupted, mut is_hung_up) = (false, false, false);

    let status = loop {
        tokio::select! {
            event = events.recv() => match event {
                Some(ProgramEvent::Chat(event)) => screen.show(event)?,
                Some(ProgramEvent::Started) => {
                    is_running = true;
                    screen.printer.finish();
                    screen.raw = (input == Input::Terminal && attended).then(RawMode::enter).transpose()?;
                    if input == Input::None { keyboard.end_input() } else { keyboard.pass_on() }
                }
                Some(ProgramEvent::Online) => screen.tell(&notices::note("connected again")),
                Some(ProgramEvent::AskHost(host)) if attended => {
                    keyboard.ask(host).inspect(|host| screen.ask(host));
                    if input == Input::None {
                        keyboard.read_answer();
                    }
                }
                Some(ProgramEvent::AskHost(host)) => handle.answer_host(host, None),
                Some(ProgramEvent::Stopped) => (is_running, screen.raw) = (false, None),
                Some(ProgramEvent::Finished(status)) => break status,
                None => break Err(Failure::other("the program's task ended unexpectedly")),
            },
            Some(next) = answered.recv() => next.iter().for_each(|host| screen.ask(host)),
            Some(size) = resizes.recv(), if input == Input::Terminal => handle.resize(size),
            () = &mut hang_ups, if !is_hung_up => {
                is_hung_up = true;
                handle.hang_up();
            }
            Some(signal) = interrupts.recv() => match signal {
                _ if !is_running || is_hung_up => {
                    break Err(Failure::other("left before the end")
                        .hint("the next run in the project fetches any changes"));
                }
                _ if interrupted || input == Input::Terminal && screen.raw.is_some() => {
                    is_hung_up = true;
                    handle.hang_up();
                }
                signal => {
                    interrupted = true;
                    let is_interrupt = signal == input::Signal::Interrupt;
                    handle.signal(if is_interrupt { Signal::Interrupt } else { Signal::Terminate });
                }
            },
        }
    };
    screen.finish(&status)?;
    match status?.ok_or_else(|| Failure::other("the program was hung up on"))? {
        0 if screen.changes_wait && attended && setup.options.review => {
            changes::review(&changes::Context::new(setup, &project)?).map(Exit::unless_waiting)
        }
        0 => Ok(Exit::unless_waiting(screen.changes_wait)),
        status => Ok(Exit::Status(status)),
    }
}

impl Screen {
    fn show(&mut self, event: ChatEvent) -> Result<(), Failure> {
        let waits = matches!(&event, ChatEvent::Changes { report, .. } if report.waits());
        self.changes_wait |= waits;
        match event {
            event if self.json => return self.printer.print(&event),
            ChatEvent::Port(PortEvent::Offered { port }) => {
                let text =
                    format!("port {port} listens; `remote-llm forward {port}` opens it here");
                self.tell(&notices::note(&text));
            }
            ChatEvent::Port(event) => {
                ports::describe(&event).iter().for_each(|it| self.tell(&notices::note(it)))
            }
            ChatEvent::Offline { reason } => {
                self.tell(&notices::note(&format!("{reason}; reconnecting")))
            }
            // A terminal's bytes pass as they are, since a program counts on their widths.
            ChatEvent::Log(Event::Output { stream: Stream::Stdout, data })
                if self.input == Input::Terminal =>
            {
                self.had_output = true;
                output::write(&data.0)?;
            }
            ChatEvent::Changes { .. } if self.input == Input::Terminal && !waits => {
                self.afterwards.push(event);
                self.afterwards.drain(..self.afterwards.len().saturating_sub(LISTED_AFTERWARDS));
            }
            event if self.raw.is_some() => notices::of(&event).iter().for_each(|it| self.tell(it)),
            event => self.printer.print(&event)?,
        }
        Ok(())
    }

    fn ask(&mut self, host: &str) {
        let keys =
            if self.raw.is_some() { "Ctrl-T is yes, and Ctrl-N no" } else { "Type yes or no" };
        let question = format!("let this project's commands reach {}? {keys}", one_line(host));
        self.tell(&notices::note(&question));
    }

    fn tell(&mut self, text: &str) {
        if self.raw.is_some() {
            output::write_error(
                format!("\r\n{}\r\n", text.trim_end().replace('\n', "\r\n")).as_bytes(),
            );
        } else if !self.json {
            self.printer.tell(text);
        }
    }

    fn finish(&mut self, status: &Result<Option<i32>, Failure>) -> Result<(), Failure> {
        self.raw = None;
        if status.is_err() && self.input == Input::Terminal && self.had_output {
            output::tell("");
        }
        for event in std::mem::take(&mut self.afterwards) {
            self.printer.print(&event)?;
        }
        self.printer.print(&ChatEvent::Finished(Box::new(ProgramHandle::finished(status))))?;
        self.printer.finish();
        Ok(())
    }
}
