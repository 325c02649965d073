use std::fs;
use std::path::PathBuf;

use remote_llm_storage::DirectoryBackend;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;

const LOST: &str =
    "One event of this chat is missing here, because of damage on the server's disk.";

struct Disk(TempDir);

impl Disk {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn file(&self) -> PathBuf {
        self.0.path().join("events.log")
    }

    async fn try_open(&self) -> Result<EventLog, Failure> {
        let storage = Storage::new(DirectoryBackend(self.0.path().to_owned()));
        EventLog::open(storage, Key::ROOT, "chat".parse().unwrap(), |_| {}).await
    }

    async fn open(&self) -> EventLog {
        self.try_open().await.unwrap()
    }

    /// Goes on with the stored log, and gives its bytes.
    async fn add(&self, texts: &[&str]) -> Vec<u8> {
        let log = self.open().await;
        texts.iter().for_each(|text| push(&log, text));
        log.flush().unwrap();
        fs::read(self.file()).unwrap()
    }
}

fn push(log: &EventLog, text: &str) {
    let update = serde_json::to_string_pretty(&json!({ "text": text })).unwrap();
    log.push_update(Kind::Update, &RawValue::from_string(update).unwrap());
}

async fn after(log: &EventLog, mut number: u64) -> Vec<(u64, String)> {
    let mut found = Vec::new();
    while number < log.last() {
        let events = log.read(number, u64::MAX).await.unwrap();
        for line in events.lines() {
            let frame: Value = serde_json::from_str(line.frame).unwrap();
            assert_eq!(frame["params"]["_meta"]["remote-llm"]["event"], line.number);
            found.push((line.number, frame["params"]["update"]["text"].as_str().unwrap().into()));
        }
        number = events.last;
    }
    found
}

fn numbered(texts: &[&str]) -> Vec<(u64, String)> {
    (1..).zip(texts.iter().map(|text| text.to_string())).collect()
}

/// The same events as the first release stored them.
fn in_format_1(log: &[u8]) -> Vec<u8> {
    let lines = log.split_inclusive(|byte| *byte == b'\n').skip(1).flat_map(|line| &line[8..]);
    b"remote-llm events 1\n".iter().chain(lines).copied().collect()
}

#[tokio::test]
async fn a_reader_resumes_after_any_number_whatever_the_line_lengths() {
    let (disk, wake) = (Disk::new(), Arc::default());
    let log = disk.open().await;
    log.subscribe(&wake);
    let texts = [1, 70_000, 3, 300_000, 0, 16_300, 9].map(|length| "é\n".repeat(length));
    for (flushed, text) in (0..).zip(&texts) {
        push(&log, text);
        assert_eq!(log.last(), flushed, "nothing shows before a flush");
        log.flush().unwrap();
    }
    let all: Vec<_> = (1..).zip(texts).collect();
    for log in [&log, &disk.open().await] {
        for number in 0..=9 {
            assert_eq!(after(log, number).await, all[all.len().min(number as usize)..]);
        }
    }
}

#[tokio::test]
async fn a_follower_is_served_from_memory_until_the_log_rests() {
    let (disk, wake) = (Disk::new(), Arc::default());
    let log = disk.open().await;
    log.subscribe(&wake);
    push(&log, "one");
    log.flush().unwrap();
    fs::remove_file(disk.file()).unwrap();
    assert_eq!(after(&log, 0).await, numbered(&["one"]));
    log.rest().await.unwrap();
    assert_eq!(after(&log, 0).await, numbered(&[LOST]));
}

#[tokio::test]
async fn a_line_cut_by_a_crash_is_dropped_and_its_number_is_used_again() {
    let disk = Disk::new();
    let (first, both) = (disk.add(&["one"]).await, disk.add(&["torn"]).await);
    for length in first.len()..both.len() {
        fs::write(disk.file(), &both[..length]).unwrap();
        disk.add(&["two"]).await;
        assert_eq!(after(&disk.open().await, 0).await, numbered(&["one", "two"]));
    }
}

#[tokio::test]
async fn any_damaged_byte_costs_at_most_its_own_event_and_that_is_reported() {
    let disk = Disk::new();
    let checksummed = disk.add(&["one", "two", "three"]).await;
    let plain = in_format_1(&checksummed);
    // Without a checksum, only damage that breaks the JSON can be seen.
    for (whole, values) in [(checksummed, &b"\n0"[..]), (plain, b"\xff")] {
        for (at, value) in (0..whole.len()).flat_map(|at| values.iter().map(move |it| (at, *it))) {
            let mut damaged = whole.clone();
            damaged[at] = value;
            let disk = Disk::new();
            fs::write(disk.file(), &damaged).unwrap();
            assert!(disk.add(&["four"]).await.starts_with(&damaged), "nothing is cut off");

            let mut expected = ["one", "two", "three", "four"];
            let found = after(&disk.open().await, 0).await;
            let line = whole[..at].iter().filter(|byte| **byte == b'\n').count();
            if found != numbered(&expected) {
                expected[line - 1] = LOST;
            }
            assert_eq!(found, numbered(&expected), "byte {at} became {value}");
        }
    }
}

#[tokio::test]
async fn one_notice_stands_for_a_block_that_is_wiped_while_the_log_is_open() {
    let disk = Disk::new();
    let mut bytes = disk.add(&["same"; 9]).await;
    let (log, line) = (disk.open().await, (bytes.len() - HEADER.len()) / 9);
    bytes[HEADER.len() + line * 3 / 2..][..3 * line].fill(0);
    fs::write(disk.file(), bytes).unwrap();
    for log in [log, disk.open().await] {
        let found = after(&log, 0).await;
        assert_eq!(found.iter().map(|it| it.0).collect::<Vec<_>>(), [1, 5, 6, 7, 8, 9]);
        assert!(found[1].1.starts_with("4 events of this chat are missing"), "{found:?}");
    }
}

#[tokio::test]
async fn a_log_of_format_1_goes_on_in_it_and_a_later_format_is_refused() {
    let disk = Disk::new();
    let (first, both) = (disk.add(&["one"]).await, disk.add(&["two"]).await);
    fs::write(disk.file(), in_format_1(&first)).unwrap();
    assert_eq!(disk.add(&["two"]).await, in_format_1(&both));

    fs::write(disk.file(), "remote-llm events 3\n???").unwrap();
    assert!(disk.try_open().await.err().unwrap().message.contains("newer version"));
}
