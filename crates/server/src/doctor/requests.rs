//! Runs the live checks that the admin asks of this gateway. The admin may be another process, so
//! the request and the findings pass through the store.

use std::time::Duration;

use remote_llm_agents::Agents;
use remote_llm_protocol::Failure;
use remote_llm_sandbox::Launcher;
use remote_llm_store::{CheckStatus, LiveCheck, LiveCheckState, Store};

use super::live::LiveDoctor;
use super::report::Report;
use crate::settings::Settings;

const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// What a live check uses of a gateway.
pub struct CheckedGateway {
    pub node: String,
    pub store: Store,
    pub agents: Agents,
    pub launcher: Launcher,
}

/// Never returns.
pub async fn answer_requests(settings: &Settings, gateway: &CheckedGateway) {
    loop {
        // The gateway's upkeep tells the log of a store that is away.
        if let Err(failure) = answer_request(settings, gateway).await {
            tracing::debug!(%failure, "cannot look for a request for a live check");
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

async fn answer_request(settings: &Settings, gateway: &CheckedGateway) -> Result<(), Failure> {
    let store = &gateway.store;
    let Some(check) = store.live_check(&gateway.node).await? else { return Ok(()) };
    let mut report = Report { checks: check.checks.clone() };
    let publish = async |state, report: &Report| {
        let checks = report.checks.clone();
        store.put_live_check(&LiveCheck { state, checks, ..check.clone() }).await
    };
    match check.state {
        LiveCheckState::Done => return Ok(()),
        // It was cut short. To run it again unasked would spend tokens twice.
        LiveCheckState::Running => {
            let cut = Failure::other("the check was interrupted").hint("run it again");
            report.add("live", CheckStatus::Fault, cut);
        }
        LiveCheckState::Requested => {
            publish(LiveCheckState::Running, &report).await?;
            let live = LiveDoctor {
                settings,
                store,
                agents: &gateway.agents,
                launcher: &gateway.launcher,
            };
            // The last write has all the findings, so one of these may fail.
            let progress = async |report: &Report| {
                publish(LiveCheckState::Running, report).await.ok();
            };
            live.run(&mut report, progress).await;
        }
    }
    publish(LiveCheckState::Done, &report).await
}
