//! The user's own page, in Chromium at a phone's size. The browser's side of each scenario is in
//! `tests/node/page-*.js`. They leave pictures in `target/tmp/page`.

pub mod journey;
mod routes;
mod scenarios;

use std::process::Stdio;

use remote_llm_tests::{Project, Reply, Running, node_script};
use serde_json::{Value, json};

const PICTURES: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/page");

/// A one-time link, from the real client.
async fn link_of(project: &Project) -> String {
    let printed = project.run(&["--json", "browser"]).await.success().stdout;
    serde_json::from_str::<Value>(&printed).unwrap()["url"].as_str().unwrap().to_owned()
}

/// Starts a script with a link of the project's user.
async fn phone(script: &str, project: &Project, variables: &[(&str, &str)]) -> Running {
    let mut node = node_script(script);
    node.env("LINK", link_of(project).await).envs(variables.iter().copied());
    Running::start(node, Stdio::piped())
}

/// Each step has a deadline of its own.
async fn finish(script: Running, steps: &[&str]) {
    for step in steps {
        script.wait_for(&format!("done: {step}")).await;
    }
    script.finish().await.success();
}

fn runs_with_gpt(command: &str) -> Reply {
    Reply::new().tool_call("run_command", json!({ "command": command }))
}
