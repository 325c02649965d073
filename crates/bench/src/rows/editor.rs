//! The sidebar in code-server. The editor's test harness starts it, and `long-chat.bench.ts` measures.

use std::process::Command;

use anyhow::{Context as _, Result};

use crate::Context;

use crate::findings::Findings;
use crate::sync::run;
use crate::table::Table;

/// Longer frames than this are seen as a stutter.
const SMOOTH_FRAME_MILLISECONDS: u64 = 50;

pub fn measure(_: &Context) -> Result<Findings> {
    let mut cargo = Command::new("cargo");
    cargo.args(["test", "--quiet", "--locked", "--release", "--workspace", "--test", "editor"]);
    let output =
        run(cargo.args(["--", "--ignored", "--nocapture"]).env("EDITOR_SUITES", "*.bench.ts"))?;
    let line = output.lines().find_map(|line| Some(line.split_once("figures: ")?.1));
    let [opening, median, worst]: [u64; 3] =
        serde_json::from_str(line.with_context(|| format!("no figures in {output}"))?)?;
    let mut findings = Findings::of(Table::new(["Opening", "Median frame", "Worst frame"]));
    findings.table.push([opening, median, worst].map(|time| format!("{time} ms")));
    findings.judge(
        "A 5,000-message chat",
        "opens in under 1 s, and streams smoothly",
        format!("{opening} ms, and frames of {worst} ms at worst"),
        opening < 1000 && worst <= SMOOTH_FRAME_MILLISECONDS,
    );
    Ok(findings)
}
