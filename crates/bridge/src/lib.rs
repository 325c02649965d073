//! `remote-llm acp`: an ACP agent on standard input and output, over chats that sync and reconnect.
//! `docs/internals/bridge.md` has what it adds to ACP.

mod calls;
mod changes;
mod chats;
mod command;
mod files;
mod greeting;
mod listing;
mod paths;
mod personal;
mod project;
mod relay;
mod sign_in;
mod stdio;
mod stock;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use remote_llm_client::Setup;
use remote_llm_protocol::extension::from_meta;
use remote_llm_protocol::http::{Me, ModelInfo};
use remote_llm_protocol::methods::{self, ClientMessage, InChat, Request};
use remote_llm_protocol::rpc::{self, Frame, RpcError};
use remote_llm_protocol::{Failure, requests};
use serde::Serialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use ts_rs::TS;

use calls::ChatCall;
use chats::{Chats, OpenRequest};
use command::ChatCommand;
use files::FileList;
use greeting::Abilities;
use project::{InFolder, blocking};
use stdio::EditorOutput;
pub use stock::Wording;

/// How long the chats get to say goodbye to the gateway once the editor has gone.
const FAREWELL: Duration = Duration::from_secs(3);

requests! {
    /// What only the bridge serves.
    pub enum OwnRequest {
        Authenticate(IgnoredAny) = "authenticate",
        Status(IgnoredAny) = "_remote-llm/status",
        SignInStart(IgnoredAny) = "_remote-llm/sign_in_start",
        SignInFinish(sign_in::Basis) = "_remote-llm/sign_in_finish",
        Files(InFolder) = "_remote-llm/files",
        Mentions(files::Mentions) = "_remote-llm/mentions",
        Get(files::Get) = "_remote-llm/get",
        Turns(InFolder) = "_remote-llm/turns",
        Diff(changes::TurnPart) = "_remote-llm/diff",
        Decide(changes::DecideRequest) = "_remote-llm/decide",
        Merge(changes::MergeRequest) = "_remote-llm/merge",
        PersonalOffer(personal::Look) = "_remote-llm/personal_offer",
        PersonalAnswer(personal::Choice) = "_remote-llm/personal_answer",
    }
}

/// Returns when the editor has gone.
pub async fn serve(setup: Setup, wording: Wording) {
    let (editor, mut lines, writer) = EditorOutput::connect();
    let mut bridge = Bridge {
        chats: Chats::new(setup, wording, editor),
        files: Arc::default(),
        tasks: JoinSet::new(),
    };
    while let Some(line) = lines.recv().await {
        while bridge.tasks.try_join_next().is_some() {}
        match line.as_deref().map_err(Clone::clone).and_then(Frame::parse) {
            Ok(frame) => bridge.receive(frame).await,
            Err(error) => bridge.chats.editor.refuse(&Value::Null, &error).await,
        }
    }
    let Bridge { chats, tasks, .. } = bridge;
    chats.inboxes.leave_all();
    drop(chats);
    let _ = tokio::time::timeout(FAREWELL, async { tokio::join!(tasks.join_all(), writer) }).await;
}

struct Bridge {
    chats: Chats,
    files: Arc<FileList>,
    /// The open chats, and the requests that must not hold up the next frame.
    tasks: JoinSet<()>,
}

impl Bridge {
    async fn receive(&mut self, frame: Frame<'_>) {
        if let Frame::Request { id, method, params } = &frame {
            match self.start_ours(id, method, params) {
                Ok(()) => return,
                Err(error) if error.code == rpc::METHOD_NOT_FOUND => {}
                Err(error) => return self.chats.editor.refuse(id, &error).await,
            }
        }
        match frame.into() {
            ClientMessage::Request { id, request } => {
                if let Err(error) = request.and_then(|request| self.start(&id, request)) {
                    self.chats.editor.refuse(&id, &error).await;
                }
            }
            // These two have no answer, also not for a chat that is unknown.
            ClientMessage::Cancel(chat) => {
                _ = self.chats.inboxes.send(&chat.session_id, ChatCommand::Cancel)
            }
            ClientMessage::Answer { id, outcome } => {
                if let Some((chat, request)) = id.split_once('/') {
                    let answer = ChatCommand::Answer { request: request.to_owned(), outcome };
                    _ = self.chats.inboxes.send(chat, answer);
                }
            }
            ClientMessage::Ignored => {}
        }
    }

    fn start(&mut self, id: &Value, request: Request) -> Result<(), RpcError> {
        let chats = self.chats.clone();
        match request {
            Request::Initialize(request) => {
                self.chats.abilities = Abilities::of(&request)?;
                let greeting = self.chats.abilities.greeting();
                self.later(id, async { Ok(greeting) });
            }
            Request::Prompt(prompt) => {
                let options = from_meta(prompt.meta.as_ref())?.unwrap_or_default();
                let command =
                    ChatCommand::Prompt { id: id.clone(), blocks: prompt.prompt, options };
                chats.inboxes.send(&prompt.session_id.0, command)?;
            }
            Request::Steer(steer) => {
                let chat = steer.session_id.clone();
                chats.inboxes.send(&chat, ChatCommand::Steer { id: id.clone(), steer })?;
            }
            Request::StopTask(stop) => {
                chats.inboxes.send(&stop.session_id, ChatCommand::StopTask(stop.task))?;
                self.later(id, async { Ok(json!({})) });
            }
            Request::SetMode(mode) => chats.set_option(id, mode.into())?,
            Request::SetOption(option) => chats.set_option(id, option)?,
            Request::Close(chat) => {
                let ours: Value = from_meta(chat.meta.as_ref())?.unwrap_or_default();
                let command =
                    ChatCommand::Close { id: Some(id.clone()), detach: ours["detach"] == true };
                chats.inboxes.send(&chat.session_id, command)?;
            }
            Request::List(list) => self.later(id, listing::list(chats.setup, list)),
            Request::Delete(chat) => self.later(id, chats.delete(chat.session_id)),
            other => return Err(other.unsupported()),
        }
        Ok(())
    }

    /// For the methods that only the bridge has, or that it reads in its own way.
    fn start_ours(&mut self, id: &Value, method: &str, params: &RawValue) -> Result<(), RpcError> {
        if let Some(request) = if_known(OpenRequest::read(method, params))? {
            self.tasks.spawn(self.chats.clone().serve(id.clone(), request));
        } else if let Some(call) = if_known(ChatCall::read(method, params))? {
            let chat: InChat = methods::parameters(params)?;
            self.chats
                .inboxes
                .send(&chat.session_id, ChatCommand::Call { id: id.clone(), call })?;
        } else {
            self.start_own(id, OwnRequest::read(method, params)?);
        }
        Ok(())
    }

    fn start_own(&mut self, id: &Value, request: OwnRequest) {
        let (setup, files) = (self.chats.setup.clone(), self.files.clone());
        let personal = self.chats.personal.clone();
        self.later(id, async move {
            match request {
                OwnRequest::Authenticate(_) => setup.http()?.me().await.map(|_| json!({})),
                OwnRequest::Status(_) => Ok(json!(status(&setup).await)),
                OwnRequest::SignInStart(_) => sign_in::start(&setup).await,
                OwnRequest::SignInFinish(basis) => sign_in::finish(&setup, basis).await,
                OwnRequest::Files(place) => blocking(move || files.list(&setup, place)).await,
                OwnRequest::Mentions(typed) => blocking(move || files.suggest(&setup, typed)).await,
                OwnRequest::Get(file) => files::get(&setup, file).await,
                OwnRequest::Turns(place) => blocking(move || changes::turns(&setup, place)).await,
                OwnRequest::Diff(part) => blocking(move || changes::diff(&setup, part)).await,
                OwnRequest::Decide(word) => blocking(move || changes::decide(&setup, word)).await,
                OwnRequest::Merge(texts) => blocking(|| Ok(changes::merge(texts))).await,
                OwnRequest::PersonalOffer(look) => {
                    Ok(json!({ "offer": personal.offer(&setup, look.again).await? }))
                }
                OwnRequest::PersonalAnswer(it) => {
                    personal.answer(it.send).await.map(|()| json!({}))
                }
            }
        });
    }

    fn later(
        &mut self,
        id: &Value,
        result: impl Future<Output = Result<Value, Failure>> + Send + 'static,
    ) {
        let (editor, id) = (self.chats.editor.clone(), id.clone());
        self.tasks.spawn(async move { editor.reply(&id, result.await).await });
    }
}

fn if_known<T>(read: Result<T, RpcError>) -> Result<Option<T>, RpcError> {
    match read {
        Err(error) if error.code == rpc::METHOD_NOT_FOUND => Ok(None),
        read => read.map(Some),
    }
}

#[derive(Default, Serialize, TS)]
struct Status {
    gateway: Option<String>,
    me: Option<Me>,
    models: Vec<ModelInfo>,
    failure: Option<Failure>,
}

async fn status(setup: &Setup) -> Status {
    let http = setup.http();
    let gateway = http.as_ref().ok().map(|http| http.gateway().to_string());
    let asked = async {
        let http = http?;
        tokio::try_join!(http.me(), http.models())
    };
    match asked.await {
        Ok((me, models)) => Status { gateway, me: Some(me), models, failure: None },
        Err(failure) => Status { gateway, failure: Some(failure), ..Status::default() },
    }
}
