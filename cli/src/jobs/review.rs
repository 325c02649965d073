//! `review`: findings by file and line, with who agreed.

use console::style;
use remote_llm_client::Setup;
use remote_llm_delegation::{Finding, Review, ReviewRequest, Severity};
use remote_llm_protocol::{Failure, FailureKind, Model};

use super::arguments::{ReviewArguments, Threshold};
use super::round;
use crate::output::{self, Exit};
use crate::text::{one_line, visible};
use crate::view::figures;
use crate::view::wrap::{expand_tabs, wrap};

pub async fn review(setup: &Setup, arguments: ReviewArguments) -> Result<Exit, Failure> {
    let ReviewArguments { base, red_team, focus, fail_on, round } = arguments;
    let jobs = super::delegator(setup)?;
    let request = ReviewRequest { base, red_team, focus, models: round.models(setup) };
    let mut outcomes = Vec::new();
    let started = jobs.start_review(request, super::task(setup, String::new(), false)?).await?;
    if let Some(started) = &started {
        outcomes = round.wait(&jobs, started).await?;
        round::tidy(setup, &jobs, started).await?;
    }
    let review = Review::of(&outcomes);
    match (setup.options.json, started) {
        (true, _) => output::json(&review)?,
        (_, Some(_)) => output::lines(lines(&review, output::width()))?,
        (_, None) => {
            output::lines(["There is no change to review. --base REF takes in commits too."])?
        }
    };
    Ok(Exit::Status(status(&review, fail_on)))
}

fn status(review: &Review, fail_on: Threshold) -> i32 {
    let least = match fail_on {
        Threshold::Low => Severity::Low,
        Threshold::Medium => Severity::Medium,
        Threshold::High => Severity::High,
    };
    if review.failed.iter().any(|failed| failed.failure.kind == FailureKind::LimitSpent) {
        return 4;
    }
    let found = review.findings.iter().any(|finding| finding.severity >= least);
    i32::from(found || !review.failed.is_empty() || !review.pending.is_empty())
}

fn lines(review: &Review, width: usize) -> Vec<String> {
    let mut lines: Vec<_> =
        review.findings.iter().flat_map(|it| finding(it, review, width)).collect();
    if !review.reviewed.is_empty() {
        let found = figures::count(review.findings.len(), "finding");
        lines.push(format!("{found} from {}.", names(&review.reviewed)));
    }
    let unfinished = review.pending.iter().map(|model| (model, "it did not finish"));
    let failed = review.failed.iter().map(|it| (&it.model, it.failure.message.as_str()));
    for (model, why) in failed.chain(unfinished) {
        lines.push(format!(
            "{} {}",
            style(format!("{model} gave no review:")).red(),
            one_line(why)
        ));
    }
    lines
}

fn finding(finding: &Finding, review: &Review, width: usize) -> Vec<String> {
    let line = finding.line.map(|line| format!(":{line}")).unwrap_or_default();
    let place = style(format!("{}{line}", one_line(&finding.file))).bold();
    let severity = match finding.severity {
        Severity::High => style("high").red(),
        Severity::Medium => style("medium").yellow(),
        Severity::Low => style("low").dim(),
    };
    let (agreed, all) = (finding.agreed.len(), review.reviewed.len());
    let mut lines =
        vec![format!("{place}  {severity}  {} ({agreed} of {all})", names(&finding.agreed))];
    for comment in &finding.comments {
        let title =
            format!("{} {}", style(format!("{}:", comment.model)).cyan(), one_line(&comment.title));
        lines.extend(wrap(&title, width, "  ", "  "));
        let detail = expand_tabs(&visible(&comment.detail));
        lines.extend(detail.lines().flat_map(|line| wrap(line, width, "    ", "    ")));
    }
    lines.push(String::new());
    lines
}

fn names(models: &[Model]) -> String {
    models.iter().map(Model::to_string).collect::<Vec<_>>().join(", ")
}
