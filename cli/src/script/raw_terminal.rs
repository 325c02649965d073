//! The user's terminal, while a program in the sandbox has it.

use remote_llm_client::streams::WindowSize;
use remote_llm_protocol::Failure;
use tokio::sync::mpsc;

const USUAL_SIZE: WindowSize = WindowSize { rows: 24, columns: 80 };

/// A program that is cut off cannot undo its colours, its hidden cursor, its second screen, or its
/// wishes for pastes, the mouse and special keys.
const USUAL_MODES: &str = "\x1b[0m\x1b[?25h\x1b[?1047l\x1b[?2004l\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?1l\x1b>";

/// Every key, Ctrl-C too, is only bytes until this is dropped.
pub struct RawMode(());

impl RawMode {
    pub fn enter() -> Result<Self, Failure> {
        let entered = crossterm::terminal::enable_raw_mode();
        entered.map(Self).map_err(|error| Failure::because("cannot use the terminal", &error))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        crate::output::write_error(USUAL_MODES.as_bytes());
        let _ = crossterm::terminal::disable_raw_mode();
    }
}

pub fn size() -> WindowSize {
    let terminals = [console::Term::stdout(), console::Term::stderr()];
    let size = terminals.iter().find_map(console::Term::size_checked);
    size.map_or(USUAL_SIZE, |(rows, columns)| WindowSize { rows, columns })
}

#[cfg(unix)]
pub fn resizes() -> Result<mpsc::Receiver<WindowSize>, Failure> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut changes = signal(SignalKind::window_change())
        .map_err(|error| Failure::because("cannot follow the window's size", &error))?;
    let (sender, sizes) = mpsc::channel(1);
    tokio::spawn(async move {
        while changes.recv().await.is_some() && sender.send(size()).await.is_ok() {}
    });
    Ok(sizes)
}

/// Windows tells of a new size only among the keys, which are read as bytes.
#[cfg(not(unix))]
pub fn resizes() -> Result<mpsc::Receiver<WindowSize>, Failure> {
    let (sender, sizes) = mpsc::channel(1);
    tokio::spawn(async move {
        let mut last = size();
        while !sender.is_closed() {
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
            if std::mem::replace(&mut last, size()) != last {
                let _ = sender.send(last).await;
            }
        }
    });
    Ok(sizes)
}

/// Resolves when the terminal's window has been closed.
pub async fn hang_up() {
    #[cfg(unix)]
    let closings = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup());
    #[cfg(windows)]
    let closings = tokio::signal::windows::ctrl_close();
    match closings {
        Ok(mut closings) => _ = closings.recv().await,
        Err(_) => std::future::pending().await,
    }
}
