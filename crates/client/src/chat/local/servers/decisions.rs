//! Which of their MCP servers the user has allowed for a project. This never leaves the machine.

use std::path::PathBuf;

use remote_llm_protocol::Failure;
use serde::{Deserialize, Serialize};

use crate::state::create_private_directory;
use crate::{Http, Project};

const FILE: &str = "mcp-servers.json";
const FORMAT: u32 = 1;

/// Those for one project at one gateway.
pub struct ServerDecisions {
    project: Project,
    gateway: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ServerDecision {
    pub name: String,
    pub allowed: bool,
    gateway: String,
    fingerprint: String,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    #[serde(default)]
    servers: Vec<ServerDecision>,
}

impl ServerDecisions {
    pub fn of(project: &Project, http: &Http) -> Self {
        Self { project: project.clone(), gateway: http.gateway().to_string() }
    }

    pub fn list(&self) -> Result<Vec<ServerDecision>, Failure> {
        Ok(self.read()?.into_iter().filter(|it| it.gateway == self.gateway).collect())
    }

    /// The next chat asks about it again. Says whether there was a decision.
    pub fn forget(&self, name: &str) -> Result<bool, Failure> {
        let was_decided = self.list()?.iter().any(|it| it.name == name);
        self.replace(name, None).map(|()| was_decided)
    }

    /// Whether it is allowed, if the user has decided on it as it is now.
    pub(super) fn find(&self, name: &str, fingerprint: &str) -> Option<bool> {
        let decided = self.list().ok()?.into_iter().find(|it| it.name == name)?;
        (decided.fingerprint == fingerprint).then_some(decided.allowed)
    }

    pub(super) fn save(
        &self,
        name: &str,
        fingerprint: String,
        allowed: bool,
    ) -> Result<(), Failure> {
        let gateway = self.gateway.clone();
        self.replace(
            name,
            Some(ServerDecision { name: name.to_owned(), allowed, gateway, fingerprint }),
        )
    }

    fn replace(&self, name: &str, decision: Option<ServerDecision>) -> Result<(), Failure> {
        let mut servers = self.read()?;
        servers.retain(|it| it.name != name || it.gateway != self.gateway);
        servers.extend(decision);
        let text = serde_json::json!(Stored { format: FORMAT, servers }).to_string();
        create_private_directory(&self.project.state_directory)?;
        self.project.state.replace(&self.path(), text.as_bytes())
    }

    /// A damaged file costs only its questions again.
    fn read(&self) -> Result<Vec<ServerDecision>, Failure> {
        let bytes = std::fs::read(self.path()).unwrap_or_default();
        match serde_json::from_slice(&bytes) {
            Ok(Stored { format: FORMAT, servers }) => Ok(servers),
            Ok(_) => Err(Failure::other(format!("{} has a newer format", self.path().display()))
                .hint("update remote-llm")),
            Err(_) => Ok(Vec::new()),
        }
    }

    fn path(&self) -> PathBuf {
        self.project.state_directory.join(FILE)
    }
}
