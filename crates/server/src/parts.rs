//! Builds the server's parts from its settings.

use prometheus::Registry;
use remote_llm_agents::{Agents, AgentsConfig};
use remote_llm_broker::{Broker, BrokerSettings, Providers};
use remote_llm_gateway::transfer::{Transfer, TransferSettings};
use remote_llm_gateway::{Cluster, Objects, Parts, Workspaces};
use remote_llm_objects::Bucket;
use remote_llm_protocol::Failure;
use remote_llm_sandbox::{Launcher, SandboxSettings};
use remote_llm_store::{NodeStatus, ProviderStatus, ProxyUrl, Store};
use remote_llm_web::site::Site;

use crate::settings::Settings;
use crate::variables;

pub fn providers(settings: &Settings) -> Result<(AgentsConfig, Providers), Failure> {
    let mut config = AgentsConfig::load(settings.agents_config.as_deref())?;
    config.echo_only = settings.echo_only;
    let providers = Providers::from_variables(&variables::get, config.providers.clone())?;
    Ok((config, providers))
}

pub fn sandbox_settings(settings: &Settings, providers: &Providers) -> SandboxSettings {
    let mut sandbox = settings.sandbox.clone();
    sandbox.hidden.extend(providers.key_files());
    sandbox
}

pub fn objects(bucket: Bucket, config: &AgentsConfig, launcher: &Launcher) -> Objects {
    Objects { bucket, agent_state: config.state_paths().into(), sandbox_user: launcher.owner() }
}

/// It settles the calls that `node` left in flight.
pub async fn broker(
    settings: &Settings,
    store: &Store,
    providers: Providers,
    node: &str,
    registry: &Registry,
) -> Result<Broker, Failure> {
    let (outbound_proxy, node) = (settings.outbound_proxy.clone(), node.to_owned());
    let outbound_dns = settings.outbound_dns.clone();
    let settings = BrokerSettings { providers, outbound_proxy, outbound_dns, node };
    Broker::new(store.clone(), settings, registry).await
}

pub async fn gateway(
    settings: &Settings,
    store: &Store,
    node_url: Option<String>,
    registry: &Registry,
) -> Result<Parts, Failure> {
    let workspaces = Workspaces::open(&settings.workspaces).await?;
    let (config, providers) = providers(settings)?;
    // Only a gateway takes the cgroup. `doctor` may run beside it, in the same container.
    let (cgroup_delegated, sandbox) =
        (settings.cgroup_delegated, sandbox_settings(settings, &providers));
    let launcher = Launcher::new(SandboxSettings { cgroup_delegated, ..sandbox })?;
    let names: Vec<String> = providers.names().into_iter().map(Into::into).collect();
    let broker = broker(settings, store, providers, workspaces.node(), registry).await?;
    let proxy = settings.outbound_proxy.as_deref().map(str::parse::<ProxyUrl>).transpose()?;
    let describe = |name: String| ProviderStatus { problem: broker.problem(&name), name };
    let status = NodeStatus {
        node: workspaces.node().to_owned(),
        providers: names.into_iter().map(describe).collect(),
        outbound_proxy: proxy.map(|proxy| proxy.to_string()),
        ..NodeStatus::default()
    };
    if status.providers.iter().all(|provider| provider.problem.is_some()) {
        let hint = "set OPENAI_API_KEY, ANTHROPIC_API_KEY or XAI_API_KEY";
        tracing::warn!(hint, "no provider has a key, so no model can be called");
    }
    let objects = settings.object_store.clone().map(|bucket| objects(bucket, &config, &launcher));
    let agents = Agents::new(config, &variables::get, broker.clone(), launcher.clone())?;
    let transfer = TransferSettings {
        caps: settings.caps,
        content_bytes: settings.content_bytes,
        history_bytes: settings.history_bytes,
        user_disk_bytes: settings.limits.user_disk_bytes,
        owner: launcher.owner(),
    };
    let transfer = Transfer::new(transfer, launcher.clone(), registry);
    let (store, limits) = (store.clone(), settings.limits);
    let cluster =
        node_url.map(|url| Cluster::new(url, settings.sandbox.memory_reserve)).transpose()?;
    let site = Site::new(settings.public_url.as_deref(), settings.tls.is_some());
    Ok(Parts {
        workspaces,
        store,
        broker,
        launcher,
        agents,
        transfer,
        limits,
        cluster,
        objects,
        status,
        site,
    })
}
