//! Checks each thing that a turn needs, and names the fix for each fault.

use std::time::Instant;

use console::style;
use remote_llm_client::{Http, Setup, transfer};
use remote_llm_protocol::{Failure, FailureKind};
use serde::Serialize;

use crate::output::{self, Exit};
use crate::text::one_line;
use crate::view::{figures, notices};

#[derive(Serialize)]
struct Check {
    name: &'static str,
    ok: bool,
    detail: String,
    hint: Option<String>,
}

pub async fn run(setup: &Setup) -> Result<Exit, Failure> {
    let mut results = vec![("client", Ok(format!("version {}", env!("CARGO_PKG_VERSION"))))];
    results.push(("project", project(setup)));
    match setup.http() {
        Ok(http) => results.extend(server(&http).await),
        Err(failure) => results.push(("login", Err(failure))),
    }
    let checks: Vec<_> = (results.into_iter())
        .map(|(name, result)| match result {
            Ok(detail) => Check { name, ok: true, detail, hint: None },
            Err(failure) => Check { name, ok: false, detail: failure.message, hint: failure.hint },
        })
        .collect();
    let ok = checks.iter().all(|check| check.ok);
    if setup.options.json {
        output::json(&serde_json::json!({ "ok": ok, "checks": checks }))?;
    } else {
        output::lines(checks.iter().map(describe))?;
    }
    Ok(Exit::Status((!ok).into()))
}

fn project(setup: &Setup) -> Result<String, Failure> {
    let project = setup.project()?;
    project.check_syncable()?;
    let files = transfer::selection(&project.root, &project.state_directory)?.paths.len();
    Ok(format!("{}, {} to sync", project.root.display(), figures::count(files, "file")))
}

async fn server(http: &Http) -> Vec<(&'static str, Result<String, Failure>)> {
    let started = Instant::now();
    let me = match http.me().await {
        Ok(me) => me,
        Err(failure) => return vec![("gateway", Err(failure))],
    };
    let (gateway, took) = (http.gateway(), started.elapsed().as_millis());
    let limit = match me.is_spent() {
        true => Err(Failure::new(FailureKind::LimitSpent, notices::allowance(&me))
            .hint("wait for that, or ask your admin for more")),
        false => Ok(notices::allowance(&me)),
    };
    vec![
        ("gateway", Ok(format!("{gateway} knows you as {}, and answered in {took} ms", me.name))),
        ("socket", http.check_socket().await.map(|()| "WebSockets get through".to_owned())),
        ("limit", limit),
        ("models", models(http).await),
    ]
}

async fn models(http: &Http) -> Result<String, Failure> {
    let models = http.models().await?;
    let ready = models.iter().filter(|model| model.problem.is_none());
    let mut agents: Vec<_> = ready.map(|model| model.model.agent()).collect();
    agents.dedup();
    match models.iter().find_map(|model| model.problem.clone()) {
        Some(problem) if matches!(agents[..], [] | ["echo"]) => Err(problem),
        _ => Ok(format!("ready: {}", agents.join(", "))),
    }
}

fn describe(check: &Check) -> String {
    let mark = if check.ok { style("ok  ").green() } else { style("FAIL").red().bold() };
    let hint = check.hint.iter().map(|hint| format!("\n{:15}hint: {}", "", one_line(hint)));
    format!("{mark}  {:7}  {}{}", check.name, one_line(&check.detail), hint.collect::<String>())
}
