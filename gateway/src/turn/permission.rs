//! Decides whether an agent's permission request is answered by the mode's rule or by the user.

use std::collections::BTreeSet;

use remote_llm_protocol::Mode;
use remote_llm_protocol::acp::{self, PermissionOption, PermissionOptionKind as Kind, ToolKind};

/// The id of our own option.
pub const REMEMBER: &str = "remember-for-project";
const MAX_COMMAND_BYTES: usize = 1024;

/// Nothing, if the user decides.
pub fn by_rule(
    mode: Mode,
    call: &acp::ToolCallUpdate,
    approved: &BTreeSet<String>,
) -> Option<bool> {
    let edits =
        matches!(call.fields.kind, Some(ToolKind::Edit | ToolKind::Delete | ToolKind::Move));
    match mode {
        Mode::Auto => Some(true),
        Mode::Ask => command_of(call).is_some_and(|it| approved.contains(it)).then_some(true),
        // The mount keeps the copy as it is, whatever a command tries.
        Mode::ReadOnly | Mode::Plan => Some(!edits),
    }
}

/// A command that is short enough to be remembered.
pub fn command_of(call: &acp::ToolCallUpdate) -> Option<&str> {
    let command = call.fields.raw_input.as_ref()?["command"].as_str()?.trim();
    let fits = (1..=MAX_COMMAND_BYTES).contains(&command.len());
    (call.fields.kind == Some(ToolKind::Execute) && fits).then_some(command)
}

/// Ours takes the place of the agent's own memory, which the user could neither see nor clear.
pub fn with_remembering(options: &[PermissionOption]) -> Vec<PermissionOption> {
    let mut options =
        Vec::from_iter(options.iter().filter(|it| it.kind != Kind::AllowAlways).cloned());
    if let Some(once) = options.iter().position(|option| option.kind == Kind::AllowOnce) {
        let name = "Always allow this command in this project";
        options.insert(once + 1, PermissionOption::new(REMEMBER, name, Kind::AllowAlways));
    }
    options
}

/// The option that allows or denies for this one time, if there is such a one.
pub fn once(options: &[PermissionOption], allow: bool) -> Option<&acp::PermissionOptionId> {
    let fitting = options.iter().filter(|option| allows(option.kind) == allow);
    let lasts =
        |option: &&PermissionOption| matches!(option.kind, Kind::AllowAlways | Kind::RejectAlways);
    fitting.min_by_key(lasts).map(|option| &option.option_id)
}

pub fn allows(kind: Kind) -> bool {
    matches!(kind, Kind::AllowOnce | Kind::AllowAlways)
}
