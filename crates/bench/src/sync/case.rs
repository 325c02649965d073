//! The outcome of a race on one tree and link.

use std::fmt;
use std::time::Duration;

use super::{Link, Peer};
use crate::chart::{Chart, Group};
use crate::measure::{Sample, percentile, show};
use crate::table::Table;

pub struct Case {
    pub tree: String,
    pub files: usize,
    /// The file that is edited locally.
    pub edited: String,
    pub link: Link,
    /// As measured through the relay.
    pub round_trip: Duration,
    pub ours: Vec<Summary>,
    pub peers: Vec<Summary>,
}

/// The time and the bytes are medians. CPU time is a mean, as its steps are coarse.
pub struct Summary {
    pub name: &'static str,
    pub wall: Duration,
    pub cpu: Duration,
    /// Counted only on the WAN.
    pub bytes: u64,
}

pub fn table(cases: &[Case]) -> Table {
    let names = cases[0].ours.iter().chain(&cases[0].peers).map(|summary| summary.name);
    let mut table = Table::new(["Tree, link"].into_iter().chain(names));
    for case in cases {
        let ours = case
            .ours
            .iter()
            .map(|ours| format!("**{:.2}×** {ours}", ours.times_as_fast_as(case.best_peer())));
        let peers = case.peers.iter().map(Summary::to_string);
        table.push([case.to_string()].into_iter().chain(ours).chain(peers));
    }
    table
}

pub fn chart(title: &'static str, cases: &[Case]) -> Chart {
    let group = |case: &Case| {
        let bars = [case.best_peer()].into_iter().chain(&case.ours);
        let bars = bars.map(|summary| (summary.name.trim_matches('`'), summary.wall));
        Group { label: case.to_string(), bars: bars.collect() }
    };
    Chart { title, groups: cases.iter().map(group).collect() }
}

impl Case {
    pub fn peer(&self, peer: Peer) -> Option<&Summary> {
        self.peers.iter().find(|summary| summary.name == peer.name())
    }

    pub fn best_peer(&self) -> &Summary {
        self.peers.iter().min_by_key(|summary| summary.wall).expect("a race has a peer")
    }
}

impl Summary {
    pub fn of(name: &'static str, samples: &[(Sample, u64)]) -> Self {
        let cpu: Duration = samples.iter().map(|(sample, _)| sample.cpu).sum();
        Self {
            name,
            wall: percentile(samples.iter().map(|(sample, _)| sample.wall), 0.5),
            cpu: cpu / samples.len() as u32,
            bytes: percentile(samples.iter().map(|(_, bytes)| *bytes), 0.5),
        }
    }

    pub fn times_as_fast_as(&self, other: &Self) -> f64 {
        other.wall.div_duration_f64(self.wall)
    }
}

impl fmt::Display for Case {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let link = if self.link == Link::Wan { "WAN" } else { "loopback" };
        write!(formatter, "{}, {link}", self.tree)
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bytes = match self.bytes as f64 {
            0.0 => String::new(),
            bytes @ 1e6.. => format!(", {:.1} MB", bytes / 1e6),
            bytes => format!(", {:.1} kB", bytes / 1e3),
        };
        write!(formatter, "{} (CPU {}{bytes})", show(self.wall), show(self.cpu))
    }
}
