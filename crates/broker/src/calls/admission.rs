//! A call's dealings with the user's limits and allowed models.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use jiff::Timestamp;
use remote_llm_protocol::{Failure, FailureKind, Model, Usage};
use remote_llm_store::{Admission, AllowedModels, Attribution, Call, CallId, Scope, Settings};

use super::{Caller, ProviderCall, Refusal};
use crate::metrics::Counted;
use crate::wire::{CallEnding, CallKind, Inference};

/// A waiting call is woken by this node's settlements, and looks this often for other nodes'.
const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// A reservation, which must be settled, and what was in force when it was made.
pub(super) struct Admitted {
    pub reservation: Call,
    pub settings: Arc<Settings>,
    /// No other model has taken the place of the one in the request.
    pub is_as_asked: bool,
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
        let project = self.turn.access.project_name.clone();
        let mut reservation = Call {
            id: CallId::random(),
            node: self.broker.node.clone(),
            session: self.session.clone(),
            charged_to: Attribution {
                project,
                ..Attribution::new(self.user.clone(), String::new())
            },
            bound,
            most_output: output.min(bound),
            estimate,
            price: None,
        };
        let choose = |allowed: &AllowedModels| {
            id_to_call(allowed, &model, &self.chosen).map(|id| self.provider.model_id(id))
        };
        let mut waiting = None;
        loop {
            let settled = self.broker.settled.notified();
            match self.broker.store.reserve(&mut reservation, choose).await? {
                Admission::Granted(settings) => {
                    let is_as_asked = choose(&AllowedModels::Any)? == reservation.charged_to.model;
                    return Ok(Admitted { reservation, settings, is_as_asked });
                }
                Admission::Spent(budget) => {
                    let time = local_time(budget.period.end, &*self.broker.store.settings().await?);
                    let message = format!("{} is spent; it resets on {time}", budget.title());
                    let failure = Failure::new(FailureKind::LimitSpent, message)
                        .hint("wait until then, or ask the admin for more");
                    return Err(self.end_turn(StatusCode::PAYMENT_REQUIRED, failure));
                }
                Admission::Forbidden(failure) => {
                    return Err(self.end_turn(StatusCode::FORBIDDEN, failure));
                }
                Admission::Wait => {
                    waiting.get_or_insert_with(|| Counted::new(&self.broker.metrics.calls_waiting));
                    let change = tokio::time::timeout(POLL_INTERVAL, settled);
                    let _ = caller.wait(&self.turn.ended, change).await?;
                }
            }
        }
    }

    pub(super) async fn settle(&self, reservation: &Call, ending: CallEnding) {
        if let Err(failure) = self.broker.store.settle(reservation, ending.usage()).await {
            tracing::warn!(%failure, "a call will be settled once the store is back");
        }
        self.broker.settled.notify_waiters();
        if let Some(usage) = ending.usage() {
            *self.turn.usage.lock() += reservation.charge(usage);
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
        let store = &self.broker.store;
        let Some(terms) = store.terms(&self.user).await? else { return Ok(()) };
        let settings = store.settings().await?;
        let budgets = store.budgets(&terms, &settings).await?;
        let Some(nearest) = budgets.nearest() else { return Ok(()) };
        let (percent, title) = (nearest.fuller().percent(), nearest.title());
        let share = match nearest.scope {
            Scope::User(_) => format!("You have used {percent}% of {title}"),
            _ => format!("{percent}% of {title} is used"),
        };
        let time = local_time(nearest.period.end, &settings);
        self.turn.notice("the limit", format!("{share}. It resets on {time}."));
        if settings.webhook.is_some() { store.raise_alerts(&budgets).await } else { Ok(()) }
    }
}

/// A model that is not allowed, such as a small one for a title, gives way to the turn's own.
fn id_to_call<'a>(
    allowed: &'a AllowedModels,
    asked: &'a Model,
    chosen: &'a Model,
) -> Result<&'a str, Failure> {
    let is_pinned_id = matches!(allowed, AllowedModels::Pinned(pin) if pin.id().is_some());
    if allowed.allows(asked) && !is_pinned_id {
        return Ok(asked.id().unwrap_or_default());
    }
    let stand_in = match allowed {
        AllowedModels::Pinned(pin) if pin.agent() != chosen.agent() => {
            return Err(Failure::invalid(format!("the admin has pinned you to {pin}"))
                .hint("send the prompt again to use that model"));
        }
        AllowedModels::Pinned(pin) => Some(pin),
        _ => allowed.closest_to(chosen),
    };
    // Claude Code marks a model's long context as `[1m]`, which the provider does not know.
    stand_in.and_then(|model| model.id()?.split('[').next()).ok_or_else(|| allowed.refusal(asked))
}

fn local_time(time: Timestamp, settings: &Settings) -> String {
    let time = time.to_zoned_datetime(settings.time_zone.clone());
    // Editors read this form, to show the time in their user's zone.
    let offset = if time.offset().is_zero() { "" } else { "%:z" };
    time.strftime(&format!("%Y-%m-%d at %H:%M UTC{offset}")).to_string()
}
