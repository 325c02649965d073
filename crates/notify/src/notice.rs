//! What a notification says.

use remote_llm_protocol::{ChatId, SessionId};
use serde::Serialize;
use serde_json::json;

const VERSION: u32 = 1;

pub enum Notice {
    Turn {
        occasion: Occasion,
        /// The name of its folder, which admins see too.
        project: Option<String>,
        session: SessionId,
        chat: ChatId,
    },
    Test,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Occasion {
    Asks,
    Ended,
    Failed,
}

impl Notice {
    /// The same JSON for a webhook and a browser. Chat services show its `text`.
    pub(crate) fn body(&self, origin: &str) -> String {
        let Self::Turn { occasion, project, session, chat } = self else {
            let (text, url) = ("Notifications work.", format!("{origin}/app/"));
            return json!({"version": VERSION, "event": "test", "text": text, "url": url})
                .to_string();
        };
        let what = match occasion {
            Occasion::Asks => "An agent waits for your answer",
            Occasion::Ended => "A turn has ended",
            Occasion::Failed => "A turn has failed",
        };
        let place = project.as_ref().map(|name| format!(" in {name}")).unwrap_or_default();
        let (text, url) =
            (format!("{what}{place}."), format!("{origin}/app/#/chat/{session}/{chat}"));
        json!({"version": VERSION, "event": occasion, "project": project, "text": text, "url": url})
            .to_string()
    }
}
