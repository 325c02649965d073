//! Holds what the turns left against what the mock and the agent's own notes say happened.

use std::collections::BTreeMap;
use std::fs;

use remote_llm_protocol::Usage;
use serde_json::Value;

use super::work::{self, Edit, all_chunks, chunks_in, shared_file, slot, turn_of};
use super::{Fault, Soak, Turn};

/// A client may fail only if it was killed, its turn was cut or cancelled, or it never got through.
pub fn exit_status(turn: &Turn, soak: &Soak) {
    let shown = chunks_in(&turn.output.stdout, turn.number);
    assert!(all_chunks().starts_with(&shown), "a chunk is missing or doubled: {turn:?}");
    let never_connected = || {
        let mut requests = soak.server.provider.requests().into_iter();
        turn.output.stderr.contains("cannot reach")
            && requests.all(|request| turn_of(request.prompt()) != Some(turn.number))
    };
    let sound = match (turn.output.code, turn.fault) {
        (0 | 3, _) => shown == all_chunks(),
        (137, Fault::ClientKill | Fault::BothKilled) => true,
        (1, Fault::ServerKill | Fault::BothKilled) => true,
        (1 | 130, Fault::Cancel) => true,
        (1, Fault::Cut | Fault::Outage | Fault::Stall | Fault::Drain) => never_connected(),
        _ => false,
    };
    assert!(sound, "{turn:?}");
}

pub fn users_edits(turns: &[Turn], soak: &Soak) {
    let project = &soak.project;
    for turn @ Turn { number, edit, .. } in turns {
        let (shared, contested) = (shared_file(*number), format!("contested/{number}"));
        let present = [
            project.read(&shared).matches(&slot("human", *number, '+')).count() == 1,
            project.exists(&format!("doomed/note-{number}")),
            project.read(&contested).contains("human:+") == (*edit == Edit::Against),
        ];
        assert_eq!(present, [true; 3], "an edit of the user's is lost: {turn:?}");
    }
}

/// Takes the agent's side in every conflict first, which shows that its version was kept.
pub async fn agents_edits(turns: &[Turn], soak: &Soak) {
    let project = &soak.project;
    project.run(&["apply", "--theirs", "contested"]).await;
    let homes = soak.server.copies().into_iter().map(|copy| copy.with_file_name("home"));
    let witness: String =
        homes.filter_map(|home| fs::read_to_string(home.join("witness")).ok()).collect();
    for turn @ Turn { number, .. } in turns {
        let times = |what| witness.matches(&format!("{what} {number}\n")).count();
        let (began, finished) = (times("began"), times("finished"));
        assert!(began <= 1, "the command ran twice: {turn:?}");
        assert!(finished == 1 || !matches!(turn.output.code, 0 | 3), "no command ran: {turn:?}");

        let present = work::agents_edits(project, *number);
        let sound = match (began, finished) {
            (0, _) => present == [false; 4],
            // A cancel or the server's death stopped the command between two of its edits.
            (_, 0) => present.is_sorted_by(|earlier, later| earlier >= later),
            _ => present == [true; 4],
        };
        assert!(
            sound,
            "{began} began, {finished} finished, and these edits came: {present:?}: {turn:?}"
        );
    }
    println!("{} commands finished", witness.matches("finished").count());
}

pub async fn events_and_usage(turns: &[Turn], soak: &Soak) {
    let calls = soak.server.provider.calls();
    assert_eq!(calls.iter().find_map(|call| call.rejection.as_ref()), None);
    let logged = logged_turns(soak).await;
    for turn in turns {
        let own = calls.iter().filter(|call| turn_of(call.request.prompt()) == Some(turn.number));
        let shown = chunks_in(&turn.output.stdout, turn.number);
        let Some(Logged { text, end }) = logged.get(&turn.number) else {
            assert!(shown.is_empty() && own.count() == 0, "a turn is in no log: {turn:?}");
            continue;
        };
        let kept = chunks_in(text, turn.number);
        assert!(all_chunks().starts_with(&kept), "the log has {kept:?}: {turn:?}");
        assert!(kept.starts_with(&shown), "the log has only {kept:?}: {turn:?}");
        let cancelled = turn.fault == Fault::Cancel && end["stopReason"] == "cancelled";
        if !cancelled && end["failure"]["kind"] != "interrupted" {
            assert_eq!(kept, all_chunks(), "{end}: {turn:?}");
            let mut served = Usage::default();
            own.for_each(|call| served += call.usage);
            let counted: Usage = serde_json::from_value(end["usage"].clone()).unwrap();
            assert!(counted.cost.is_some(), "{turn:?}");
            assert_eq!(Usage { cost: None, ..counted }, served, "{turn:?}");
        }
    }

    let (_, usage) =
        soak.server.call(soak.server.api, &soak.token, "GET", "/v1/usage", Value::Null).await;
    let sum = |field: &str| {
        usage["items"]
            .as_array()
            .unwrap()
            .iter()
            .map(|period| period[field].as_u64().unwrap())
            .sum::<u64>()
    };
    let (rows, charged, estimated) = (sum("calls"), sum("total"), sum("estimated"));
    let served = soak.server.provider.served().total();
    println!("the mock got {} calls and served {served} tokens", calls.len());
    println!("the ledger has {rows} calls and {charged} tokens, {estimated} of them estimates");
    // A call may be reserved and never sent, but each one that was sent is charged, and once.
    assert!(rows >= calls.len() as u64);
    // An estimate may fall short too: a server that dies before it has settled a served call
    // charges only its input. Without an estimate, the two are equal.
    assert!(charged.abs_diff(served) <= estimated);
}

struct Logged {
    text: String,
    end: Value,
}

/// Reads every chat's log, in which each turn must start once and end once.
async fn logged_turns(soak: &Soak) -> BTreeMap<u64, Logged> {
    let mut turns = BTreeMap::new();
    for chat in soak.list("/v1/chats").await {
        let (session, id) = (chat["session"].as_str().unwrap(), chat["id"].as_str().unwrap());
        let events = soak.list(&format!("/v1/sessions/{session}/chats/{id}/events")).await;
        let mut open: Option<String> = None;
        for event in events {
            let update = &event["params"]["update"];
            match update["kind"].as_str() {
                Some("turnStarted") => {
                    assert_eq!(open.replace(String::new()), None, "a turn of {id} has no end");
                }
                Some("turnEnded") => {
                    let text = open.take().unwrap_or_else(|| panic!("a turn of {id} ends twice"));
                    if let Some(number) = turn_of(&text) {
                        let earlier = turns.insert(number, Logged { text, end: update.clone() });
                        assert!(earlier.is_none(), "turn {number} ran twice");
                    }
                }
                _ => {
                    open.iter_mut().for_each(|text| text.extend(update["content"]["text"].as_str()))
                }
            }
        }
        assert_eq!(open, None, "the last turn of {id} has no end");
    }
    turns
}
