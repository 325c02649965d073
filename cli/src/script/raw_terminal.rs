//! The user's terminal, while a program in the sandbox has it.

use remote_llm_client::streams::WindowSize;
use remote_llm_protocol::Failure;
use tokio::sync::mpsc;

const USUAL_SIZE: WindowSize = WindowSize { rows: 24, columns: 80 };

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
