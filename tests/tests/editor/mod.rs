//! The packed extension in real VS Code. The scenarios are `editor-plugin/test/workbench`; this
//! gives them the server, the mock provider and a network that has only loopback.

mod control;

use std::env;
use std::path::Path;
use std::process::{Command, Stdio};

use remote_llm_tests::{ADMIN_TOKEN, Link, Relay, binary, running_test};

use crate::company::sign_in::Scenario;

const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

#[test]
#[ignore = "downloads code-server"]
fn the_extension_works_in_vs_code() {
    match env::var("TEST_CODE_SERVER") {
        Ok(prefix) => run_scenarios(&prefix),
        Err(_) => prepare_and_run_offline(),
    }
}

/// Does what needs the network, then starts this test again without it.
fn prepare_and_run_offline() {
    let scripts = Path::new(REPOSITORY).join("scripts");
    let directory = tempfile::tempdir().unwrap();
    let (client, package) = (directory.path().join("client"), directory.path().join("it.vsix"));
    let target = if cfg!(target_arch = "aarch64") { "linux-arm64" } else { "linux-x64" };
    let prefix = printed(&mut Command::new(scripts.join("install-code-server")));
    printed(Command::new("strip").arg("-o").args([&client, &binary("remote-llm")]));
    printed(Command::new(scripts.join("pack-extension")).arg(target).args([&client, &package]));

    let passed_on = ["PATH", "EDITOR_SUITES", "EDITOR_SCREENSHOTS", "EDITOR_REOPENINGS"];
    let status = Command::new("bwrap")
        .args(["--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"])
        .arg(env::current_exe().unwrap())
        .args([&running_test(), "--exact", "--ignored", "--nocapture"])
        .env_clear()
        .envs(env::vars().filter(|(name, _)| passed_on.contains(&name.as_str())))
        .env("TEST_CODE_SERVER", prefix)
        .env("TEST_EXTENSION", package)
        .status();
    assert!(status.unwrap().success(), "the scenarios failed");
}

#[tokio::main]
async fn run_scenarios(prefix: &str) {
    let mut identity_provider = Scenario::start("company-provider.js", None).await;
    let server = identity_provider.server().scripted_agent().start().await;
    identity_provider.serve(&server).await;
    let relay = Relay::start(server.gateway).await;
    let slow_relay = Relay::shaped(server.gateway, Link::WAN).await;
    let suites = env::var("EDITOR_SUITES").unwrap_or("*.test.ts".to_owned());
    let mut node = tokio::process::Command::new(Path::new(prefix).join("bin/node"));
    node.args(["--test", "--test-concurrency=1", "--test-reporter=spec", &suites])
        .current_dir(Path::new(REPOSITORY).join("editor-plugin/test/workbench"))
        .env("TEST_CLIENT", binary("remote-llm"))
        .env("TEST_GATEWAY", format!("http://{}", relay.address()))
        .env("TEST_SLOW_GATEWAY", format!("http://{}", slow_relay.address()))
        .env("TEST_ADMIN", server.url_of(server.admin))
        .env("TEST_ADMIN_TOKEN", ADMIN_TOKEN);

    let (address, _server) = control::serve(server, relay).await;
    let status = node.env("TEST_CONTROL", format!("http://{address}")).status().await;

    assert!(status.unwrap().success(), "the scenarios failed");
}

fn printed(command: &mut Command) -> String {
    let output = command.stdin(Stdio::null()).output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}
