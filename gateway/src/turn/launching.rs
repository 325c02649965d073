//! What every agent and command in one sandbox is started with.

use std::net::SocketAddr;

use remote_llm_agents::Launch;
use remote_llm_broker::Gate;
use remote_llm_sandbox::{Layout, Sandbox};

use super::running_agent::AgentSettings;
use crate::chat::Chat;

pub struct Launching {
    pub sandbox: Sandbox,
    pub gate: Gate,
    pub broker_address: SocketAddr,
    pub layout: Layout,
}

impl Launching {
    pub fn launch(&self, chat: &Chat, settings: AgentSettings) -> Launch {
        let proxy = self.gate.proxy_variables(self.broker_address);
        Launch {
            sandbox: self.sandbox.clone(),
            gate: self.gate.clone(),
            broker_address: self.broker_address,
            layout: self.layout.clone(),
            state_directory: chat.agent_directory(),
            mode: settings.mode,
            unattended: settings.unattended,
            model: settings.model,
            effort: settings.effort,
            policy: settings.policy,
            variables: [settings.variables, proxy].concat(),
            instructions: settings.instructions,
            personal: Default::default(),
            local: settings.local,
        }
    }
}
