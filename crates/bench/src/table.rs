use std::fmt;

/// Prints as Markdown, or as nothing if it has no lines.
pub struct Table {
    header: Vec<String>,
    lines: Vec<Vec<String>>,
}

impl Table {
    pub fn new(header: impl IntoIterator<Item = impl ToString>) -> Self {
        Self { header: cells(header), lines: Vec::new() }
    }

    pub fn push(&mut self, line: impl IntoIterator<Item = impl ToString>) {
        self.lines.push(cells(line));
    }
}

impl fmt::Display for Table {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.lines.is_empty() {
            return Ok(());
        }
        writeln!(formatter, "| {} |", self.header.join(" | "))?;
        writeln!(formatter, "|{}", "---|".repeat(self.header.len()))?;
        self.lines.iter().try_for_each(|line| writeln!(formatter, "| {} |", line.join(" | ")))
    }
}

fn cells(line: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
    line.into_iter().map(|cell| cell.to_string()).collect()
}
