//! `gpt`: our own agent loop on the OpenAI Responses API. It runs in the server and touches the
//! project only through the sandbox.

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

use remote_llm_protocol::acp::{self, StopReason};
use remote_llm_protocol::{ChatId, Failure, Mode};

use super::files::{self, FileResult, Operation};
use super::frame::{BuiltinAgent, Opening};
use super::turn::BuiltinTurn;
use crate::Launch;
use crate::mcp::McpTools;
use conversation::Conversation;
use history::ChatHistory;
use provider::ModelClient;
use request::Preamble;
pub use settings::GptSettings;
use tools::Toolbox;
use window::Window;

const INSTRUCTIONS: &str = include_str!("instructions.md");
const MAX_PROJECT_RULES_BYTES: usize = 32 << 10;
const MAX_STEPS: usize = 1000;

pub struct Gpt {
    settings: GptSettings,
    launch: Launch,
    mcp: McpTools,
    conversation: Option<Conversation>,
}

impl Gpt {
    pub fn new(settings: GptSettings, launch: Launch, mcp: McpTools) -> Self {
        Self { settings, launch, mcp, conversation: None }
    }

    fn model(&self) -> &str {
        self.launch.model.id().unwrap_or(&self.settings.default_model)
    }

    /// Made for each turn, as the last one or the user may have changed AGENTS.md.
    async fn preamble(&self) -> Preamble {
        let Launch { sandbox, mode, instructions, .. } = &self.launch;
        let root = sandbox.project_path().display();
        let consent = match mode {
            Mode::ReadOnly | Mode::Plan => {
                "It is read-only: describe a change in place of making it."
            }
            Mode::Ask => "The developer is asked before each edit and command.",
            Mode::Auto => "Your edits and commands run without a question.",
        };
        let mut instructions = format!(
            "{INSTRUCTIONS}\n# This chat\nThe project is at {root}. {consent}\n\n{instructions}"
        );
        // A byte for each token of a small window is about a quarter of it.
        let budget = MAX_PROJECT_RULES_BYTES.min(self.settings.context_window);
        match files::run(sandbox, &Operation::Text { path: "AGENTS.md".into(), budget }).await {
            Ok(FileResult::Text(rules)) if !rules.trim().is_empty() => {
                instructions += &format!("\n\n# The project's AGENTS.md\n{rules}");
            }
            Ok(_) => {}
            Err(failure) => {
                instructions +=
                    &format!("\n\nTell the developer that AGENTS.md is unread: {failure}");
            }
        }
        Preamble { instructions, tools: tools::definitions(*mode, self.model(), &self.mcp) }
    }
}

impl BuiltinAgent for Gpt {
    const TAKES_IMAGES: bool = true;

    async fn open(&mut self, chat: &ChatId, opening: Opening) -> Result<(), Failure> {
        let path = self.launch.state_directory.join(format!("gpt-{chat}.jsonl"));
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

    async fn answer(
        &mut self,
        prompt: acp::PromptRequest,
        turn: &BuiltinTurn,
    ) -> Result<acp::PromptResponse, Failure> {
        let mut preamble = self.preamble().await;
        let conversation =
            self.conversation.as_mut().ok_or_else(|| Failure::invalid("no chat is open"))?;
        conversation.begin_turn(&preamble, items::user(&prompt.prompt)?).await?;
        for _ in 0..MAX_STEPS {
            let Some(mut reply) = conversation.step(&mut preamble, turn).await? else { break };
            reply.items.retain(items::is_call);
            if reply.items.is_empty() {
                return Ok(turn.response(reply.stop_reason));
            }
            let budget = conversation.window.output_bytes();
            let toolbox = Toolbox { launch: &self.launch, mcp: &self.mcp, turn, budget };
            toolbox.run_all(&reply.items, &mut conversation.history).await?;
            if turn.is_cancelled() {
                break;
            }
        }
        Ok(turn.response(StopReason::MaxTurnRequests))
    }
}
