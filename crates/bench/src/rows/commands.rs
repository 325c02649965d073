//! Everything else that a user waits for, also on trees of odd shapes. There is no peer.

use std::io::Write;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use remote_llm_tests::{Project, Reply, Server};
use serde_json::json;

use crate::Context;
use crate::findings::Findings;
use crate::measure::{percentile, show, time};
use crate::sync::{copy_tree, run, shell};
use crate::table::Table;

/// A name, and the shell command that makes the tree.
const ODD_TREES: [(&str, &str); 3] = [
    (
        "50,000 tiny files",
        "for d in $(seq 100); do mkdir $d; seq ${d}001 ${d}500 | split -l 1 - $d/; done",
    ),
    ("100 MB of binaries", "head -c 100000000 /dev/urandom | split -b 2000000"),
    (
        "50,000 ignored files",
        "echo out > .gitignore; mkdir out; seq 50000 | split -a 4 -l 1 - out/",
    ),
];
const COMMIT: &str = "date +%N >stamp; git add stamp; git commit -qm Stamp stamp";
/// It appends one byte to each file that is no link.
const CHANGE_ALL: &str =
    "git ls-files -zs | grep -zvE '^120000|gitignore' | cut -zf2 | xargs -0r truncate -s +1";
const LINES: [&str; 17] = [
    "First `exec --no-sync`",
    "First `exec`",
    "First `git status` in the copy",
    "`exec` that makes 100 files",
    "`diff`",
    "`undo`",
    "`files`",
    "`gpt` searches, reads and writes",
    "`exec` that commits",
    "`review`, one model",
    "`compare`, two models",
    "`--resume -p`, 5,000 messages",
    "`jobs start`, then `wait`",
    "`mcp`: start and one call",
    "`GET /v1/chats` on the api",
    "`--version`",
    "`exec` that changes every file",
];

pub fn measure(context: &Context) -> Result<Findings> {
    let mut columns = Vec::new();
    for name in context.trees(&["small", "large"]) {
        let tree = context.options.trees_directory.join(name);
        columns.push((name, column(context, |project| copy_tree(&tree, project.root()))?));
    }
    for (name, script) in ODD_TREES {
        let make = |project: &Project| shell(project.root(), script).map(|()| project.commit());
        columns.push((name, column(context, make)?));
    }
    let mut table = Table::new([""].into_iter().chain(columns.iter().map(|(name, _)| *name)));
    for (index, line) in LINES.into_iter().enumerate() {
        let cells = columns.iter().map(|(_, times)| show(times[index]));
        table.push([line.to_owned()].into_iter().chain(cells));
    }
    Ok(Findings::of(table))
}

/// The time of each of [`LINES`]. All but the first three and the last are medians.
fn column(context: &Context, fill: impl Fn(&Project) -> Result<()>) -> Result<Vec<Duration>> {
    let server = context.runtime.block_on(Server::builder().scripted_agent().start());
    let token = context.runtime.block_on(server.add_user("ann"));
    let project = Project::new(&server, &token);
    fill(&project)?;
    shell(project.root(), "sync")?;
    let client = |arguments: &[&str]| run(project.command(arguments).as_std_mut());
    let call = |arguments: &[&str]| client(arguments).map(drop);
    let first = |arguments: &[&str]| time(|| call(arguments)).map(|sample| sample.wall);
    let firsts = [
        first(&["--session=empty", "--no-sync", "exec", "--", "true"])?,
        first(&["exec", "--", "true"])?,
        first(&["exec", "--", "git", "status"])?,
    ];

    let message = |kind| {
        format!(
            "update {}\n",
            json!({"sessionUpdate": kind, "content": {"type": "text", "text": "Some words."}})
        )
    };
    let long_chat =
        ["agent_thought_chunk", "agent_message_chunk"].map(message).concat().repeat(250);
    let chat = ["--session=long", "--no-sync", "--model=scripted"];
    call(&[&chat[..], &["-p", "say first"]].concat())?;
    (0..10).try_for_each(|_| call(&[&chat[..], &["--continue", "-p", &long_chat]].concat()))?;
    let long: serde_json::Value = serde_json::from_str(&client(&["chats", "--json"])?)?;
    let long = long[0]["id"].as_str().context("no chat")?;

    let gpt = || {
        let provider = &server.provider;
        provider.push(Reply::new().tool_call("search", json!({"pattern": "no such words"})));
        provider
            .push(Reply::new().tool_call("write_file", json!({"path": "note", "content": "x"})));
        provider.push(Reply::new().tool_call("read_file", json!({"path": "note"})));
        provider.push(Reply::new().text("Done."));
        call(&["--model=gpt", "-p", "Go."])
    };
    let review = || {
        server.provider.push(Reply::new().text(r#"{"findings": []}"#));
        call(&["review", "--models=gpt", "--ephemeral"])
    };
    let api = || {
        let chats = server.call(server.api, &token, "GET", "/v1/chats", ().into());
        let (status, body) = context.runtime.block_on(chats);
        ensure!(status == 200, "{body}");
        Ok(())
    };
    let steps: [&dyn Fn() -> Result<()>; LINES.len() - 4] = [
        &|| call(&["exec", "--", "sh", "-c", "mkdir made && seq 10000 | split -l 100 - made/"]),
        &|| call(&["diff"]),
        &|| call(&["undo", "--force"]),
        &|| call(&["files"]),
        &gpt,
        &|| call(&["exec", "--", "sh", "-c", COMMIT]),
        &review,
        &|| call(&["compare", "--models=echo,scripted", "--ephemeral", "say yes"]),
        &|| call(&["--resume", long, "-p", "say more"]),
        &|| call(&["jobs", "wait", client(&["jobs", "start", "--model=echo", "Hello."])?.trim()]),
        &|| one_mcp_call(&project),
        &api,
        &|| call(&["--version"]),
    ];
    let mut samples = vec![Vec::new(); steps.len()];
    for _ in 0..context.options.runs {
        for (step, samples) in steps.iter().zip(&mut samples) {
            shell(project.root(), "sync")?;
            samples.push(time(step)?.wall);
        }
    }
    let medians = samples.into_iter().map(|it| percentile(it, 0.5));
    let last = first(&["exec", "--", "sh", "-c", CHANGE_ALL])?;
    Ok(firsts.into_iter().chain(medians).chain([last]).collect())
}

fn one_mcp_call(project: &Project) -> Result<()> {
    let mut command = project.command(&["mcp"]);
    let mut child = command.as_std_mut().stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (mut input, output) = child.stdin.take().zip(child.stdout.take()).context("no pipes")?;
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}});
    for mut frame in [
        json!({"id": 1, "method": "initialize", "params": hello}),
        json!({"method": "notifications/initialized"}),
        json!({"id": 2, "method": "tools/call", "params": {"name": "session_list", "arguments": {}}}),
    ] {
        frame["jsonrpc"] = "2.0".into();
        writeln!(input, "{frame}")?;
    }
    let answer =
        std::io::BufRead::lines(std::io::BufReader::new(output)).nth(1).context("no answer")??;
    ensure!(answer.contains("activeAt"), "{answer}");
    drop(input);
    Ok(child.wait().map(drop)?)
}
