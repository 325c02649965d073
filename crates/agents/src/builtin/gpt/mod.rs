//! `gpt`: our own agent loop on the OpenAI Responses API. It runs in the server and touches the
//! project only through the sandbox.

mod briefing;
mod conversation;
mod fault;
mod history;
mod items;
mod overflow;
mod provider;
mod reply;
mod request;
mod retry;
mod settings;
mod tools;
mod window;
mod work;

use remote_llm_protocol::{ChatId, Failure, acp};

use super::frame::{BuiltinAgent, Opening};
use super::turn::BuiltinTurn;
use crate::Launch;
use crate::mcp::McpTools;
use briefing::Briefing;
use conversation::Conversation;
use history::ChatHistory;
use provider::ModelClient;
pub use settings::GptSettings;
use tools::Toolbox;
use window::Window;

pub struct Gpt {
    settings: GptSettings,
    launch: Launch,
    mcp: McpTools,
    conversation: Option<Conversation>,
    /// As the client was last told them.
    commands: Option<Vec<acp::AvailableCommand>>,
}

impl Gpt {
    pub fn new(settings: GptSettings, launch: Launch, mcp: McpTools) -> Self {
        Self { settings, launch, mcp, conversation: None, commands: None }
    }

    fn model(&self) -> &str {
        self.launch.model.id().unwrap_or(&self.settings.default_model)
    }

    fn changed_commands(&mut self, briefing: &Briefing) -> Option<acp::SessionUpdate> {
        let commands = briefing.commands();
        let is_new = self.commands.replace(commands.clone()).is_none_or(|old| old != commands);
        let update = acp::AvailableCommandsUpdate::new(commands);
        is_new.then_some(acp::SessionUpdate::AvailableCommandsUpdate(update))
    }
}

impl BuiltinAgent for Gpt {
    const TAKES_IMAGES: bool = true;

    async fn open(&mut self, chat: &ChatId, opening: Opening) -> Result<(), Failure> {
        let path = self.launch.state_directory.join(format!("gpt-{chat}.jsonl"));
        self.commands = matches!(opening, Opening::New).then(Vec::new);
        self.conversation = Some(Conversation {
            history: match opening {
                Opening::New => ChatHistory::create(path)?,
                Opening::Existing => ChatHistory::load(path).await?,
            },
            window: Window::new(self.settings.context_window),
            provider: ModelClient::new(&self.launch, self.model(), chat),
        });
        Ok(())
    }

    fn takes_message(message: &[acp::ContentBlock]) -> bool {
        items::user(message).is_ok()
    }

    async fn answer(
        &mut self,
        acp::PromptRequest { mut prompt, .. }: acp::PromptRequest,
        turn: &BuiltinTurn,
    ) -> Result<acp::PromptResponse, Failure> {
        let briefing = Briefing::read(&self.launch, self.settings.rules_budget()).await;
        if let Some(commands) = self.changed_commands(&briefing) {
            turn.update(commands).await;
        }
        briefing.expand(&self.launch, &mut prompt).await?;
        let model = self.model().to_owned();
        let conversation =
            self.conversation.as_mut().ok_or_else(|| Failure::invalid("no chat is open"))?;
        let tools = Toolbox {
            launch: &self.launch,
            mcp: &self.mcp,
            briefing: &briefing,
            model: &model,
            window: conversation.window.size,
            turn,
            budget: conversation.window.output_bytes(),
        };
        let (reason, _) =
            work::work(tools, conversation, tools.preamble(), items::user(&prompt)?).await?;
        Ok(turn.response(reason))
    }
}
