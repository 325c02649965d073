//! One edited file goes up, a command changes ten files, and those come back: by `exec`, and as a
//! `!command` in an open chat. The peers' command starts for free, with no round trip or sandbox.

use std::time::Duration;

use anyhow::Result;

use crate::Context;
use crate::findings::Findings;
use crate::measure::show;
use crate::sync::{Case, Contender, Link, OpenChat, Ours, Peer, Race, Stage, chart, table};

const PEERS: &[Peer] = &[Peer::Rsync, Peer::Git, Peer::Unison];

pub fn measure(context: &Context) -> Result<Findings> {
    let race = Race {
        stage: Stage::Warm,
        trees: &["small", "medium", "large", "huge"],
        ours: &[
            ("`exec`", |context, tree| Ok(Box::new(Ours::start(context, tree)?))),
            ("open chat", |context, tree| Ok(Box::new(OpenChat::start(context, tree)?))),
        ],
        peers: PEERS,
        before: Contender::edit,
        timed: Contender::turn,
    };
    let cases = race.run(context)?;
    let mut findings = Findings::of(table(&cases));
    findings.chart =
        Some(chart("One edit up, a command, ten files back, beside the best peer", &cases));
    let loopback =
        |tree: &str| cases.iter().find(|it| it.tree == tree && it.link == Link::Loopback);
    for case in &cases {
        judge_ratios(&mut findings, case);
        if let Some(near) =
            loopback(&case.tree).filter(|_| case.link == Link::Wan && case.tree != "small")
        {
            let added = case.ours[0].wall.saturating_sub(near.ours[0].wall);
            findings.judge(
                format!("Warm turn, {case}: time added"),
                "three round trips",
                format!("{}, or {:.2}", show(added), added.div_duration_f64(case.round_trip)),
                added <= 3 * case.round_trip,
            );
        }
    }
    if let (Some(large), Some(huge)) = (loopback("large"), loopback("huge")) {
        let [large, huge] = [large, huge].map(|case| case.ours[0].wall / case.files as u32);
        let micros = |time: Duration| time.as_secs_f64() * 1e6;
        findings.judge(
            "Growth of a warm turn",
            "the huge tree no dearer per file than the large",
            format!("{:.1} µs against {:.1} µs", micros(huge), micros(large)),
            huge <= large,
        );
    }
    Ok(findings)
}

/// Nothing has changed. The peers only push; remote-llm also runs `true` and scans the copy.
pub fn unchanged(context: &Context) -> Result<Findings> {
    let race = Race {
        stage: Stage::Warm,
        trees: &["small", "large"],
        ours: &[("`exec`", |context, tree| Ok(Box::new(Ours::start(context, tree)?)))],
        peers: PEERS,
        before: |_| Ok(()),
        timed: |contender, route| contender.tool.upload(route),
    };
    Ok(Findings::of(table(&race.run(context)?)))
}

fn judge_ratios(findings: &mut Findings, case: &Case) {
    let is_large = matches!(&*case.tree, "large" | "huge");
    let (by_exec, in_chat) = match case.link {
        Link::Loopback if is_large => (Some(5.0), Some(10.0)),
        Link::Loopback => (Some(if case.tree == "small" { 1.25 } else { 2.0 }), None),
        Link::Wan => (is_large.then_some(3.0), is_large.then_some(5.0)),
    };
    let targets = [("Warm turn", by_exec), ("Open chat", in_chat)];
    for ((what, least), ours) in targets.into_iter().zip(&case.ours) {
        let Some(least) = least else { continue };
        let ratio = ours.times_as_fast_as(case.best_peer());
        let (target, measured) = (format!("{least}×"), format!("{ratio:.2}×"));
        findings.judge(format!("{what}, {case}"), &target, measured, ratio >= least);
    }
}
