//! Which models a user can pick, and which one a turn gets.

use std::collections::HashMap;

use parking_lot::Mutex;
use remote_llm_agents::{AgentInfo, Agents};
use remote_llm_protocol::http::ModelInfo;
use remote_llm_protocol::{Failure, FailureKind, Model};
use remote_llm_store::{AllowedModels, Store, Terms, UserId};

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
    allowed: AllowedModels,
    last: Option<Model>,
    /// The admin's cheaper model, while the user is near a limit.
    cheaper: Option<Model>,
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
        ModelCatalog {
            agents: self.agents.list(),
            allowed: AllowedModels::Any,
            last: None,
            cheaper: None,
        }
    }

    pub async fn catalog_of(&self, terms: &Terms) -> Result<ModelCatalog, Failure> {
        let (user, settings) = (&terms.user, self.store.settings().await?);
        let mut cheaper = settings.cheaper_model.clone();
        if cheaper.is_some() && self.store.budgets(terms, &settings).await?.nearest().is_none() {
            cheaper = None;
        }
        let mut agents = self.agents.list();
        let offered = self.offered.lock();
        for agent in &mut agents {
            for id in offered.get(&(user.id.clone(), agent.name.clone())).into_iter().flatten() {
                if !agent.models.contains(id) {
                    agent.models.push(id.clone());
                }
            }
        }
        Ok(ModelCatalog {
            agents,
            allowed: terms.models.clone(),
            last: user.last_model.clone(),
            cheaper,
        })
    }

    /// With the user's pin and last choice as the store has them now.
    pub async fn read_catalog(&self, user: &UserId) -> Result<ModelCatalog, Failure> {
        self.catalog_of(&*self.store.terms(user).await?.ok_or_else(revoked)?).await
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
        models.retain(|model| self.allowed.allows(model));
        for named in self.allowed.named().iter().chain(&default) {
            models.extend(Some(named.clone()).filter(|named| !models.contains(named)));
        }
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
        let wanted = wanted.and_then(|model| self.allowed.closest_to(model));
        // Echo stands in while nothing else is ready, so it is nobody's lasting choice.
        let last = self.last.as_ref().filter(|it| self.can_run(it) && it.agent() != "echo");
        let named = self.allowed.named();
        let first_named = named.iter().find(|model| self.can_run(model)).or(named.first());
        wanted.or(self.cheaper()).or(last).or(first_named).cloned().or_else(|| {
            self.agents
                .iter()
                .flat_map(|agent| agent.name.parse())
                .find(|model| self.can_run(model))
        })
    }

    /// For a chat that has named no model, and has got `chosen`.
    pub fn notice_of_cheaper(&self, chosen: &Model) -> Option<String> {
        (self.cheaper() == Some(chosen)).then(|| {
            format!(
                "You are near a limit, so this chat starts on {chosen}. You can pick another model."
            )
        })
    }

    pub fn choose_to_run(&self, wanted: Option<&Model>) -> Result<Model, Failure> {
        self.choose(wanted).ok_or_else(|| Failure::other("this server has no agent that is ready"))
    }

    /// Refuses a model that the user names and cannot have.
    pub fn check(&self, model: &Model) -> Result<(), Failure> {
        match self.allowed.closest_to(model) {
            Some(closest) if closest == model || model.id().is_none() => {
                self.agent(model).map(drop)
            }
            _ => Err(self.allowed.refusal(model)),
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

    fn cheaper(&self) -> Option<&Model> {
        self.cheaper.as_ref().filter(|model| self.can_run(model))
    }

    fn can_run(&self, model: &Model) -> bool {
        self.allowed.allows(model) && self.agent(model).is_ok_and(|agent| agent.problem.is_none())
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
        ModelCatalog {
            agents,
            allowed: pin.parse().map(AllowedModels::Pinned).unwrap_or_default(),
            last: last.parse().ok(),
            cheaper: None,
        }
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
    fn near_a_limit_a_chat_that_names_no_model_gets_the_cheaper_one_if_it_is_allowed() {
        let near =
            |pin| ModelCatalog { cheaper: "gpt/small".parse().ok(), ..catalog(pin, "claude") };
        let chosen = [
            near("").choose(None),
            near("").choose("claude".parse().ok().as_ref()),
            near("claude").choose(None),
        ];
        assert_eq!(chosen.map(|it| it.unwrap().to_string()), ["gpt/small", "claude", "claude"]);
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
