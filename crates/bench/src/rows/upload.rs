//! The whole tree goes to a new, empty place. In a cold upload the server has never seen it and the
//! client has no cache. In a second session the same user has sent it before, which no peer can use.

use anyhow::Result;

use crate::Context;
use crate::findings::Findings;
use crate::sync::{Link, Ours, Peer, Race, Stage, chart, shell, table};

pub fn measure(context: &Context) -> Result<Findings> {
    let race = Race {
        stage: Stage::Cold,
        trees: &["small", "medium", "large"],
        ours: &[
            ("cold", |context, tree| Ok(Box::new(Ours::start(context, tree)?))),
            ("second session", |context, tree| Ok(Box::new(Ours::returning(context, tree)?))),
        ],
        peers: &[Peer::Rsync, Peer::Rsync9, Peer::Git, Peer::Unison],
        before: |contender| {
            contender.tool.start_over()?;
            // A tree that has waited its turn may have left the page cache.
            shell(&contender.tool.local(), "tar -c . | cat >/dev/null")
        },
        timed: |contender, route| contender.tool.upload(route),
    };
    let cases = race.run(context)?;
    let mut findings = Findings::of(table(&cases));
    findings.chart = Some(chart("Uploading a whole tree, beside the best peer", &cases));
    for case in &cases {
        let (Some(rsync), [cold, second]) = (case.peer(Peer::Rsync), &case.ours[..]) else {
            continue;
        };
        if case.link == Link::Wan && case.tree != "small" {
            let share = 100.0 * second.bytes as f64 / cold.bytes as f64;
            let ratio = second.times_as_fast_as(rsync);
            findings.judge(
                format!("Second session, {case}"),
                "under 3% of the cold bytes, and 4× rsync",
                format!("{share:.2}%, and {ratio:.1}×"),
                share < 3.0 && ratio >= 4.0,
            );
        }
    }
    Ok(findings)
}
