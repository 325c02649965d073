//! The frames that a client sends, and the reading of those that it gets.

use remote_llm_protocol::extension::{
    self, AddressedOffer, Base64, ChatOpened, Confirm, Event, Hello, Numbered, OpenChat, TurnReply,
    TurnRequest, Welcome, from_meta, to_meta,
};
use remote_llm_protocol::files::Confirmed;
use remote_llm_protocol::rpc::{self, Frame, RpcError};
use remote_llm_protocol::{ChatId, Failure, PROJECT_ROOT, TurnId, acp};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{Permission, Prompt, Update};

/// A socket has at most one request of each kind in flight, so the kind is its id.
const INITIALIZE: &str = "initialize";
const OPEN: &str = "open";
const PROMPT: &str = "prompt";
const OPTION: &str = "option";
const OFFER: &str = "offer";
const CONFIRM: &str = "confirm";
const DELETE: &str = "delete";

pub enum Incoming {
    Welcome(Result<Welcome, Failure>),
    Opened(Result<(ChatOpened, Vec<acp::SessionConfigOption>), Failure>),
    Reply(Result<Box<TurnReply>, Failure>),
    OptionSet(Result<Vec<acp::SessionConfigOption>, Failure>),
    Offer(Result<AddressedOffer, Failure>),
    Deleted(Result<(), Failure>),
    Update(Option<u64>, Update),
    Log(Option<u64>, Event),
    Permission(Box<Permission>),
    /// A request that we do not know, and the answer to it.
    Unknown(String),
    Ignored,
}

pub fn read(text: &str) -> Result<Incoming, Failure> {
    Ok(match Frame::parse(text)? {
        Frame::Notification { method, params } if method == "session/update" => {
            let logged: Logged<Box<RawValue>> = rpc::decode(params)?;
            Incoming::Update(logged.number(), Update { raw: logged.update })
        }
        Frame::Notification { method, params } if method == extension::EVENT => {
            let logged: Logged<Event> = rpc::decode(params)?;
            Incoming::Log(logged.number(), logged.update)
        }
        Frame::Notification { .. } => Incoming::Ignored,
        Frame::Request { id: Value::String(id), method, params }
            if method == "session/request_permission" =>
        {
            Incoming::Permission(Box::new(Permission { id, request: rpc::decode(params)? }))
        }
        Frame::Request { id, method, .. } => {
            Incoming::Unknown(rpc::error_response(&id, &RpcError::unknown_method(&method)))
        }
        Frame::Response { id, result } => {
            let result = result.map_err(Failure::from);
            let body = || rpc::decode::<Body>(result.clone()?);
            match id.as_str() {
                Some(INITIALIZE) => Incoming::Welcome(body().and_then(|body| body.ours())),
                Some(OPEN) => {
                    Incoming::Opened(body().and_then(|body| Ok((body.ours()?, body.options()))))
                }
                Some(PROMPT) => Incoming::Reply(body().and_then(|body| body.ours())),
                Some(OPTION) => Incoming::OptionSet(body().map(Body::options)),
                Some(OFFER) => Incoming::Offer(result.and_then(rpc::decode)),
                Some(DELETE) => Incoming::Deleted(result.map(drop)),
                // The gateway could not read one of our frames, so its answer will never come.
                None => result.map(|_| Incoming::Ignored)?,
                Some(_) => Incoming::Ignored,
            }
        }
    })
}

pub fn initialize(hello: &Hello) -> String {
    let client = json!({ "name": "remote-llm", "version": env!("CARGO_PKG_VERSION") });
    let params = json!({ "protocolVersion": 1, "clientInfo": client, "_meta": to_meta(hello) });
    rpc::request(&INITIALIZE, "initialize", &params)
}

/// Makes the chat unless it exists.
pub fn open_any(chat: &ChatId, open: OpenChat) -> String {
    let meta = to_meta(&OpenChat { chat: Some(chat.clone()), ..open });
    let params = json!({ "cwd": PROJECT_ROOT, "mcpServers": [], "_meta": meta });
    rpc::request(&OPEN, "session/new", &params)
}

pub fn open_existing(chat: &ChatId, history: bool, open: &OpenChat) -> String {
    let meta = to_meta(open);
    let params = json!({ "sessionId": chat, "cwd": PROJECT_ROOT, "mcpServers": [], "_meta": meta });
    rpc::request(&OPEN, if history { "session/load" } else { "session/resume" }, &params)
}

pub fn prompt(chat: &ChatId, prompt: &Prompt, mut request: TurnRequest) -> String {
    let content = match prompt {
        Prompt::Content(blocks) => json!(blocks),
        Prompt::Exec { command, input } => {
            (request.exec, request.input) = (Some(command.clone()), input.clone().map(Base64));
            json!([{ "type": "text", "text": command.join(" ") }])
        }
    };
    let meta = to_meta(&request);
    let params = json!({ "sessionId": chat, "prompt": content, "_meta": meta });
    rpc::request(&PROMPT, "session/prompt", &params)
}

pub fn cancel(chat: &ChatId, turn: &TurnId) -> String {
    let meta = to_meta(&json!({ "turn": turn }));
    rpc::notification("session/cancel", &json!({ "sessionId": chat, "_meta": meta }))
}

pub fn delete(chat: &ChatId) -> String {
    rpc::request(&DELETE, "session/delete", &json!({ "sessionId": chat }))
}

pub fn set_option(chat: &ChatId, id: &str, value: &str) -> String {
    let params = json!({ "sessionId": chat, "configId": id, "value": value });
    rpc::request(&OPTION, "session/set_config_option", &params)
}

pub fn answer(request: &str, option: Option<&acp::PermissionOptionId>) -> String {
    let outcome = match option {
        Some(option) => json!({ "outcome": "selected", "optionId": option }),
        None => json!({ "outcome": "cancelled" }),
    };
    rpc::response(&request.into(), &json!({ "outcome": outcome }))
}

pub fn ask_for_offer(confirmed: Confirmed) -> String {
    rpc::request(&OFFER, extension::CONFIRM, &Confirm { confirmed })
}

pub fn confirm(confirmed: Confirmed) -> String {
    rpc::request(&CONFIRM, extension::CONFIRM, &Confirm { confirmed })
}

#[derive(Deserialize)]
struct Logged<T> {
    update: T,
    #[serde(rename = "_meta")]
    meta: Option<LoggedMeta>,
}

#[derive(Deserialize)]
struct LoggedMeta {
    #[serde(rename = "remote-llm")]
    ours: Option<Numbered>,
}

impl<T> Logged<T> {
    fn number(&self) -> Option<u64> {
        Some(self.meta.as_ref()?.ours?.event)
    }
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
