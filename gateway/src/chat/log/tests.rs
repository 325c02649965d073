use std::io::Write;
use std::path::Path;

use serde_json::{Value, json};

use super::*;

fn open(path: &Path) -> EventLog {
    EventLog::open(path.to_owned(), "chat".parse().unwrap(), |_| {}).unwrap()
}

fn push(log: &EventLog, text: &str) {
    let update = serde_json::to_string_pretty(&json!({ "text": text })).unwrap();
    log.push_update(Kind::Update, &RawValue::from_string(update).unwrap());
}

fn after(log: &EventLog, number: u64) -> Vec<(u64, String)> {
    let mut position = log.position_after(number).unwrap();
    let mut events = Vec::new();
    while position != log.end() {
        let batch = log.read(position).unwrap();
        for line in batch.lines() {
            let frame: Value = serde_json::from_str(line.frame).unwrap();
            assert_eq!(frame["params"]["_meta"]["remote-llm"]["event"], line.number);
            events.push((line.number, frame["params"]["update"]["text"].as_str().unwrap().into()));
        }
        position = batch.end();
    }
    events
}

#[test]
fn a_reader_resumes_after_any_number_whatever_the_line_lengths() {
    let directory = tempfile::tempdir().unwrap();
    let log = open(&directory.path().join("log"));
    let texts = [1, 70_000, 3, 300_000, 0, 65_400, 9].map(|length| "é\n".repeat(length));
    texts.iter().for_each(|text| push(&log, text));
    assert_eq!(after(&log, 0), [], "nothing shows before a flush");
    log.flush().unwrap();
    let all: Vec<_> = (1..).zip(texts).collect();
    for number in 0..=9 {
        assert_eq!(after(&log, number), all[all.len().min(number as usize)..]);
    }
}

#[test]
fn a_line_cut_by_a_crash_is_dropped_and_its_number_is_used_again() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("log");
    let log = open(&path);
    push(&log, "one");
    log.flush().unwrap();
    let torn = format!("u{}", "x".repeat(500));
    File::options().append(true).open(&path).unwrap().write_all(torn.as_bytes()).unwrap();

    let log = open(&path);
    push(&log, "two");
    log.flush().unwrap();
    assert_eq!(after(&open(&path), 0), [(1, "one".into()), (2, "two".into())]);
}

#[test]
fn a_log_of_a_later_format_is_refused_and_left_alone() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("log");
    std::fs::write(&path, "remote-llm events 2\n???").unwrap();
    let error = EventLog::open(path.clone(), "chat".parse().unwrap(), |_| {}).err().unwrap();
    assert!(error.to_string().contains("newer version"));
    assert_eq!(std::fs::read_to_string(path).unwrap(), "remote-llm events 2\n???");
}
