//! A provider call, from the agent's request to its row in the ledger.
//!
//! Each call runs on a task of its own, which the turn waits for. So whatever happens to the
//! caller's connection, a reservation that was made is settled.

mod admission;
mod caller;
mod headers;
mod rejection;
mod relay;
mod upstream;

use std::sync::Arc;
use std::time::Instant;

use axum::body::Body;
use bytes::Bytes;
use http::{HeaderMap, Request, Response, StatusCode};
use parking_lot::Mutex;
use remote_llm_protocol::{Failure, Model, SessionId};
use remote_llm_store::UserId;
use tokio::sync::oneshot;

use crate::broker::BrokerState;
use crate::gate::{Gate, Scope};
use crate::metrics::Counted;
use crate::providers::Provider;
use crate::turn::GateTurn;
use crate::wire::{CallEnding, Inference, RecentCalls, Route, Wire};
use caller::{Caller, Refusal};

/// Of a request, and of a response or one line of a stream.
const MAX_BODY_BYTES: usize = 32 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CallOrigin {
    Sandbox,
    Server,
}

impl Gate {
    /// Makes a provider call from within the server, where no key is needed.
    pub async fn call(&self, request: Request<Body>) -> Response<Body> {
        handle(self, request, CallOrigin::Server).await
    }
}

pub(crate) async fn handle(
    gate: &Gate,
    request: Request<Body>,
    origin: CallOrigin,
) -> Response<Body> {
    let broker = &gate.0.broker;
    let name = request.uri().path().split('/').nth(1).unwrap_or_default();
    let provider = match broker.providers.get(name) {
        Ok(provider) => provider,
        Err(failure) => {
            return Refusal(StatusCode::NOT_FOUND, failure).into_response(Wire::Responses);
        }
    };
    let route = Route::find(request.method(), request.uri());
    let route = route.filter(|route| provider.wires.contains(&route.wire));
    let wire = route.as_ref().map_or(provider.wire(), |route| route.wire);
    start(gate, provider, route, request, origin).await.unwrap_or_else(|refusal| {
        broker.metrics.calls.with_label_values(&[&*provider.name, refusal.outcome()]).inc();
        refusal.into_response(wire)
    })
}

async fn start(
    gate: &Gate,
    provider: &Arc<Provider>,
    route: Option<Route>,
    request: Request<Body>,
    origin: CallOrigin,
) -> Result<Response<Body>, Refusal> {
    let (head, body) = request.into_parts();
    let route = route.ok_or_else(|| {
        Refusal::new(StatusCode::NOT_FOUND, "this server passes only inference that it can meter")
    })?;
    if origin == CallOrigin::Sandbox
        && !offered_keys(&head.headers).any(|it| gate.key().matches(it))
    {
        return Err(Refusal::new(StatusCode::UNAUTHORIZED, "the key is not this sandbox's own"));
    }
    let (Scope::Session { user, session }, Some(turn)) =
        (&gate.0.scope, gate.turn_for_call().await)
    else {
        return Err(Refusal::outside_turn());
    };
    // Taken before the check, so that a turn which ends after it waits for this call.
    let tracked = turn.calls.token();
    let (Some(model), Some(allowed), true) =
        (&turn.access.model, &turn.access.provider, turn.is_running())
    else {
        return Err(Refusal::outside_turn());
    };
    if *allowed != provider.name {
        let message = format!("this turn runs on {model}, which does not use {}", provider.name);
        return Err(Refusal::new(StatusCode::FORBIDDEN, message));
    }
    let (respond, response) = oneshot::channel();
    let call = ProviderCall {
        broker: gate.0.broker.clone(),
        provider: provider.clone(),
        turn: turn.clone(),
        user: user.clone(),
        session: session.clone(),
        chosen: model.clone(),
        route,
        headers: head.headers,
        history: gate.0.history.clone(),
        origin,
    };
    let slots = gate.0.call_slots.clone();
    turn.calls.spawn(async move {
        let mut caller = Caller(Some(respond));
        let arrival = async { (slots.acquire().await, read_body(body).await) };
        let result = match caller.wait(&call.turn.ended, arrival).await {
            Ok((_slot, Ok(body))) => call.run(body, &mut caller).await,
            Ok((_, Err(refusal))) | Err(refusal) => Err(refusal),
        };
        if let Err(refusal) = result {
            caller.answer(Err(refusal));
        }
    });
    drop(tracked);
    response.await.unwrap_or_else(|_| Err(Failure::other("the call failed in the server").into()))
}

struct ProviderCall {
    broker: Arc<BrokerState>,
    provider: Arc<Provider>,
    turn: Arc<GateTurn>,
    user: UserId,
    session: SessionId,
    /// The turn's model.
    chosen: Model,
    route: Route,
    headers: HeaderMap,
    history: Arc<Mutex<RecentCalls>>,
    origin: CallOrigin,
}

impl ProviderCall {
    async fn run(&self, body: Bytes, caller: &mut Caller) -> Result<(), Refusal> {
        let mut inference = Inference::screen(&self.route, &body)?;
        let (model, outline) = (inference.model.clone(), std::mem::take(&mut inference.outline));
        let estimate = self.history.lock().estimate(&model, &outline, Instant::now());
        let admitted = self.admit(&inference, body.len(), estimate, caller).await?;
        let in_flight = Counted::new(&self.broker.metrics.calls_in_flight);
        let request = self.prepare(inference, &admitted);
        drop(body);
        let mut ending = CallEnding::Rejected;
        let result = match request {
            Ok(request) => self.exchange(request, caller, &mut ending).await,
            Err(refusal) => Err(refusal),
        };
        if let CallEnding::Metered(usage) = ending {
            self.history.lock().remember(model, outline, usage, Instant::now());
        }
        self.settle(&admitted.reservation, ending).await;
        drop(in_flight);
        if result.is_ok() {
            let labels = [&*self.provider.name, ending.as_ref()];
            self.broker.metrics.calls.with_label_values(&labels).inc();
        }
        result
    }
}

fn offered_keys(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    let values = ["authorization", "x-api-key", "x-goog-api-key"].map(|name| headers.get(name));
    values.into_iter().filter_map(|value| value?.to_str().ok()?.rsplit(' ').next())
}

async fn read_body(body: Body) -> Result<Bytes, Refusal> {
    let too_large = || {
        let message = format!("the request is incomplete or over {} MiB", MAX_BODY_BYTES >> 20);
        Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, message)
    };
    if hyper::body::Body::size_hint(&body).lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    axum::body::to_bytes(body, MAX_BODY_BYTES).await.map_err(|_| too_large())
}
