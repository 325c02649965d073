//! The server's side of the file tools: titles, locations, diffs and consent.

use std::path::{Path, PathBuf};
use std::time::Duration;

use remote_llm_protocol::acp::{self, ToolKind};
use remote_llm_protocol::{Failure, Mode};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{ToolResult, Toolbox, cancelled, conclude};
use crate::builtin::files::{self, Change, FileCall, FileResult, Operation};
use crate::builtin::gpt::items;
use crate::clip::clip;

const TIMEOUT: Duration = Duration::from_secs(120);

impl Toolbox<'_> {
    pub(super) async fn file(&self, call: &FileCall) -> Value {
        let (verb, kind, path) = call.describe();
        let path = path.unwrap_or(Path::new("."));
        let (title, full_path) =
            (format!("{verb} {}", self.short_path(path)), self.full_path(path));
        let location = acp::ToolCallLocation::new(&full_path);
        let shown =
            self.turn.show_call(&title, |call| call.kind(kind).locations(vec![location])).await;
        let operate = async |preview| {
            let operation = Operation::Call { call: call.clone(), budget: self.budget, preview };
            self.in_sandbox(&operation).await
        };
        let run = async {
            if kind != ToolKind::Edit {
                return self.turn.unless_cancelled(operate(false)).await.ok_or_else(cancelled)?;
            }
            if self.launch.mode == Mode::Ask
                && let FileResult::Changed(change) = operate(true).await?
            {
                self.consent(&shown, vec![diff(&full_path, change)]).await?;
            }
            // A cancel waits for this, so that the turn's changes are final when it ends.
            operate(false).await
        };
        let result = run.await.map(|outcome| self.report(outcome, &full_path));
        conclude(shown, result).await
    }

    pub(super) async fn in_sandbox<T: DeserializeOwned>(
        &self,
        operation: &Operation,
    ) -> Result<T, Failure> {
        tokio::time::timeout(TIMEOUT, files::run(&self.launch.sandbox, operation))
            .await
            .map_err(|_| Failure::other(format!("it took over {} s", TIMEOUT.as_secs())))?
    }

    pub(super) fn full_path(&self, path: &Path) -> PathBuf {
        self.launch.sandbox.project_path().join(path).components().collect()
    }

    pub(super) fn short_path<'p>(&self, path: &'p Path) -> std::path::Display<'p> {
        path.strip_prefix(self.launch.sandbox.project_path()).unwrap_or(path).display()
    }

    fn report(&self, outcome: FileResult, path: &Path) -> ToolResult {
        let mut shown = acp::ToolCallUpdateFields::new();
        let output = match outcome {
            // The tool stops near the budget by itself, and then says how to go on.
            FileResult::Text(text) => clip(&text, self.budget * 9 / 8).into(),
            FileResult::Image { mime_type, base64 } => {
                json!([items::image_part(&mime_type, &base64)])
            }
            FileResult::Changed(change) => {
                let line = change.first_line;
                let verb = if change.old_text.is_some() { "Changed" } else { "Created" };
                let location = acp::ToolCallLocation::new(path).line(u32::try_from(line).ok());
                shown = shown.locations(vec![location]).content(vec![diff(path, change)]);
                format!("{verb} {}, from line {line}.", path.display()).into()
            }
        };
        ToolResult { output, succeeded: true, shown }
    }
}

impl FileCall {
    fn describe(&self) -> (String, ToolKind, Option<&Path>) {
        match self {
            Self::Read(read) => ("Read".into(), ToolKind::Read, Some(&read.path)),
            Self::List(list) => ("List".into(), ToolKind::Read, list.path.as_deref()),
            Self::Search(search) => {
                let sought = search.pattern.as_deref().or(search.glob.as_deref()).unwrap_or("*");
                (format!("Search for {sought} in"), ToolKind::Search, search.path.as_deref())
            }
            Self::Write(write) => ("Write".into(), ToolKind::Edit, Some(&write.path)),
            Self::Edit(edit) => ("Edit".into(), ToolKind::Edit, Some(&edit.path)),
        }
    }
}

pub(super) fn diff(path: &Path, change: Change) -> acp::ToolCallContent {
    acp::Diff::new(path, change.new_text).old_text(change.old_text).into()
}
