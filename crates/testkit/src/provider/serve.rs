//! Routes a request, checks it, and plays its reply.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use parking_lot::Mutex;
use remote_llm_protocol::Usage;
use serde_json::json;

use super::answer::{Answer, Event};
use super::entrance::Entrance;
use super::script::{Control, Hold};
use super::wire::{self, Rejection, Wire};
use super::{Call, Format, Reply, Request, State};

pub async fn serve(
    state: Arc<Mutex<State>>,
    request: hyper::Request<Incoming>,
) -> hyper::Result<Response> {
    let (head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    let path = head.uri.path();
    if head.method == Method::GET && path == "/v1/models" {
        return Ok(models(&head, &state.lock()));
    }
    let Some((entrance, format)) = Entrance::find(path).filter(|_| head.method == Method::POST)
    else {
        return Ok(StatusCode::NOT_FOUND.into_response());
    };
    let request = Request {
        format,
        path: head.uri.path_and_query().map(ToString::to_string).unwrap_or_default(),
        headers: head.headers.clone(),
        body: serde_json::from_slice(&body).unwrap_or_default(),
        bytes: body,
        model: String::new(),
        stream: false,
        system: String::new(),
        items: Vec::new(),
        tools: Vec::new(),
        freeform_tools: Vec::new(),
    };
    let counts = ["/count_tokens", ":countTokens", "/count-tokens:rawPredict"];
    if counts.iter().any(|end| path.ends_with(end)) {
        return Ok(count_tokens(entrance, request, &state.lock()));
    }
    Ok(infer(state, entrance, request))
}

/// What is left to do for a reply.
enum Step {
    Send(String),
    Hold(Hold),
    Pause(Duration),
    Cut,
    Complete,
}

fn models(head: &Parts, state: &State) -> Response {
    let wire = wire::of(Format::Responses);
    if let Err(rejection) = wire.authorize(&head.headers, &state.key) {
        return refusal(wire, &rejection);
    }
    // Grok would take a listed model for its default.
    Json(json!({"object": "list", "data": []})).into_response()
}

fn count_tokens(entrance: Entrance, mut request: Request, state: &State) -> Response {
    let wire = wire::of(request.format);
    let field = if request.format == Format::Gemini { "totalTokens" } else { "input_tokens" };
    match entrance.authorize(&request, state).and_then(|()| entrance.read(&mut request)) {
        Ok(()) => Json(json!({field: request.tokens()})).into_response(),
        Err(rejection) => refusal(wire, &rejection),
    }
}

fn infer(shared: Arc<Mutex<State>>, entrance: Entrance, mut request: Request) -> Response {
    let wire = wire::of(request.format);
    let mut state = shared.lock();
    let number = state.calls.len();
    let (mut usage, mut rejection) = (Usage::default(), None);
    let response = match choose_reply(&mut state, entrance, &mut request) {
        Err(reason) => refusal(wire, rejection.insert(reason)),
        Ok(reply) => {
            let mut response = if let Some((status, message)) = &reply.error {
                let error = wire.error(&Rejection::new(*status, message));
                let status = StatusCode::from_u16(*status).expect("an HTTP status");
                (status, Json(reply.error_body.clone().unwrap_or(error))).into_response()
            } else {
                let answer = Answer::new(&reply, &request, number, state.seal());
                usage = answer.usage;
                let body = play(steps(wire, &reply, &answer), shared.clone(), number);
                let kind = if request.stream { "text/event-stream" } else { "application/json" };
                ([(header::CONTENT_TYPE, kind)], body).into_response()
            };
            if reply.hides_content_type {
                response.headers_mut().remove(header::CONTENT_TYPE);
            }
            for (name, value) in reply.headers {
                let name = header::HeaderName::try_from(name).expect("a header name");
                response.headers_mut().insert(name, value.try_into().expect("a header value"));
            }
            response
        }
    };
    let (status, rejection) = (response.status().as_u16(), rejection.map(|reason| reason.message));
    state.calls.push(Call { request, status, rejection, usage, completed: false });
    response
}

fn choose_reply(
    state: &mut State,
    entrance: Entrance,
    request: &mut Request,
) -> Result<Reply, Rejection> {
    let wire = wire::of(request.format);
    // Read first, so that a test can also look into a request with a wrong key.
    let read = entrance.read(request).and_then(|()| wire::read(request, &state.seal()));
    entrance.authorize(request, state)?;
    read?;
    if request.tokens() > state.context_window {
        let message = wire.too_long(request.tokens(), state.context_window);
        return Err(Rejection::invalid(message).code("context_length_exceeded"));
    }
    let computed = state.responder.as_mut().and_then(|responder| responder(request));
    let reply = computed.or_else(|| state.queue.pop_front());
    reply.ok_or_else(|| Rejection::invalid("the test scripted no reply for this request"))
}

fn refusal(wire: &dyn Wire, rejection: &Rejection) -> Response {
    let status = StatusCode::from_u16(rejection.status).expect("an HTTP status");
    (status, Json(wire.error(rejection))).into_response()
}

/// Puts the script's controls between the format's events.
fn steps(wire: &dyn Wire, reply: &Reply, answer: &Answer) -> VecDeque<Step> {
    let streamed = answer.request.stream;
    let mut events = VecDeque::from(if streamed { wire.events(answer) } else { Vec::new() });
    let mut steps = VecDeque::new();
    let send = |event: Event| Step::Send(event.encode());
    // An opening event goes out before any control, so that a held stream has begun.
    let has_opening = answer.request.format != Format::Gemini;
    steps.extend(events.pop_front_if(|_| has_opening).map(send));
    let mut parts_sent = 0;
    for (position, control) in &reply.controls {
        while let Some(event) = events.pop_front_if(|_| parts_sent < *position) {
            parts_sent += usize::from(event.ends_part);
            steps.push_back(send(event));
        }
        match control {
            Control::Hold(hold) => steps.push_back(Step::Hold(hold.clone())),
            Control::Pause(duration) => steps.push_back(Step::Pause(*duration)),
            Control::Raw { name, data } => {
                steps.push_back(send(Event { name: Some(name.clone()), ..Event::data(data) }));
            }
            Control::Cut => steps.push_back(Step::Cut),
            Control::EndEarly => return steps,
            Control::Fail { code, message } => {
                steps.push_back(send(wire.failure(answer, code, message)));
                return steps;
            }
        }
    }
    steps.extend(events.into_iter().map(send));
    if !streamed {
        steps.push_back(Step::Send(wire.whole(answer).to_string()));
    }
    // A caller may hang up as soon as it has the last event, and has then been served.
    steps.insert(steps.len() - 1, Step::Complete);
    steps
}

fn play(steps: VecDeque<Step>, state: Arc<Mutex<State>>, number: usize) -> Body {
    let stream =
        futures_util::stream::unfold((steps, state), move |(mut steps, state)| async move {
            loop {
                match steps.pop_front()? {
                    Step::Send(text) => return Some((Ok(text), (steps, state))),
                    Step::Hold(hold) => hold.pass().await,
                    Step::Pause(duration) => tokio::time::sleep(duration).await,
                    Step::Complete => state.lock().calls[number].completed = true,
                    Step::Cut => {
                        // hyper flushes when the body has nothing ready; an error would discard it.
                        tokio::task::yield_now().await;
                        let cut = io::Error::from(io::ErrorKind::ConnectionAborted);
                        return Some((Err(cut), (VecDeque::new(), state)));
                    }
                }
            }
        });
    Body::from_stream(stream)
}
