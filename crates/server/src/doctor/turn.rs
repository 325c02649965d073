//! The doctor's turn: the agent must fetch a random word from a file, which takes a tool call and a
//! second model call with its result.

use std::time::{Duration, Instant};

use remote_llm_agents::{Agent, Agents, Launch, OwnChat};
use remote_llm_broker::{BrokerEvent, Meter, ProviderError, Removal, TurnAccess};
use remote_llm_protocol::methods::{self, AgentMessage, Request};
use remote_llm_protocol::transcript::Transcript;
use remote_llm_protocol::{Failure, Usage, acp, random_hex, rpc};
use remote_llm_sandbox::Command;
use serde_json::Value;

/// A model on a team's own machine may have to be loaded first.
pub const TIMEOUT: Duration = Duration::from_secs(180);
const PROMPT: &str = "Use a tool to read the file word.txt in the project. Then answer with only \
    the word that it holds.";
/// Agents retry for minutes. A turn is given up after this long, if it has met that many errors.
const TIMEOUT_WITH_ERRORS: Duration = Duration::from_secs(30);
const MANY_ERRORS: usize = 4;
const MAX_ANSWER_BYTES: usize = 64 << 10;

pub struct TurnResult {
    pub result: Result<(), Failure>,
    pub usage: Usage,
    /// Why the broker would let no further call pass.
    pub refusal: Option<Failure>,
    pub errors: Vec<ProviderError>,
    pub removed: Vec<Removal>,
}

pub async fn run(agents: &Agents, launch: &Launch, access: TurnAccess) -> TurnResult {
    let mut meter = launch.gate.begin_turn(access);
    let mut refusal = None;
    let result = tokio::select! {
        biased;
        failure = watch(&mut meter, &mut refusal) => Err(failure),
        result = fetch_word(agents, launch) => result,
    };
    let usage = meter.finish().await;
    TurnResult { result, usage, refusal, errors: meter.provider_errors(), removed: meter.removed() }
}

/// Returns when the turn is not worth waiting for.
async fn watch(meter: &mut Meter, refusal: &mut Option<Failure>) -> Failure {
    let started = Instant::now();
    loop {
        let event = tokio::time::timeout(Duration::from_secs(1), meter.next()).await;
        if let Ok(BrokerEvent::Refused(failure)) = event {
            return refusal.insert(failure).clone();
        }
        let is_failing = meter.provider_errors().len() >= MANY_ERRORS;
        let timeout = if is_failing { TIMEOUT_WITH_ERRORS } else { TIMEOUT };
        if started.elapsed() > timeout {
            return Failure::other(format!("the turn did not end within {} s", timeout.as_secs()));
        }
    }
}

async fn fetch_word(agents: &Agents, launch: &Launch) -> Result<(), Failure> {
    let word = format!("quince{}", random_hex::<3>());
    // Written in the sandbox, so that the file belongs to the sandbox's user.
    let write = Command::new("sh", ["-c", &format!("echo {word} >word.txt")]);
    if launch.sandbox.run(write).await?.code != 0 {
        return Err(Failure::other("cannot write a file in the sandbox")
            .hint("free some space in the server's temporary directory"));
    }
    let mut started = agents.start(launch.clone()).await?;
    started.open(OwnChat::New).await?;
    let mut agent = started.into_agent();
    let received = prompt(&mut agent).await;
    agent.stop().await;
    let received = received?;
    let used_tool = received.has_tool_calls;
    let answer: String = received.into_messages().map(|(_, text)| text).collect();
    if answer.contains(&word) {
        return Ok(());
    }
    let what = if used_tool { "ran a tool but did not give its result" } else { "ran no tool" };
    Err(Failure::other(format!("the model {what}; it said \"{:.300}\"", answer.trim())).hint(
        "use a model that can call tools, and turn tool calls on at a server of your own \
         (vLLM: --enable-auto-tool-choice and --tool-call-parser; llama.cpp: --jinja)",
    ))
}

async fn prompt(agent: &mut Agent) -> Result<Transcript, Failure> {
    const ID: &str = "doctor";
    let prompt = acp::PromptRequest::new(agent.chat.clone(), vec![PROMPT.into()]);
    agent.link.send(Request::Prompt(prompt).frame(&ID)).await?;
    let mut received = Transcript::new(MAX_ANSWER_BYTES);
    loop {
        match AgentMessage::parse(&agent.link.next().await?) {
            Ok(AgentMessage::Response { id, result }) if id == ID => {
                return result.map(|_| received).map_err(Failure::from);
            }
            Ok(AgentMessage::Update(it)) => {
                rpc::decode(it.update).into_iter().for_each(|said| received.add(said));
            }
            Ok(AgentMessage::Permission { id, params }) => {
                let option = allow_once(&rpc::decode(params).unwrap_or_default());
                agent.link.send(methods::answer(&id, option.as_ref())).await?;
            }
            Ok(AgentMessage::Question { id, .. }) => {
                let nobody = Failure::other("nobody can be asked here");
                agent.link.send(rpc::error_response(&id, &nobody.into())).await?;
            }
            Ok(AgentMessage::Unsupported { refusal }) => agent.link.send(refusal).await?,
            _ => {}
        }
    }
}

/// The option that the mode `auto` chooses.
fn allow_once(request: &Value) -> Option<acp::PermissionOptionId> {
    let once = request["options"].as_array()?.iter().find(|it| it["kind"] == "allow_once")?;
    Some(once["optionId"].as_str()?.to_owned().into())
}
