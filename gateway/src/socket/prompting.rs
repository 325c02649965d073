//! Submits a client's prompts, and answers each when its turn has ended.

use remote_llm_protocol::extension::{self, CancelTurn, TurnReply, TurnRequest};
use remote_llm_protocol::methods::InChat;
use remote_llm_protocol::{Failure, FailureKind, TurnId, acp, rpc};
use remote_llm_store::Store;
use remote_llm_turns::session::{Selection, TurnKey, TurnResult};
use serde_json::Value;

use super::connection::Connection;
use super::outbox::Outgoing;
use crate::session::{Origin, Session, Turn, TurnKind, TurnSettings, check_subfolder};

const MAX_AWAITED_TURNS: usize = 64;
/// Of one user's prompts that run or wait. Short ones are bounded by their number.
const MAX_HELD_BYTES: usize = 128 << 20;
const SHORT_PROMPT_BYTES: usize = 64 << 10;

impl Connection {
    pub async fn prompt(
        &mut self,
        id: &Value,
        acp::PromptRequest { session_id, prompt, meta, .. }: acp::PromptRequest,
        frame_bytes: usize,
    ) -> Result<(), Failure> {
        let chat = self.chat(&session_id.0)?;
        self.check_replies()?;
        let request: Option<TurnRequest> = extension::from_meta(meta.as_ref())?;
        let extended = request.is_some();
        let request = request.unwrap_or_else(|| TurnRequest {
            no_forms: !self.takes_forms,
            ..TurnRequest::new(TurnId::random())
        });
        check_subfolder(&request.subfolder)?;
        let kind = TurnKind::of(&request, &prompt)?;
        self.check_memory(&request.turn, frame_bytes)?;
        if !extended {
            self.send(Outgoing::OwnTurn(chat.id.clone(), request.turn.clone())).await;
        }
        let settings = {
            let record = chat.record.lock();
            let (model, effort) = (record.model.clone(), record.effort.clone());
            TurnSettings { model, mode: record.mode, effort }
        };
        let (chat_id, revocation) = (chat.id.clone(), self.revocation.clone());
        let head = request.sync.as_ref().and_then(|sync| sync.head.as_ref());
        let brings_history = head.is_some_and(|head| head.is_coming);
        let origin = Origin::Client { frame_bytes };
        let turn = Turn { chat, kind, origin, request, prompt, settings, revocation };
        let ticket = self.session.submit(turn).await;

        let (sessions, session) = (self.sessions.clone(), self.session.clone());
        let (id, outbox) = (id.clone(), self.outbox.clone());
        self.replies.spawn(async move {
            let pass_on_demand = async {
                session.copy.until_history_is_wanted().await;
                let wanted = rpc::notification(extension::HISTORY_WANTED, &serde_json::json!({}));
                let _ = outbox.send(Outgoing::Frame(wanted)).await;
                std::future::pending().await
            };
            let result = tokio::select! {
                result = ticket.result() => result,
                never = pass_on_demand, if brings_history => never,
            };
            let frame = match response(&sessions.store, &session, result, extended).await {
                Ok(Some(response)) => rpc::response(&id, &response),
                Ok(None) => return,
                Err(failure) => {
                    rpc::error_response(&id, &sessions.workspaces.conceal(failure).into())
                }
            };
            let _ = outbox.send(Outgoing::AfterEvents(chat_id, frame)).await;
        });
        Ok(())
    }

    pub fn cancel(&self, cancel: &InChat) -> Result<(), Failure> {
        let chat = self.chat(&cancel.session_id)?.id.clone();
        self.session.cancel(match extension::from_meta(cancel.meta.as_ref())? {
            Some(CancelTurn { turn }) => Selection::Turn(TurnKey { chat, turn }),
            None => Selection::Chat(chat),
        });
        Ok(())
    }

    pub fn check_replies(&self) -> Result<(), Failure> {
        if self.replies.len() >= MAX_AWAITED_TURNS {
            return Err(Failure::invalid(format!("{MAX_AWAITED_TURNS} prompts are unanswered")));
        }
        Ok(())
    }

    fn check_memory(&self, id: &TurnId, bytes: usize) -> Result<(), Failure> {
        let held_beside = |session: &Session| -> usize {
            let status = session.status();
            let others = status.turns.iter().filter(|turn| turn.request.turn != *id);
            others.map(|turn| turn.frame_bytes()).sum()
        };
        let held =
            || self.sessions.of(&self.session.user).iter().map(|it| held_beside(it)).sum::<usize>();
        if bytes > SHORT_PROMPT_BYTES && held() + bytes > MAX_HELD_BYTES {
            let most = MAX_HELD_BYTES >> 20;
            let message = format!("your prompts that run or wait would be longer than {most} MiB");
            return Err(
                Failure::new(FailureKind::Unavailable, message).hint("wait, or cancel some")
            );
        }
        Ok(())
    }
}

/// `None` leaves the prompt unanswered, so that the client sends it again.
async fn response(
    store: &Store,
    session: &Session,
    result: TurnResult,
    extended: bool,
) -> Result<Option<acp::PromptResponse>, Failure> {
    let (stop_reason, reply) = match result {
        TurnResult::Withdrawn => return Ok(None),
        TurnResult::Refused(failure) => return Err(failure),
        TurnResult::Cancelled => (acp::StopReason::Cancelled, TurnReply::Cancelled),
        TurnResult::Rehearsed => {
            (acp::StopReason::EndTurn, TurnReply::Rehearsed { offer: session.copy.offer().await? })
        }
        TurnResult::NotSynced(refusal) => {
            (acp::StopReason::Cancelled, TurnReply::NotSynced { refusal: *refusal })
        }
        TurnResult::Ended(end) if !extended => {
            return end.failure.map_or(Ok(Some(acp::PromptResponse::new(end.stop_reason))), Err);
        }
        TurnResult::Ended(end) => {
            let (offer, me) = tokio::join!(session.copy.offer(), store.me(&session.user));
            (end.stop_reason, TurnReply::Ended { end: *end, offer: offer?, me: me.ok() })
        }
    };
    let meta = extended.then(|| extension::to_meta(&reply));
    Ok(Some(acp::PromptResponse::new(stop_reason).meta(meta)))
}
