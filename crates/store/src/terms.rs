//! What holds for a user, once their groups have had their say.

use std::sync::Arc;

use remote_llm_protocol::{Failure, Model};

use crate::prices::Spelling;
use crate::{Allowance, Group, Store, User, UserId};

#[derive(Clone, Debug)]
pub struct Terms {
    pub user: User,
    /// In the order of their names.
    pub groups: Vec<Arc<Group>>,
    /// The user's own, with the groups' defaults where that says nothing.
    pub allowance: Allowance,
    pub models: AllowedModels,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum AllowedModels {
    #[default]
    Any,
    Pinned(Model),
    /// What the user's groups list, together. It is not empty.
    Listed(Vec<Model>),
}

impl Store {
    pub async fn terms(&self, id: &UserId) -> Result<Option<Arc<Terms>>, Failure> {
        self.terms_in(&*self.current_snapshot().await?, id).await
    }
}

impl Terms {
    pub fn new(user: User, all_groups: &[Arc<Group>]) -> Self {
        let groups = Vec::from_iter(all_groups.iter().filter(|group| group.has(&user)).cloned());
        let defaults = groups.iter().map(|group| &group.member_defaults);
        let allowance = defaults.fold(user.allowance.clone(), with_defaults);
        let listed = Vec::from_iter(groups.iter().flat_map(|group| group.models.clone()));
        let models = match allowance.pinned_model.clone() {
            Some(pin) => AllowedModels::Pinned(pin),
            None if listed.is_empty() => AllowedModels::Any,
            None => AllowedModels::Listed(listed),
        };
        Self { user, groups, allowance, models }
    }
}

impl AllowedModels {
    /// The pin or the list.
    pub fn named(&self) -> &[Model] {
        match self {
            Self::Any => &[],
            Self::Pinned(pin) => std::slice::from_ref(pin),
            Self::Listed(models) => models,
        }
    }

    /// An entry without an id leaves the choice among that agent's models.
    pub fn allows(&self, model: &Model) -> bool {
        let plain = |model: &Model| model.id().map(|id| Spelling::of(id).id.to_owned());
        let covers = |entry: &Model| {
            entry.agent() == model.agent() && (entry.id().is_none() || plain(entry) == plain(model))
        };
        *self == Self::Any || self.named().iter().any(covers)
    }

    /// The model itself if it is allowed, and otherwise the first of its agent's that is.
    pub fn closest_to<'a>(&'a self, model: &'a Model) -> Option<&'a Model> {
        let mut of_agent = self.named().iter().filter(|entry| entry.agent() == model.agent());
        Some(model).filter(|model| self.allows(model)).or_else(|| of_agent.next())
    }

    /// Whether some of this agent's models are forbidden.
    pub fn restricts(&self, agent: &str) -> bool {
        let is_whole_agent = |entry: &Model| entry.agent() == agent && entry.id().is_none();
        *self != Self::Any && !self.named().iter().any(is_whole_agent)
    }

    pub fn refusal(&self, model: &Model) -> Failure {
        let named = Vec::from_iter(self.named().iter().map(Model::to_string)).join(", ");
        match self {
            Self::Pinned(_) => {
                Failure::invalid(format!("you are pinned to {named}, so you cannot use {model}"))
                    .hint("leave the model out, or ask your admin to change the pin")
            }
            _ => Failure::invalid(format!("your groups do not allow {model}"))
                .hint(format!("they allow {named}")),
        }
    }
}

/// Limits and their period come as a whole, so that no limit gets a period that it was not meant for.
fn with_defaults(own: Allowance, defaults: &Allowance) -> Allowance {
    let limits = if own.is_limited() || !defaults.is_limited() { &own } else { defaults };
    Allowance {
        pinned_model: own.pinned_model.clone().or_else(|| defaults.pinned_model.clone()),
        session_cap: own.session_cap.or(defaults.session_cap),
        ..limits.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_allows_its_models_in_any_spelling_and_whole_agents() {
        let model = |text: &str| text.parse::<Model>().unwrap();
        let listed = AllowedModels::Listed(["claude/claude-haiku-4-5", "gpt"].map(model).into());
        for (asked, closest) in [
            ("gpt/gpt-5.5", Some("gpt/gpt-5.5")),
            ("claude/claude-haiku-4-5-20251001", Some("claude/claude-haiku-4-5-20251001")),
            ("claude/claude-opus-5-5", Some("claude/claude-haiku-4-5")),
            ("claude", Some("claude/claude-haiku-4-5")),
            ("codex/gpt-5.5", None),
        ] {
            assert_eq!(listed.closest_to(&model(asked)).cloned(), closest.map(model), "{asked}");
        }
        assert_eq!(["claude", "gpt"].map(|agent| listed.restricts(agent)), [true, false]);
    }
}
