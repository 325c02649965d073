//! Puts a live turn into words, with what the operator can do about it. Pure.

use remote_llm_agents::AgentInfo;
use remote_llm_broker::{ProviderError, Removal};
use remote_llm_protocol::{Failure, Usage};
use remote_llm_store::CheckStatus;

use super::report::Report;
use super::turn::TurnResult;

const LET_PASS: &str = "only if the agent needs one, name it in `pass_fields`, `pass_tools` or \
    `pass_headers`; docs/providers.md says how";

pub fn describe(name: &str, agent: &AgentInfo, turn: TurnResult, report: &mut Report) {
    let TurnResult { result, usage, refusal, errors, removed } = turn;
    let works = result.is_ok();
    // A refusal quotes the provider's error, and names the setting too.
    let is_quoted = |error: &&ProviderError| {
        refusal.as_ref().is_some_and(|refusal| refusal.message.contains(&error.message))
    };
    let mut problems: Vec<Failure> = Vec::new();
    for problem in errors.iter().filter(|it| !is_quoted(it)).map(|it| explain(agent, it)) {
        if !problems.contains(&problem) {
            problems.push(problem);
        }
    }
    match (result, refusal) {
        (Ok(()), _) => {
            let model = agent.default_model.as_deref().unwrap_or("its model");
            report.ok(name, format!("{model} ran a tool and answered; {}", metered(&usage)));
        }
        (Err(_), Some(refusal)) => problems.push(refusal),
        // Without any answer, the agent's account only repeats the provider's.
        (Err(_), None) if usage.output == 0 && !problems.is_empty() => {}
        (Err(mut failure), None) => {
            let fix = format!("try `remote-llm --model {}`, and read the server's log", agent.name);
            failure.hint.get_or_insert(fix);
            problems.push(failure);
        }
    }
    for problem in problems {
        match works {
            true => {
                let overcome = format!("the turn went on after this: {}", problem.message);
                report.add(name, CheckStatus::Note, Failure::other(overcome));
            }
            false => report.add(name, CheckStatus::Fault, problem),
        }
    }
    if !works {
        report.add(name, CheckStatus::Note, Failure::other(metered(&usage)));
    } else if usage.estimated {
        let guessed = Failure::other("a call was cut or gave no token counts, and was estimated");
        let fix = "if the provider or its proxy reports no usage, limits are only approximate";
        report.add(name, CheckStatus::Note, guessed.hint(fix));
    }
    if !removed.is_empty() {
        report.add(name, CheckStatus::Note, Failure::other(list(&removed)).hint(LET_PASS));
    }
}

pub fn metered(usage: &Usage) -> String {
    let Usage { input, cache_read, cache_write, output, .. } = usage;
    format!(
        "{} tokens metered ({input} in, {cache_read} from the cache, {cache_write} to it, \
         {output} out)",
        usage.total()
    )
}

fn list(removed: &[Removal]) -> String {
    let lines = removed.chunk_by(|first, second| first.kind == second.kind).map(|group| {
        let kind = group[0].kind.as_ref();
        let names: Vec<&str> = group.iter().map(|removal| removal.name.as_str()).collect();
        format!("the broker removed these {kind}s: {}", names.join(", "))
    });
    lines.collect::<Vec<_>>().join("\n")
}

fn explain(agent: &AgentInfo, error: &ProviderError) -> Failure {
    let message = match error.status {
        None => error.message.clone(),
        Some(200) => format!("the provider broke off its answer: {}", error.message),
        Some(status) => format!("the provider answered {status}: {}", error.message),
    };
    Failure::other(message).hint(fix(agent, error))
}

fn fix(agent: &AgentInfo, error: &ProviderError) -> String {
    let provider = agent.provider.as_deref().unwrap_or_default();
    let model = match agent.name.as_str() {
        "gpt" => "GPT_MODEL".to_owned(),
        name => format!("the first of {name}'s `models` in AGENTS_CONFIG"),
    };
    let words = error.message.to_lowercase();
    let has = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
    let slow_down = format!("wait a minute, or ask {provider} to raise the account's rate limit");
    match error.status.unwrap_or_default() {
        0 => format!("check {provider}'s base URL, and the server's way to it"),
        _ if has(&["workspace-id", "workspace id"]) => "set ANTHROPIC_WORKSPACE_ID".into(),
        // These come first, as the words for a rate limit may mention billing.
        _ if has(&["rate limit", "rate_limit"]) => slow_down,
        status if status == 402 || has(&["quota", "credit", "billing"]) => {
            format!("add credit to the account at {provider}, or raise its spending limit")
        }
        _ if has(&["context length", "context size", "context window", "max_model_len"]) => {
            "give the model a context of 32,768 tokens or more".into()
        }
        401 => format!("give the server a credential for {provider} that may call models"),
        403 => format!("let the credential use this model at {provider}, or change {model}"),
        300..400 | 404 | 405 => {
            format!("check {provider}'s base URL, and set {model} to a model that it serves")
        }
        400 | 422 => format!("set {model} to a model of {provider}'s that can call tools"),
        429 => slow_down,
        _ => format!("try again later; if it lasts, check {provider}'s base URL and the proxy"),
    }
}
