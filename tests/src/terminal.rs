//! The client in a pseudo-terminal, with an emulator that shows what a user would see.

use std::io::{Read, Write};
use std::sync::Arc;

use parking_lot::Mutex;
use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

use crate::{Project, binary, eventually};

pub const UP: &str = "\x1b[A";
pub const CONTROL_C: &str = "\x03";
pub const CONTROL_D: &str = "\x04";

const ROWS: u16 = 40;
const COLUMNS: u16 = 100;

pub struct Terminal {
    child: Box<dyn Child + Send + Sync>,
    master: Box<dyn MasterPty + Send>,
    keyboard: Box<dyn Write + Send>,
    seen: Arc<Mutex<Seen>>,
}

struct Seen {
    emulator: vt100::Parser,
    bytes: Vec<u8>,
    closed: bool,
}

impl Terminal {
    pub fn start(project: &Project, arguments: &[&str]) -> Self {
        let pair = native_pty_system().openpty(size(COLUMNS)).unwrap();
        let mut command = CommandBuilder::new(binary("remote-llm"));
        command.args(arguments);
        command.cwd(project.root());
        command.env_clear();
        command.env("TERM", "xterm-256color");
        for (name, value) in project.variables() {
            command.env(name, value);
        }
        let child = pair.slave.spawn_command(command).unwrap();
        let emulator = vt100::Parser::new(cells(ROWS), cells(COLUMNS), 10_000);
        let seen = Arc::new(Mutex::new(Seen { emulator, bytes: Vec::new(), closed: false }));
        let (mut reader, filled) = (pair.master.try_clone_reader().unwrap(), seen.clone());
        std::thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(length @ 1..) = reader.read(&mut buffer) {
                let mut seen = filled.lock();
                seen.emulator.process(&buffer[..length]);
                seen.bytes.extend(&buffer[..length]);
            }
            filled.lock().closed = true;
        });
        Self { child, keyboard: pair.master.take_writer().unwrap(), master: pair.master, seen }
    }

    /// Starts a chat and waits until it is open.
    pub async fn chat(project: &Project, arguments: &[&str]) -> Self {
        let terminal = Self::start(project, arguments);
        terminal.shows("Ask anything").await;
        terminal.stops_showing("connecting…").await;
        terminal
    }

    pub fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    pub fn paste(&mut self, text: &str) {
        self.press(&format!("\x1b[200~{text}\x1b[201~"));
    }

    pub fn enter(&mut self, text: &str) {
        self.paste(text);
        self.press("\r");
    }

    /// Waits for `text`, and then for the end of the turn.
    pub async fn ends_turn_with(&self, text: &str) {
        self.shows(text).await;
        self.stops_showing("Esc cancels").await;
    }

    pub async fn shows(&self, text: &str) {
        self.until(&format!("the screen to show {text:?}"), |shown| shown.contains(text)).await;
    }

    pub async fn stops_showing(&self, text: &str) {
        self.until(&format!("{text:?} to leave the screen"), |shown| !shown.contains(text)).await;
    }

    /// The scrollback and the screen.
    pub fn text(&self) -> String {
        let mut seen = self.seen.lock();
        let screen = seen.emulator.screen_mut();
        let width = screen.size().1.get();
        screen.set_scrollback(usize::MAX);
        let mut rows = Vec::new();
        for offset in (1..=screen.scrollback()).rev() {
            screen.set_scrollback(offset);
            rows.extend(screen.rows(0, width).next());
        }
        screen.set_scrollback(0);
        rows.extend(screen.rows(0, width));
        rows.iter().map(|row| format!("{}\n", row.trim_end())).collect()
    }

    /// Everything that the client has written, escape sequences included.
    pub fn raw(&self) -> String {
        String::from_utf8_lossy(&self.seen.lock().bytes).into_owned()
    }

    /// The colour of the first letter of `text` on the screen.
    pub fn color_of(&self, text: &str) -> vt100::Color {
        let screen = self.screen();
        let column = |row: String| Some(row[..row.find(text)?].chars().count() as u16);
        let mut rows = screen.rows(0, COLUMNS).zip(0..);
        let (row, column) = rows.find_map(|(row, index)| Some((index, column(row)?))).unwrap();
        screen.cell(row, column).unwrap().fgcolor()
    }

    pub fn screen(&self) -> vt100::Screen {
        self.seen.lock().emulator.screen().clone()
    }

    pub fn resize(&self, columns: u16) {
        self.seen.lock().emulator.screen_mut().set_size(cells(ROWS), cells(columns));
        self.master.resize(size(columns)).unwrap();
    }

    pub async fn closes(&self) {
        eventually("the client to end", async || self.seen.lock().closed.then_some(())).await;
    }

    /// With SIGKILL, so that the client has no last word.
    pub async fn kill(mut self) {
        crate::signal(self.child.process_id().unwrap(), "KILL");
        self.closes().await;
        self.child.wait().unwrap();
    }

    /// Waits for the exit status, and checks that the terminal is left fit for a shell.
    pub async fn exit_status(&mut self) -> u32 {
        self.closes().await;
        let seen = self.seen.lock();
        assert!(!seen.emulator.screen().hide_cursor() && !seen.emulator.screen().bracketed_paste());
        assert!(self.has_mode("ICANON") && self.has_mode("ECHO"), "the terminal is left raw");
        self.child.wait().unwrap().exit_code()
    }

    pub async fn stops_echoing(&self) {
        eventually("the echo to stop", async || (!self.has_mode("ECHO")).then_some(())).await;
    }

    fn has_mode(&self, name: &str) -> bool {
        self.master.get_termios().unwrap().local_flags.iter_names().any(|(set, _)| set == name)
    }

    async fn until(&self, what: &str, holds: impl Fn(&str) -> bool) {
        eventually(what, async || {
            let (closed, is_between_frames) = {
                let seen = self.seen.lock();
                let last = |mark: &[u8]| seen.bytes.windows(mark.len()).rposition(|it| it == mark);
                (seen.closed, last(b"[?2026l") >= last(b"[?2026h"))
            };
            let held = is_between_frames && holds(&self.text());
            assert!(held || !closed, "the client ended while we waited for {what}");
            held.then_some(())
        })
        .await;
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- terminal\n{}", self.text().trim_end());
        }
        if matches!(self.child.try_wait(), Ok(None)) {
            let _ = self.child.kill();
        }
    }
}

fn cells(count: u16) -> std::num::NonZeroU16 {
    count.try_into().unwrap()
}

fn size(columns: u16) -> PtySize {
    PtySize { rows: ROWS, cols: columns, ..PtySize::default() }
}
