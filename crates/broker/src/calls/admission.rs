//! A call's dealings with the user's limit and pin.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use jiff::Timestamp;
use remote_llm_protocol::{Failure, FailureKind, Model, Usage, figures};
use remote_llm_store::{Admission, Call, CallId, Settings};

use super::{Caller, ProviderCall, Refusal};
use crate::metrics::Counted;
use crate::wire::{CallEnding, CallKind, Inference};

/// A waiting call is woken by this node's settlements, and looks this often for other nodes'.
const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// A reservation, which must be settled, and what was in force when it was made.
pub(super) struct Admitted {
    pub reservation: Call,
    pub settings: Arc<Settings>,
    pin: Option<Model>,
}

impl ProviderCall {
    pub(super) async fn admit(
        &self,
        inference: &Inference<'_>,
        request_bytes: usize,
        estimate: Usage,
        caller: &mut Caller,
    ) -> Result<Admitted, Refusal> {
        // The id goes into the ledger, and may go into a URL.
        let model = format!("{}/{}", self.chosen.agent(), inference.model).parse::<Model>();
        let model = model.map_err(|error| Failure::invalid(error.to_string()))?;
        let output = self.provider.most_output(inference.output_limit);
        let (bound, estimate) = match self.route.action {
            CallKind::Generate => (output.saturating_add(request_bytes as u64), estimate),
            CallKind::CountTokens => (0, Usage::default()),
        };
        let reservation = Call {
            id: CallId::random(),
            user: self.user.clone(),
            node: self.broker.node.clone(),
            session: self.session.clone(),
            model: self.provider.model_id(model.id().unwrap_or_default()),
            bound,
            estimate,
        };
        let mut waiting = None;
        loop {
            let settled = self.broker.settled.notified();
            match self.broker.store.reserve(&reservation).await? {
                Admission::Granted { pinned_model, settings, .. } => {
                    return Ok(Admitted { reservation, settings, pin: pinned_model });
                }
                Admission::Spent { reset_at, account } => {
                    let whose = if account { "the team's" } else { "your" };
                    let time = self.local_time(reset_at).await?;
                    let message = format!("{whose} token limit is spent; it resets on {time}");
                    let failure = Failure::new(FailureKind::LimitSpent, message)
                        .hint("wait until then, or ask the admin for more");
                    return Err(self.end_turn(StatusCode::PAYMENT_REQUIRED, failure));
                }
                Admission::Wait => {
                    waiting.get_or_insert_with(|| Counted::new(&self.broker.metrics.calls_waiting));
                    let change = tokio::time::timeout(POLL_INTERVAL, settled);
                    let _ = caller.wait(&self.turn.ended, change).await?;
                }
            }
        }
    }

    /// Puts the pinned model in place of the one that was asked for.
    pub(super) fn apply_pin(&self, admitted: &mut Admitted) -> Result<(), Refusal> {
        let Some(pin) = &admitted.pin else { return Ok(()) };
        if pin.agent() != self.chosen.agent() {
            let failure = Failure::invalid(format!("the admin has pinned you to {pin}"))
                .hint("send the prompt again to use that model");
            return Err(self.end_turn(StatusCode::FORBIDDEN, failure));
        }
        // Claude Code marks a model's long context as `[1m]`, which the provider does not know.
        if let Some(id) = pin.id().and_then(|id| id.split('[').next()) {
            admitted.reservation.model = self.provider.model_id(id);
        }
        Ok(())
    }

    pub(super) async fn settle(&self, reservation: &Call, ending: CallEnding) {
        if let Err(failure) = self.broker.store.settle(reservation, ending.usage()).await {
            tracing::warn!(%failure, "a call will be settled once the store is back");
        }
        self.broker.settled.notify_waiters();
        if let Some(usage) = ending.usage() {
            *self.turn.usage.lock() += usage;
            self.broker.metrics.count_tokens(&self.provider.name, &usage);
            if let Err(failure) = self.warn_near_limit().await {
                tracing::warn!(%failure, "cannot tell whether a limit is near");
            }
        }
    }

    /// Refuses the call for a reason that holds for the rest of the turn.
    pub(super) fn end_turn(&self, status: StatusCode, failure: Failure) -> Refusal {
        self.turn.refuse(&failure);
        Refusal(status, failure)
    }

    async fn warn_near_limit(&self) -> Result<(), Failure> {
        let me = self.broker.store.me(&self.user).await?;
        if let Some(limit) = me.token_limit.filter(|_| me.near_limit) {
            let percent = figures::percent(me.tokens_used, limit);
            let time = self.local_time(me.reset_at).await?;
            let text =
                format!("You have used {percent}% of your token limit. It resets on {time}.");
            self.turn.notice("the limit", text);
        }
        Ok(())
    }

    async fn local_time(&self, time: Timestamp) -> Result<String, Failure> {
        let zone = self.broker.store.settings().await?.time_zone.clone();
        let time = time.to_zoned_datetime(zone);
        // Editors read this form, to show the time in their user's zone.
        let offset = if time.offset().is_zero() { "" } else { "%:z" };
        Ok(time.strftime(&format!("%Y-%m-%d at %H:%M UTC{offset}")).to_string())
    }
}
