//! An agent whose process runs, from before its chat is opened until it is put to work.

use remote_llm_protocol::Failure;

use crate::dialect::{Dialect, hooks};
use crate::profile::Setup;
use crate::{Agent, Launch, OwnChat};

/// Dropping it stops the agent.
pub struct StartedAgent {
    pub(crate) agent: Agent,
    pub(crate) launch: Launch,
    pub(crate) setup: Setup,
    pub(crate) dialect: Option<Dialect>,
}

impl StartedAgent {
    /// The agent reads the project's instructions now. A chat that was opened before is given up.
    pub async fn open(&mut self, chat: OwnChat) -> Result<(), Failure> {
        let mut setup = self.setup.clone();
        if let Some(dialect) = self.dialect {
            dialect.complete(&mut setup.meta, &self.launch).await?;
        }
        self.agent.close_chat(&chat).await?;
        self.agent.open_chat(chat, &self.launch, &setup).await
    }

    /// Whether no hook or server of the project's or the user's would run as a chat opens.
    pub async fn opens_quietly(&self) -> bool {
        hooks::are_absent(&self.launch.sandbox).await
    }

    pub fn has_ended(&self) -> bool {
        self.agent.has_ended()
    }

    pub fn into_agent(self) -> Agent {
        self.agent
    }
}
