//! The frames that a client sends, and the reading of those that it gets.

use remote_llm_protocol::conversation::{Steer, Steering, StopTask};
use remote_llm_protocol::extension::{
    CancelTurn, ChatOpened, Confirm, Event, Hello, OpenChat, TurnReply, TurnRequest, Welcome,
    from_meta, to_meta,
};
use remote_llm_protocol::files::Confirmed;
use remote_llm_protocol::methods::{
    self, AgentMessage, InChat, Initialize, Open, Request, SetOption,
};
use remote_llm_protocol::{ChatId, Failure, MAX_FRAME_BYTES, PROJECT_ROOT, TurnId, acp, rpc};
use remote_llm_turns::client::Asked;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Permission, Prompt, Question, Update};

/// A socket has at most one request of each kind in flight, so the kind is its id.
const INITIALIZE: &str = "initialize";
const OPEN: &str = "open";
const PROMPT: &str = "prompt";
const STEER: &str = "steer";
const STOP_TASK: &str = "stop-task";
const OPTION: &str = "option";
const CONFIRM: &str = "confirm";
const DELETE: &str = "delete";

pub enum Incoming {
    Welcome(Result<Welcome, Failure>),
    Opened(Result<(ChatOpened, Vec<acp::SessionConfigOption>), Failure>),
    Reply(Result<Box<TurnReply>, Failure>),
    OptionSet(Result<Vec<acp::SessionConfigOption>, Failure>),
    Deleted(Result<(), Failure>),
    Update(Option<u64>, Update),
    Log(Option<u64>, Event),
    Asked(Asked),
    Steered(Steering),
    NotStopped(Failure),
    /// A request that we do not know, and the answer to it.
    Unknown(String),
    HistoryWanted,
    Ignored,
}

pub fn read(text: &str) -> Result<Incoming, Failure> {
    Ok(match AgentMessage::parse(text)? {
        AgentMessage::Update(it) => {
            Incoming::Update(it.number(), Update { raw: it.update.to_owned() })
        }
        AgentMessage::Event(it) => Incoming::Log(it.number(), rpc::decode(it.update)?),
        AgentMessage::Permission { id: Value::String(id), params } => {
            let request = rpc::decode(params)?;
            Incoming::Asked(Asked::Permission(Box::new(Permission { id, request })))
        }
        AgentMessage::Question { id: Value::String(id), params } => {
            let request = rpc::decode(params)?;
            Incoming::Asked(Asked::Question(Box::new(Question { id, request })))
        }
        AgentMessage::HistoryWanted => Incoming::HistoryWanted,
        AgentMessage::Unsupported { refusal } => Incoming::Unknown(refusal),
        AgentMessage::Permission { .. } | AgentMessage::Question { .. } | AgentMessage::Ignored => {
            Incoming::Ignored
        }
        AgentMessage::Response { id, result } => {
            let result = result.map_err(Failure::from);
            let body = || rpc::decode::<Body>(result.clone()?);
            match id.as_str() {
                Some(INITIALIZE) => Incoming::Welcome(body().and_then(|body| body.ours())),
                Some(OPEN) => {
                    Incoming::Opened(body().and_then(|body| Ok((body.ours()?, body.options()))))
                }
                Some(PROMPT) => Incoming::Reply(body().and_then(|body| body.ours())),
                // As a prompt, a message that was refused gets its reason.
                Some(STEER) => Incoming::Steered(
                    result.and_then(rpc::decode).unwrap_or(Steering::PromptRequired),
                ),
                Some(STOP_TASK) => result.err().map_or(Incoming::Ignored, Incoming::NotStopped),
                Some(OPTION) => Incoming::OptionSet(body().map(Body::options)),
                Some(DELETE) => Incoming::Deleted(result.map(drop)),
                // The gateway could not read one of our frames, so its answer will never come.
                None => result.map(|_| Incoming::Ignored)?,
                Some(_) => Incoming::Ignored,
            }
        }
    })
}

pub fn initialize(hello: &Hello) -> String {
    Request::Initialize(Initialize::new(Some(to_meta(hello)))).frame(&INITIALIZE)
}

/// Makes the chat unless it exists.
pub fn open_any(chat: &ChatId, open: OpenChat) -> String {
    Request::New(opening(None, &OpenChat { chat: Some(chat.clone()), ..open })).frame(&OPEN)
}

pub fn open_existing(chat: &ChatId, history: bool, open: &OpenChat) -> String {
    let method = if history { Request::Load } else { Request::Resume };
    method(opening(Some(chat.to_string()), open)).frame(&OPEN)
}

pub fn prompt(chat: &ChatId, prompt: Prompt, mut request: TurnRequest) -> String {
    let content = match prompt {
        Prompt::Content(blocks) => blocks,
        Prompt::Exec { command } => {
            let line = command.join(" ");
            request.exec = Some(command);
            vec![line.into()]
        }
    };
    let prompt = acp::PromptRequest::new(chat.to_string(), content).meta(to_meta(&request));
    Request::Prompt(prompt).frame(&PROMPT)
}

/// Nothing, for what cannot join a turn.
pub fn steer(chat: &ChatId, message: TurnId, prompt: Prompt) -> Option<String> {
    let Prompt::Content(prompt) = prompt else { return None };
    let steer = Steer { session_id: chat.to_string(), prompt, message: Some(message), meta: None };
    Some(Request::Steer(steer).frame(&STEER)).filter(|frame| frame.len() <= MAX_FRAME_BYTES)
}

pub fn stop_task(chat: &ChatId, task: String) -> String {
    Request::StopTask(StopTask { session_id: chat.to_string(), task }).frame(&STOP_TASK)
}

pub fn cancel(chat: &ChatId, turn: TurnId) -> String {
    let meta = Some(to_meta(&CancelTurn { turn }));
    methods::cancel(&InChat { session_id: chat.to_string(), meta })
}

pub fn delete(chat: &ChatId) -> String {
    Request::Delete(InChat { session_id: chat.to_string(), meta: None }).frame(&DELETE)
}

pub fn set_option(chat: &ChatId, id: String, value: String) -> String {
    Request::SetOption(SetOption::new(chat.to_string(), id, value.into())).frame(&OPTION)
}

pub fn confirm(confirmed: Confirmed) -> String {
    Request::Confirm(Confirm { confirmed }).frame(&CONFIRM)
}

fn opening(session_id: Option<String>, open: &OpenChat) -> Open {
    Open { session_id, cwd: PROJECT_ROOT.into(), meta: Some(to_meta(open)), ..Open::default() }
}

/// What we read of any response.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Body {
    config_options: Option<Vec<Value>>,
    #[serde(rename = "_meta")]
    meta: Option<acp::Meta>,
}

impl Body {
    fn ours<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        from_meta(self.meta.as_ref())?
            .ok_or_else(|| Failure::other("the gateway answered without remote-llm's extension"))
    }

    /// An agent's option of a kind that we do not know is left out.
    fn options(self) -> Vec<acp::SessionConfigOption> {
        let options = self.config_options.into_iter().flatten();
        options.filter_map(|option| serde_json::from_value(option).ok()).collect()
    }
}
