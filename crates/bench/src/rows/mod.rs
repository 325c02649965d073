//! One module for each row of `docs/performance.md` and `docs/benchmarks.md`.

mod admin;
mod agents;
mod broker;
mod cluster;
mod commands;
mod copies;
mod editor;
mod history;
mod memory;
mod ports;
mod relay;
mod sessions;
mod turn;
mod upload;

use crate::Context;
use crate::findings::Findings;

pub struct Row {
    /// What the command line calls it.
    pub name: &'static str,
    pub title: &'static str,
    pub measure: fn(&Context) -> anyhow::Result<Findings>,
}

pub const ROWS: &[Row] = &[
    Row { name: "agents", title: "Beside the local agent", measure: agents::measure },
    Row { name: "copies", title: "A further copy", measure: copies::measure },
    Row { name: "turn", title: "Warm turn", measure: turn::measure },
    Row { name: "unchanged", title: "No change", measure: turn::unchanged },
    Row { name: "upload", title: "Cold upload and second session", measure: upload::measure },
    Row { name: "history", title: "History", measure: history::measure },
    Row { name: "memory", title: "The client's memory", measure: memory::measure },
    Row { name: "broker", title: "Broker, 100 kB request", measure: broker::measure },
    Row { name: "relay", title: "Relay", measure: relay::measure },
    Row { name: "ports", title: "Ports, a shell and saved edits", measure: ports::measure },
    Row { name: "idle", title: "Idle sessions", measure: sessions::idle },
    Row { name: "reconnect", title: "Reconnect", measure: sessions::reconnect },
    Row { name: "load", title: "200 sessions streaming at once", measure: sessions::load },
    Row { name: "cluster", title: "With an object store", measure: cluster::measure },
    Row { name: "commands", title: "Other commands", measure: commands::measure },
    Row {
        name: "admin",
        title: "Admin pages, 1,000 users and a million calls",
        measure: admin::measure,
    },
    Row { name: "editor", title: "A long chat in the editor", measure: editor::measure },
];
