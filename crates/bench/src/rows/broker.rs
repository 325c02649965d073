//! What the broker adds to a provider's first byte, beside nginx as a plain proxy.
//!
//! The server runs without a sandbox, so that its port for an agent can be reached from here. The
//! path from that port on is the same.

use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;

use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use remote_llm_tests::{Project, Running, Server, ServerBuilder, binary, eventually};
use serde_json::json;

use crate::Context;
use crate::findings::Findings;
use crate::measure::{percentile, show};
use crate::neighbour::Neighbour;
use crate::table::Table;

const REQUEST_BYTES: usize = 100_000;
const WARM_UP: usize = 50;
/// Lets one target finish its work after a response before the next is timed.
const PAUSE: Duration = Duration::from_millis(2);
/// How many calls a route gets before it is the next one's turn. A lone call finds that the others
/// have taken the processor's caches.
const TRAFFIC: [(&str, usize); 2] = [("steady", 50), ("lone calls", 1)];
const TOKENS_PER_CALL: u64 = 25_050;
const EVENTS: &str = concat!(
    r#"data: {"type":"response.output_text.delta","delta":"Hello"}"#,
    "\n\n",
    r#"data: {"type":"response.completed","response":{"usage":"#,
    r#"{"input_tokens":25000,"output_tokens":50}}}"#,
    "\n\n",
);

type Call = Box<dyn FnMut() -> Result<Duration>>;

pub fn measure(context: &Context) -> Result<Findings> {
    let (provider, directory) = (start_provider()?, tempfile::tempdir()?);
    let (nginx, redis) = (start_nginx(directory.path(), provider)?, start_redis(directory.path())?);
    let with_redis = Server::builder().variable("REDIS_URL", format!("redis://{}", redis.address));
    let gates = [
        Gate::open(context, provider, Server::builder())?,
        Gate::open(context, provider, with_redis)?,
    ];

    let mut routes = Vec::new();
    for (name, address, key) in [
        ("direct", provider, "none"),
        ("nginx", nginx.address, "none"),
        ("remote-llm, SQLite", gates[0].address, &gates[0].key),
        ("remote-llm, Redis", gates[1].address, &gates[1].key),
    ] {
        let (mut stream, request) = (connect(address)?, request(key));
        routes.push((name, Box::new(move || first_byte(&mut stream, &request)) as Call));
    }
    let mut to_redis = connect(redis.address)?;
    routes.push(("a ping to Redis", Box::new(move || ping(&mut to_redis))));

    let calls = WARM_UP + 1000 * usize::from(context.options.runs);
    let header = ["Traffic", "Route", "p50", "p99", "Added p50", "Added p99"];
    let mut findings = Findings::of(Table::new(header));
    for (traffic, in_a_row) in TRAFFIC {
        let mut samples = vec![Vec::new(); routes.len()];
        for _ in 0..calls / in_a_row {
            for ((_, call), samples) in routes.iter_mut().zip(&mut samples) {
                for _ in 0..in_a_row {
                    std::thread::sleep(PAUSE);
                    samples.push(call()?);
                }
            }
        }
        let figures = |samples: &Vec<Duration>| {
            [0.5, 0.99].map(|fraction| percentile(samples[WARM_UP..].iter().copied(), fraction))
        };
        let figures: Vec<_> = samples.iter().map(figures).collect();
        let added =
            |route: usize| [0, 1].map(|at| figures[route][at].saturating_sub(figures[0][at]));
        for (route, (name, _)) in routes.iter().enumerate() {
            let added =
                if (1..=3).contains(&route) { added(route).map(show) } else { Default::default() };
            let names = [traffic, name].map(str::to_owned);
            findings.table.push([names, figures[route].map(show), added].concat());
        }
    }
    for Gate { server, token, .. } in &gates {
        context.runtime.block_on(eventually("the ledger to have every call", async || {
            let used = &server.get(token, "/v1/me").await.1["tokensUsed"];
            (*used == (TRAFFIC.len() * calls) as u64 * TOKENS_PER_CALL).then_some(())
        }));
    }
    Ok(findings)
}

/// A server with a turn running, so that its port for the agent passes calls.
struct Gate {
    address: SocketAddr,
    key: String,
    token: String,
    _turn: (Running, Project),
    server: Server,
}

impl Gate {
    fn open(context: &Context, provider: SocketAddr, builder: ServerBuilder) -> Result<Self> {
        let server = context.runtime.block_on(start_server(builder, provider));
        let user = json!({"name": "ann", "tokenLimit": 1_000_000_000_000_u64});
        let (_, token) = context.runtime.block_on(server.create_user(user));
        let (project, file) = (Project::new(&server, &token), server.directory().join("gate"));
        let script = format!("run echo $URL $KEY > {}\nwait", file.display());
        let turn = project.spawn(&["--model", "holder", "-p", &script]);
        let gate =
            context.runtime.block_on(eventually("the agent's address and key", async || {
                fs::read_to_string(&file).ok().filter(|text| text.ends_with('\n'))
            }));
        let (url, key) = gate.trim().split_once(' ').context("no key")?;
        let address = url.split('/').nth(2).context("no address")?.parse()?;
        Ok(Self { address, key: key.to_owned(), token, _turn: (turn, project), server })
    }
}

fn connect(address: SocketAddr) -> io::Result<TcpStream> {
    let stream = TcpStream::connect(address)?;
    stream.set_nodelay(true).map(|()| stream)
}

fn request(key: &str) -> String {
    let body = conversation();
    format!(
        "POST /openai/v1/responses HTTP/1.1\r\nHost: bench\r\nAuthorization: Bearer {key}\r\n\
         Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    )
}

fn ping(redis: &mut TcpStream) -> Result<Duration> {
    let (started, mut answer) = (Instant::now(), [0; 7]);
    redis.write_all(b"PING\r\n")?;
    redis.read_exact(&mut answer)?;
    ensure!(&answer == b"+PONG\r\n", "Redis did not answer");
    Ok(started.elapsed())
}

/// A coding chat: tool calls, and outputs of source code that is full of escapes.
fn conversation() -> String {
    let output = "    let name = format!(\"{first} {last}\"); // what the lists show\n".repeat(30);
    let mut input =
        vec![json!({"role": "user", "content": [{"type": "input_text", "text": "Go"}]})];
    while json!(input).to_string().len() < REQUEST_BYTES {
        let (id, arguments) = (input.len().to_string(), r#"{"path":"src/main.rs"}"#);
        input.extend([
            json!({"type": "function_call", "call_id": id, "name": "read", "arguments": arguments}),
            json!({"type": "function_call_output", "call_id": id, "output": output}),
        ]);
    }
    let tools = json!([{"type": "function", "name": "read", "parameters": {"type": "object"}}]);
    json!({"model": "gpt", "stream": true, "tools": tools, "input": input}).to_string()
}

/// The time until the first event, which is then read to the stream's end.
fn first_byte(stream: &mut TcpStream, request: &str) -> Result<Duration> {
    let (started, mut first) = (Instant::now(), None);
    stream.write_all(request.as_bytes())?;
    let (mut response, mut buffer) = (String::new(), [0; 4096]);
    while !response.ends_with("\r\n0\r\n\r\n") {
        let length = stream.read(&mut buffer)?;
        response += str::from_utf8(&buffer[..length])?;
        ensure!(length > 0 && response.starts_with("HTTP/1.1 200"), "the answer was {response}");
        first = first.or_else(|| response.contains("data:").then(|| started.elapsed()));
    }
    ensure!(response.contains(EVENTS), "the answer was {response}");
    first.context("no event")
}

/// Answers at once without parsing, as the mock's own work would only add noise.
fn start_provider() -> Result<SocketAddr> {
    fn serve(stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let response = format!(
            "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\
             \r\n{:x}\r\n{EVENTS}\r\n0\r\n\r\n",
            EVENTS.len()
        );
        let mut reader = BufReader::with_capacity(2 * REQUEST_BYTES, &stream);
        loop {
            let mut head = String::new();
            while reader.read_line(&mut head)? > 2 {}
            let length = head
                .to_lowercase()
                .lines()
                .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            let Some(length) = length else { return Ok(()) };
            reader.read_exact(&mut vec![0; length])?;
            (&stream).write_all(response.as_bytes())?;
        }
    }
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            std::thread::spawn(|| serve(stream));
        }
    });
    Ok(address)
}

async fn start_server(builder: ServerBuilder, provider: SocketAddr) -> Server {
    let profile = format!(
        "[agents.holder]\ncommand = {:?}\nprovider = \"openai\"\n\
         variables = {{ URL = \"${{base_url}}\", KEY = \"${{key}}\" }}\n",
        binary("scripted-agent")
    );
    let builder = builder.file("agents.toml", &profile).variable("SANDBOX", "off");
    let builder = builder.variable("AGENTS_CONFIG", "{dir}/agents.toml");
    builder.variable("OPENAI_BASE_URL", format!("http://{provider}/v1")).start().await
}

pub fn start_redis(directory: &Path) -> Result<Neighbour> {
    Neighbour::start(|address| {
        let mut redis = Command::new("redis-server");
        redis.args(["--bind", "127.0.0.1", "--appendonly", "yes", "--port"]);
        redis.arg(address.port().to_string()).current_dir(directory);
        Ok(redis)
    })
}

fn start_nginx(directory: &Path, provider: SocketAddr) -> Result<Neighbour> {
    Neighbour::start(|address| {
        fs::write(directory.join("nginx.conf"), nginx_settings(address, provider))?;
        let mut nginx = Command::new("/usr/sbin/nginx");
        nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(directory);
        Ok(nginx)
    })
}

fn nginx_settings(address: SocketAddr, provider: SocketAddr) -> String {
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path nginx-{kind};"))
        .concat();
    format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}
         http {{
           {temporary} access_log off; keepalive_requests 1000000; client_body_buffer_size 1m;
           upstream provider {{ server {provider}; keepalive 4; keepalive_requests 1000000; }}
           server {{
             listen {address};
             location / {{
               proxy_pass http://provider; proxy_http_version 1.1; proxy_buffering off;
               proxy_set_header Connection \"\";
             }}
           }}
         }}"
    )
}
