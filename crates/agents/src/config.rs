use std::collections::BTreeMap;
use std::path::Path;

use remote_llm_broker::ProviderSpec;
use remote_llm_protocol::Failure;
use serde::Deserialize;

use crate::profile::Profile;

const BUILT_IN: &str = include_str!("../profiles/built-in.toml");
const VERSION: u32 = 1;

/// The built-in profiles, and what the file named by `AGENTS_CONFIG` adds to them.
#[derive(Clone, Debug)]
pub struct AgentsConfig {
    pub providers: Vec<ProviderSpec>,
    /// Every prompt goes to `echo`, whichever model it names.
    pub echo_only: bool,
    pub(crate) profiles: Vec<Profile>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default, rename = "version")]
    _version: u32,
    #[serde(default)]
    providers: BTreeMap<String, ProviderSpec>,
    #[serde(default)]
    agents: BTreeMap<String, toml::Table>,
}

impl AgentsConfig {
    pub fn load(path: Option<&Path>) -> Result<Self, Failure> {
        let Some(path) = path else { return Self::parse("") };
        let text =
            std::fs::read_to_string(path).map_err(|error| Failure::invalid(error.to_string()));
        text.and_then(|text| Self::parse(&text)).map_err(|failure| {
            Failure::invalid(format!("cannot use AGENTS_CONFIG {}: {failure}", path.display()))
                .hint("it is a TOML file in UTF-8, as docs/agents.md describes")
        })
    }

    /// The paths in a session's HOME where the agents keep their chats.
    pub fn state_paths(&self) -> Vec<String> {
        self.profiles.iter().flat_map(Profile::state).collect()
    }

    pub(crate) fn parse(text: &str) -> Result<Self, Failure> {
        let (built_in, added) = (read(BUILT_IN)?, read(text)?);
        let mut tables: Vec<_> = built_in.agents.into_iter().collect();
        for (name, table) in added.agents {
            let name = name.to_lowercase();
            match tables.iter_mut().find(|(known, _)| *known == name) {
                Some((_, known)) => crate::profile::merge(known, table),
                None => tables.push((name, table)),
            }
        }
        let profiles = tables.into_iter().map(|(name, table)| {
            Profile::new(&name, table)
                .map_err(|failure| Failure::invalid(format!("in [agents.{name}]: {failure}")))
        });
        let providers =
            added.providers.into_iter().map(|(name, spec)| ProviderSpec { name, ..spec });
        let profiles = profiles.collect::<Result<_, _>>()?;
        Ok(Self { providers: providers.collect(), echo_only: false, profiles })
    }
}

fn read(text: &str) -> Result<File, Failure> {
    #[derive(Deserialize)]
    struct Versioned {
        version: Option<u32>,
    }
    // The error's own text quotes the line, which may hold a key.
    let invalid = |error: toml::de::Error| {
        let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start)];
        let line = memchr::memchr_iter(b'\n', before).count() + 1;
        Failure::invalid(format!("line {line}: {}", error.message()))
    };
    let Versioned { version } = toml::from_str(text).map_err(invalid)?;
    if let Some(newer) = version.filter(|version| *version > VERSION) {
        return Err(Failure::invalid(format!(
            "it has version {newer}, and this server reads version {VERSION}"
        )));
    }
    toml::from_str(text).map_err(invalid)
}

#[cfg(test)]
mod tests {
    use remote_llm_protocol::Mode;

    use super::*;

    #[test]
    fn added_profiles_follow_the_built_in_ones() {
        let config = AgentsConfig::parse(include_str!("../profiles/examples.toml")).unwrap();
        let names: Vec<_> = config.profiles.iter().map(|profile| &profile.name).collect();
        assert_eq!(names, ["claude", "codex", "grok", "gemini", "opencode"]);
    }

    #[test]
    fn a_table_with_a_built_in_name_changes_only_what_it_gives() {
        let text = "\u{feff}[agents.Claude]\r\nmodels = ['ours']\r\nvariables.A = 'b'\r\n";
        let claude = &AgentsConfig::parse(text).unwrap().profiles[0];
        assert_eq!(claude.about.models, ["ours"]);
        let variables = &claude.setup(Mode::Ask, Default::default(), None).variables;
        assert_eq!((&*variables["A"], &*variables["ANTHROPIC_API_KEY"]), ("b", "${key}"));
    }

    #[test]
    fn install_hints_name_the_versions_that_the_tests_run() {
        let tested = [
            include_str!("../../../deploy/install-agents"),
            include_str!("../../../scripts/install-agents"),
        ];
        let tested = tested.concat();
        let config = AgentsConfig::parse(include_str!("../profiles/examples.toml")).unwrap();
        for hint in config.profiles.iter().map(|profile| profile.about.install.as_ref().unwrap()) {
            let package = hint.rsplit(' ').next().unwrap();
            assert!(tested.split_whitespace().any(|word| word == package), "{hint}");
        }
    }

    #[test]
    fn a_fault_has_its_lines_number_and_not_its_text() {
        for line in ["api_key = 'hunter2'", "api_key = hunter2", "base_url = 'http://a:hunter2@b"] {
            let message =
                AgentsConfig::parse(&format!("[providers.a]\n{line}")).unwrap_err().message;
            assert!(message.starts_with("line 2: ") && !message.contains("hunter2"), "{message}");
        }
    }

    #[test]
    fn a_fault_is_named() {
        for (text, words) in [
            ("version = 2\nnew = 1", "version 2"),
            ("[agent.a]", "unknown field `agent`"),
            ("[agents.a]", "in [agents.a]: missing field `command`"),
            ("[agents.a]\ncommand = 'a'\nargs = []", "unknown field `args`"),
            ("[agents.gpt]\ncommand = 'a'", "built into the server"),
            ("[agents.'a/b']\ncommand = 'a'", "letters, digits"),
            ("[agents.a]\ncommand = 'a'\nmodels = ['a b']", "not a valid model"),
            ("[agents.a]\ncommand = 'a'\nmodes.plot = {}", "not a valid mode"),
            ("[agents.a]\ncommand = 'a'\nwhen.aws = {}", "when.aws is not known"),
            ("[agents.a]\ncommand = 'a'\nwhen.pinned.arguments = 1", "expected a sequence"),
            ("[agents.a]\ncommand = 'a'\nmodes.ask.command = 'b'", "unknown field `command`"),
            ("[agents.a]\ncommand = 'a'\narguments = ['${modle}']", "${modle} is not known"),
            ("[agents.a]\ncommand = 'a'\narguments = ['${key}']", "needs a `provider`"),
            ("[agents.a]\ncommand = 'a'\narguments = ['${model}']", "needs `models`"),
            ("[agents.a]\ncommand = 'a'\nwebsocket = '/ws'", "${port}"),
            ("[agents.a]\ncommand = 'a'\nfiles.'../a' = ''", "below HOME"),
            ("[agents.a]\ncommand = 'a'\nstate = ['/etc']", "below HOME"),
        ] {
            let message = AgentsConfig::parse(text).unwrap_err().message;
            assert!(message.contains(words), "{text}: {message}");
        }
    }
}
