//! Agents that are programs of their own, started in the session's sandbox from a profile.

mod output_tail;
mod supervisor;
mod transport;

use std::collections::BTreeMap;

use remote_llm_protocol::personal::PersonalSetup;
use remote_llm_protocol::{Failure, Secret};

use crate::locate::Program;
use crate::profile::{Profile, Setup};
use crate::{AgentLink, Launch, home};
pub use supervisor::Supervisor;
use transport::Transport;

/// Also gives the profile's setup, with its placeholders filled.
pub async fn spawn(
    profile: &Profile,
    program: &Program,
    launch: &Launch,
    personal: &PersonalSetup,
) -> Result<(AgentLink, Supervisor, Setup), Failure> {
    let (sandbox, about) = (&launch.sandbox, &profile.about);
    let secret = Secret::generate("");
    let model = launch.model.id().or(about.models.first().map(String::as_str));
    let cloud = about.provider.as_ref().and_then(|provider| launch.gate.cloud(provider));
    let template = profile.setup(launch.mode, launch.policy, cloud);
    let displaced = home::own_instructions(personal, |path| template.links.contains_key(path));
    let instructions = launch.instructions.clone() + &displaced;
    let mut given = BTreeMap::from([
        ("home", sandbox.home_path().to_string_lossy().into_owned()),
        ("project", sandbox.project_path().to_string_lossy().into_owned()),
        ("instructions", instructions.clone()),
        ("quoted_instructions", serde_json::json!(instructions).to_string()),
        ("key", launch.gate.key().expose().to_owned()),
        ("model", model.unwrap_or_default().to_owned()),
        ("secret", secret.expose().to_owned()),
    ]);
    if let Some(provider) = &about.provider {
        given.insert("base_url", launch.gate.base_url(launch.broker_address, provider));
    }
    let transport = match &about.websocket {
        None => Transport::Standard,
        Some(path) => {
            let free = sandbox.listen().await?.local_addr();
            let port = free.map_err(|error| Failure::because("found no free port", &error))?.port();
            given.insert("port", port.to_string());
            Transport::WebSocket { sandbox: sandbox.clone(), port, path: path.clone(), secret }
        }
    };

    let mut setup = template.fill(&given);
    if let Some(id) = launch.model.id().filter(|_| !template.placeholders().contains("model")) {
        setup.options.insert("model".to_owned(), id.to_owned());
    }
    home::prepare(launch, personal, Some((profile, &setup))).await?;
    let mut command = program.command(sandbox, setup.arguments.clone());
    command.variables.extend(launch.variables.iter().cloned().chain(setup.variables.clone()));
    let process = sandbox.spawn(command).await?;
    let (link, supervisor) = Supervisor::start(profile.name.clone(), process, transport);
    Ok((link, supervisor, setup))
}
