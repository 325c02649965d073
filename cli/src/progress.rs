use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use remote_llm_client::ChatEvent;

use crate::output;
use crate::view::{notices, wrap};

/// A transfer that is over sooner shows no bar.
const BAR_AFTER: Duration = Duration::from_millis(200);

/// The bar for a transfer, on standard error if that is a terminal.
pub struct ProgressBar {
    pub width: Option<usize>,
    started: Instant,
    is_shown: AtomicBool,
}

impl ProgressBar {
    pub fn start() -> Self {
        let width = console::Term::stderr().size_checked().map(|(_, columns)| columns.into());
        Self { width, started: Instant::now(), is_shown: AtomicBool::new(false) }
    }

    /// Other events than those of a transfer are ignored.
    pub fn follow(&self, event: &ChatEvent) {
        let (doing, done, total) = match *event {
            ChatEvent::Upload { done, total } => ("Uploading", done, total),
            ChatEvent::Download { done, total } => ("Downloading", done, total),
            _ => return,
        };
        match self.width {
            Some(width) if done < total && self.started.elapsed() > BAR_AFTER => {
                self.is_shown.store(true, Ordering::Relaxed);
                let bar = wrap::clip(&notices::progress(doing, done, total), width - 1);
                output::write_error(format!("\r{bar}\x1b[K").as_bytes());
            }
            _ => self.clear(),
        }
    }

    pub fn clear(&self) {
        if self.is_shown.swap(false, Ordering::Relaxed) {
            output::write_error(b"\r\x1b[K");
        }
    }
}
