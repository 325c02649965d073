//! Tries each part that the server needs, as the server would, and says how to mend what fails.
//! It can run beside a server, and only its `live` part calls a model.

mod context;
mod findings;
mod live;
mod report;
mod requests;
mod turn;

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use prometheus::Registry;
use remote_llm_agents::{AgentInfo, Agents, Program};
use remote_llm_broker::OutboundClient;
use remote_llm_broker::{Broker, Providers};
use remote_llm_protocol::Failure;
use remote_llm_sandbox::{Command, Launcher, Layout, Sandbox};
use remote_llm_sign_in::SignIn;
use remote_llm_store::{CheckStatus as Status, Store};

use crate::settings::Settings;
use crate::{parts, variables, warnings};
use live::LiveDoctor;
use report::Report;
pub use requests::{CheckedGateway, answer_requests};

const TIMEOUT: Duration = Duration::from_secs(60);
const SEE_SETTINGS: &str = "correct the setting; .env.example explains each";

pub async fn run(settings: &Settings, json: bool, live: bool) -> Result<ExitCode, Failure> {
    let scratch = scratch_directory()?;
    let mut report = Report::default();
    for warning in warnings::of(settings) {
        report.add("settings", Status::Note, warning);
    }
    examine(settings, scratch.path(), live, &mut report).await;
    if json {
        println!("{:#}", serde_json::json!(report));
    } else {
        print!("{report}");
    }
    Ok(if report.has_fault() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn scratch_directory() -> Result<tempfile::TempDir, Failure> {
    tempfile::tempdir()
        .map_err(|error| Failure::because("cannot make a temporary directory", &error))
}

/// Stops at a fault without which the later parts cannot be tried.
async fn examine(
    settings: &Settings,
    scratch: &Path,
    live: bool,
    report: &mut Report,
) -> Option<()> {
    let fix = "let the server's user write to the store, or name another";
    let store = report.require("store", fix, settings.open_store().await)?;
    let place = settings.data_file().map_or("Redis".into(), |path| path.display().to_string());
    report.ok("store", format!("{place} opens"));
    if let Some(bucket) = &settings.object_store {
        let fix = "correct OBJECT_STORE_URL or its credentials, and check that the bucket exists";
        if report.require("object store", fix, bucket.check().await).is_some() {
            report.ok("object store", "takes writes, and refuses a second to the same name");
        }
    }
    let (config, providers) =
        report.require("settings", SEE_SETTINGS, parts::providers(settings))?;
    let launcher = Launcher::new(parts::sandbox_settings(settings, &providers));
    let launcher = report.require("sandbox", SEE_SETTINGS, launcher)?;
    // Under a name of its own, so that it settles no running server's calls.
    let broker =
        parts::broker(settings, &store, providers.clone(), "doctor", &Registry::new()).await;
    let broker = report.require("proxy", SEE_SETTINGS, broker)?;
    let agents = Agents::new(config, &variables::get, broker.clone(), launcher.clone());
    let agents = report.require("settings", SEE_SETTINGS, agents)?;

    let (project, home) = (scratch.join("project"), scratch.join("home"));
    let layout = Layout {
        project,
        home,
        history: None,
        memory: None,
        read_only: false,
        mounts: agents.mounts(),
    };
    let sandbox = try_sandbox(&launcher, layout.clone(), report).await;
    let fix = "correct OUTBOUND_PROXY, or the proxy on the admin's Network page";
    if let Some(proxy) = report.require("proxy", fix, broker.check_proxy().await) {
        let caveat = match broker.can_look_up().await {
            Ok(false) => {
                "; without OUTBOUND_DNS, commands reach only the names that the admin lists"
            }
            _ => "",
        };
        report
            .ok("proxy", proxy.map_or("none is set".into(), |url| format!("{url} works{caveat}")));
    }
    try_sign_in(settings, &store, report).await;
    try_credentials(&providers, &broker, report).await;
    for agent in agents.list() {
        try_agent(&agents, &agent, sandbox.as_ref(), report).await;
    }
    let sandbox = sandbox?;
    for (server, tools) in agents.mcp_servers().check(&layout, &sandbox).await {
        let name = format!("mcp {server}");
        if let Some(tools) = report.require(&name, "correct it in MCP_CONFIG", tools) {
            report.ok(&name, format!("starts; tools: {tools}"));
        }
    }
    sandbox.stop().await;
    if live {
        let live = LiveDoctor { settings, store: &store, agents: &agents, launcher: &launcher };
        live.run(report, async |_| {}).await;
    }
    Some(())
}

async fn try_sandbox(launcher: &Launcher, layout: Layout, report: &mut Report) -> Option<Sandbox> {
    let started = launcher.start(layout).await.map_err(|failure| {
        failure.hint(
            "install bubblewrap 0.8 or later, and allow unprivileged user namespaces: \
             docs/sandbox.md says how",
        )
    });
    let sandbox = report.require("sandbox", SEE_SETTINGS, started)?;
    if launcher.is_enabled() {
        report.ok("sandbox", "starts");
        if let Ok(Err(reason)) = sandbox.intercept().await {
            let what = format!("programs that ignore HTTP_PROXY reach no host: {reason}");
            let hint = "load the kernel's modules nf_tables and nft_tproxy; see docs/network.md";
            report.add("network", Status::Note, Failure::other(what).hint(hint));
        }
    } else {
        let off = Failure::other("is off: commands can read the server's files and keys");
        report.add(
            "sandbox",
            Status::Note,
            off.hint("remove SANDBOX=off if others use this server"),
        );
    }
    let git = version(&sandbox, Command::new("git", ["--version"])).await;
    if let Some(git) = report.require("git", "install git on the server", git) {
        report.ok("git", git);
    }
    Some(sandbox)
}

async fn try_sign_in(settings: &Settings, store: &Store, report: &mut Report) -> Option<()> {
    let oidc = settings.oidc.clone()?;
    let outbound = OutboundClient::new(store.clone(), settings.outbound_proxy.as_deref()).ok()?;
    let public_url = settings.public_url.as_deref().unwrap_or("PUBLIC_URL");
    let sign_in = SignIn::new(store.clone(), Some(oidc), outbound, public_url);
    let callback = report.require("sign-in", SEE_SETTINGS, sign_in.check_provider().await)?;
    report.ok("sign-in", format!("{} answers; register {callback} with it", sign_in.issuer()?));
    Some(())
}

async fn try_credentials(providers: &Providers, broker: &Broker, report: &mut Report) {
    for provider in providers.names() {
        let name = format!("provider {provider}");
        if let Some(unset) = broker.problem(provider) {
            report.add(&name, Status::Note, unset);
        } else if let Some(origin) =
            report.require(&name, SEE_SETTINGS, broker.check_credential(provider).await)
        {
            report.ok(&name, origin);
        }
    }
}

async fn try_agent(
    agents: &Agents,
    agent: &AgentInfo,
    sandbox: Option<&Sandbox>,
    report: &mut Report,
) {
    let name = format!("agent {}", agent.name);
    match (agents.program(&agent.name), agent.problem.clone(), sandbox) {
        // Whoever installed it wants it to run.
        (Some(Ok(_)), Some(problem), _) => report.add(&name, Status::Fault, problem),
        (_, Some(problem), _) => report.add(&name, Status::Note, problem),
        (Some(Ok(program)), None, Some(sandbox)) => {
            try_program(&name, program, sandbox, report).await
        }
        (Some(_), None, _) => report.add(&name, Status::Note, Failure::other("was not tried")),
        (None, None, _) => report.ok(&name, "built in"),
    }
    let sign_in = std::env::home_dir().zip(agents.sign_in(&agent.name));
    if let Some(file) = sign_in.map(|(home, file)| home.join(file)).filter(|file| file.exists()) {
        let unused = Failure::other(format!(
            "the personal sign-in in {} is not used: providers' consumer terms forbid sharing one",
            file.display()
        ));
        report.add(&name, Status::Note, unused.hint("give the server your organisation's API key"));
    }
}

async fn try_program(name: &str, program: &Program, sandbox: &Sandbox, report: &mut Report) {
    let found = version(sandbox, program.command(sandbox, vec!["--version".to_owned()])).await;
    let fix = "make it readable by all, install it again, or add what it needs to `mounts` in AGENTS_CONFIG";
    if let Some(version) = report.require(name, fix, found) {
        report.ok(name, format!("{version} at {}", program.path.display()));
    }
}

async fn version(sandbox: &Sandbox, command: Command) -> Result<String, Failure> {
    let output = tokio::time::timeout(TIMEOUT, sandbox.run(command)).await;
    let output =
        output.map_err(|_| Failure::other("`--version` does not end in the sandbox"))??;
    let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
    match output.code {
        0 => Ok(format!("{:.200}", text(&output.stdout).lines().next().unwrap_or("no version"))),
        code => Err(Failure::other(format!(
            "`--version` exits with {code} in the sandbox: {:.500}",
            text(&output.stderr)
        ))),
    }
}
