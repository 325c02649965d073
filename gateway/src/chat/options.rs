//! A chat's settings as ACP shows them. Model, mode and effort are ours and mean the same for every
//! agent; an agent's other options pass through.

use remote_llm_agents::choices;
use remote_llm_protocol::extension::OpenChat;
use remote_llm_protocol::{Failure, Mode, Model};
use serde_json::{Value, json};

use super::ChatRecord;
use crate::models::ModelCatalog;

/// Leaves the effort to the agent.
const DEFAULT_EFFORT: &str = "default";

/// What every model with an effort takes. Any other level is one model's own.
const COMMON_EFFORTS: [&str; 3] = ["low", "medium", "high"];

impl ChatRecord {
    pub fn modes(&self) -> Value {
        let describe =
            |mode: Mode| json!({"id": mode, "name": mode, "description": mode.description()});
        json!({"currentModeId": self.mode, "availableModes": Mode::ALL.map(describe)})
    }

    pub fn options(&self, catalog: &ModelCatalog) -> Vec<Value> {
        let current = catalog.choose(self.model.as_ref());
        let mut models: Vec<_> = catalog
            .list()
            .into_iter()
            .filter(|it| it.problem.is_none())
            .map(|it| (it.model, it.title))
            .collect();
        let unlisted = current.clone().filter(|model| models.iter().all(|it| it.0 != *model));
        models.extend(unlisted.map(|model| (model.clone(), model.to_string())));
        let models = models.iter().map(|(model, title)| json!({"value": model, "name": title}));
        let modes = Mode::ALL
            .map(|mode| json!({"value": mode, "name": mode, "description": mode.description()}));

        let agent = self
            .agent
            .as_ref()
            .filter(|it| Some(it.name.as_str()) == current.as_ref().map(Model::agent));
        let agent_options = agent.map_or(&[][..], |agent| &agent.options);
        let effort = self.effort.as_deref().unwrap_or(DEFAULT_EFFORT);
        let mut efforts = values_in(agent_options, "thought_level");
        if efforts.is_empty() {
            efforts = COMMON_EFFORTS.map(str::to_owned).into();
        }
        for always in [effort, DEFAULT_EFFORT] {
            if !efforts.iter().any(|effort| effort == always) {
                efforts.insert(0, always.to_owned());
            }
        }
        let efforts = efforts.iter().map(|effort| json!({"value": effort, "name": effort}));

        let current = current.map(String::from).unwrap_or_default();
        let mut options = vec![
            select("model", "Model", "model", &current, models.collect()),
            select("mode", "Mode", "mode", self.mode.as_str(), modes.into()),
            select("effort", "Effort", "thought_level", effort, efforts.collect()),
        ];
        for option in agent_options.iter().filter(|option| passes_through(option)) {
            let mut option = option.clone();
            let chosen = agent.zip(option["id"].as_str()).and_then(|(it, id)| it.choices.get(id));
            if let Some(chosen) = chosen {
                option["currentValue"] = chosen.clone();
            }
            options.push(option);
        }
        options
    }

    pub fn set_option(
        &mut self,
        catalog: &ModelCatalog,
        id: &str,
        value: &Value,
    ) -> Result<(), Failure> {
        let text = value.as_str().unwrap_or_default();
        match id {
            "mode" => self.mode = text.parse()?,
            "effort" => self.set_effort(text)?,
            "model" => {
                let model = text.parse()?;
                catalog.check(&model)?;
                self.set_model(catalog, model);
            }
            _ => {
                let takes = |option: &Value| {
                    let listed = choices(option).contains(&text);
                    option["id"] == id && passes_through(option) && (listed || value.is_boolean())
                };
                let agent = self.agent.as_mut().filter(|agent| agent.options.iter().any(takes));
                let unknown = || Failure::invalid("the chat has no such option with such a value");
                agent.ok_or_else(unknown)?.choices.insert(id.to_owned(), value.clone());
            }
        }
        Ok(())
    }

    pub fn take_wishes(
        &mut self,
        catalog: &ModelCatalog,
        wishes: &OpenChat,
    ) -> Result<(), Failure> {
        // A pin may have come after the chat's model was chosen. Then it applies without a word.
        if let Some(model) = wishes.model.as_ref().filter(|it| self.model.as_ref() != Some(it)) {
            match catalog.check(model) {
                Ok(()) => self.set_model(catalog, model.clone()),
                Err(_) if wishes.only_if_lost => {}
                Err(refusal) => return Err(refusal),
            }
        }
        self.mode = wishes.mode.unwrap_or(self.mode);
        wishes.effort.as_ref().map_or(Ok(()), |effort| self.set_effort(effort))
    }

    fn set_model(&mut self, catalog: &ModelCatalog, model: Model) {
        if self.model.take().or_else(|| catalog.choose(None)).as_ref() != Some(&model) {
            self.effort.take_if(|effort| !COMMON_EFFORTS.contains(&effort.as_str()));
        }
        self.model = Some(model);
    }

    pub fn set_effort(&mut self, effort: &str) -> Result<(), Failure> {
        if !(1..=16).contains(&effort.len()) || !effort.bytes().all(|it| it.is_ascii_alphabetic()) {
            return Err(Failure::invalid("an effort is one word, such as low, medium or high"));
        }
        self.effort = Some(effort.to_ascii_lowercase()).filter(|effort| effort != DEFAULT_EFFORT);
        Ok(())
    }
}

/// The values of the option in `category`.
pub fn values_in(options: &[Value], category: &str) -> Vec<String> {
    let option = options.iter().find(|option| option["category"] == category);
    option.into_iter().flat_map(choices).map(str::to_owned).collect()
}

fn passes_through(option: &Value) -> bool {
    let among = |field: &str, ours: [&str; 3]| ours.iter().any(|name| option[field] == *name);
    option["id"].is_string()
        && !among("id", ["model", "mode", "effort"])
        && !among("category", ["model", "mode", "thought_level"])
}

fn select(id: &str, name: &str, category: &str, current: &str, options: Vec<Value>) -> Value {
    json!({
        "id": id, "name": name, "category": category,
        "type": "select", "currentValue": current, "options": options,
    })
}
