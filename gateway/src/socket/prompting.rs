//! Submits a client's prompts, and answers each when its turn has ended.

use remote_llm_protocol::extension::{self, TurnReply, TurnRequest};
use remote_llm_protocol::rpc;
use remote_llm_protocol::{Failure, FailureKind, TurnId, acp};
use serde::Deserialize;
use serde_json::Value;

use super::connection::{Connection, Parameters};
use super::outbox::Outgoing;
use crate::Gateway;
use crate::session::Session;
use crate::turn::{Outcome, Stop, Submission};

const MAX_AWAITED_TURNS: usize = 64;
/// Of one user's prompts that run or wait. Short ones are bounded by their number.
const MAX_HELD_BYTES: usize = 128 << 20;
const SHORT_PROMPT_BYTES: usize = 64 << 10;

impl Connection {
    pub async fn prompt(
        &mut self,
        id: &Value,
        parameters: Parameters,
        frame_bytes: usize,
    ) -> Result<(), Failure> {
        let chat = self.chat(&parameters)?;
        if self.replies.len() >= MAX_AWAITED_TURNS {
            return Err(Failure::invalid(format!("{MAX_AWAITED_TURNS} prompts are unanswered")));
        }
        let request: Option<TurnRequest> = extension::from_meta(parameters.meta.as_ref())?;
        let extended = request.is_some();
        let request = request.unwrap_or_else(|| TurnRequest::new(TurnId::random()));
        if !extended {
            self.send(Outgoing::OwnTurn(chat.id.clone(), request.turn.clone())).await;
        }
        let submission = {
            let record = chat.record.lock();
            let (model, mode, effort) = (record.model.clone(), record.mode, record.effort.clone());
            Submission {
                request,
                prompt: parameters.prompt,
                model,
                mode,
                effort,
                is_job: false,
                frame_bytes,
            }
        };
        submission.check()?;
        self.check_memory(&submission)?;
        let ticket = self.session.submit(&self.gateway, &chat, &self.pass, submission)?;

        let (gateway, session) = (self.gateway.clone(), self.session.clone());
        let (id, outbox, chat) = (id.clone(), self.outbox.clone(), chat.id.clone());
        self.replies.spawn(async move {
            let frame = match response(&gateway, &session, ticket.outcome().await, extended).await {
                Ok(Some(response)) => rpc::response(&id, &response),
                Ok(None) => return,
                Err(failure) => {
                    rpc::error_response(&id, &gateway.workspaces.conceal(failure).into())
                }
            };
            let _ = outbox.send(Outgoing::AfterEvents(chat, frame)).await;
        });
        Ok(())
    }

    fn check_memory(&self, submission: &Submission) -> Result<(), Failure> {
        let held = || -> usize {
            let sessions = self.gateway.sessions.of(&self.session.user);
            sessions.iter().map(|it| it.queue.bytes_beside(&submission.request.turn)).sum()
        };
        let bytes = submission.frame_bytes;
        if bytes > SHORT_PROMPT_BYTES && held() + bytes > MAX_HELD_BYTES {
            let most = MAX_HELD_BYTES >> 20;
            let message = format!("your prompts that run or wait would be longer than {most} MiB");
            return Err(
                Failure::new(FailureKind::Unavailable, message).hint("wait, or cancel some")
            );
        }
        Ok(())
    }

    /// With a turn's id, a cancel that comes late cannot hit the next turn.
    pub fn cancel(&self, parameters: &Parameters) -> Result<(), Failure> {
        #[derive(Deserialize)]
        struct Cancel {
            turn: TurnId,
        }
        let chat = self.chat(parameters)?;
        let only: Option<Cancel> = extension::from_meta(parameters.meta.as_ref())?;
        self.session.queue.stop(
            |turn| turn.chat.id == chat.id && only.as_ref().is_none_or(|only| only.turn == turn.id),
            &Stop::Cancelled,
        );
        Ok(())
    }
}

async fn response(
    gateway: &Gateway,
    session: &Session,
    outcome: Outcome,
    extended: bool,
) -> Result<Option<acp::PromptResponse>, Failure> {
    let (stop_reason, reply) = match outcome {
        Outcome::Withdrawn => return Ok(None),
        Outcome::Refused(failure) => return Err(failure),
        Outcome::NotSynced(refusal) => {
            (acp::StopReason::Cancelled, TurnReply::NotSynced { refusal: *refusal })
        }
        Outcome::Ended(end) if !extended => {
            return end.failure.map_or(Ok(Some(acp::PromptResponse::new(end.stop_reason))), Err);
        }
        Outcome::Ended(end) => {
            let (offer, me) = tokio::join!(session.copy.offer(), gateway.store.me(&session.user));
            (end.stop_reason, TurnReply::Ended { end: *end, offer: offer?, me: me.ok() })
        }
    };
    Ok(Some(acp::PromptResponse::new(stop_reason).meta(extension::to_meta(&reply))))
}
