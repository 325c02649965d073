use std::sync::Arc;

use futures_util::future::join_all;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use parking_lot::Mutex;
use remote_llm_broker::Wire;
use remote_llm_protocol::{FailureKind, Usage};
use remote_llm_testkit::{Hold, Reply, eventually};
use serde_json::Value;

use crate::rig::{Rig, WIRES, access, answer, costing, notices, read_until, refusal, request};

async fn limited_to(tokens: u64) -> Rig {
    let rig = Rig::start().await;
    rig.allow(|allowance| allowance.token_limit = Some(tokens)).await;
    rig
}

async fn until_metric(rig: &Rig, line: &str) {
    eventually(line, async || rig.metrics().contains(&format!("{line}\n")).then_some(())).await;
}

#[tokio::test]
async fn twenty_calls_at_once_overshoot_by_less_than_one() {
    let rig = limited_to(1000).await;
    let hold = Hold::new();
    let reply = costing(400).hold(&hold);
    rig.provider.respond_with(move |_| Some(reply.clone()));
    let mut meter = rig.turn(Wire::Responses);
    let release = async {
        // Three reservations cover the limit, and the gate works on sixteen calls at a time.
        until_metric(&rig, "calls_waiting 13").await;
        hold.release();
    };
    let (answers, ()) = tokio::join!(join_all((0..20).map(|_| rig.call(Wire::Responses))), release);
    let count = |status| answers.iter().filter(|answer| answer.0 == status).count();
    assert_eq!((count(200), count(402)), (3, 17));
    assert_eq!(meter.finish().await.total(), 1200);
    assert_eq!(rig.store.settle_abandoned("node").await.unwrap(), 0);
}

#[tokio::test]
async fn xais_reasoning_beyond_a_calls_maximum_overshoots_by_only_one_call() {
    let rig = limited_to(10_000).await;
    let hold = Hold::new();
    let usage = Usage { input: 10, output: 50_000, ..Usage::default() };
    let reply = Reply::new().text("done").usage(usage).hold(&hold);
    rig.provider.respond_with(move |_| Some(reply.clone()));
    let mut meter = rig.gate.begin_turn(access("xai"));
    let (path, body) = request(Wire::Responses, true, "hi");
    let calls = join_all((0..4).map(|_| answer(rig.post(&format!("/xai{path}"), &body))));
    let release = async {
        until_metric(&rig, "calls_waiting 3").await;
        hold.release();
    };
    tokio::join!(calls, release);
    assert_eq!(meter.finish().await.total(), usage.total());
}

#[tokio::test]
async fn cancels_and_failures_leak_no_reservation() {
    let rig = limited_to(400).await;
    let mut meter = rig.turn(Wire::Responses);
    rig.provider.push(Reply::new().text("begun").hold(&Hold::new()));
    let mut holder = rig.request(Wire::Responses, true, "hi").send().await.unwrap();
    read_until(&mut holder, "begun").await;

    let impatient = tokio::spawn(rig.request(Wire::Responses, true, "hi").send());
    until_metric(&rig, "calls_waiting 1").await;
    impatient.abort();
    until_metric(&rig, "calls_waiting 0").await;

    rig.provider.push(Reply::error(500, "broken"));
    rig.provider.push(costing(10));
    let patient = tokio::spawn(answer(rig.request(Wire::Responses, true, "hi")));
    until_metric(&rig, "calls_waiting 1").await;
    drop(holder);
    assert_eq!(patient.await.unwrap().0, 500);
    assert_eq!(rig.call(Wire::Responses).await.0, 200);
    meter.finish().await;
    assert_eq!(rig.ledger().await.len(), 2);
    assert_eq!(rig.store.settle_abandoned("node").await.unwrap(), 0);
}

#[tokio::test]
async fn a_restart_charges_calls_in_flight_once_and_frees_their_reservations() {
    let mut rig = limited_to(400).await;
    let mut earlier = rig.turn(Wire::Responses);
    let hold = Hold::new();
    rig.provider.push(Reply::new().hold(&hold));
    let _response = rig.request(Wire::Responses, true, "hi").send().await.unwrap();
    hold.reached().await;
    let _still_serving = std::mem::replace(&mut rig.serving, crate::rig::serve(&rig.gate));

    rig.restart(&[], Vec::new()).await;
    let mut meter = rig.turn(Wire::Responses);
    rig.provider.push(costing(10));
    assert_eq!(rig.call(Wire::Responses).await.0, 200);
    meter.finish().await;
    earlier.finish().await;
    let usages: Vec<Usage> = rig.ledger().await.iter().map(|row| row.usage).collect();
    assert!(usages.len() == 2 && usages[1].estimated && usages[1].input > 0, "{usages:?}");
}

#[tokio::test]
async fn a_spent_limit_is_refused_in_each_format_until_the_month_turns_in_tokyo() {
    let mut rig = limited_to(100).await;
    let now = Arc::new(Mutex::new("2027-07-31T14:59:59Z".parse::<Timestamp>().unwrap()));
    let clock = now.clone();
    rig.store = rig.store.with_clock(move || *clock.lock());
    rig.set(|settings| settings.time_zone = TimeZone::get("Asia/Tokyo").unwrap()).await;
    rig.restart(&[], Vec::new()).await;
    rig.provider.respond_with(|_| Some(costing(5000)));
    let mut meter = rig.turn(Wire::Responses);
    assert_eq!(rig.call(Wire::Responses).await.0, 200, "one call starts whatever its size");
    meter.finish().await;

    for wire in WIRES {
        let mut meter = rig.turn(wire);
        let (status, body) = rig.call(wire).await;
        let body: Value = serde_json::from_str(&body).unwrap();
        let failure = refusal(&mut meter);
        assert_eq!((status, failure.kind), (402, FailureKind::LimitSpent));
        assert_eq!(
            failure.message,
            "your token limit is spent; it resets on 2027-08-01 at 00:00 UTC+09:00"
        );
        assert_eq!(body["error"]["message"], failure.to_string());
        assert_eq!(body["type"] == "error", wire == Wire::Anthropic);
        assert_eq!(body["error"]["code"] == 402, wire == Wire::Gemini);
    }

    *now.lock() = "2027-07-31T15:00:00Z".parse().unwrap();
    rig.restart(&[], Vec::new()).await;
    let _meter = rig.turn(Wire::Responses);
    assert_eq!(rig.call(Wire::Responses).await.0, 200);
}

#[tokio::test]
async fn the_turn_that_reaches_four_fifths_is_told_once() {
    let rig = limited_to(1000).await;
    for (costs, expected) in [([700, 99], 0), ([2, 10], 1)] {
        let mut meter = rig.turn(Wire::Chat);
        for tokens in costs {
            rig.provider.push(costing(tokens));
            rig.call(Wire::Chat).await;
        }
        meter.finish().await;
        let notices = notices(&mut meter);
        assert_eq!(notices.len(), expected);
        assert!(notices.iter().all(|text| text.contains("% of your token limit")));
    }
}

#[tokio::test]
async fn a_pin_applies_at_once_in_a_running_turn() {
    let rig = Rig::start().await;
    rig.provider.respond_with(|_| Some(costing(10)));
    for wire in WIRES {
        let mut meter = rig.turn(wire);
        for (pin, model) in [("agent", "asked"), ("agent/pinned[1m]", "pinned")] {
            rig.allow(|allowance| allowance.pinned_model = Some(pin.parse().unwrap())).await;
            assert_eq!(rig.call(wire).await.0, 200);
            assert_eq!(rig.provider.requests().last().unwrap().model, model, "{wire:?}");
        }
        rig.allow(|allowance| allowance.pinned_model = Some("other".parse().unwrap())).await;
        assert_eq!(rig.call(wire).await.0, 403);
        assert_eq!(refusal(&mut meter).message, "the admin has pinned you to other");
        meter.finish().await;
    }
    let ledger = rig.ledger().await;
    assert_eq!(
        (ledger.len(), ledger.iter().filter(|row| row.charged_to.model == "pinned").count()),
        (8, 4)
    );
}
