//! Each tool gets its own copy of a tree, the tools take turns, and after each case both ends of
//! each are compared byte for byte.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use remote_llm_tests::Relay;

use super::case::{Case, Summary};
use super::{Contender, Link, Peer, Route, Tool, eleven_files, run};
use crate::Context;
use crate::measure::{Sample, percentile, time};

/// A peer that takes this many times as long as another cannot be the best, and gets no more than a
/// fifth of the samples.
const HOPELESS: u32 = 2;

/// A way to use remote-llm: its name, and how to start it on a tree.
type Entrant = (&'static str, fn(&Context, &Path) -> Result<Box<dyn Tool>>);

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Cold,
    Warm,
}

pub struct Race {
    pub stage: Stage,
    /// These and the peers yield to the command line's.
    pub trees: &'static [&'static str],
    pub ours: &'static [Entrant],
    pub peers: &'static [Peer],
    /// Prepares each sample.
    pub before: fn(&mut Contender) -> Result<()>,
    pub timed: fn(&mut Contender, Route) -> Result<()>,
}

impl Race {
    pub fn run(&self, context: &Context) -> Result<Vec<Case>> {
        let (options, mut cases) = (&context.options, Vec::new());
        for name in context.trees(self.trees) {
            let tree = options.trees_directory.join(name);
            let (files, chosen) = eleven_files(&tree)?;
            let ours = self.ours.iter().map(|(name, start)| (*name, start(context, &tree)));
            let peers = options.peers.as_deref().unwrap_or(self.peers).iter();
            let mut contenders = Vec::new();
            for (name, tool) in ours.chain(peers.map(|peer| (peer.name(), peer.start(&tree)))) {
                let mut tool = tool?;
                if self.stage == Stage::Warm {
                    tool.settle_in()?;
                }
                contenders.push(Contender::new(name, tool, chosen.clone()));
            }
            for &link in &options.links {
                eprintln!("Timing the {name} tree, {link:?}");
                let mut ours = self.sample(context, &mut contenders, link)?;
                let (peers, round_trip) =
                    (ours.split_off(self.ours.len()), round_trip(context, link)?);
                cases.push(Case {
                    tree: name.to_owned(),
                    files,
                    edited: chosen[0].clone(),
                    link,
                    round_trip,
                    ours,
                    peers,
                });
            }
        }
        Ok(cases)
    }

    fn sample(
        &self,
        context: &Context,
        contenders: &mut [Contender],
        link: Link,
    ) -> Result<Vec<Summary>> {
        let relays: Vec<_> = contenders
            .iter()
            .map(|contender| link.relay(context, contender.tool.server()))
            .collect();
        let carried = |relay: &Option<Relay>| {
            relay.as_ref().map(Relay::traffic).map_or(0, |traffic| traffic.up + traffic.down)
        };
        let runs = usize::from(context.options.runs);
        let (warm_ups, runs) = if self.stage == Stage::Warm { (2, 5 * runs) } else { (0, runs) };
        let mut samples: Vec<Vec<(Sample, u64)>> = vec![Vec::new(); contenders.len()];
        for round in 0..warm_ups + runs {
            let quickest = |samples: &[(Sample, u64)]| samples.iter().map(|it| it.0.wall).min();
            let best = samples[self.ours.len()..].iter().filter_map(|it| quickest(it)).min();
            for (place, (contender, relay)) in contenders.iter_mut().zip(&relays).enumerate() {
                let may_stop = place >= self.ours.len() && round >= warm_ups + runs.div_ceil(5);
                if may_stop && quickest(&samples[place]) > best.map(|best| best * HOPELESS) {
                    continue;
                }
                let address = relay.as_ref().map_or(contender.tool.server(), Relay::address);
                (self.before)(contender)?;
                // No tool pays for what another left unwritten.
                run(&mut Command::new("sync"))?;
                let bytes = carried(relay);
                let sample = time(|| (self.timed)(contender, Route { link, address }))?;
                samples[place].push((sample, carried(relay) - bytes));
                if self.stage == Stage::Cold {
                    contender.tool.rest()?;
                }
            }
        }
        contenders.iter().try_for_each(Contender::verify)?;
        let pairs = contenders.iter().zip(&samples);
        Ok(pairs.map(|(contender, all)| Summary::of(contender.name, &all[warm_ups..])).collect())
    }
}

/// The time for a byte to come back. The relay's timers make it a little longer than it is set to.
fn round_trip(context: &Context, link: Link) -> Result<Duration> {
    let echo = TcpListener::bind("127.0.0.1:0")?;
    let relay = link.relay(context, echo.local_addr()?);
    let mut near = TcpStream::connect(relay.as_ref().map_or(echo.local_addr()?, Relay::address))?;
    let mut far = echo.accept()?.0;
    let ping = |_| {
        time(|| {
            near.write_all(b"?")?;
            far.read_exact(&mut [0])?;
            far.write_all(b"!")?;
            Ok(near.read_exact(&mut [0])?)
        })
    };
    let samples = (0..15).map(ping).collect::<Result<Vec<_>>>()?;
    Ok(percentile(samples.iter().map(|sample| sample.wall), 0.5))
}
