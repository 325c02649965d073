//! Has several models review one change, and merges what they found.

use remote_llm_protocol::jobs::NewJob;
use remote_llm_protocol::{Failure, Model, PROJECT_ROOT};
use serde::{Deserialize, Serialize};

use crate::answer::last_member;
use crate::round::Answers;
use crate::{Delegator, FailedModel, ModelOutcome, Round};

const MAX_DIFF_BYTES: usize = 400_000;
/// Findings of different models this near each other are taken to be about the same thing.
const SAME_PLACE_LINES: u32 = 2;

/// The example is not valid JSON, so that an agent that repeats it has not given a clean review.
const FORM: &str = r#"End your last message with your findings as JSON, with an empty list if there are none:
{"findings": [{"file": PATH FROM THE PROJECT'S ROOT, "line": LINE IN THE NEW FILE, "severity": "high" or "medium" or "low", "title": ONE LINE, "detail": THE CASE AND THE FIX}]}"#;
const UNCOMMITTED: &str = "The change is what is not committed: see `git diff HEAD`, and the \
    untracked files in `git status`.";

#[derive(Clone, Debug, Default)]
pub struct ReviewRequest {
    /// Without it, the change is what is not committed.
    pub base: Option<String>,
    pub red_team: bool,
    /// What to look at most.
    pub focus: Option<String>,
    pub models: Vec<Model>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Review {
    /// By file and line.
    pub findings: Vec<Finding>,
    /// Only these models can have agreed or not.
    pub reviewed: Vec<Model>,
    pub failed: Vec<FailedModel>,
    pub pending: Vec<Model>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub file: String,
    pub line: Option<u32>,
    /// The highest that any model gave it.
    pub severity: Severity,
    /// The models that found a fault at this place. Their comments tell if it is the same one.
    pub agreed: Vec<Model>,
    pub comments: Vec<Comment>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Comment {
    pub model: Model,
    pub title: String,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Severity {
    Low,
    Medium,
    High,
}

/// A finding as a model wrote it.
#[derive(Deserialize)]
struct Reported {
    file: String,
    title: String,
    #[serde(default)]
    line: serde_json::Value,
    severity: Option<String>,
    detail: Option<String>,
}

impl Delegator {
    /// `None` if there is no change. With `task.from`, the change is what that session has not
    /// committed, which the models read there.
    pub async fn start_review(
        &self,
        request: ReviewRequest,
        task: NewJob,
    ) -> Result<Option<Round>, Failure> {
        let change = match (&self.workspace, &task.from, &request.base) {
            (Some(workspace), None, base) => match workspace.diff(base.as_deref()).await? {
                diff if diff.trim().is_empty() => return Ok(None),
                diff if diff.len() > MAX_DIFF_BYTES => return Err(too_long(diff.len())),
                diff => format!("<diff>\n{diff}</diff>"),
            },
            (_, _, None) => UNCOMMITTED.to_owned(),
            (_, _, Some(_)) => {
                return Err(Failure::invalid("a session on the server has no git history")
                    .hint("leave the base out, or run `remote-llm review` in the project"));
            }
        };
        let (title, order) = match request.red_team {
            true => ("Red-team review", include_str!("red_team_task.md")),
            false => ("Review", include_str!("review_task.md")),
        };
        let focus = request.focus.map(|focus| format!("Above all: {focus}\n")).unwrap_or_default();
        let prompt = format!("{order}{focus}\n{change}\n\n{FORM}");
        let task = NewJob { prompt, title: Some(title.into()), write: false, ..task };
        self.start_round(task, &request.models).await.map(Some)
    }
}

impl Review {
    pub fn of(outcomes: &[ModelOutcome]) -> Self {
        let Answers { given, failed, pending } =
            Answers::<Vec<Reported>>::read(outcomes, |answer| last_member(answer, "findings"));
        let mut review = Self { findings: Vec::new(), reviewed: Vec::new(), failed, pending };
        for (model, reported) in given {
            reported.into_iter().for_each(|reported| review.add(&model, reported));
            review.reviewed.push(model);
        }
        review.findings.sort_by(|a, b| (&a.file, a.line).cmp(&(&b.file, b.line)));
        review
    }

    fn add(&mut self, model: &Model, reported: Reported) {
        let (file, line, severity) = (reported.path(), reported.line(), reported.severity());
        let distance = |finding: &Finding| {
            let distance = finding.line?.abs_diff(line?);
            let fits = finding.file == file && !finding.agreed.contains(model);
            (fits && distance <= SAME_PLACE_LINES).then_some(distance)
        };
        let near =
            self.findings.iter().enumerate().filter_map(|(at, it)| Some((distance(it)?, at)));
        let finding = match near.min() {
            Some((_, at)) => &mut self.findings[at],
            None => {
                let (agreed, comments) = Default::default();
                self.findings.push_mut(Finding { file, line, severity, agreed, comments })
            }
        };
        finding.severity = finding.severity.max(severity);
        finding.agreed.push(model.clone());
        let (title, detail) = (reported.title, reported.detail.unwrap_or_default());
        finding.comments.push(Comment { model: model.clone(), title, detail });
    }
}

impl Reported {
    fn path(&self) -> String {
        let inside = self.file.strip_prefix(PROJECT_ROOT).and_then(|rest| rest.strip_prefix('/'));
        inside.unwrap_or(&self.file).trim_start_matches("./").to_owned()
    }

    /// The first number of `12`, `"12"` or `"12-15"`.
    fn line(&self) -> Option<u32> {
        self.line.to_string().split(|it: char| !it.is_ascii_digit()).find_map(|it| it.parse().ok())
    }

    fn severity(&self) -> Severity {
        match self.severity.as_deref().unwrap_or_default().to_lowercase().as_str() {
            "high" | "critical" => Severity::High,
            "low" => Severity::Low,
            _ => Severity::Medium,
        }
    }
}

fn too_long(bytes: usize) -> Failure {
    Failure::invalid(format!("the diff has {bytes} bytes, and a review takes {MAX_DIFF_BYTES}"))
        .hint("review it in parts, against a nearer base")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::round::tests::outcome;

    fn found(model: &str, places: &[(&str, serde_json::Value, &str)]) -> ModelOutcome {
        let finding = |(file, line, severity): &(_, _, _)| json!({"file": file, "line": line, "severity": severity, "title": "Bad"});
        let findings: Vec<_> = places.iter().map(finding).collect();
        outcome(model, "done", &json!({ "findings": findings }).to_string())
    }

    fn passed(review: &Review) -> bool {
        review.findings.is_empty() && review.failed.is_empty() && review.pending.is_empty()
    }

    #[test]
    fn findings_at_one_place_merge_across_models_but_not_within_one() {
        let review = Review::of(&[
            found(
                "a",
                &[("x", json!(10), "low"), ("x", json!(12), "low"), ("y", json!(null), "?")],
            ),
            found("b", &[("/project/x", json!("12-14"), "Critical"), ("./x", json!(40), "low")]),
            found("c", &[("y", json!(null), "low"), ("z", json!(10), "low")]),
        ]);
        let seen = review.findings.iter().map(|it| {
            let agreed: String = it.agreed.iter().map(Model::to_string).collect();
            format!("{}:{} {:?} {agreed}", it.file, it.line.unwrap_or(0), it.severity)
        });
        let expected =
            ["x:10 Low a", "x:12 High ab", "x:40 Low b", "y:0 Medium a", "y:0 Low c", "z:10 Low c"];
        assert_eq!(seen.collect::<Vec<_>>(), expected);
    }

    #[test]
    fn only_a_finished_and_readable_answer_is_a_clean_review() {
        const CLEAN: &str = r#"{"findings": []}"#;
        assert!(passed(&Review::of(&[outcome("a", "done", CLEAN)])));
        for (state, answer) in [
            ("failed", CLEAN),
            ("cancelled", CLEAN),
            ("running", CLEAN),
            ("done", "Looks fine."),
            ("done", &format!("echo: {CLEAN} {FORM}")),
        ] {
            let review = Review::of(&[outcome("a", "done", CLEAN), outcome("b", state, answer)]);
            assert!(!passed(&review) && review.reviewed.len() == 1, "{state} {answer}");
        }
    }
}
