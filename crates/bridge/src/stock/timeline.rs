//! `/rewind`, `/fork`, `/retry` and `/keep`. Prompts are named by their numbers, from 1.

use remote_llm_client::{Attempt, Rewound};
use remote_llm_protocol::rewind::{PastPrompt, RewindScope};
use remote_llm_protocol::{Failure, Mode};

use super::commands::{Commands, usage};
use super::fenced;

impl Commands {
    pub(super) async fn rewind(&self, words: &[&str], force: bool) -> Result<String, Failure> {
        let (number, scope) = match words {
            [] => return self.list().await,
            ["undo"] => return Ok(self.describe(self.timeline.undo_rewind().await?)),
            [number] => (number, RewindScope::Both),
            [number, "chat"] => (number, RewindScope::Chat),
            [number, "files"] => (number, RewindScope::Files),
            _ => return Err(usage("rewind")),
        };
        let prompt = self.prompt(Some(number)).await?;
        Ok(self.describe(self.timeline.rewind(&prompt.turn, scope, force).await?))
    }

    pub(super) async fn fork(&self, number: Option<&str>) -> Result<String, Failure> {
        let before = match number {
            Some(_) => Some(self.prompt(number).await?.turn),
            None => None,
        };
        let forked = self.timeline.fork(before.as_ref()).await?;
        Ok(format!(
            "The fork is the chat {}.\nhint: open it from the editor's history",
            forked.chat
        ))
    }

    /// Gives both results, in Markdown.
    pub(super) async fn retry(
        &self,
        model: &str,
        number: Option<&str>,
        force: bool,
    ) -> Result<String, Failure> {
        let prompt = self.prompt(number).await?;
        if prompt.mode == Mode::Ask && !force {
            return Err(Failure::invalid(
                "a retry runs its commands unasked, in a copy of its own",
            )
            .hint("add --force to allow that"));
        }
        let job = self.timeline.retry(&prompt.turn, model.parse()?, force).await?;
        let both = tokio::select! {
            both = self.timeline.compare(&prompt.turn, &job) => both?,
            () = self.cancelled.notified() => {
                return self.timeline.keep_original(&job).await.map(|()| String::new());
            }
        };
        let later = match both.later_prompts {
            0 => String::new(),
            count => format!(" The retry drops the later prompts ({count}), with their changes."),
        };
        Ok(format!(
            "{}{}\n\nChoose with `/keep original` or `/keep retry`.{later}",
            result("Original", &both.original),
            result("Retry", &both.retried),
        ))
    }

    pub(super) async fn keep(&self, takes_retry: bool, force: bool) -> Result<String, Failure> {
        let prompts = self.timeline.prompts().await?;
        let open = prompts.iter().rev().find_map(|it| Some((&it.turn, it.retries.last()?)));
        let (turn, job) = open.ok_or_else(|| {
            Failure::invalid("no retry waits for a choice").hint("`/retry MODEL` starts one")
        })?;
        if takes_retry {
            return Ok(self.describe(self.timeline.keep_retry(turn, job, force).await?));
        }
        self.timeline.keep_original(job).await.map(|()| "The retry is dropped.".to_owned())
    }

    async fn list(&self) -> Result<String, Failure> {
        let prompts = self.timeline.prompts().await?;
        let line = |(place, it): (usize, &PastPrompt)| {
            let recap = if it.recap_only { "; goes back without tool calls" } else { "" };
            format!("{}. {} ({}{recap})\n", place + 1, it.title, it.model)
        };
        let lines = String::from_iter(prompts.iter().enumerate().map(line));
        Ok(lines + "hint: `/rewind N` takes the chat and the files back to before that prompt")
    }

    /// The last, without a number.
    async fn prompt(&self, number: Option<&str>) -> Result<PastPrompt, Failure> {
        let prompts = self.timeline.prompts().await?;
        let number = number.map_or(Some(prompts.len()), |number| number.parse().ok());
        let prompt = number.and_then(|number| prompts.into_iter().nth(number.checked_sub(1)?));
        prompt.ok_or_else(|| {
            Failure::invalid("the chat has no such prompt").hint("`/rewind` lists them")
        })
    }

    fn describe(&self, rewound: Rewound) -> String {
        let undone = rewound.undone.iter().map(self.wording.undone);
        let applied = rewound.applied.iter().map(self.wording.applied);
        let prompt = rewound.prompt.map(|text| format!("The dropped prompt was:\n{text}"));
        let end = match rewound.needs_force {
            true => "hint: the same command with --force reverts these too",
            false => "Done.",
        };
        Vec::from_iter(undone.chain(applied).chain(prompt).chain([end.to_owned()])).join("\n")
    }
}

fn result(label: &str, attempt: &Attempt) -> String {
    let Attempt { model, answer, failure, seconds, patch, .. } = attempt;
    let failure = failure.iter().map(|failure| fenced(&failure.message, ""));
    let patch = patch.iter().filter(|it| !it.is_empty()).map(|patch| fenced(patch, "diff"));
    let rest = String::from_iter(failure.chain(patch));
    format!("\n\n### {label}: {model}, {seconds:.0} s\n\n{answer}{rest}")
}
