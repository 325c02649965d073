//! The client's peak resident size.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::Context;
use crate::findings::Findings;
use crate::measure::megabytes;
use crate::sync::{Ours, Tool};
use crate::table::Table;

pub fn measure(context: &Context) -> Result<Findings> {
    let mut findings = Findings::of(Table::new(["Tree", "Cold upload", "Warm turn"]));
    for name in context.trees(&["large", "huge"]) {
        let mut ours = Ours::start(context, &context.options.trees_directory.join(name))?;
        ours.start_over()?;
        let cold = peak(&mut ours, "true")?;
        let warm = peak(&mut ours, "date > made")?;
        findings.table.push([name.to_owned(), format!("{cold} MB"), format!("{warm} MB")]);
        if name == "huge" {
            let most = cold.max(warm);
            findings.judge(
                "Client memory, huge tree",
                "under 150 MB",
                format!("{most} MB"),
                most < 150,
            );
        }
    }
    Ok(findings)
}

fn peak(ours: &mut Ours, script: &str) -> Result<u64> {
    let mut command = ours.exec(ours.server(), &["sh", "-c", script]);
    let mut client = command.stdin(Stdio::null()).stderr(Stdio::null()).spawn()?;
    let mut peak = 0;
    // The figure goes with the process, so the last reading is at most a millisecond old.
    while let Ok(reading) = megabytes(client.id(), "VmHWM") {
        peak = reading;
        std::thread::sleep(Duration::from_millis(1));
    }
    ensure!(client.wait()?.success() && peak > 0, "the client failed");
    Ok(peak)
}
