//! Runs one small real turn through each ready agent.
//!
//! The turns have a store, a broker and sandboxes of their own, so they leave nothing in a server's
//! data. That store gets the admin's settings, which decide how a call leaves and what it may hold.

use std::path::Path;

use prometheus::Registry;
use remote_llm_agents::{AgentInfo, Agents, Launch};
use remote_llm_broker::{Broker, TurnAccess};
use remote_llm_protocol::{Failure, Mode, Model, SessionId};
use remote_llm_sandbox::{Launcher, Layout};
use remote_llm_store::{
    Allowance, CheckStatus, NetworkPolicy, NewUser, Store, StoreLocation, UserId,
};

use super::report::Report;
use super::{context, findings, turn};
use crate::parts;
use crate::settings::Settings;

/// For each agent. It stops one that has lost its way, and is far above what the task takes.
const TOKEN_LIMIT: u64 = 200_000;

pub struct LiveDoctor<'a> {
    pub settings: &'a Settings,
    /// The server's own, which is only read.
    pub store: &'a Store,
    pub agents: &'a Agents,
    pub launcher: &'a Launcher,
}

impl LiveDoctor<'_> {
    /// Calls `progress` after each agent.
    pub async fn run(&self, report: &mut Report, progress: impl AsyncFn(&Report)) {
        let mut ready = self.agents.list();
        ready.retain(|agent| agent.problem.is_none() && agent.provider.is_some());
        if ready.is_empty() {
            let none = Failure::other("no agent that calls a model is ready");
            report.add("live", CheckStatus::Fault, none.hint("give the server a provider's key"));
        }
        for agent in ready {
            let name = format!("live {}", agent.name);
            let tried = self.try_agent(&name, &agent, report).await;
            report.require(&name, "see what `remote-llm-server doctor` finds", tried);
            progress(report).await;
        }
    }

    async fn try_agent(
        &self,
        name: &str,
        agent: &AgentInfo,
        report: &mut Report,
    ) -> Result<(), Failure> {
        let scratch = super::scratch_directory()?;
        let (broker, user) = self.broker(scratch.path()).await?;
        let (project, home) = (scratch.path().join("project"), scratch.path().join("home"));
        let layout = Layout {
            project,
            home,
            history: None,
            memory: None,
            read_only: false,
            mounts: self.agents.mounts(),
        };
        let sandbox = self.launcher.start(layout.clone()).await?;
        let gate = broker.open_gate(user, "doctor".parse::<SessionId>()?);
        let serving = gate.serve_in(&sandbox).await?;
        let model: Model = agent.name.parse()?;
        let launch = Launch {
            sandbox: sandbox.clone(),
            broker_address: serving.address(),
            variables: gate.proxy_variables(serving.address()),
            gate,
            layout,
            state_directory: scratch.path().to_owned(),
            unattended: true,
            mode: Mode::Auto,
            model: model.clone(),
            effort: None,
            policy: broker.policy(&Default::default(), &model).await?,
            instructions: String::new(),
            local: None,
            personal: Default::default(),
        };
        let provider = agent.provider.clone();
        let access = TurnAccess { model: Some(model), provider, ..TurnAccess::default() };

        let turn = turn::run(self.agents, &launch, access.clone()).await;
        let works = turn.result.is_ok();
        findings::describe(name, agent, turn, report);
        if works && agent.name == "gpt" {
            context::examine(&launch, access, report).await;
        }
        sandbox.stop().await;
        Ok(())
    }

    async fn broker(&self, scratch: &Path) -> Result<(Broker, UserId), Failure> {
        let store = Store::open(&StoreLocation::File(scratch.join("store.db"))).await?;
        let real = self.store.settings().await?;
        let copy = |settings: &mut remote_llm_store::Settings| {
            settings.clone_from(&real);
            settings.account_limit = None;
            settings.network_policy = NetworkPolicy::Off;
            settings.allowed_hosts.clear();
        };
        store.change_settings(copy).await?;
        let allowance = Some(Allowance { token_limit: Some(TOKEN_LIMIT), ..Allowance::default() });
        let (user, _) = store.create_user(NewUser { name: "doctor".into(), allowance }).await?;
        let (_, providers) = parts::providers(self.settings)?;
        let broker =
            parts::broker(self.settings, &store, providers, "doctor", &Registry::new()).await?;
        Ok((broker, user.id))
    }
}
