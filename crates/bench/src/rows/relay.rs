//! Streaming: an agent's chunks through the gateway, with its log on, beside websocketd.

use std::process::Command;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::{Result, ensure};
use remote_llm_tests::{Server, binary};

use crate::Context;
use crate::chat_socket::{ChatSocket, after};
use crate::findings::Findings;
use crate::measure::{percentile, show};
use crate::neighbour::Neighbour;
use crate::table::Table;

const CHUNKS: usize = 300_000;
const STAMPS: usize = 500;

pub fn measure(context: &Context) -> Result<Findings> {
    let server = context.runtime.block_on(Server::builder().scripted_agent().start());
    let token = context.runtime.block_on(server.add_user("ann"));
    let websocketd = start_websocketd(&server)?;
    let mut targets = [("websocketd", websocketd.address), ("remote-llm", server.gateway)]
        .map(|(name, address)| (name, address, Vec::new(), Vec::new()));
    for _ in 0..context.options.runs {
        for (_, address, times, delays) in &mut targets {
            let mut chat = ChatSocket::open(*address, &token, "relay")?;
            chat.prompt("say ready", |_| Ok(()))?;
            let started = Instant::now();
            chat.count(CHUNKS)?;
            times.push(started.elapsed());
            chat.prompt(&format!("stamp {STAMPS}"), |frame| {
                let now = SystemTime::now().duration_since(UNIX_EPOCH)?;
                delays.extend(
                    after(frame, "stamp ")
                        .map(|sent| now.saturating_sub(Duration::from_nanos(sent))),
                );
                Ok(())
            })?;
        }
    }
    let mut table = Table::new(["Relay", "Messages/s", "Agent to client, p50", "p99"]);
    let mut figures = Vec::new();
    for (name, _, times, delays) in targets {
        ensure!(delays.len() == STAMPS * times.len(), "{name} lost chunks");
        let rate = CHUNKS as f64 / percentile(times, 0.5).as_secs_f64();
        let delays = [0.5, 0.99].map(|fraction| percentile(delays.clone(), fraction));
        table.push([name.to_owned(), format!("{rate:.0}")].into_iter().chain(delays.map(show)));
        figures.push((rate, delays[1]));
    }
    let (ratio, delay) = (figures[1].0 / figures[0].0, figures[1].1);
    let mut findings = Findings::of(table);
    findings.judge(
        "Streaming",
        "3× websocketd, nothing lost, p99 under 1 ms",
        format!("{ratio:.1}×, {}", show(delay)),
        ratio >= 3.0 && delay < Duration::from_millis(1),
    );
    Ok(findings)
}

fn start_websocketd(server: &Server) -> Result<Neighbour> {
    Neighbour::start(|address| {
        let mut command = Command::new("/usr/bin/websocketd");
        command.args(["--address=127.0.0.1", "--loglevel=none", "--passenv=HOME"]);
        command.arg(format!("--port={}", address.port())).arg(binary("scripted-agent"));
        command.env_clear().env("HOME", server.directory());
        Ok(command)
    })
}
