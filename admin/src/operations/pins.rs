//! A pin to an agent that no gateway has would lock its user out.

use std::collections::BTreeSet;

use remote_llm_protocol::http::ModelInfo;
use remote_llm_protocol::{Failure, Model};

use crate::Admin;

impl Admin {
    /// What the gateways offer. While none is running, what they offered last.
    pub async fn offered_models(&self) -> Result<Vec<ModelInfo>, Failure> {
        let mut nodes = self.live_nodes().await?;
        if nodes.is_empty() {
            nodes = self.store.nodes().await?;
        }
        Ok(nodes.into_iter().flat_map(|node| node.agents).collect())
    }

    /// A pin that stays as it was is not checked, so that it holds up no other change.
    pub async fn check_new_pin(
        &self,
        old: Option<&Model>,
        new: Option<&Model>,
    ) -> Result<(), Failure> {
        match new.filter(|_| new != old) {
            Some(pin) => check_agent(&self.offered_models().await?, pin),
            None => Ok(()),
        }
    }
}

/// Any agent passes until a gateway has said which there are.
pub fn check_agent(offered: &[ModelInfo], pin: &Model) -> Result<(), Failure> {
    let agents: BTreeSet<_> = offered.iter().map(|info| info.model.agent()).collect();
    if agents.is_empty() || agents.contains(pin.agent()) {
        return Ok(());
    }
    Err(Failure::invalid(format!("no gateway has an agent called {}", pin.agent())).hint(format!(
        "name one of {}, alone or with a model's id, as in gpt/gpt-5.5",
        Vec::from_iter(agents).join(", ")
    )))
}
