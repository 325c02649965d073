//! The server's own requests, to its identity provider and the admin's webhook.

use std::sync::Arc;
use std::time::Duration;

use remote_llm_protocol::Failure;
use remote_llm_store::Store;

use super::Outbound;

const WEBHOOK_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct OutboundClient {
    store: Store,
    outbound: Arc<Outbound>,
}

impl OutboundClient {
    /// `proxy` is used while the admin has set none.
    pub fn new(store: Store, proxy: Option<&str>) -> Result<Self, Failure> {
        Ok(Self { store, outbound: Arc::new(Outbound::new(proxy, None)?) })
    }

    /// It keeps the outbound proxy of this moment, so ask again for each request.
    pub async fn current(&self) -> Result<reqwest::Client, Failure> {
        self.outbound.client(&*self.store.settings().await?)
    }

    /// Sends the alerts that are due. One that the webhook does not take is sent again later.
    pub async fn deliver_alerts(&self) -> Result<(), Failure> {
        while let Some(alert) = self.store.next_alert().await? {
            if let Some(webhook) = &self.store.settings().await?.webhook {
                let request = self.current().await?.post(webhook.expose().clone()).json(&alert);
                let status = request
                    .timeout(WEBHOOK_TIMEOUT)
                    .send()
                    .await
                    .map_err(|error| {
                        Failure::because(
                            format_args!("cannot reach {webhook}"),
                            &error.without_url(),
                        )
                    })?
                    .status();
                if !status.is_success() {
                    return Err(Failure::other(format!("{webhook} answered {status}")));
                }
            }
            self.store.finish_alert(&alert).await?;
        }
        Ok(())
    }
}
