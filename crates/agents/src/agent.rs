//! A running agent with an open chat.

use std::time::Duration;

use remote_llm_protocol::Failure;
use remote_llm_protocol::methods::{
    self, AgentMessage, Initialize, Request, SetMode, SetModel, SetOption,
};
use remote_llm_protocol::rpc::{self, RpcError};
use serde_json::Value;

use crate::AgentLink;
use crate::mcp::McpEndpoint;
use crate::outside::Supervisor;
use crate::profile::Setup;

/// Generous, since a busy server may start many agents at once.
const SETUP_TIMEOUT: Duration = Duration::from_secs(120);
const MOST_KEPT_FRAMES: usize = 16;

/// Dropping it stops the agent.
pub struct Agent {
    pub link: AgentLink,
    /// The agent's own id of the chat.
    pub chat: String,
    /// The chat was to be resumed, but the agent no longer had it.
    pub context_lost: bool,
    /// Its ACP `configOptions`.
    pub options: Vec<Value>,
    pub takes_images: bool,
    /// It has `_session/steering`. Another agent may never answer that request.
    pub takes_messages: bool,
    /// It calls its model without a prompt when one of its tasks ends.
    pub goes_on_by_itself: bool,
    /// For the user, such as that an MCP server did not start.
    pub notices: Vec<String>,
    pub(crate) capabilities: Value,
    pub(crate) mcp: Option<McpEndpoint>,
    supervisor: Option<Supervisor>,
    requests: u64,
}

impl Agent {
    /// Only between turns: of what the agent sends meanwhile, only its commands and events are kept.
    pub async fn set_option(&mut self, id: &str, value: impl Into<Value>) -> Result<(), Failure> {
        let value = value.into();
        let option = self.options.iter().find(|option| option["id"] == id);
        if option.is_some_and(|option| option["currentValue"] == value) {
            return Ok(());
        }
        let offered = option.map(choices).unwrap_or_default().join(", ");
        let session_id = self.chat.clone();
        let request = match (option, id) {
            // What ACP had before configuration options.
            (None, "mode") => Request::SetMode(SetMode { session_id, mode_id: value.clone() }),
            (None, "model") => Request::SetModel(SetModel { session_id, model_id: value.clone() }),
            _ => Request::SetOption(SetOption::new(session_id, id.to_owned(), value.clone())),
        };
        let result = self.call(request).await?.map_err(|error| {
            let cause = Failure::from(error).message;
            let failure =
                Failure::invalid(format!("the agent refused {value} as its {id}: {cause}"));
            if offered.is_empty() { failure } else { failure.hint(format!("it offers {offered}")) }
        })?;
        self.take_options(&result);
        Ok(())
    }

    /// It is the server's own code, so its word can be taken for the server's.
    pub fn is_built_in(&self) -> bool {
        self.supervisor.is_none()
    }

    /// Returns when the agent's process has exited. What it left in the background goes on.
    pub async fn stop(self) {
        if let Some(supervisor) = self.supervisor {
            supervisor.stop().await;
        }
    }

    pub(crate) async fn initialize(
        link: AgentLink,
        supervisor: Option<Supervisor>,
        mcp: Option<McpEndpoint>,
        setup: &Setup,
    ) -> Result<Self, Failure> {
        let mut agent = Self {
            link,
            chat: String::new(),
            context_lost: false,
            options: Vec::new(),
            takes_images: false,
            takes_messages: false,
            goes_on_by_itself: false,
            notices: Vec::new(),
            capabilities: Value::Null,
            mcp,
            supervisor,
            requests: 0,
        };
        let mut hello = Initialize::new(None);
        hello.client_capabilities = setup.capabilities.clone().into();
        hello.client_capabilities["elicitation"] = serde_json::json!({"form": {}});
        let result = agent.call(Request::Initialize(hello)).await?.map_err(refused("start"))?;
        if result["protocolVersion"] != 1 {
            return Err(Failure::other("the agent does not speak version 1 of ACP"));
        }
        agent.capabilities = result["agentCapabilities"].clone();
        agent.takes_images = agent.capabilities["promptCapabilities"]["image"] == true;
        agent.takes_messages = result["_meta"]["steering"]["supported"] == true;
        Ok(agent)
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.supervisor.as_ref().is_some_and(Supervisor::has_ended)
    }

    /// Not every agent has levels of effort.
    pub async fn set_effort(&mut self, effort: Option<&str>) -> Result<(), Failure> {
        let levels = self.options.iter().find(|option| option["category"] == "thought_level");
        let id = levels.and_then(|option| option["id"].as_str()).map(str::to_owned);
        match (id, effort) {
            (Some(id), Some(effort)) => self.set_option(&id, effort).await,
            _ => Ok(()),
        }
    }

    pub(crate) fn take_options(&mut self, result: &Value) {
        if let Some(options) = result["configOptions"].as_array() {
            self.options.clone_from(options);
        }
    }

    /// The outer error means that the agent is gone, the inner one that it refused.
    pub(crate) async fn call(
        &mut self,
        request: Request,
    ) -> Result<Result<Value, RpcError>, Failure> {
        self.requests += 1;
        let (awaited, method) = (format!("setup-{}", self.requests), request.method());
        let mut kept = Vec::new();
        let exchange = async {
            // If the agent is gone, the next frame says why.
            let _ = self.link.send(request.frame(&awaited)).await;
            loop {
                let text = self.link.next().await?;
                match AgentMessage::parse(&text) {
                    Ok(AgentMessage::Response { id, result }) if id == awaited => {
                        return match result {
                            Ok(raw) => rpc::decode(raw).map(Ok),
                            Err(error) => Ok(Err(error)),
                        };
                    }
                    Ok(AgentMessage::Unsupported { refusal }) => _ = self.link.send(refusal).await,
                    Ok(AgentMessage::Permission { id, .. }) => {
                        _ = self.link.send(methods::answer(&id, None)).await;
                    }
                    Ok(AgentMessage::Question { id, .. }) => {
                        let early = Failure::other("no turn is running");
                        _ = self.link.send(rpc::error_response(&id, &early.into())).await;
                    }
                    Ok(AgentMessage::Update(update))
                        if update.kind().as_deref() == Some("available_commands_update") =>
                    {
                        kept.push(text);
                    }
                    Ok(AgentMessage::Event(_)) => kept.push(text),
                    _ => {}
                }
                kept.drain(..kept.len().saturating_sub(MOST_KEPT_FRAMES));
            }
        };
        let answer = tokio::time::timeout(SETUP_TIMEOUT, exchange).await.map_err(|_| {
            let seconds = SETUP_TIMEOUT.as_secs();
            Failure::other(format!("the agent did not answer {method} within {seconds} s"))
                .hint("the operator can check it with `remote-llm-server doctor`")
        })?;
        self.link.put_back(kept);
        answer
    }
}

/// The values of an ACP configuration option, which may come in groups.
pub fn choices(option: &Value) -> Vec<&str> {
    let listed = option["options"].as_array().into_iter().flatten();
    listed.flat_map(|item| item["value"].as_str().into_iter().chain(choices(item))).collect()
}

pub(crate) fn refused(what: &str) -> impl Fn(RpcError) -> Failure {
    move |error| Failure::from(error).context(format!("the agent could not {what}"))
}
