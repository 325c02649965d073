//! What a user may answer to an agent's plan, and what follows from the answer.

use remote_llm_protocol::Mode;
use remote_llm_protocol::acp::{PermissionOption, PermissionOptionKind as Kind};
use remote_llm_protocol::conversation::plan_option::{APPROVE, APPROVE_AND_ASK, REJECT, REVISE};

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Approved(Mode),
    Revised(String),
    /// With what the agent is told at its next prompt.
    NotApproved(&'static str),
}

/// What happens once the agent's prompt has been cancelled at its plan.
#[derive(Debug, PartialEq)]
pub enum AfterPlan {
    End,
    /// With a mode, the agent is started again in it first.
    Prompt {
        text: String,
        mode: Option<Mode>,
    },
}

pub const UNREVIEWED: &str = "<context>\nThis is not from the user. Nobody is there to review a plan, \
    and this chat does not need one. Go on with the task, without planning again.\n</context>";

/// A chat that can write keeps its mode. One that cannot is given the choice.
pub fn options(mode: Mode) -> Vec<PermissionOption> {
    let approvals: &[_] = match mode {
        Mode::Auto => &[(APPROVE, "Approve")],
        Mode::Ask => &[(APPROVE_AND_ASK, "Approve")],
        Mode::Plan | Mode::ReadOnly => &[
            (APPROVE_AND_ASK, "Approve, and ask before edits and commands"),
            (APPROVE, "Approve, and switch to auto"),
        ],
    };
    let approvals = approvals.iter().map(|&(id, name)| (id, name, Kind::AllowOnce));
    let others = [(REVISE, "Revise", Kind::RejectOnce), (REJECT, "Reject", Kind::RejectOnce)];
    approvals.chain(others).map(|(id, name, kind)| PermissionOption::new(id, name, kind)).collect()
}

pub fn verdict(chosen: Option<&str>, revision: Option<String>) -> Verdict {
    match (chosen, revision.filter(|text| !text.trim().is_empty())) {
        (Some(APPROVE), _) => Verdict::Approved(Mode::Auto),
        (Some(APPROVE_AND_ASK), _) => Verdict::Approved(Mode::Ask),
        (Some(REVISE), Some(revision)) => Verdict::Revised(revision),
        (Some(REVISE), None) => Verdict::NotApproved("The user wants your last plan changed."),
        (Some(_), _) => Verdict::NotApproved("The user has rejected your last plan."),
        (None, _) => Verdict::NotApproved("Nobody has answered your last plan."),
    }
}

pub fn approval(plan: &str) -> String {
    format!(
        "<context>\nThe user has approved your plan. You were interrupted only so that the project \
         could be made writable. Carry the plan out now.\n\n{plan}\n</context>"
    )
}

pub fn revision(text: &str) -> String {
    format!("Change the plan, and present it again:\n\n{text}")
}
