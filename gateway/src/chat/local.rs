//! What a chat's agent has asked of its user's machine. None of it outlives its turn, and none of it
//! is decided here: the gateway only keeps a request until that machine's client has answered.

use std::sync::Arc;

use parking_lot::Mutex;
use remote_llm_protocol::extension::Event;
use remote_llm_protocol::local::{LocalCall, LocalRequest, LocalServer, MOST_OPEN_REQUESTS};
use remote_llm_protocol::{Failure, FailureKind, TurnId, random_hex};
use tokio::sync::watch;
use tokio::time::Instant;

use super::Chat;

#[derive(Default)]
pub struct LocalRequests {
    /// As the project's own client last named them.
    pub servers: Mutex<Arc<[LocalServer]>>,
    open: Mutex<Vec<Open>>,
}

struct Open {
    request: LocalRequest,
    turn: TurnId,
    /// When it was made, or a client last showed that it is there.
    heard_at: Instant,
    /// Has a receiver while a call of the agent's waits for it.
    result: watch::Sender<Option<String>>,
}

/// One call's wait. Dropping it withdraws the request.
pub struct LocalWait<'a> {
    chat: &'a Chat,
    /// `None` once the request is left for a later call.
    id: Option<String>,
    pub result: watch::Receiver<Option<String>>,
}

impl Chat {
    /// Takes up the same request of this turn, if an earlier call has left it.
    pub fn rejoin_local(&self, turn: &TurnId, call: &LocalCall) -> Option<LocalWait<'_>> {
        let open = self.local.open.lock();
        let is_same = |it: &&Open| it.turn == *turn && it.request.call == *call;
        let left = open.iter().filter(is_same).find(|it| it.result.is_closed())?;
        let (id, result) = (Some(left.request.id.clone()), left.result.subscribe());
        Some(LocalWait { chat: self, id, result })
    }

    pub fn ask_local(&self, turn: &TurnId, call: LocalCall) -> Result<LocalWait<'_>, Failure> {
        let (id, (result, receiver)) = (random_hex::<12>(), watch::channel(None));
        self.change_local(|open| {
            open.retain(|it| it.turn == *turn);
            if open.len() == MOST_OPEN_REQUESTS {
                let message = format!("{MOST_OPEN_REQUESTS} requests wait for the user's machine");
                return Err(Failure::invalid(message));
            }
            let request = LocalRequest { id: id.clone(), call, started: false };
            open.push(Open { request, turn: turn.clone(), heard_at: Instant::now(), result });
            Ok(())
        })?;
        Ok(LocalWait { chat: self, id: Some(id), result: receiver })
    }

    /// Those that have no result yet, for the project's own client.
    pub fn poll_local(&self) -> Vec<LocalRequest> {
        let turn = self.open_turn().map(|(turn, _)| turn);
        let mut open = self.local.open.lock();
        open.retain(|it| Some(&it.turn) == turn.as_ref());
        open.iter_mut().for_each(|it| it.heard_at = Instant::now());
        open.iter().filter(|it| it.waits()).map(|it| it.request.clone()).collect()
    }

    /// Without a result, notes that the request is being carried out. Either can be repeated.
    pub fn report_local(&self, id: &str, result: Option<String>) -> Result<(), Failure> {
        let turn = self.open_turn().map(|(turn, _)| turn);
        self.change_local(|open| {
            let is_named = |it: &&mut Open| it.request.id == id && Some(&it.turn) == turn.as_ref();
            let Some(named) = open.iter_mut().find(is_named).filter(|it| it.waits()) else {
                return Err(Failure::new(
                    FailureKind::NotFound,
                    "the agent no longer waits for it",
                ));
            };
            match result {
                Some(_) => drop(named.result.send_replace(result)),
                None => named.request.started = true,
            }
            Ok(())
        })
    }

    /// Tells the chat's clients whenever the requests without a result change.
    fn change_local<T>(&self, change: impl FnOnce(&mut Vec<Open>) -> T) -> T {
        let mut open = self.local.open.lock();
        let ids = |open: &[Open]| {
            Vec::from_iter(open.iter().filter(|it| it.waits()).map(|it| it.request.id.clone()))
        };
        let before = ids(&open);
        let changed = change(&mut open);
        let after = ids(&open);
        if after != before {
            self.log.push_event(&Event::LocalRequests { waiting: after.len() });
            let _ = self.log.flush();
        }
        changed
    }
}

impl Open {
    fn waits(&self) -> bool {
        self.result.borrow().is_none()
    }
}

impl LocalWait<'_> {
    /// When a client was last heard of, and whether it has begun. `None` if the request is gone.
    pub fn progress(&self) -> Option<(Instant, bool)> {
        let open = self.chat.local.open.lock();
        let own = open.iter().find(|it| Some(&it.request.id) == self.id.as_ref())?;
        Some((own.heard_at, own.request.started))
    }

    /// Keeps the request open for [`Chat::rejoin_local`].
    pub fn leave(mut self) {
        self.id = None;
    }
}

impl Drop for LocalWait<'_> {
    fn drop(&mut self) {
        if let Some(id) = &self.id {
            self.chat.change_local(|open| open.retain(|it| it.request.id != *id));
        }
    }
}
