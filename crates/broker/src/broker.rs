use std::sync::Arc;

use remote_llm_protocol::{Failure, Model};
use remote_llm_store::{AllowedModels, Store};
use tokio::sync::Notify;

use crate::metrics::Metrics;
use crate::outbound::{Outbound, test_proxy};
use crate::providers::Providers;
use crate::report::RemovalLog;

pub struct BrokerSettings {
    pub providers: Providers,
    /// Used while the admin has set none.
    pub outbound_proxy: Option<String>,
    /// How commands' hosts are looked up while there is a proxy.
    pub outbound_dns: Option<String>,
    /// Names this process in reservations. It must be the same after a restart.
    pub node: String,
}

/// What the broker enforces anyway. An agent that is told of it makes no calls that must fail.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Policy {
    /// A pin or a group's list forbids some of the agent's models.
    pub is_pinned: bool,
    pub provider_tools: bool,
}

/// The way out of one server process.
#[derive(Clone)]
pub struct Broker(pub(crate) Arc<BrokerState>);

pub(crate) struct BrokerState {
    pub store: Store,
    pub providers: Providers,
    pub outbound: Outbound,
    pub node: String,
    pub metrics: Metrics,
    pub removals: RemovalLog,
    /// Wakes the calls that wait for a reservation to end.
    pub settled: Notify,
}

impl Broker {
    /// Also charges an estimate for each call that this node had in flight when it last stopped.
    pub async fn new(
        store: Store,
        settings: BrokerSettings,
        registry: &prometheus::Registry,
    ) -> Result<Self, Failure> {
        let BrokerSettings { providers, outbound_proxy, outbound_dns, node } = settings;
        let outbound = Outbound::new(outbound_proxy.as_deref(), outbound_dns.as_deref())?;
        let metrics = Metrics::register(registry)
            .map_err(|error| Failure::because("cannot register the broker's metrics", &error))?;
        providers.names().into_iter().for_each(|provider| metrics.start_counting(provider));
        store.settle_abandoned(&node).await?;
        let (removals, settled) = (RemovalLog::default(), Notify::new());
        Ok(Self(Arc::new(BrokerState {
            store,
            providers,
            outbound,
            node,
            metrics,
            removals,
            settled,
        })))
    }

    /// Why no call to `provider` can work, with the fix.
    pub fn problem(&self, provider: &str) -> Option<Failure> {
        self.0.providers.get(provider).map_or_else(Some, |found| found.credential.problem())
    }

    /// Reads the provider's credential, without a call to it, and says where that comes from.
    pub async fn check_credential(&self, provider: &str) -> Result<String, Failure> {
        let credential = &self.0.providers.get(provider)?.credential;
        credential.current(&self.http_client().await?).await?;
        Ok(credential.origin.clone())
    }

    /// For a user who runs `model`.
    pub async fn policy(&self, allowed: &AllowedModels, model: &Model) -> Result<Policy, Failure> {
        let is_pinned = allowed.restricts(model.agent());
        Ok(Policy { is_pinned, provider_tools: self.0.store.settings().await?.provider_tools })
    }

    /// A client for addresses that the operator chose. It keeps the outbound proxy of this moment,
    /// so ask again for each request.
    pub async fn http_client(&self) -> Result<reqwest::Client, Failure> {
        self.0.outbound.client(&*self.0.store.settings().await?)
    }

    /// Whether commands can reach a name that the admin has not listed.
    pub async fn can_look_up(&self) -> Result<bool, Failure> {
        Ok(self.0.outbound.resolver(&*self.0.store.settings().await?).is_some())
    }

    /// Tests the outbound proxy in force, if there is one, and gives its URL without the password.
    pub async fn check_proxy(&self) -> Result<Option<String>, Failure> {
        let settings = self.0.store.settings().await?;
        let Some(proxy) = self.0.outbound.proxy(&settings) else {
            return Ok(None);
        };
        test_proxy(proxy, self.0.providers.probe_url()).await?;
        Ok(Some(proxy.to_string()))
    }
}
