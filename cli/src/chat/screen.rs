//! The terminal in raw mode. Final lines go to the ordinary scrollback; below them a few rows are
//! drawn again on every change.

use std::fmt::Write as _;
use std::io::{self, Write};
use std::time::Duration;

use console::measure_text_width;
use crossterm::event::{self, Event, KeyEventKind};
use crossterm::terminal;
use remote_llm_protocol::Failure;
use tokio::task::{JoinHandle, spawn_blocking};

use crate::text::one_line;
use crate::view::wrap::{break_anywhere, clip};

/// How often the spinner turns, and how soon another dialogue can have the keyboard.
const TICK: Duration = Duration::from_millis(100);
/// A second without a key, counted in reads, so that keys which wait unread are no silence.
const QUIET_TICKS: usize = 10;
/// The window's title is saved on the way in, and put back on the way out.
const SAVE_TITLE: &str = "\x1b[22;2t";
const RESTORE_TITLE: &str = "\x1b[23;2t";

#[derive(Clone, Default, PartialEq)]
pub struct LiveRows {
    /// Wrapped. What does not fit is cut from the top.
    pub above: Vec<String>,
    /// Clipped to one row each.
    pub below: Vec<String>,
    /// A row of `below` and a column. Without it the cursor is hidden.
    pub cursor: Option<(usize, usize)>,
}

pub struct Screen {
    pub width: usize,
    pub height: usize,
    shown: Option<LiveRows>,
    /// The widths of the drawn rows, up to the cursor.
    before_cursor: Vec<usize>,
    reading: Option<JoinHandle<io::Result<Vec<Event>>>>,
    quiet_ticks: usize,
    /// Unknown until the terminal has said so.
    pub has_focus: Option<bool>,
    title: String,
    /// What is on the alternate screen, while that is in use.
    page: Option<Vec<String>>,
}

impl Screen {
    pub fn open() -> Result<Self, Failure> {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            restore();
            report(panic);
        }));
        let mut screen = Self {
            width: 80,
            height: 24,
            shown: None,
            before_cursor: Vec::new(),
            reading: None,
            quiet_ticks: 0,
            has_focus: None,
            title: String::new(),
            page: None,
        };
        screen.enter().map_err(broken)?;
        Ok(screen)
    }

    /// The keys that have come, or none after a tick. Cancel-safe.
    pub async fn input(&mut self) -> Result<Vec<Event>, Failure> {
        let events = self.reading.get_or_insert_with(|| spawn_blocking(read_events)).await;
        self.reading = None;
        let events = events.map_err(io::Error::from).flatten().map_err(broken)?;
        self.quiet_ticks += usize::from(events.is_empty());
        for event in &events {
            match event {
                Event::Resize(..) => self.measure(),
                Event::FocusGained => self.has_focus = Some(true),
                Event::FocusLost => self.has_focus = Some(false),
                _ => self.quiet_ticks = 0,
            }
        }
        Ok(events)
    }

    /// Only silence from now on counts.
    pub fn await_quiet(&mut self) {
        self.quiet_ticks = 0;
    }

    pub fn is_quiet(&self) -> bool {
        self.quiet_ticks >= QUIET_TICKS
    }

    /// Rings the bell, unless the user is known to be looking.
    pub fn call_user(&self) {
        if self.has_focus != Some(true) {
            let _ = put("\x07");
        }
    }

    pub fn set_title(&mut self, title: String) {
        if title != self.title {
            let _ = put(&format!("\x1b]2;{}\x1b\\", one_line(&title)));
            self.title = title;
        }
    }

    /// Covers the chat with these rows, until it is drawn again.
    pub fn draw_page(&mut self, rows: Vec<String>) -> Result<(), Failure> {
        if self.page.is_none() {
            self.draw(&[], LiveRows::default())?;
            crossterm::execute!(io::stdout(), terminal::EnterAlternateScreen).map_err(broken)?;
        } else if self.page.as_ref() == Some(&rows) {
            return Ok(());
        }
        let placed =
            rows.iter().zip(1..).map(|(row, number)| format!("\x1b[{number}H\x1b[2K{row}"));
        let text = format!("\x1b[?2026h\x1b[?25l{}\x1b[0m\x1b[?2026l", String::from_iter(placed));
        self.page = Some(rows);
        put(&text).map_err(broken)
    }

    pub fn draw(&mut self, final_lines: &[String], frame: LiveRows) -> Result<(), Failure> {
        if self.page.take().is_some() {
            crossterm::execute!(io::stdout(), terminal::LeaveAlternateScreen).map_err(broken)?;
        }
        if final_lines.is_empty() && self.shown.as_ref() == Some(&frame) {
            return Ok(());
        }
        // The terminal may have wrapped the old rows anew, if it was made narrower.
        let old_rows = self.before_cursor.iter().map(|used| used.div_ceil(self.width).max(1));
        let mut text = format!(
            "\x1b[?2026h\x1b[?25l\r{}\x1b[J",
            up(old_rows.sum::<usize>().saturating_sub(1))
        );
        for line in final_lines {
            text.extend([line, "\r\n"]);
        }

        let above = frame.above.iter().flat_map(|line| break_anywhere(line, self.width));
        let mut rows: Vec<_> =
            above.chain(frame.below.iter().map(|line| clip(line, self.width))).collect();
        rows.drain(..rows.len().saturating_sub(self.height - 1));
        text += &rows.join("\r\n");
        self.before_cursor = rows.iter().map(|row| measure_text_width(row)).collect();
        if let Some((row, column)) = frame.cursor {
            let from_end = (frame.below.len() - 1 - row).min(rows.len() - 1);
            self.before_cursor.truncate(rows.len() - 1 - from_end);
            self.before_cursor.push(column + 1);
            let _ = write!(text, "{}\x1b[{}G\x1b[?25h", up(from_end), column + 1);
        }
        text += "\x1b[0m\x1b[?2026l";
        self.shown = Some(frame);
        put(&text).map_err(broken)
    }

    pub fn clear(&mut self) -> Result<(), Failure> {
        self.draw(&[], LiveRows::default())?;
        put("\x1b[2J\x1b[H\r\n").map_err(broken)
    }

    /// Lends the terminal, in its ordinary mode, to a dialogue that blocks.
    pub async fn lend<T>(&mut self, dialogue: impl FnOnce() -> T) -> Result<T, Failure> {
        self.draw(&[], LiveRows::default())?;
        if let Some(reading) = self.reading.take() {
            let _ = reading.await;
        }
        restore();
        let result = dialogue();
        self.enter().map_err(broken)?;
        Ok(result)
    }

    fn enter(&mut self) -> io::Result<()> {
        terminal::enable_raw_mode()?;
        self.measure();
        (self.quiet_ticks, self.has_focus, self.title) = (0, None, String::new());
        put(SAVE_TITLE)?;
        crossterm::execute!(io::stdout(), event::EnableBracketedPaste, event::EnableFocusChange)
    }

    fn measure(&mut self) {
        if let Ok((width @ 1.., height @ 1..)) = terminal::size() {
            (self.width, self.height) = (usize::from(width).max(12), usize::from(height).max(4));
        }
        self.shown = None;
        self.page.iter_mut().for_each(Vec::clear);
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = self.draw(&[], LiveRows::default());
        restore();
    }
}

fn read_events() -> io::Result<Vec<Event>> {
    let mut events = Vec::new();
    while event::poll(if events.is_empty() { TICK } else { Duration::ZERO })? {
        events.push(event::read()?);
    }
    // Windows reports releases too.
    events.retain(|event| !matches!(event, Event::Key(key) if key.kind == KeyEventKind::Release));
    // It also sends a paste as plain keys, so an Enter with more right behind it is a line break.
    for event in events.iter_mut().rev().skip(1).filter(|_| cfg!(windows)) {
        if *event == Event::Key(event::KeyCode::Enter.into()) {
            *event = Event::Paste("\n".to_owned());
        }
    }
    Ok(events)
}

fn restore() {
    let (paste, focus) = (event::DisableBracketedPaste, event::DisableFocusChange);
    let _ = crossterm::execute!(io::stdout(), paste, focus, crossterm::cursor::Show);
    let _ = put(RESTORE_TITLE);
    let _ = terminal::disable_raw_mode();
}

fn up(rows: usize) -> String {
    if rows == 0 { String::new() } else { format!("\x1b[{rows}A") }
}

fn put(text: &str) -> io::Result<()> {
    let mut output = io::stdout().lock();
    output.write_all(text.as_bytes())?;
    output.flush()
}

fn broken(error: io::Error) -> Failure {
    Failure::because("cannot use the terminal", &error)
}
