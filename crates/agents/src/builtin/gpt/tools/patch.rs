//! The server's side of `apply_patch`: who is offered it, and its title, diffs and consent.

use std::borrow::Cow;
use std::path::PathBuf;

use remote_llm_protocol::acp::{self, ToolKind};
use remote_llm_protocol::{Failure, Mode};
use serde_json::{Value, json};

use super::file::diff;
use super::{ToolResult, Toolbox, conclude};
use crate::builtin::files::{Action, Change, Operation, Patch};

pub const NAME: &str = "apply_patch";
const DESCRIPTION: &str = include_str!("apply_patch.md");

/// How a model was trained to send a patch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PatchForm {
    /// As plain text, to a custom tool.
    Freeform,
    /// As the argument `input` of a function.
    Function,
}

impl PatchForm {
    /// Clouds and routers put their own names before the model's.
    pub fn for_model(model: &str) -> Option<Self> {
        let model = model.to_lowercase();
        let (_, version) = model.rsplit_once("gpt-")?;
        let major = version.split(['.', '-']).next()?;
        match major.parse::<u32>() {
            // Azure writes GPT-3.5 as 35.
            Ok(5..35) => Some(Self::Freeform),
            _ => (version.starts_with("4.1") || major.starts_with("oss")).then_some(Self::Function),
        }
    }
}

pub fn definition() -> Value {
    let properties = json!({ "input": { "type": "string", "description": "The whole patch" } });
    let parameters = json!({ "type": "object", "properties": properties, "required": ["input"] });
    json!({ "name": NAME, "description": DESCRIPTION, "parameters": parameters })
}

/// Any other tool stays a function.
pub fn as_freeform(tool: &Value) -> Cow<'_, Value> {
    if tool["name"] != NAME {
        return Cow::Borrowed(tool);
    }
    Cow::Owned(json!({ "type": "custom", "name": NAME, "description": DESCRIPTION }))
}

impl Toolbox<'_> {
    pub(super) async fn patch(&self, patch: &Patch) -> Value {
        let (steps, paths): (Vec<String>, Vec<PathBuf>) = (patch.files.iter())
            .map(|file| {
                let path = self.short_path(&file.path);
                let (step, last_path) = match &file.action {
                    Action::Add(_) | Action::Rewrite(_) => (format!("Write {path}"), &file.path),
                    Action::Delete => (format!("Delete {path}"), &file.path),
                    Action::Update { move_to: None, .. } => (format!("Edit {path}"), &file.path),
                    Action::Update { move_to: Some(target), .. } => {
                        (format!("Move {path} to {}", self.short_path(target)), target)
                    }
                };
                (step, self.full_path(last_path))
            })
            .unzip();
        let title = steps.join(", ");
        let locations = paths.iter().map(acp::ToolCallLocation::new).collect();
        let shown = self
            .turn
            .show_call(&title, |call| call.kind(ToolKind::Edit).locations(locations))
            .await;
        let run = async {
            if self.launch.mode == Mode::Ask {
                self.consent(&shown, self.apply(patch, &paths, true).await?).await?;
            }
            // A cancel waits for this, so that the turn's changes are final when it ends.
            let diffs = self.apply(patch, &paths, false).await?;
            let shown = acp::ToolCallUpdateFields::new().content(diffs);
            Ok(ToolResult { output: format!("Applied: {title}.").into(), succeeded: true, shown })
        };
        let result = run.await;
        conclude(shown, result).await
    }

    async fn apply(
        &self,
        patch: &Patch,
        paths: &[PathBuf],
        preview: bool,
    ) -> Result<Vec<acp::ToolCallContent>, Failure> {
        let operation = Operation::Patch { request: patch.clone(), preview };
        let changes: Vec<Change> = self.in_sandbox(&operation).await?;
        Ok(paths.iter().zip(changes).map(|(path, change)| diff(path, change)).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::PatchForm::{self, Freeform, Function};

    #[test]
    fn a_model_gets_the_form_that_it_was_trained_on() {
        for (form, models) in [
            (Some(Freeform), &["gpt-5", "gpt-5.4-mini", "gpt-6.2-sol", "openai.gpt-5.5"][..]),
            (Some(Function), &["gpt-4.1-mini", "openai/gpt-oss-120b", "gpt-oss:20b"]),
            (None, &["gpt-4o", "gpt-35-turbo", "o3", "Qwen/Qwen3-Coder"]),
        ] {
            models
                .iter()
                .for_each(|model| assert_eq!(PatchForm::for_model(model), form, "{model}"));
        }
    }
}
