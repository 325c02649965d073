//! The tools as the model is told of them, and its calls as we understand them.

use remote_llm_protocol::{Failure, Mode, acp};
use rmcp::model::JsonObject;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Toolbox;
use super::asking::{ProposalCall, QuestionsCall};
use super::command::{CommandCall, TaskCall};
use super::patch::{self, PatchForm};
use super::subagent::SubagentCall;
use crate::builtin::files::{FileCall, Patch};
use crate::clip::clip;

const DEFINITIONS: &str = include_str!("definitions.json");
/// A subagent asks nobody, and leaves nothing running.
const NOT_FOR_SUBAGENTS: [&str; 5] =
    ["ask_user", "present_plan", "delegate", "read_task", "stop_task"];

pub enum Call {
    File(FileCall),
    Patch(Patch),
    Command(CommandCall),
    ReadTask(TaskCall),
    StopTask(TaskCall),
    Subagent(SubagentCall),
    Questions(QuestionsCall),
    Proposal(ProposalCall),
    Plan(PlanCall),
    Mcp { name: String, arguments: JsonObject, read_only: bool },
}

#[derive(Deserialize)]
struct PatchCall {
    input: String,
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

impl Toolbox<'_> {
    pub(super) fn definitions(&self) -> Vec<Value> {
        let mut tools: Vec<Value> = serde_json::from_str(DEFINITIONS).expect("the file is JSON");
        tools.retain(|tool| self.offers(tool["name"].as_str().unwrap_or_default()));
        tools.iter_mut().for_each(|tool| self.adapt(tool));
        if self.launch.mode.is_read_only() {
            tools.retain(|tool| tool["name"] != "write_file" && tool["name"] != "edit_file");
        } else if PatchForm::for_model(self.model).is_some() {
            tools.push(patch::definition());
        }
        tools.extend(self.mcp.list().map(|tool| {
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

    fn offers(&self, name: &str) -> bool {
        let is_for_another_mode = name == "present_plan" && self.launch.mode != Mode::Plan;
        !(is_for_another_mode || self.turn.is_subagents() && NOT_FOR_SUBAGENTS.contains(&name))
    }

    fn adapt(&self, tool: &mut Value) {
        let name = tool["name"].clone();
        let Some(arguments) = tool["parameters"]["properties"].as_object_mut() else { return };
        if name == "run_command" && self.turn.is_subagents() {
            arguments.shift_remove("background");
        }
        if name == "delegate" && self.briefing.subagents().next().is_some() {
            let agents =
                self.briefing.subagents().map(|it| format!("\n{}: {}", it.name, it.description));
            let list = clip(&agents.collect::<String>(), self.budget / 4);
            let description = format!("A specialist's name, if one fits:{list}");
            arguments.insert("agent".into(), json!({"type": "string", "description": description}));
        }
    }

    /// `item` is a call of either kind. A failure is for the model, which can try again.
    pub(super) fn parse(&self, item: &Value) -> Result<Call, Failure> {
        Ok(match item["name"].as_str().unwrap_or_default() {
            name if !self.offers(name) => {
                return Err(Failure::invalid(format!("{name} is not offered here")));
            }
            "read_file" => Call::File(FileCall::Read(arguments(item)?)),
            "list_dir" => Call::File(FileCall::List(arguments(item)?)),
            "search" => Call::File(FileCall::Search(arguments(item)?)),
            "write_file" => Call::File(FileCall::Write(arguments(item)?)),
            "edit_file" => Call::File(FileCall::Edit(arguments(item)?)),
            patch::NAME => Call::Patch(match item["input"].as_str() {
                Some(freeform) => freeform.parse()?,
                None => arguments::<PatchCall>(item)?.input.parse()?,
            }),
            "run_command" => Call::Command(arguments(item)?),
            "read_task" => Call::ReadTask(arguments(item)?),
            "stop_task" => Call::StopTask(arguments(item)?),
            "delegate" => Call::Subagent(arguments(item)?),
            "ask_user" => Call::Questions(arguments(item)?),
            "present_plan" => Call::Proposal(arguments(item)?),
            "update_plan" => Call::Plan(arguments(item)?),
            name => {
                let hints = self.mcp.find(name)?.annotations.as_ref();
                let read_only = hints.and_then(|hints| hints.read_only_hint) == Some(true);
                Call::Mcp { name: name.into(), arguments: arguments(item)?, read_only }
            }
        })
    }
}

impl Call {
    pub fn runs_beside_others(&self) -> bool {
        match self {
            Self::File(call) => !matches!(call, FileCall::Write(_) | FileCall::Edit(_)),
            Self::Patch(_) | Self::Command(_) | Self::StopTask(_) => false,
            Self::Questions(_) | Self::Proposal(_) => false,
            Self::Plan(_) | Self::ReadTask(_) | Self::Subagent(_) => true,
            Self::Mcp { read_only, .. } => *read_only,
        }
    }
}

fn arguments<T: DeserializeOwned>(item: &Value) -> Result<T, Failure> {
    let text = item["arguments"].as_str().filter(|text| !text.trim().is_empty());
    serde_json::from_str(text.unwrap_or("{}"))
        .map_err(|error| Failure::because("the arguments do not fit the tool", &error))
}
