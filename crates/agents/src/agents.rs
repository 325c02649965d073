use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use remote_llm_broker::Broker;
use remote_llm_protocol::{Failure, FailureKind, Model};
use remote_llm_sandbox::Launcher;

use crate::builtin::{self, Builtin, GptSettings};
use crate::clip::clip;
use crate::dialect::Dialect;
use crate::locate::Program;
use crate::mcp::{McpServers, McpTools};
use crate::profile::{Profile, Setup};
use crate::{Agent, AgentsConfig, Launch, OwnChat, StartedAgent, home, outside};

/// The agents of this server. Their programs are looked for once, when it starts.
#[derive(Clone)]
pub struct Agents(Arc<Catalogue>);

#[derive(Clone, Debug, Default)]
pub struct AgentInfo {
    pub name: String,
    pub title: String,
    pub provider: Option<String>,
    pub default_model: Option<String>,
    /// The ids to offer. Any other that the provider knows works too.
    pub models: Vec<String>,
    /// Why it cannot run on this server.
    pub problem: Option<Failure>,
}

struct Catalogue {
    entries: Vec<Entry>,
    echo_only: bool,
    mcp: McpServers,
}

struct Entry {
    info: AgentInfo,
    kind: Kind,
}

enum Kind {
    Builtin(Builtin),
    Outside(Box<Profile>, Result<Program, Failure>),
}

impl Agents {
    /// `variable` gives a setting trimmed, and nothing for a blank one.
    pub fn new(
        config: AgentsConfig,
        variable: &dyn Fn(&str) -> Option<String>,
        broker: Broker,
        launcher: Launcher,
    ) -> Result<Self, Failure> {
        let echo_only = config.echo_only;
        let gpt = GptSettings::from_variables(variable)?;
        let info = AgentInfo {
            provider: Some("openai".into()),
            default_model: Some(gpt.default_model.clone()),
            models: gpt.models(),
            ..AgentInfo::named("gpt", "GPT")
        };
        let mut entries = vec![Entry { info, kind: Kind::Builtin(Builtin::Gpt(gpt)) }];
        for profile in config.profiles {
            let Profile { name, about, .. } = &profile;
            let info = AgentInfo {
                provider: about.provider.clone(),
                default_model: about.models.first().cloned(),
                models: about.models.clone(),
                ..AgentInfo::named(name, about.title.as_ref().unwrap_or(name))
            };
            let program = find(&profile, variable);
            entries.push(Entry { info, kind: Kind::Outside(Box::new(profile), program) });
        }
        let info = AgentInfo::named("echo", "Echo");
        entries.push(Entry { info, kind: Kind::Builtin(Builtin::Echo) });

        for Entry { info, kind } in entries.iter_mut().filter(|_| !echo_only) {
            info.problem = match kind {
                Kind::Outside(_, Err(missing)) => Some(missing.clone()),
                _ => info.provider.as_ref().and_then(|provider| broker.problem(provider)),
            };
        }
        let mcp = McpServers::load(variable, broker, launcher)?;
        Ok(Self(Arc::new(Catalogue { entries, echo_only, mcp })))
    }

    /// In order of preference, with `echo` last.
    pub fn list(&self) -> Vec<AgentInfo> {
        self.0.entries.iter().map(|entry| entry.info.clone()).collect()
    }

    /// What a session's sandbox must show for any of the agents to run in it.
    pub fn mounts(&self) -> Vec<PathBuf> {
        let mounts = self.0.entries.iter().flat_map(|entry| match &entry.kind {
            Kind::Outside(_, Ok(program)) => program.mounts.as_slice(),
            _ => &[],
        });
        mounts.cloned().collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// The program of an agent that is one.
    pub fn program(&self, name: &str) -> Option<Result<&Program, &Failure>> {
        match &self.entry(name).ok()?.kind {
            Kind::Outside(_, program) => Some(program.as_ref()),
            Kind::Builtin(_) => None,
        }
    }

    /// Where below a home directory the agent keeps a personal sign-in.
    pub fn sign_in(&self, name: &str) -> Option<&Path> {
        match &self.entry(name).ok()?.kind {
            Kind::Outside(profile, _) => profile.about.sign_in.as_deref(),
            Kind::Builtin(_) => None,
        }
    }

    /// Whether it is known when this model's agent reads what, so that it can be started early.
    pub fn can_wait(&self, model: &Model) -> bool {
        !self.0.echo_only && self.entry(model.agent()).is_ok_and(|it| it.dialect().is_some())
    }

    /// The copy need not be whole until the agent's chat is opened.
    pub async fn start(&self, mut launch: Launch) -> Result<StartedAgent, Failure> {
        let entry = self.entry(if self.0.echo_only { "echo" } else { launch.model.agent() })?;
        if let Some(problem) = &entry.info.problem {
            return Err(problem.clone());
        }
        launch.sandbox.room().await?;
        // It may be large, and an agent keeps its launch.
        let personal = std::mem::take(&mut launch.personal);
        let tools = match entry.kind {
            Kind::Builtin(Builtin::Echo) => McpTools::default(),
            _ => self.0.mcp.start(&launch).await,
        };
        launch.instructions += &tools.instructions;
        let dialect = entry.dialect();
        let (link, supervisor, setup, endpoint) = match &entry.kind {
            Kind::Builtin(builtin) => {
                if let Builtin::Gpt(settings) = builtin {
                    home::prepare(&launch, &personal, None).await?;
                    let rules = home::own_instructions(&personal, |_| true);
                    launch.instructions += &clip(&rules, settings.rules_budget());
                }
                let link = builtin::spawn(builtin.clone(), launch.clone(), tools.clone());
                (link, None, Setup::default(), None)
            }
            Kind::Outside(profile, program) => {
                let program = program.as_ref().map_err(Failure::clone)?;
                let (link, supervisor, setup) =
                    outside::spawn(profile, program, &launch, &personal).await?;
                (link, Some(supervisor), setup, tools.serve(&launch.sandbox).await?)
            }
        };
        let link = match dialect {
            Some(dialect) => dialect.translate(link, &launch),
            None => link,
        };
        let mut agent = Agent::initialize(link, supervisor, endpoint, &setup).await?;
        agent.takes_messages |= dialect.is_some();
        agent.goes_on_by_itself = dialect.is_some_and(Dialect::goes_on_by_itself);
        agent.notices = tools.problems.clone();
        if let Kind::Outside(profile, _) = &entry.kind {
            agent.takes_images = profile.about.takes_images.unwrap_or(agent.takes_images);
        }
        Ok(StartedAgent { agent, launch, setup, dialect })
    }

    pub fn mcp_servers(&self) -> &McpServers {
        &self.0.mcp
    }

    /// The peer that runs `exec` and `!command`.
    pub async fn start_shell(&self, launch: Launch) -> Result<Agent, Failure> {
        let link = builtin::spawn(Builtin::Shell, launch.clone(), McpTools::default());
        let mut agent = Agent::initialize(link, None, None, &Setup::default()).await?;
        agent.open_chat(OwnChat::New, &launch, &Setup::default()).await?;
        Ok(agent)
    }

    fn entry(&self, name: &str) -> Result<&Entry, Failure> {
        self.0.entries.iter().find(|entry| entry.info.name == name).ok_or_else(|| {
            Failure::new(FailureKind::NotFound, format!("this server has no agent named {name}"))
                .hint("`remote-llm models` lists what you can pick")
        })
    }
}

impl Entry {
    fn dialect(&self) -> Option<Dialect> {
        match &self.kind {
            Kind::Outside(profile, _) => profile.about.dialect,
            Kind::Builtin(_) => None,
        }
    }
}

impl AgentInfo {
    fn named(name: &str, title: &str) -> Self {
        Self { name: name.to_owned(), title: title.to_owned(), ..Self::default() }
    }
}

fn find(profile: &Profile, variable: &dyn Fn(&str) -> Option<String>) -> Result<Program, Failure> {
    let setting = format!("{}_COMMAND", profile.name.to_uppercase().replace('-', "_"));
    let command = variable(&setting).unwrap_or_else(|| profile.about.command.clone());
    let search_path = variable("PATH").unwrap_or_default();
    let mut program = Program::find(&command, search_path.as_ref()).map_err(|failure| {
        let how = profile.about.install.as_ref().map(|how| format!(" with `{how}`"));
        failure.hint(format!(
            "install it on the server{} or set {setting} to its path, then restart the server",
            how.unwrap_or_default()
        ))
    })?;
    program.mounts.extend_from_slice(&profile.about.mounts);
    // One bad path would otherwise keep every session's sandbox from starting.
    program.mounts.iter().try_for_each(|mount| remote_llm_sandbox::check_mount(mount))?;
    Ok(program)
}
