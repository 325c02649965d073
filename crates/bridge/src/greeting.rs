//! `initialize`: what the editor can show, and what it is offered.

use remote_llm_protocol::Failure;
use remote_llm_protocol::extension::{from_meta, to_meta};
use remote_llm_protocol::methods::{self, Initialize};
use serde::Deserialize;
use serde_json::{Value, json};

/// Of what the bridge adds to ACP.
pub const VERSION: u32 = 1;

#[derive(Clone, Copy, Default)]
pub struct Abilities {
    /// The editor knows our extension.
    pub extension: bool,
    pub forms: bool,
    /// It draws a terminal for output that comes in a tool call's `_meta`, as Zed does.
    pub terminal_output: bool,
    /// It can run this program in a terminal, for signing in.
    pub terminal_login: bool,
}

#[derive(Deserialize)]
struct EditorHello {
    version: u32,
}

impl Abilities {
    pub fn of(request: &Initialize) -> Result<Self, Failure> {
        let hello: Option<EditorHello> = from_meta(request.meta.as_ref())?;
        if let Some(EditorHello { version }) = hello.as_ref().filter(|it| it.version != VERSION) {
            let message =
                format!("the editor speaks version {version} of the bridge, not {VERSION}");
            return Err(Failure::invalid(message).hint("update the older of the two"));
        }
        let claimed = &request.client_capabilities;
        Ok(Self {
            extension: hello.is_some(),
            forms: request.takes_forms(),
            terminal_output: claimed["_meta"]["terminal_output"] == true,
            terminal_login: claimed["auth"]["terminal"] == true,
        })
    }

    pub fn greeting(self) -> Value {
        let in_terminal = self.terminal_login.then(|| {
            json!({
                "id": "terminal", "type": "terminal", "args": ["--login"], "name": "Sign in",
                "description": "Asks for the gateway's address, and signs you in",
            })
        });
        let saved = json!({
            "id": "login", "name": "Saved login",
            "description": "Run `remote-llm login URL` in a terminal, then try again",
        });
        let mut result = methods::initialized();
        result["authMethods"] = in_terminal.into_iter().chain([saved]).collect();
        result["agentCapabilities"]["mcpCapabilities"] = json!({ "http": true });
        result["_meta"] = to_meta(&json!({ "version": VERSION })).into();
        result["_meta"]["steering"] = json!({ "supported": true });
        result
    }
}
