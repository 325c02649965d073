//! What an object store adds to a warm turn, and how long a session takes to move.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Result, ensure};
use remote_llm_protocol::random_hex;
use remote_llm_tests::{Output, Project, Reply, Server, ServerBuilder, eventually, installed};
use serde_json::json;

use super::broker::start_redis;
use crate::Context;
use crate::findings::Findings;
use crate::measure::{percentile, show, time};
use crate::sync::{copy_tree, run};
use crate::table::Table;

const EDIT: &str = "date +%N >>edited";
/// A gateway takes nobody over in the first 10 s of its lease.
const SETTLING: Duration = Duration::from_secs(11);
/// The model takes no time, which no real one does.
const TURNS: [(&str, &[&str]); 2] = [
    ("`exec`", &["exec", "--", "sh", "-c", EDIT]),
    ("Claude with one command", &["--model", "claude", "-p", "Edit."]),
];

/// SeaweedFS, as Compose runs it.
struct ObjectStore {
    child: std::process::Child,
    url: String,
}

pub fn measure(context: &Context) -> Result<Findings> {
    let header = ["Tree", "What", "Without an object store", "With SeaweedFS"];
    let mut findings = Findings::of(Table::new(header));
    let directory = tempfile::tempdir()?;
    let objects = ObjectStore::start(context, directory.path())?;
    for tree in context.trees(&["small", "large"]) {
        measure_tree(context, &objects, tree, &mut findings)?;
    }
    Ok(findings)
}

fn measure_tree(
    context: &Context,
    objects: &ObjectStore,
    tree: &str,
    findings: &mut Findings,
) -> Result<()> {
    let directories = [tempfile::tempdir()?, tempfile::tempdir()?];
    let stores = [start_redis(directories[0].path())?, start_redis(directories[1].path())?];
    let gateway = |redis: usize| {
        let url = format!("redis://{}", stores[redis].address);
        Server::builder().real_agents().variable("REDIS_URL", url)
    };
    let saving = || gateway(1).variable("OBJECT_STORE_URL", &objects.url);
    let start = |builder: ServerBuilder| context.runtime.block_on(builder.start());
    let [plain, mut first, second] = [gateway(0), saving(), saving()].map(start);
    let [without, mut with] = [set_up(context, &plain, tree)?, set_up(context, &first, tree)?];
    std::thread::sleep(SETTLING);

    for (what, arguments) in TURNS {
        let mut samples = [Vec::new(), Vec::new()];
        for _ in 0..=context.options.runs * 5 {
            for (project, samples) in [&without, &with].into_iter().zip(&mut samples) {
                samples.push(time_client(project, arguments)?);
                // What a turn leaves to the background ends before the next is timed.
                std::thread::sleep(Duration::from_secs(2));
            }
        }
        let [without, with] = samples.map(|all| percentile(all.into_iter().skip(1), 0.5));
        findings.table.push([tree, &format!("Warm turn, {what}"), &show(without), &show(with)]);
        let added = with.div_duration_f64(without) - 1.0;
        let measured = format!("{:.0}%", added * 100.0);
        findings.judge(format!("Saving, {what}, {tree}"), "under 5%", measured, added < 0.05);
    }

    with.set_variable("GATEWAY_URL", second.url());
    ensure!(second.copies().is_empty(), "the session is at the second gateway already");
    context.runtime.block_on(first.kill());
    let moved = time_client(&with, TURNS[0].1)?;
    findings.table.push([tree, "From a gateway's death to the next turn's end", "", &show(moved)]);
    let is_met = moved <= Duration::from_secs(15);
    findings.judge(format!("Moving a session, {tree}"), "15 s", show(moved), is_met);
    Ok(())
}

fn set_up(context: &Context, server: &Server, tree: &str) -> Result<Project> {
    server.provider.respond_with(|request| {
        Some(match request.tools.len() > 2 && request.tool_results().is_empty() {
            true => Reply::new().tool_call("Bash", json!({"command": EDIT})),
            false => Reply::new().text("Done."),
        })
    });
    let project = Project::new(server, &context.runtime.block_on(server.add_user("ann")));
    copy_tree(&context.options.trees_directory.join(tree), project.root())?;
    time_client(&project, &["exec", "--", "git", "count-objects"])?;
    Ok(project)
}

fn time_client(project: &Project, arguments: &[&str]) -> Result<Duration> {
    Ok(time(|| run(&mut project.command(arguments).into_std()).map(drop))?.wall)
}

impl ObjectStore {
    fn start(context: &Context, directory: &Path) -> Result<Self> {
        let (key, path) = (random_hex::<16>(), installed("seaweedfs") + ":/usr/bin:/bin");
        let mut weed = Command::new(std::path::absolute("deploy/objects/start")?);
        weed.current_dir(directory).env_clear().stdout(Stdio::null()).stderr(Stdio::null());
        weed.envs([
            ("PATH", &*path),
            ("AWS_ACCESS_KEY_ID", "bench"),
            ("AWS_SECRET_ACCESS_KEY", &key),
        ]);
        let options =
            format!("endpoint=http://127.0.0.1:8333&access_key_id=bench&secret_access_key={key}");
        let store = Self { child: weed.spawn()?, url: format!("s3://remote-llm?{options}") };
        context.runtime.block_on(async {
            let mut server = Server::start().await;
            server.set_variable("OBJECT_STORE_URL", &store.url);
            let doctor = async || Output::of(server.command(&["doctor"])).await.stdout;
            eventually("SeaweedFS", async || doctor().await.contains("takes writes").then_some(()))
                .await;
        });
        Ok(store)
    }
}

impl Drop for ObjectStore {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
