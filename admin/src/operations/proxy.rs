use remote_llm_protocol::Failure;
use remote_llm_store::{AuditKind, ProxyUrl, Settings};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Admin;

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Proxy {
    /// An http, https, socks5 or socks5h URL, or `null` for the server's `OUTBOUND_PROXY`. Answers
    /// have `***` for the password, and sending that answer back keeps the password.
    #[serde(deserialize_with = "Option::deserialize")]
    #[schema(max_length = 2048, required)]
    pub url: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct ProxyTest {
    pub passed: bool,
    pub detail: String,
}

impl Admin {
    pub async fn proxy(&self) -> Result<Proxy, Failure> {
        Ok(Proxy { url: self.store.settings().await?.proxy.as_ref().map(ProxyUrl::to_string) })
    }

    pub async fn set_proxy(&self, typed: Proxy, base: Option<&Settings>) -> Result<Proxy, Failure> {
        let proxy = self.resolve(typed).await?;
        self.save_settings(base, |settings| settings.proxy.clone_from(&proxy)).await?;
        self.proxy().await
    }

    /// Tries the typed proxy without saving it. A proxy that does not work is a result, not an error.
    pub async fn test_proxy(&self, typed: Proxy) -> Result<ProxyTest, Failure> {
        let proxy = self.resolve(typed).await?;
        let proxy = proxy.ok_or_else(|| Failure::invalid("give the URL of the proxy to test"))?;
        let target = &self.settings.probe_url;
        let result = remote_llm_broker::test_proxy(&proxy, target).await;
        self.log(AuditKind::TestProxy, &proxy, if result.is_ok() { "passed" } else { "failed" })
            .await;
        let host = target.host_str().unwrap_or_default();
        Ok(ProxyTest {
            passed: result.is_ok(),
            detail: result.map_or_else(
                |failure| failure.message,
                |time| format!("{host} answered through {proxy} in {} ms", time.as_millis()),
            ),
        })
    }

    /// The stored password is used only for the address that it was entered for.
    async fn resolve(&self, typed: Proxy) -> Result<Option<ProxyUrl>, Failure> {
        let typed = typed.url.as_deref().unwrap_or_default().trim();
        let stored = self.store.settings().await?.proxy.clone();
        if typed.is_empty() {
            Ok(None)
        } else if stored.as_ref().is_some_and(|stored| stored.to_string() == typed) {
            Ok(stored)
        } else if typed.contains(":***@") || typed.contains("/***@") {
            Err(Failure::invalid("the proxy has changed, so its password must be typed again"))
        } else {
            typed.parse().map(Some)
        }
    }
}
