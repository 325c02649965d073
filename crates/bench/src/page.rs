//! Puts findings into the docs, each after the comment that names it.

use std::fs;

use anyhow::{Context as _, Result, bail};

use crate::findings::Findings;

const PAGES: [&str; 2] = ["docs/performance.md", "docs/benchmarks.md"];
const END: &str = "<!-- end -->";

pub fn write(row: &str, findings: &Findings) -> Result<()> {
    rewrite(row, |_| findings.table.to_string())?;
    rewrite("targets", |old| merge(old, &findings.verdicts.to_string()))?;
    if let Some(chart) = &findings.chart {
        fs::write(format!("docs/images/{row}.svg"), chart.to_string())?;
    }
    Ok(())
}

fn rewrite(name: &str, new: impl Fn(&str) -> String) -> Result<()> {
    for path in PAGES {
        let page = fs::read_to_string(path).with_context(|| format!("cannot read {path}"))?;
        if let Some(page) = replace(&page, name, &new) {
            return Ok(fs::write(path, page)?);
        }
    }
    bail!("no page has a place for the table `{name}`")
}

fn replace(page: &str, name: &str, new: impl FnOnce(&str) -> String) -> Option<String> {
    let start = format!("<!-- scripts/bench: {name} -->\n");
    let (before, rest) = page.split_once(&start)?;
    let (old, after) = rest.split_once(END)?;
    Some(format!("{before}{start}\n{}\n{END}{after}", new(old.trim())))
}

/// A line of the new table replaces the one with the same first cell, or else goes last.
fn merge(old: &str, new: &str) -> String {
    let mut lines: Vec<&str> = old.lines().collect();
    for line in new.lines() {
        match lines.iter_mut().find(|old| old.split('|').nth(1) == line.split('|').nth(1)) {
            Some(old) => *old = line,
            None => lines.push(line),
        }
    }
    lines.join("\n") + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_changes_only_its_own_verdicts() {
        let page = |table| format!("a\n<!-- scripts/bench: x -->\n\n{table}\n<!-- end -->\nb\n");
        let old = page("| What |\n|---|\n| one | 1 |\n| two | 2 |\n");
        let new = replace(&old, "x", |old| merge(old, "| What |\n|---|\n| one | 9 |\n| ten | 0 |"));
        assert_eq!(new.unwrap(), page("| What |\n|---|\n| one | 9 |\n| two | 2 |\n| ten | 0 |\n"));
        assert!(replace(&old, "y", str::to_owned).is_none());
    }
}
