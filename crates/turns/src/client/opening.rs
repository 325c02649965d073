//! What a client says to open its chat, on the first connection and on each later one.

use remote_llm_protocol::extension::OpenChat;
use remote_llm_protocol::{Failure, Mode, acp};

use super::messages::Effect;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// No turn of it has started, so it can still move to a sibling session.
    New,
    /// The gateway has it, and has not opened it for this client yet.
    Existing {
        with_history: bool,
    },
    Stored,
}

pub(super) struct Opening {
    standing: Standing,
    /// The place in the log, and the settings as they were last known. A chat that has to be made
    /// again, on a sibling or after a loss, must not get a freer mode.
    open: OpenChat,
    was_opened: bool,
}

impl Opening {
    pub fn new(standing: Standing, open: OpenChat) -> Self {
        Self { standing, open, was_opened: false }
    }

    pub fn frame<P, R>(&self) -> Effect<P, R> {
        let open = self.open.clone();
        match self.standing {
            Standing::New => Effect::OpenNew(open),
            Standing::Existing { with_history } => Effect::OpenExisting { open, with_history },
            Standing::Stored => Effect::OpenNew(OpenChat { only_if_lost: true, ..open }),
        }
    }

    pub fn is_new(&self) -> bool {
        self.standing == Standing::New
    }

    /// The events that come now are the past.
    pub fn is_replaying(&self) -> bool {
        matches!(self.standing, Standing::Existing { .. })
    }

    pub fn was_opened(&self) -> bool {
        self.was_opened
    }

    /// Gives a warning if the gateway no longer has what we saw.
    pub fn opened(
        &mut self,
        last_event: u64,
        options: &[acp::SessionConfigOption],
    ) -> Option<Failure> {
        let seen = self.open.after.replace(last_event).unwrap_or_default();
        self.note_settings(options);
        self.was_opened = true;
        if self.is_replaying() {
            self.standing = Standing::Stored;
        }
        (last_event == 0 && seen > 0).then(|| {
            Failure::other("the server has lost this chat's history")
                .hint("the agent starts afresh; your files are untouched")
        })
    }

    pub fn saw(&mut self, number: u64) {
        self.open.after = Some(number);
    }

    pub fn moved(&mut self) {
        self.open.after = None;
    }

    /// Another client may have chosen a stricter mode.
    pub fn turn_started(&mut self, mode: Mode) {
        self.standing = Standing::Stored;
        self.open.mode = Some(self.open.mode.unwrap_or_default().min(mode));
    }

    pub fn note_settings(&mut self, options: &[acp::SessionConfigOption]) {
        for option in options {
            let acp::SessionConfigKind::Select(select) = &option.kind else { continue };
            let value = &*select.current_value.0;
            match &*option.id.0 {
                "model" => self.open.model = value.parse().ok(),
                "mode" => self.open.mode = value.parse().ok(),
                "effort" => self.open.effort = Some(value.to_owned()),
                _ => {}
            }
        }
    }
}
