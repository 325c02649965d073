//! What each gateway does for the whole installation. The store sees to it that none is done twice.

use std::time::Duration;

use remote_llm_broker::OutboundClient;
use remote_llm_protocol::Failure;
use remote_llm_sign_in::SignIn;
use remote_llm_store::Store;

use crate::settings::Settings;

const ALERT_INTERVAL: Duration = Duration::from_secs(1);
const INTERVAL: Duration = Duration::from_secs(60);

/// Never returns.
pub async fn run(settings: &Settings, store: &Store, sign_in: &SignIn, outbound: &OutboundClient) {
    let check_interval =
        settings.oidc.as_ref().map_or(INTERVAL, |it| INTERVAL.min(it.check_interval));
    tokio::join!(
        repeat("the webhook", ALERT_INTERVAL, || outbound.deliver_alerts()),
        repeat("the check of users", check_interval, || sign_in.check_users()),
        repeat("retention", INTERVAL, || store.remove_old_rows()),
        repeat("the removal of old codes", INTERVAL, || store.remove_expired_codes()),
    );
}

/// Logs the first of a run of failures.
async fn repeat<F>(name: &str, interval: Duration, work: impl Fn() -> F)
where
    F: Future<Output = Result<(), Failure>>,
{
    let mut was_failing = false;
    loop {
        let failure = work().await.err();
        if let Some(failure) = failure.as_ref().filter(|_| !was_failing) {
            tracing::warn!(%failure, "{name} is failing");
        }
        was_failing = failure.is_some();
        tokio::time::sleep(interval).await;
    }
}
