//! Whether several models agree with a claim.

use remote_llm_protocol::Model;
use serde::{Deserialize, Serialize};

use crate::answer::last_member;
use crate::round::Answers;
use crate::{FailedModel, ModelOutcome};

#[derive(Debug, Serialize)]
pub struct Consensus {
    pub result: Agreement,
    pub votes: Vec<Vote>,
    pub failed: Vec<FailedModel>,
    pub pending: Vec<Model>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Agreement {
    AllAgree,
    AllDisagree,
    /// They differ, or one is unsure.
    None,
    /// Some model gave no verdict, or there was only one.
    Incomplete,
}

#[derive(Debug, Serialize)]
pub struct Vote {
    pub model: Model,
    pub verdict: ClaimVerdict,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ClaimVerdict {
    Agree,
    Disagree,
    Unsure,
}

pub fn prompt(claim: &str) -> String {
    format!(
        "Decide for yourself whether this claim is true. Check it against the project's files \
         where you can, and do not agree to be polite.\n\n<claim>\n{claim}\n</claim>\n\n\
         End your last message with JSON:\n\
         {{\"reason\": YOUR EVIDENCE IN A FEW SENTENCES, \"verdict\": ONE OF \"agree\", \
         \"disagree\", \"unsure\"}}"
    )
}

impl Consensus {
    pub fn of(outcomes: &[ModelOutcome]) -> Self {
        let Answers { given, failed, pending } = Answers::read(outcomes, |answer| {
            Ok((last_member(answer, "verdict")?, last_member(answer, "reason").unwrap_or_default()))
        });
        let vote = |(model, (verdict, reason))| Vote { model, verdict, reason };
        let votes: Vec<Vote> = given.into_iter().map(vote).collect();
        let all = |verdict| votes.iter().all(|vote| vote.verdict == verdict);
        let result = if votes.len() < outcomes.len().max(2) {
            Agreement::Incomplete
        } else if all(ClaimVerdict::Agree) {
            Agreement::AllAgree
        } else if all(ClaimVerdict::Disagree) {
            Agreement::AllDisagree
        } else {
            Agreement::None
        };
        Self { result, votes, failed, pending }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::round::tests::outcome;

    #[test]
    fn agreement_takes_a_verdict_from_every_model_and_from_at_least_two() {
        for (verdicts, expected) in [
            ("agree agree", Agreement::AllAgree),
            ("disagree disagree", Agreement::AllDisagree),
            ("agree disagree", Agreement::None),
            ("agree unsure", Agreement::None),
            ("agree agree perhaps", Agreement::Incomplete),
            ("agree", Agreement::Incomplete),
        ] {
            let answer = |verdict| outcome("a", "done", &format!(r#"{{"verdict": "{verdict}"}}"#));
            let outcomes: Vec<_> = verdicts.split(' ').map(answer).collect();
            assert_eq!(Consensus::of(&outcomes).result, expected, "{verdicts}");
        }
        let repeated = outcome("echo", "done", &prompt("x"));
        assert_eq!(Consensus::of(&[repeated]).failed.len(), 1);
    }
}
