//! A forwarded port and a shell over TLS, beside OpenSSH, and an edit that is saved meanwhile.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::{Context as _, Result, ensure};
use remote_llm_tests::{Link as Shape, Project, Relay, Server};
use serde_json::json;

use crate::Context;
use crate::findings::Findings;
use crate::measure::{percentile, show, time};
use crate::neighbour::Neighbour;
use crate::openssh::OpenSsh;
use crate::sync::{Link, copy_tree, run};
use crate::table::Table;

/// Reads a number, and answers with that many bytes.
const SOURCE: &str = r#"
import socketserver, sys
class Source(socketserver.StreamRequestHandler):
    def handle(self):
        left, piece = int(self.rfile.readline() or 0), memoryview(bytes(1 << 20))
        while left:
            left -= self.request.send(piece[:left])
server = socketserver.ThreadingTCPServer(("127.0.0.1", int(sys.argv[1])), Source)
print("up", flush=True)
server.serve_forever()
"#;
const REQUESTS: usize = 200;
/// As in a browser.
const AT_ONCE: usize = 5;
const KEYS: usize = 20;
const STAMPS: usize = 2000;
/// Within this of its peer, a figure counts as level.
const NOISE: f64 = 1.1;

/// A client that runs until it is dropped.
struct Client(Child);

pub fn measure(context: &Context) -> Result<Findings> {
    let mut findings = Findings::of(Table::new(["", "Link", "OpenSSH", "remote-llm"]));
    for link in &context.options.links {
        measure_on(context, *link, &mut findings)?;
    }
    Ok(findings)
}

fn measure_on(context: &Context, link: Link, findings: &mut Findings) -> Result<()> {
    let (runtime, runs) = (&context.runtime, usize::from(context.options.runs));
    let server = runtime.block_on(Server::builder().tls().scripted_agent().start());
    let (user, token) = runtime.block_on(server.create_user(json!({"name": "ann"})));
    let mut project = Project::new(&server, &token);
    let tree = context.options.trees_directory.join(context.trees(&["small"])[0]);
    copy_tree(&tree, project.root())?;
    let openssh = OpenSsh::start()?;
    let relay =
        |target| (link == Link::Wan).then(|| runtime.block_on(Relay::shaped(target, Shape::WAN)));
    let (our_relay, their_relay) = (relay(server.gateway), relay(openssh.address()));
    our_relay.iter().for_each(|relay| project.through(relay));
    let way = their_relay.as_ref().map_or(openssh.address(), Relay::address);
    let (name, megabytes, round_trip) = match link {
        Link::Loopback => ("loopback", 500, Duration::ZERO),
        Link::Wan => ("WAN", 20, Shape::WAN.round_trip),
    };

    let ours = |arguments: &[&str]| project.command(arguments).into_std();
    let mut source = Client::start(ours(&["exec", "--stdin", "python3", "-c", SOURCE, "4000"]))?;
    source.0.stdout.as_mut().context("no output")?.read_exact(&mut [0; 3])?;
    let source_at_home = Neighbour::start(|address| {
        let mut command = Command::new("/usr/bin/python3");
        command.args(["-c", SOURCE, &address.port().to_string()]);
        Ok(command)
    })?;
    let ports = [
        Neighbour::start(|at| {
            Ok(openssh.client(way, &["-NL", &format!("{at}:{}", source_at_home.address)]))
        })?,
        Neighbour::start(|at| Ok(ours(&["forward", &format!("4000:{}", at.port())])))?,
    ];
    let mut their_shell = openssh.client(way, &["-tt"]);
    their_shell.arg("cat");
    let mut shells = [Client::start(their_shell)?, Client::start(ours(&["exec", "-t", "cat"]))?];

    let mut samples: [[Vec<Duration>; 2]; 3] = Default::default();
    for _ in 0..runs {
        for (tool, (port, shell)) in ports.iter().zip(&mut shells).enumerate() {
            samples[0][tool].push(time(|| fetch(port.address, megabytes * 1_000_000))?.wall);
            samples[1][tool].push(time(|| fetch_many(port.address))?.wall);
            for _ in 0..KEYS {
                samples[2][tool].push(shell.echo()?);
            }
        }
    }
    let titles = [
        format!("One stream of {megabytes} MB"),
        format!("{REQUESTS} small requests"),
        "A key's echo".to_owned(),
    ];
    for (title, samples) in titles.into_iter().zip(samples) {
        let [theirs, ours] = samples.map(|times| percentile(times, 0.5));
        findings.table.push([&title, name, &show(theirs), &show(ours)]);
        let measured = format!("{} against {}", show(ours), show(theirs));
        findings.judge(
            format!("{title}, {name}"),
            "level with OpenSSH",
            measured,
            ours <= theirs.mul_f64(NOISE),
        );
    }
    // Each of these also follows the project, and a user has fewer.
    drop(shells);

    let [copy] = server.copies().try_into().ok().context("there must be one copy")?;
    let mut saves = Vec::new();
    for number in 0..5 * runs {
        std::thread::sleep(Duration::from_millis(300));
        let (content, started) = (format!("edit {number}\n"), Instant::now());
        project.write("saved.txt", &content);
        while std::fs::read_to_string(copy.join("saved.txt")).ok().as_ref() != Some(&content) {
            ensure!(started.elapsed() < Duration::from_secs(60), "the edit has not arrived");
            std::thread::sleep(Duration::from_micros(500));
        }
        saves.push(started.elapsed());
    }
    let saved = percentile(saves, 0.5);
    findings.table.push(["A saved edit, until it is in the sandbox", name, "", &show(saved)]);
    let is_met = saved <= Duration::from_millis(50) + round_trip;
    findings.judge(
        format!("A saved edit, {name}"),
        "50 ms and one round trip",
        show(saved),
        is_met,
    );

    let chat = || {
        ours(&["--session=chat", "--no-sync", "--model=scripted", "-p", &format!("stamp {STAMPS}")])
    };
    run(&mut chat())?;
    let alone = event_delay(chat())?;
    let mut download = TcpStream::connect(ports[1].address)?;
    let end = download.try_clone()?;
    writeln!(download, "{}", u64::MAX / 4)?;
    let downloading =
        std::thread::spawn(move || std::io::copy(&mut download, &mut std::io::sink()));
    let added = event_delay(chat())?.saturating_sub(alone);
    ensure!(!downloading.is_finished(), "the download has broken off");
    end.shutdown(std::net::Shutdown::Both)?;
    findings.table.push(["What a download adds to a chat's events", name, "", &show(added)]);
    let is_met = added < Duration::from_millis(50);
    findings.judge(
        format!("A download beside a chat, {name}"),
        "adds under 50 ms",
        show(added),
        is_met,
    );

    let mut shell = Client::start(ours(&["exec", "-t", "cat"]))?;
    shell.echo()?;
    let mut connection = TcpStream::connect(ports[1].address)?;
    fetch(ports[1].address, 1)?;
    let (rotation, started) = (format!("/admin/v1/users/{user}/token"), Instant::now());
    let (status, answer) = runtime.block_on(server.admin_call("POST", &rotation, json!({})));
    ensure!(status < 300, "{answer}");
    // A reset ends it as well as a close does.
    connection.read_to_end(&mut Vec::new()).ok();
    shell.0.stdout.take().context("no output")?.read_to_end(&mut Vec::new())?;
    let (title, closed) = ("Revoking the token, until shell and port close", started.elapsed());
    findings.table.push([title, name, "", &show(closed)]);
    let is_met = closed < Duration::from_secs(2);
    findings.judge(format!("Revocation, {name}"), "within 2 s", show(closed), is_met);
    Ok(())
}

fn fetch(address: SocketAddr, bytes: u64) -> Result<()> {
    let mut socket = TcpStream::connect(address)?;
    socket.write_all(format!("{bytes}\n").as_bytes())?;
    let came = std::io::copy(&mut BufReader::with_capacity(1 << 20, socket), &mut std::io::sink())?;
    ensure!(came == bytes, "{came} of {bytes} bytes came");
    Ok(())
}

fn fetch_many(address: SocketAddr) -> Result<()> {
    let share = || (0..REQUESTS / AT_ONCE).try_for_each(|_| fetch(address, 2000));
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..AT_ONCE).map(|_| scope.spawn(share)).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("fetching does not panic"))
    })
}

/// The median, from the agent to the client's output.
fn event_delay(chat: Command) -> Result<Duration> {
    let (mut client, mut delays) = (Client::start(chat)?, Vec::new());
    client.0.stdin = None;
    for line in BufReader::new(client.0.stdout.take().context("no output")?).lines() {
        let now = SystemTime::now().duration_since(UNIX_EPOCH)?;
        let sent = line?.strip_prefix("stamp ").and_then(|time| time.parse().ok());
        delays.extend(sent.map(|sent| now.saturating_sub(Duration::from_nanos(sent))));
    }
    ensure!(delays.len() == STAMPS, "{} of {STAMPS} chunks came", delays.len());
    Ok(percentile(delays, 0.5))
}

impl Client {
    fn start(mut command: Command) -> Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        Ok(Self(command.spawn()?))
    }

    fn echo(&mut self) -> Result<Duration> {
        let (input, output) =
            self.0.stdin.as_mut().zip(self.0.stdout.as_mut()).context("no pipes")?;
        std::thread::sleep(Duration::from_millis(10));
        let (mut echo, started) = ([0], Instant::now());
        input.write_all(b"k")?;
        output.read_exact(&mut echo)?;
        ensure!(echo == *b"k", "the echo is {echo:?}");
        Ok(started.elapsed())
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}
