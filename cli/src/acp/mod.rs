//! `remote-llm acp`: an ACP agent on standard input and output, over chats that sync and reconnect.
//! `docs/bridge.md` has what it adds to ACP.

mod chats;
mod editor;
mod files;
mod history;
mod order;
mod paths;
mod relay;
mod remarks;

use std::time::Duration;

use remote_llm_protocol::extension::{from_meta, to_meta};
use remote_llm_protocol::rpc::{self, Frame, RpcError};
use remote_llm_protocol::{Failure, acp};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::Exit;
use crate::setup::Setup;
use chats::{Chats, Opening};
use editor::Editor;
use order::Order;

/// Of what the bridge adds to ACP.
const VERSION: u32 = 1;

/// How long the chats get to say goodbye to the gateway once the editor has gone.
const FAREWELL: Duration = Duration::from_secs(3);

pub async fn run(setup: &Setup) -> Result<Exit, Failure> {
    console::set_colors_enabled(false);
    let (editor, mut lines, writer) = Editor::connect();
    let mut bridge = Bridge { chats: Chats::new(setup.clone(), editor), tasks: JoinSet::new() };
    while let Some(line) = lines.recv().await {
        while bridge.tasks.try_join_next().is_some() {}
        match line.as_deref().map_err(Clone::clone).and_then(Frame::parse) {
            Ok(frame) => bridge.receive(frame).await,
            Err(error) => bridge.chats.editor.refuse(&Value::Null, &error).await,
        }
    }
    let Bridge { chats, tasks } = bridge;
    chats.leave_all();
    drop(chats);
    let _ = tokio::time::timeout(FAREWELL, async { tokio::join!(tasks.join_all(), writer) }).await;
    Ok(Exit::Done)
}

struct Bridge {
    chats: Chats,
    /// The open chats, and the requests that must not hold up the next frame.
    tasks: JoinSet<()>,
}

impl Bridge {
    async fn receive(&mut self, frame: Frame<'_>) {
        match frame {
            Frame::Request { id, method, params } => match self.request(&id, &method, params) {
                Some(Ok(())) => {}
                Some(Err(failure)) => self.chats.editor.reply(&id, Err(failure)).await,
                None => self.chats.editor.refuse(&id, &RpcError::unknown_method(&method)).await,
            },
            Frame::Notification { method, params } if method == "session/cancel" => {
                // A notification has no answer, also not for a chat that is unknown.
                let _ = self.chats.order(params, |_| Ok(Order::Cancel));
            }
            Frame::Notification { .. } => {}
            Frame::Response { id, result } => self.chats.answer(&id, result.ok()),
        }
    }

    /// Starts on a request. `None` if there is no such method.
    fn request(
        &mut self,
        id: &Value,
        method: &str,
        params: &RawValue,
    ) -> Option<Result<(), Failure>> {
        let (setup, owned) = (self.chats.setup.clone(), params.to_owned());
        let order = |make: fn(Value, Value) -> Result<Order, Failure>| {
            self.chats.order(params, |params| make(id.clone(), params))
        };
        match method {
            "session/prompt" => return Some(order(Order::prompt)),
            "session/set_mode" => return Some(order(Order::set_mode)),
            "session/set_config_option" => return Some(order(Order::set_option)),
            "session/close" => return Some(order(Order::close)),
            "session/new" => self.open(id, Opening::New, owned),
            "session/load" => self.open(id, Opening::Load, owned),
            "session/resume" => self.open(id, Opening::Resume, owned),
            "initialize" => {
                let result = self.initialize(params);
                self.later(id, async { result });
            }
            "authenticate" => {
                self.later(id, async move { setup.http()?.me().await.map(|_| json!({})) })
            }
            "session/list" => self.later(id, async move { chats::list(&setup, &owned).await }),
            "session/delete" => self.later(id, self.chats.clone().delete(owned)),
            "_remote-llm/status" => self.later(id, async move { Ok(status(&setup).await) }),
            "_remote-llm/files" => self.later(id, blocking(move || files::list(&setup, &owned))),
            "_remote-llm/get" => self.later(id, async move { files::get(&setup, &owned).await }),
            "_remote-llm/turns" => self.later(id, blocking(move || history::turns(&setup, &owned))),
            "_remote-llm/diff" => self.later(id, blocking(move || history::diff(&setup, &owned))),
            "_remote-llm/decide" => {
                self.later(id, blocking(move || history::decide(&setup, &owned)))
            }
            "_remote-llm/merge" => self.later(id, blocking(move || history::merge(&owned))),
            _ => return None,
        }
        Some(Ok(()))
    }

    fn initialize(&mut self, params: &RawValue) -> Result<Value, Failure> {
        #[derive(Deserialize)]
        struct Hello {
            version: u32,
        }
        let request: acp::InitializeRequest = rpc::decode(params)?;
        let hello: Option<Hello> = from_meta(request.meta.as_ref())?;
        if let Some(Hello { version }) = hello.as_ref().filter(|hello| hello.version != VERSION) {
            let message =
                format!("the editor speaks version {version} of the bridge, not {VERSION}");
            return Err(Failure::invalid(message).hint("update the older of the two"));
        }
        self.chats.extended = hello.is_some();
        Ok(json!({
            "protocolVersion": 1,
            "agentInfo": { "name": "remote-llm", "version": env!("CARGO_PKG_VERSION") },
            "agentCapabilities": {
                "loadSession": true,
                "promptCapabilities": { "image": true, "embeddedContext": true },
                "sessionCapabilities": { "list": {}, "resume": {}, "close": {}, "delete": {} },
            },
            "authMethods": [{
                "id": "login",
                "name": "Saved login",
                "description": "Run `remote-llm login URL` in a terminal, then try again",
            }],
            "_meta": to_meta(&json!({ "version": VERSION })),
        }))
    }

    fn open(&mut self, id: &Value, opening: Opening, params: Box<RawValue>) {
        self.tasks.spawn(self.chats.clone().serve(id.clone(), opening, params));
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

async fn status(setup: &Setup) -> Value {
    let http = setup.http();
    let gateway = http.as_ref().ok().map(|http| json!(http.gateway()));
    let asked = async {
        let http = http?;
        tokio::try_join!(http.me(), http.models())
    };
    match asked.await {
        Ok((me, models)) => {
            json!({ "gateway": gateway, "me": me, "models": models, "failure": null })
        }
        Err(failure) => json!({ "gateway": gateway, "me": null, "models": [], "failure": failure }),
    }
}

/// For what may wait for the project's lock.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|error| Failure::because("the request stopped", &error))?
}
