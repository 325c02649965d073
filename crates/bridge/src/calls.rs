//! The methods about an open chat that run beside it: its changes so far, its ports, and the ways back to an
//! earlier prompt.

use remote_llm_client::{Chat, Timeline};
use remote_llm_protocol::rewind::RewindScope;
use remote_llm_protocol::{Failure, Model, SessionId, TurnId, requests};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

requests! {
    /// Each also has a `sessionId`.
    pub enum ChatCall {
        GetReady(IgnoredAny) = "_remote-llm/get_ready",
        SoFar(IgnoredAny) = "_remote-llm/so_far",
        FetchSoFar(IgnoredAny) = "_remote-llm/fetch_so_far",
        AnswerPort(PortAnswer) = "_remote-llm/answer_port",
        Prompts(IgnoredAny) = "_remote-llm/prompts",
        Rewind(Rewind) = "_remote-llm/rewind",
        UndoRewind(IgnoredAny) = "_remote-llm/undo_rewind",
        Fork(Fork) = "_remote-llm/fork",
        Retry(Retry) = "_remote-llm/retry",
        Compare(Retried) = "_remote-llm/compare",
        KeepOriginal(Retried) = "_remote-llm/keep_original",
        KeepRetry(Retried) = "_remote-llm/keep_retry",
    }
}

#[derive(Deserialize)]
pub struct PortAnswer {
    port: u16,
    open: bool,
}

#[derive(Deserialize)]
pub struct Rewind {
    before: TurnId,
    scope: RewindScope,
    #[serde(default)]
    force: bool,
}

#[derive(Deserialize)]
pub struct Fork {
    before: Option<TurnId>,
}

#[derive(Deserialize)]
pub struct Retry {
    turn: TurnId,
    model: Model,
    #[serde(default)]
    unasked: bool,
}

#[derive(Deserialize)]
pub struct Retried {
    turn: TurnId,
    job: SessionId,
    #[serde(default)]
    force: bool,
}

impl ChatCall {
    pub async fn run(self, chat: Chat, timeline: Timeline) -> Result<Value, Failure> {
        Ok(match self {
            Self::GetReady(_) => {
                chat.get_ready();
                json!({})
            }
            Self::SoFar(_) => json!(chat.changes_so_far().await?),
            Self::FetchSoFar(_) => json!({ "fetched": chat.fetch_so_far().await? }),
            Self::AnswerPort(it) => {
                chat.answer_port(it.port, it.open);
                json!({})
            }
            Self::Prompts(_) => json!({ "prompts": timeline.prompts().await? }),
            Self::Rewind(it) => json!(timeline.rewind(&it.before, it.scope, it.force).await?),
            Self::UndoRewind(_) => json!(timeline.undo_rewind().await?),
            Self::Fork(it) => json!(timeline.fork(it.before.as_ref()).await?),
            Self::Retry(it) => {
                json!({ "job": timeline.retry(&it.turn, it.model, it.unasked).await? })
            }
            Self::Compare(it) => json!(timeline.compare(&it.turn, &it.job).await?),
            Self::KeepOriginal(it) => timeline.keep_original(&it.job).await.map(|()| json!({}))?,
            Self::KeepRetry(it) => json!(timeline.keep_retry(&it.turn, &it.job, it.force).await?),
        })
    }
}
