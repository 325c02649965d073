//! Takes the tools that may not run out of a request.

use super::Wire;
use super::json::{MAX_LIST_MEMBERS, Object, same_name};
use super::request::RenderOptions;
use super::rules::ToolExecutor;

/// Enough for any real request. The names of further ones are not kept.
const MAX_REMOVED: usize = 64;

pub(super) struct ToolFilter<'a> {
    wire: Wire,
    terms: &'a RenderOptions<'a>,
    pub removed: Vec<RemovedTool>,
    kept: usize,
    members: usize,
}

pub(super) struct RemovedTool {
    pub kind: String,
    name: Option<String>,
    pub runner: ToolExecutor,
}

impl<'a> ToolFilter<'a> {
    pub fn new(wire: Wire, terms: &'a RenderOptions<'a>) -> Self {
        Self { wire, terms, removed: Vec::new(), kept: 0, members: 0 }
    }

    /// Filters the `tools` of `holder`, and says whether that took the last one.
    pub fn apply(&mut self, holder: &mut Object) -> serde_json::Result<bool> {
        let Some(tools) = holder.get_mut("tools") else { return Ok(false) };
        let took_all = tools.retain(|tool| {
            self.members += 1 + tool.members().count();
            if self.wire != Wire::Gemini {
                return self.keeps(tool.text("type").as_deref(), tool);
            }
            tool.retain_set(|name, _| self.keeps(Some(name), &Object::default()));
            tool.members().next().is_some()
        })?;
        if self.members > MAX_LIST_MEMBERS {
            return Err(serde::de::Error::custom("it declares too many tools"));
        }
        Ok(took_all)
    }

    /// A removed tool that the call was made for. The model would answer from memory, and the
    /// caller would take that for the tool's result.
    pub fn essential(&self, body: &Object) -> Option<&RemovedTool> {
        let choice = body.get("tool_choice").and_then(|it| it.objects().ok()?.pop());
        let choice = choice.unwrap_or_default();
        let kind = body.text("tool_choice").or_else(|| choice.text("type"));
        let is_chosen = |tool: &&RemovedTool| match kind.as_deref() {
            Some("tool") => choice.text("name").as_deref() == tool.name.as_deref(),
            kind => kind == Some(&tool.kind),
        };
        let had_no_other = self.kept == 0 && kind.as_deref() != Some("none");
        self.removed.iter().find(is_chosen).or(self.removed.first().filter(|_| had_no_other))
    }

    fn keeps(&mut self, kind: Option<&str>, tool: &Object) -> bool {
        let runner = match kind {
            Some(kind) if self.terms.passes.tools.iter().any(|it| same_name(it, kind)) => {
                ToolExecutor::Agent
            }
            Some("namespace") if !holds_only_functions(tool) => ToolExecutor::Nobody,
            Some(kind) => self.wire.runner(kind, tool),
            None if self.wire == Wire::Anthropic && tool.get("type").is_none() => {
                ToolExecutor::Agent
            }
            None => ToolExecutor::Nobody,
        };
        let keeps = runner == ToolExecutor::Agent
            || runner == ToolExecutor::Provider && self.terms.provider_tools;
        if keeps {
            self.kept += 1;
        } else if self.removed.len() < MAX_REMOVED {
            let kind = kind.unwrap_or("without a type").to_owned();
            self.removed.push(RemovedTool {
                kind,
                name: tool.text("name").map(Into::into),
                runner,
            });
        }
        keeps
    }
}

fn holds_only_functions(namespace: &Object) -> bool {
    let plain = |it: &Object| matches!(it.text("type").as_deref(), Some("function" | "custom"));
    let inner = namespace.get("tools").and_then(|inner| inner.objects().ok());
    inner.is_some_and(|inner| inner.iter().all(plain))
}
