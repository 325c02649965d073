//! How to start an agent that is a program of its own. `docs/agents.md` describes the form.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use regex::{Captures, Regex};
use remote_llm_broker::{Cloud, Policy};
use remote_llm_protocol::{Failure, Mode, Model};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use toml::Table;

use crate::dialect::Dialect;
use crate::json_strings::replace_strings;

/// Names in capitals are left alone, since they are a shell's.
static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{([a-z_]+)\}").expect("the pattern is valid"));
const PLACEHOLDERS: [&str; 9] = [
    "base_url",
    "home",
    "instructions",
    "key",
    "model",
    "port",
    "project",
    "quoted_instructions",
    "secret",
];

#[derive(Clone, Debug)]
pub struct Profile {
    pub name: String,
    pub about: ProfileFields,
    /// The paths in HOME that it writes in any mode and under any condition.
    pub home_paths: BTreeSet<String>,
}

/// What is the same in every mode.
#[derive(Clone, Debug, Deserialize)]
pub struct ProfileFields {
    pub command: String,
    pub title: Option<String>,
    pub install: Option<String>,
    pub provider: Option<String>,
    /// The first is the default.
    #[serde(default)]
    pub models: Vec<String>,
    /// The path at which the agent serves ACP. Without it, ACP is on standard input and output.
    pub websocket: Option<String>,
    #[serde(default)]
    pub mounts: Vec<PathBuf>,
    /// Where in a home directory the agent keeps a personal sign-in.
    pub sign_in: Option<PathBuf>,
    /// The files and folders in HOME where it keeps its chats. They go along when a session moves.
    pub state: Option<Vec<String>>,
    /// Whose extensions of ACP it speaks.
    pub dialect: Option<Dialect>,
    /// Overrides what the agent says of itself.
    pub takes_images: Option<bool>,
    #[serde(default)]
    modes: BTreeMap<String, Table>,
    /// By the names of [`conditions`].
    #[serde(default)]
    when: BTreeMap<String, Table>,
    #[serde(flatten)]
    setup: Table,
}

/// What a mode or a condition can change. Its values may hold placeholders.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Setup {
    pub arguments: Vec<String>,
    pub variables: BTreeMap<String, String>,
    pub files: BTreeMap<String, String>,
    pub links: BTreeMap<String, String>,
    /// The folder in HOME where the agent keeps its memory of the project.
    pub memory: Option<String>,
    /// The `clientCapabilities` that it is told, beside forms.
    pub capabilities: Map<String, Value>,
    /// The `_meta` of the request that opens a chat.
    pub meta: Map<String, Value>,
    /// ACP configuration options, set once the chat is open.
    pub options: BTreeMap<String, String>,
    /// Placeholders of the profile's own.
    values: BTreeMap<String, String>,
}

impl Profile {
    pub fn new(name: &str, table: Table) -> Result<Self, Failure> {
        if ["gpt", "echo"].contains(&name) {
            return Err(Failure::invalid("this name belongs to an agent built into the server"));
        }
        if !name.parse::<Model>().is_ok_and(|model| model.agent() == name) {
            return Err(Failure::invalid("an agent's name has only letters, digits, `_` and `-`"));
        }
        let about: ProfileFields = decode(table)?;
        for id in &about.models {
            format!("{name}/{id}").parse::<Model>()?;
        }
        about.modes.keys().try_for_each(|mode| mode.parse::<Mode>().map(drop))?;
        let everything = Policy { is_pinned: true, provider_tools: true };
        let known = Cloud::ALL.into_iter().flat_map(|cloud| conditions(everything, Some(cloud)));
        let known: BTreeSet<_> = known.collect();
        if let Some(unknown) = about.when.keys().find(|it| !known.contains(it.as_str())) {
            let known = Vec::from_iter(known).join(", ");
            return Err(Failure::invalid(format!(
                "when.{unknown} is not known; there are {known}"
            )));
        }
        let mut home_paths = BTreeSet::new();
        for mode in Mode::ALL {
            for condition in about.when.keys().map(|it| Some(it.as_str())).chain([None]) {
                let setup = decode::<Setup>(about.table(mode, condition))?.checked(&about)?;
                home_paths.extend(setup.files.into_keys().chain(setup.links.into_keys()));
            }
        }
        Ok(Self { name: name.to_owned(), about, home_paths })
    }

    /// The paths in HOME that hold its chats.
    pub fn state(&self) -> Vec<String> {
        let usual = |place| format!("{place}{}", self.name);
        let usual = || [".", ".local/share/", ".local/state/"].map(usual).into();
        let plain = |path: &String| PathBuf::from_iter(Path::new(path).components());
        let paths: Vec<_> = self.about.state.clone().unwrap_or_else(usual);
        paths.iter().map(|path| plain(path).to_string_lossy().into_owned()).collect()
    }

    pub fn setup(&self, mode: Mode, policy: Policy, cloud: Option<Cloud>) -> Setup {
        let table = self.about.table(mode, conditions(policy, cloud));
        decode(table).expect("each layer was checked, and layers merge key by key")
    }
}

impl ProfileFields {
    fn table<'a>(&self, mode: Mode, conditions: impl IntoIterator<Item = &'a str>) -> Table {
        // A plan is made in a project that is read-only.
        let modes = (mode == Mode::Plan).then_some(Mode::ReadOnly).into_iter().chain([mode]);
        let of_mode = modes.flat_map(|mode| {
            self.modes.iter().filter(move |(name, _)| name.parse().ok() == Some(mode))
        });
        let holding = conditions.into_iter().filter_map(|name| self.when.get(name));
        let mut table = self.setup.clone();
        for layer in of_mode.map(|(_, layer)| layer).chain(holding) {
            merge(&mut table, layer.clone());
        }
        table
    }
}

/// The names of the `when` tables that hold, in the order in which they are laid over the rest.
fn conditions(policy: Policy, cloud: Option<Cloud>) -> impl Iterator<Item = &'static str> {
    let tools = policy.provider_tools.then_some("provider-tools");
    tools.into_iter().chain(cloud.map(Cloud::name)).chain(policy.is_pinned.then_some("pinned"))
}

impl Setup {
    /// Replaces placeholders, once: what a value brings in is not looked at again.
    pub fn fill(&self, given: &BTreeMap<&str, String>) -> Self {
        self.map_text(&mut |text| {
            let value = |found: &Captures| {
                given.get(&found[1]).or(self.values.get(&found[1])).cloned().unwrap_or_default()
            };
            PLACEHOLDER.replace_all(text, value).into_owned()
        })
    }

    pub fn placeholders(&self) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        self.map_text(&mut |text| {
            names.extend(PLACEHOLDER.captures_iter(text).map(|found| found[1].to_owned()));
            String::new()
        });
        names
    }

    fn checked(self, about: &ProfileFields) -> Result<Self, Failure> {
        let used = self.placeholders();
        for name in &used {
            let fault = match name.as_str() {
                "key" | "base_url" if about.provider.is_none() => "needs a `provider`".to_owned(),
                "model" if about.models.is_empty() => "needs `models`".to_owned(),
                name if PLACEHOLDERS.contains(&name) || self.values.contains_key(name) => continue,
                _ => format!("is not known; there are {}", PLACEHOLDERS.join(", ")),
            };
            return Err(Failure::invalid(format!("${{{name}}} {fault}")));
        }
        if about.websocket.is_some() && !used.contains("port") {
            return Err(Failure::invalid("an agent with `websocket` must be given ${port}"));
        }
        let own = self.files.keys().chain(self.links.keys()).chain(&self.memory);
        for path in own.chain(about.state.iter().flatten()) {
            let plain = |part| matches!(part, Component::Normal(_));
            if path.is_empty() || !Path::new(path).components().all(plain) {
                return Err(Failure::invalid(format!(
                    "{path:?} is not a relative path below HOME"
                )));
            }
        }
        Ok(self)
    }

    fn map_text(&self, change: &mut dyn FnMut(&str) -> String) -> Self {
        let mut value = serde_json::to_value(self).expect("a setup has string keys");
        replace_strings(&mut value, change);
        serde_json::from_value(value).expect("only strings were changed")
    }
}

/// Tables are merged key by key. Any other value is replaced.
pub fn merge(base: &mut Table, changes: Table) {
    for (key, change) in changes {
        match (base.get_mut(&key), change) {
            (Some(toml::Value::Table(inner)), toml::Value::Table(change)) => merge(inner, change),
            (_, change) => drop(base.insert(key, change)),
        }
    }
}

fn decode<T: DeserializeOwned>(table: Table) -> Result<T, Failure> {
    table.try_into().map_err(|error| Failure::invalid(error.to_string().trim().replace('\n', " ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mode_is_laid_over_the_rest_and_placeholders_are_filled_once() {
        let text = r#"
            command = "a"
            arguments = ["${level}", "${instructions}", "${HOME}"]
            values.level = "low"
            meta.a = { kept = 1, text = "${project}" }
            modes.auto = { values.level = "high", meta.a.added = true }
        "#;
        let profile = Profile::new("a", text.parse().unwrap()).unwrap();
        let given =
            [("instructions", "${project}".to_owned()), ("project", "/p".to_owned())].into();

        assert_eq!(
            profile.setup(Mode::Ask, Policy::default(), None).fill(&given).arguments,
            ["low", "${project}", "${HOME}"]
        );
        let auto = profile.setup(Mode::Auto, Policy::default(), None).fill(&given);
        assert_eq!(auto.arguments[0], "high");
        assert_eq!(auto.meta["a"], serde_json::json!({"kept": 1, "text": "/p", "added": true}));
    }

    #[test]
    fn the_conditions_that_hold_are_laid_over_the_mode() {
        let text = r#"
            command = "a"
            modes.ask.variables = { A = "ask", B = "ask" }
            when.vertex.variables = { A = "vertex", C = "vertex" }
            when.pinned = { variables.C = "pinned", files.pin = "" }
            when.provider-tools.variables.B = "tools"
        "#;
        let profile = Profile::new("a", text.parse().unwrap()).unwrap();
        let pinned = Policy { is_pinned: true, provider_tools: false };

        let setup = profile.setup(Mode::Ask, pinned, Some(Cloud::Vertex));

        assert_eq!(Vec::from_iter(setup.variables.values()), ["vertex", "ask", "pinned"]);
        assert!(profile.home_paths.contains("pin"));
    }
}
