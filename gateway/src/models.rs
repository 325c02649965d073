//! Which models a user can pick, and which one a turn gets.

use std::collections::HashMap;

use parking_lot::Mutex;
use remote_llm_agents::{AgentInfo, Agents};
use remote_llm_protocol::http::ModelInfo;
use remote_llm_protocol::{Failure, FailureKind, Model};
use remote_llm_store::{Store, User, UserId};

use crate::revocation::revoked;

const MAX_OFFERED: usize = 100;

pub struct Models {
    agents: Agents,
    store: Store,
    /// The model ids that each agent last offered to each user. An agent runs the user's commands,
    /// so what it says is never shown to anybody else.
    offered: Mutex<HashMap<(UserId, String), Vec<String>>>,
}

/// The models as one user sees them.
pub struct ModelCatalog {
    agents: Vec<AgentInfo>,
    pin: Option<Model>,
    last: Option<Model>,
}

impl Models {
    pub fn new(agents: Agents, store: Store) -> Self {
        Self { agents, store, offered: Mutex::default() }
    }

    pub fn note_offered(&self, user: &UserId, agent: &str, mut ids: Vec<String>) {
        ids.truncate(MAX_OFFERED);
        self.offered.lock().insert((user.clone(), agent.to_owned()), ids);
    }

    /// Every model of the server.
    pub fn whole_catalog(&self) -> ModelCatalog {
        ModelCatalog { agents: self.agents.list(), pin: None, last: None }
    }

    pub fn catalog_of(&self, user: &User) -> ModelCatalog {
        let mut agents = self.agents.list();
        let offered = self.offered.lock();
        for agent in &mut agents {
            for id in offered.get(&(user.id.clone(), agent.name.clone())).into_iter().flatten() {
                if !agent.models.contains(id) {
                    agent.models.push(id.clone());
                }
            }
        }
        let (pin, last) = (user.allowance.pinned_model.clone(), user.last_model.clone());
        ModelCatalog { agents, pin, last }
    }

    /// With the user's pin and last choice as the store has them now.
    pub async fn read_catalog(&self, user: &UserId) -> Result<ModelCatalog, Failure> {
        Ok(self.catalog_of(&self.store.user(user).await?.ok_or_else(revoked)?))
    }
}

impl ModelCatalog {
    pub fn list(&self) -> Vec<ModelInfo> {
        let default = self.choose(None);
        let mut models: Vec<Model> = Vec::new();
        for agent in &self.agents {
            let ids = agent.models.iter().map(|id| format!("{}/{id}", agent.name));
            models.extend([agent.name.clone()].into_iter().chain(ids).flat_map(|it| it.parse()));
        }
        models.retain(|model| self.allows(model));
        models.extend(default.clone().filter(|default| !models.contains(default)));
        let describe = |model: Model| {
            let agent = self.agent(&model);
            let name = agent.as_ref().map_or(model.agent(), |agent| &agent.title);
            ModelInfo {
                title: model.id().map_or_else(|| name.to_owned(), |id| format!("{name}: {id}")),
                default: Some(&model) == default.as_ref(),
                problem: agent.map_or_else(Some, |agent| agent.problem.clone()),
                model,
            }
        };
        models.into_iter().map(describe).collect()
    }

    /// What a chat that asks for `wanted` runs on.
    pub fn choose(&self, wanted: Option<&Model>) -> Option<Model> {
        let ready = |model: &Model| self.agent(model).is_ok_and(|agent| agent.problem.is_none());
        let wanted = wanted.filter(|model| self.allows(model));
        // Echo stands in while nothing else is ready, so it is nobody's lasting choice.
        let last = self.last.as_ref().filter(|model| ready(model) && model.agent() != "echo");
        wanted.or(self.pin.as_ref()).or(last).cloned().or_else(|| {
            self.agents.iter().flat_map(|agent| agent.name.parse()).find(|model| ready(model))
        })
    }

    pub fn choose_to_run(&self, wanted: Option<&Model>) -> Result<Model, Failure> {
        self.choose(wanted).ok_or_else(|| Failure::other("this server has no agent that is ready"))
    }

    /// Refuses a model that the user names and cannot have.
    pub fn check(&self, model: &Model) -> Result<(), Failure> {
        match &self.pin {
            Some(pin)
                if pin.agent() != model.agent()
                    || (model.id().is_some() && !self.allows(model)) =>
            {
                Err(Failure::invalid(format!("you are pinned to {pin}, so you cannot use {model}"))
                    .hint("leave the model out, or ask your admin to change the pin"))
            }
            _ => self.agent(model).map(drop),
        }
    }

    pub fn agent(&self, model: &Model) -> Result<&AgentInfo, Failure> {
        self.agents.iter().find(|agent| agent.name == model.agent()).ok_or_else(|| {
            let names: Vec<_> = self.agents.iter().map(|agent| agent.name.as_str()).collect();
            let message = format!("this server has no agent called {}", model.agent());
            Failure::new(FailureKind::NotFound, message).hint(format!(
                "it has {}; a model's id goes after its agent, as in gpt/gpt-5.5",
                names.join(", ")
            ))
        })
    }

    /// A pin without an id leaves the choice among that agent's models.
    fn allows(&self, model: &Model) -> bool {
        self.pin.as_ref().is_none_or(|pin| {
            pin.agent() == model.agent() && pin.id().is_none_or(|id| Some(id) == model.id())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn catalog(pin: &str, last: &str) -> ModelCatalog {
        let agent = |name: &str, ready: bool| AgentInfo {
            name: name.into(),
            title: name.into(),
            provider: None,
            default_model: None,
            models: vec!["small".into()],
            problem: (!ready).then(|| Failure::other("no key")),
        };
        let agents = vec![
            agent("grok", false),
            agent("gpt", true),
            agent("claude", true),
            agent("echo", true),
        ];
        ModelCatalog { agents, pin: pin.parse().ok(), last: last.parse().ok() }
    }

    #[test]
    fn the_pin_comes_first_then_the_wish_then_the_last_choice_then_the_first_ready_agent() {
        for (pin, last, wanted, expected) in [
            ("", "", "", "gpt"),
            ("", "claude/small", "", "claude/small"),
            ("", "grok", "", "gpt"),
            ("", "echo", "", "gpt"),
            ("", "claude", "grok", "grok"),
            ("gpt/big", "claude", "claude", "gpt/big"),
            ("gpt/big", "", "gpt/small", "gpt/big"),
            ("gpt", "", "gpt/small", "gpt/small"),
        ] {
            let chosen = catalog(pin, last).choose(wanted.parse().ok().as_ref()).unwrap();
            assert_eq!(
                chosen.to_string(),
                expected,
                "pin {pin:?}, last {last:?}, wanted {wanted:?}"
            );
        }
    }

    #[test]
    fn a_pinned_user_sees_and_may_name_only_the_pin() {
        let catalog = catalog("gpt/big", "");
        let listed: Vec<_> = catalog.list().iter().map(|it| it.model.to_string()).collect();
        assert_eq!(listed, ["gpt/big"]);
        let allowed = ["gpt", "gpt/big", "gpt/small", "claude"]
            .map(|it| catalog.check(&it.parse().unwrap()).is_ok());
        assert_eq!(allowed, [true, true, false, false]);
    }
}
