//! Many sessions at once, and one that loses its link.

use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use remote_llm_tests::{Project, Relay, Server};

use crate::Context;
use crate::chat_socket::ChatSocket;
use crate::findings::Findings;
use crate::measure::{megabytes, percentile, show};
use crate::table::Table;

const IDLE_SESSIONS: usize = 5_000;
const BUSY_SESSIONS: usize = 200;
/// Each is a turn of about ten seconds, with chunks at a model's pace.
const BUSY_TURNS_PER_RUN: usize = 20;
const BURSTS: usize = 100;
const CHUNKS_PER_BURST: usize = 5;

pub fn idle(context: &Context) -> Result<Findings> {
    let (server, token) = start(context);
    let mut table = Table::new(["Connected sessions", "Server memory"]);
    table.push(["0".to_owned(), memory(&server)?]);
    let open = |number| ChatSocket::open(server.gateway, &token, &format!("idle-{number}"));
    let sockets = (0..IDLE_SESSIONS).map(open).collect::<Result<Vec<_>>>()?;
    let used = megabytes(server.pid(), "VmRSS")?;
    table.push([sockets.len().to_string(), format!("{used} MB")]);
    let mut findings = Findings::of(table);
    findings.judge("5,000 idle sessions", "under 200 MB", format!("{used} MB"), used < 200);
    Ok(findings)
}

/// Every session has a sandbox and an agent. Three runs last ten minutes.
pub fn load(context: &Context) -> Result<Findings> {
    let (server, token) = start(context);
    let burst = |index| {
        let first = index * CHUNKS_PER_BURST + 1;
        format!("count {first} {}\nsleep 100\n", first + CHUNKS_PER_BURST - 1)
    };
    let script: String = (0..BURSTS).map(burst).collect();
    let open = |number| ChatSocket::open(server.gateway, &token, &format!("busy-{number}"));
    let mut sockets = (0..BUSY_SESSIONS).map(open).collect::<Result<Vec<_>>>()?;
    let mut table = Table::new(["Minutes", "Chunks, each once and in order", "Server memory"]);
    let started = Instant::now();
    for run in 1..=usize::from(context.options.runs) {
        let chunks = BURSTS * CHUNKS_PER_BURST;
        let stream = |socket: &mut ChatSocket| {
            (0..BUSY_TURNS_PER_RUN).try_for_each(|_| socket.expect_chunks(&script, chunks))
        };
        std::thread::scope(|scope| {
            let threads: Vec<_> = sockets.iter_mut().map(|it| scope.spawn(|| stream(it))).collect();
            threads
                .into_iter()
                .try_for_each(|thread| thread.join().ok().context("a client failed")?)
        })?;
        let minutes = format!("{:.1}", started.elapsed().as_secs_f64() / 60.0);
        let chunks = run * BUSY_TURNS_PER_RUN * BUSY_SESSIONS * chunks;
        table.push([minutes, chunks.to_string(), memory(&server)?]);
    }
    Ok(Findings::of(table))
}

/// From the link's return until the real client prints again.
pub fn reconnect(context: &Context) -> Result<Findings> {
    let (server, token) = start(context);
    let mut table = Table::new(["Outage", "Until events flow, median", "Worst"]);
    let mut worst = Duration::ZERO;
    for outage in [1_100, 8_300].map(Duration::from_millis) {
        let once = async |run: u32| {
            let relay = Relay::start(server.gateway).await;
            let mut project = Project::new(&server, &token);
            project.through(&relay);
            let client =
                project.spawn(&["--model", "scripted", "-p", "say before\nsleep 500\nsay after"]);
            client.wait_for("before").await;
            relay.set_down(true);
            relay.cut();
            // The link must not come back in step with the client's attempts.
            tokio::time::sleep(outage + Duration::from_millis(130) * run).await;
            relay.set_down(false);
            let returned = Instant::now();
            client.wait_for("after").await;
            returned.elapsed()
        };
        let times: Vec<_> = (0..context.options.runs)
            .map(|run| context.runtime.block_on(once(run.into())))
            .collect();
        let figures = [0.5, 1.0].map(|fraction| percentile(times.clone(), fraction));
        table.push([format!("{} s", outage.as_secs())].into_iter().chain(figures.map(show)));
        worst = worst.max(figures[1]);
    }
    let mut findings = Findings::of(table);
    let met = worst <= Duration::from_secs(1);
    findings.judge("Reconnect", "within 1 s", format!("{} at worst", show(worst)), met);
    Ok(findings)
}

fn start(context: &Context) -> (Server, String) {
    // One user stands for a whole team here.
    let shares = ["USER_SESSIONS", "USER_CONNECTIONS"];
    let server =
        shares.iter().fold(Server::builder(), |server, name| server.variable(name, 100_000));
    let server = context.runtime.block_on(server.scripted_agent().start());
    let token = context.runtime.block_on(server.add_user("ann"));
    (server, token)
}

fn memory(server: &Server) -> Result<String> {
    Ok(format!("{} MB", megabytes(server.pid(), "VmRSS")?))
}
