//! Tables of what each end decides, and a simulation of both ends together.

mod client;
mod session;
mod simulation;

use remote_llm_protocol::acp;
use remote_llm_protocol::extension::TurnEnd;
use remote_llm_turns::client::{Asked, Permission};
use serde_json::{from_value, json};

fn end_of(turn: &str) -> TurnEnd {
    let usage = remote_llm_protocol::Usage::default();
    let at = "2027-01-01T00:00:00Z";
    from_value(json!({"turn": turn, "at": at, "stopReason": "end_turn", "usage": usage})).unwrap()
}

fn permission(id: &str) -> Asked {
    let request = json!({"sessionId": "chat", "toolCall": {"toolCallId": id}, "options": []});
    Asked::Permission(Box::new(Permission {
        id: id.to_owned(),
        request: from_value(request).unwrap(),
    }))
}

fn options_with_mode(mode: &str) -> Vec<acp::SessionConfigOption> {
    let option =
        json!({"id": "mode", "name": "", "type": "select", "currentValue": mode, "options": []});
    vec![from_value(option).unwrap()]
}

/// Each line of a case is an event, then after `->` the effects that it must have.
fn check<S>(
    cases: &[(&str, &str)],
    start: impl Fn() -> S,
    step: impl Fn(&mut S, &[&str]) -> String,
) {
    for (name, script) in cases {
        let mut state = start();
        for line in script.lines().map(str::trim).filter(|line| !line.is_empty()) {
            let (event, expected) = line.split_once("->").unwrap_or((line, ""));
            let words: Vec<_> = event.split_whitespace().collect();
            assert_eq!(step(&mut state, &words), expected.trim(), "{name}: at `{line}`");
        }
    }
}
