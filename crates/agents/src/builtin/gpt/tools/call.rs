//! The tools as the model is told of them, and its calls as we understand them.

use remote_llm_protocol::{Failure, Mode, acp};
use rmcp::model::JsonObject;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::patch::{self, PatchForm};
use crate::builtin::files::{FileCall, Patch};
use crate::mcp::McpTools;

const DEFINITIONS: &str = include_str!("definitions.json");

pub enum Call {
    File(FileCall),
    Patch(Patch),
    Command(CommandCall),
    Plan(PlanCall),
    Mcp { name: String, arguments: JsonObject, read_only: bool },
}

#[derive(Deserialize)]
struct PatchCall {
    input: String,
}

#[derive(Deserialize)]
pub struct CommandCall {
    pub command: String,
    pub timeout_seconds: Option<u64>,
}

#[derive(Deserialize)]
pub struct PlanCall {
    pub steps: Vec<PlanStep>,
}

#[derive(Deserialize)]
pub struct PlanStep {
    pub step: String,
    pub status: acp::PlanEntryStatus,
}

pub fn definitions(mode: Mode, model: &str, mcp: &McpTools) -> Vec<Value> {
    let mut tools: Vec<Value> = serde_json::from_str(DEFINITIONS).expect("the file is JSON");
    if mode.is_read_only() {
        tools.retain(|tool| tool["name"] != "write_file" && tool["name"] != "edit_file");
    } else if PatchForm::for_model(model).is_some() {
        tools.push(patch::definition());
    }
    tools.extend(mcp.list().map(|tool| {
        let mut parameters = JsonObject::clone(&tool.input_schema);
        // MCP lets a tool without arguments leave this out, and OpenAI does not.
        parameters.entry("properties").or_insert(json!({}));
        let description = tool.description.as_deref().unwrap_or_default();
        json!({ "name": tool.name, "description": description, "parameters": parameters })
    }));
    for tool in &mut tools {
        tool["type"] = json!("function");
        // Strict schemas can have no optional argument.
        tool["strict"] = json!(false);
    }
    tools
}

impl Call {
    /// `item` is a call of either kind. A failure is for the model, which can try again.
    pub fn parse(item: &Value, mcp: &McpTools) -> Result<Self, Failure> {
        Ok(match item["name"].as_str().unwrap_or_default() {
            "read_file" => Self::File(FileCall::Read(arguments(item)?)),
            "list_dir" => Self::File(FileCall::List(arguments(item)?)),
            "search" => Self::File(FileCall::Search(arguments(item)?)),
            "write_file" => Self::File(FileCall::Write(arguments(item)?)),
            "edit_file" => Self::File(FileCall::Edit(arguments(item)?)),
            patch::NAME => Self::Patch(match item["input"].as_str() {
                Some(freeform) => freeform.parse()?,
                None => arguments::<PatchCall>(item)?.input.parse()?,
            }),
            "run_command" => Self::Command(arguments(item)?),
            "update_plan" => Self::Plan(arguments(item)?),
            name => {
                let hints = mcp.find(name)?.annotations.as_ref();
                let read_only = hints.and_then(|hints| hints.read_only_hint) == Some(true);
                Self::Mcp { name: name.into(), arguments: arguments(item)?, read_only }
            }
        })
    }

    /// Such a call needs no consent, and may run beside others of its kind.
    pub fn changes_nothing(&self) -> bool {
        match self {
            Self::File(call) => !matches!(call, FileCall::Write(_) | FileCall::Edit(_)),
            Self::Patch(_) | Self::Command(_) => false,
            Self::Plan(_) => true,
            Self::Mcp { read_only, .. } => *read_only,
        }
    }
}

fn arguments<T: DeserializeOwned>(item: &Value) -> Result<T, Failure> {
    let text = item["arguments"].as_str().filter(|text| !text.trim().is_empty());
    serde_json::from_str(text.unwrap_or("{}"))
        .map_err(|error| Failure::because("the arguments do not fit the tool", &error))
}
