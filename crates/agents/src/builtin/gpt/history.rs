//! A chat's items on disk: a header line, then one line for each group of items that was added.
//! A group is there whole or not at all, wherever a kill falls.

use std::io;
use std::path::PathBuf;

use remote_llm_protocol::{Failure, FailureKind};
use remote_llm_storage::atomic::{self, Flush};
use serde_json::{Value, json};
use tokio::fs;
use tokio::io::AsyncWriteExt;

use super::items;

const VERSION: u64 = 1;
const LOST_OUTPUT: &str = "The turn was interrupted. This call may have run in full, in part or \
    not at all, so check before you repeat it.";

pub struct ChatHistory {
    /// A subagent's history has none.
    path: Option<PathBuf>,
    items: Vec<Value>,
    /// The file ends in half a line, so the next write must replace it.
    torn: bool,
}

impl ChatHistory {
    pub fn in_memory() -> Self {
        Self { path: None, items: Vec::new(), torn: false }
    }

    pub fn create(path: PathBuf) -> Result<Self, Failure> {
        let mut history = Self { path: Some(path), ..Self::in_memory() };
        history.replace(Vec::new())?;
        Ok(history)
    }

    pub async fn load(path: PathBuf) -> Result<Self, Failure> {
        let bytes = fs::read(&path).await.map_err(|error| Failure {
            kind: match error.kind() {
                io::ErrorKind::NotFound => FailureKind::NotFound,
                _ => FailureKind::Other,
            },
            ..Failure::because("cannot read the chat's history", &error)
        })?;
        Ok(Self { path: Some(path), items: parse(&bytes)?, torn: !bytes.ends_with(b"\n") })
    }

    pub fn items(&self) -> &[Value] {
        &self.items
    }

    pub async fn append(&mut self, group: Vec<Value>) -> Result<(), Failure> {
        if self.torn {
            return self.replace([&self.items[..], &group].concat());
        }
        self.torn = true;
        let append = async {
            let Some(path) = &self.path else { return Ok(()) };
            let mut file = fs::OpenOptions::new().append(true).open(path).await?;
            file.write_all(line(&group).as_bytes()).await?;
            file.flush().await
        };
        append.await.map_err(cannot_save)?;
        self.torn = false;
        self.items.extend(group);
        Ok(())
    }

    /// It blocks, so that a cancel cannot come between the file and the items.
    pub fn replace(&mut self, items: Vec<Value>) -> Result<(), Failure> {
        if let Some(path) = &self.path {
            let text = line(&json!({ "version": VERSION })) + &line(&items);
            atomic::replace(path, &[text.as_bytes()], Flush::Yes).map_err(cannot_save)?;
        }
        (self.items, self.torn) = (items, false);
        Ok(())
    }

    /// Answers the calls that a cut turn left open, since a provider refuses a chat that has one.
    /// They can only be in the last step.
    pub async fn close_open_calls(&mut self) -> Result<(), Failure> {
        let mut open: Vec<&Value> = Vec::new();
        for item in &self.items {
            if items::is_call(item) {
                open.push(item);
            } else if items::is_call_output(item) {
                open.retain(|call| call["call_id"] != item["call_id"]);
            }
        }
        if open.is_empty() {
            return Ok(());
        }
        let outputs = open.into_iter().map(|call| items::call_output(call, LOST_OUTPUT)).collect();
        self.append(outputs).await
    }
}

fn parse(bytes: &[u8]) -> Result<Vec<Value>, Failure> {
    let damaged = |error| Failure::because("the chat's history is damaged", &error);
    let mut lines =
        bytes.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n"));
    let header: Value =
        serde_json::from_slice(lines.next().unwrap_or_default()).map_err(damaged)?;
    if header["version"] != VERSION {
        let version = &header["version"];
        return Err(Failure::other(format!(
            "the chat's history has format {version}, and this server reads format {VERSION}"
        ))
        .hint("upgrade the server, or start a new chat"));
    }
    let groups: Result<Vec<Vec<Value>>, _> = lines.map(serde_json::from_slice).collect();
    Ok(groups.map_err(damaged)?.into_iter().flatten().collect())
}

fn line(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("items are JSON") + "\n"
}

fn cannot_save(error: io::Error) -> Failure {
    Failure::because("cannot save the chat's history", &error)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_file_cut_at_any_byte_loads_with_every_call_answered() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("history");
        let calls = ["a", "b"].map(|id| json!({"type": "function_call", "call_id": id}));
        let mut history = ChatHistory::create(path.clone()).unwrap();
        let empty = std::fs::read(&path).unwrap().len();
        history.append(calls.to_vec()).await.unwrap();
        history.append(vec![items::call_output(&calls[0], "é")]).await.unwrap();
        let bytes = std::fs::read(&path).unwrap();

        for length in empty..=bytes.len() {
            std::fs::write(&path, &bytes[..length]).unwrap();
            let mut cut = ChatHistory::load(path.clone()).await.unwrap();
            cut.close_open_calls().await.unwrap();
            cut.append(vec![items::note("next")]).await.unwrap();

            let again = ChatHistory::load(path.clone()).await.unwrap().items;
            let count = |kind: fn(&Value) -> bool| again.iter().filter(|item| kind(item)).count();
            assert_eq!(count(items::is_call), count(items::is_call_output), "{length}");
            assert_eq!(again, cut.items);
        }
    }

    #[test]
    fn a_newer_format_is_refused() {
        let failure = parse(b"{\"version\":2}\n{\"new\":1}\n").unwrap_err();
        assert!(failure.message.contains("has format 2"), "{failure}");
    }
}
