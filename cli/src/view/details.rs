//! The whole of what the transcript shows only in part, for the user to open.

use std::collections::VecDeque;

/// Beyond this the oldest lines are dropped.
const MAX_BYTES: usize = 8 << 20;

/// Lines that are styled and safe.
#[derive(Default)]
pub struct Details {
    lines: VecDeque<String>,
    bytes: usize,
}

impl Details {
    pub fn add(&mut self, lines: impl IntoIterator<Item = String>) {
        for line in lines {
            self.bytes += cost(&line);
            self.lines.push_back(line);
        }
        while let Some(oldest) = self.lines.pop_front_if(|_| self.bytes > MAX_BYTES) {
            self.bytes -= cost(&oldest);
        }
    }

    pub fn lines(&self) -> impl DoubleEndedIterator<Item = &str> + ExactSizeIterator {
        self.lines.iter().map(String::as_str)
    }
}

fn cost(line: &str) -> usize {
    line.len() + size_of::<String>()
}
