//! An earlier prompt with another model, and the choice between the two results.

use std::sync::Arc;

use remote_llm_client::{Comparison, Timeline};
use remote_llm_protocol::rewind::PastPrompt;
use remote_llm_protocol::{Failure, Mode, Model, SessionId};

use super::{Aim, News, Retry, Step, prompt_rows, row, title};
use crate::chat::App;
use crate::view::{comparison, figures, notices};

impl App {
    /// Without a model, retries that wait for the user come first.
    pub(super) fn choose_retry(&mut self, model: Option<Model>, mut prompts: Vec<PastPrompt>) {
        let Some(model) = model else {
            let open: Vec<_> = prompts.iter().flat_map(|it| self.open_retries(it)).collect();
            if !open.is_empty() {
                return self.offer_steps("", "These retries are open", open);
            }
            let choices = self.status.choices("model").map(|it| it.1).unwrap_or_default();
            let models = choices.iter().filter_map(|it| it.value.0.parse::<Model>().ok());
            let rows =
                models.map(|it| row(&it.to_string(), Step::ListPrompts(Aim::Retry(Some(it)))));
            return self.offer_steps("", "Retry with which model?", rows.collect());
        };
        let step = |prompt: PastPrompt| Step::Retry {
            prompt: prompt.into(),
            model: model.clone(),
            unasked: false,
        };
        match prompts.len() {
            1 => self.take_step(step(prompts.remove(0))),
            _ => self.offer_steps("", "Retry which prompt?", prompt_rows(prompts, step)),
        }
    }

    pub(super) fn retry(
        &mut self,
        timeline: Timeline,
        prompt: Box<PastPrompt>,
        model: Model,
        unasked: bool,
    ) {
        if let Some(failure) = &prompt.cannot_retry {
            return self.complain(failure);
        }
        if prompt.mode == Mode::Ask && !unasked {
            let yes = row("Yes", Step::Retry { prompt, model, unasked: true });
            let question = "Its commands will run unasked, in a copy of their own. Go on?";
            return self.offer_steps("", question, vec![row("No", Step::Nothing), yes]);
        }
        self.fetch(async move {
            let job = timeline.retry(&prompt.turn, model, unasked).await?;
            Ok(News::Started(Retry { title: title(&prompt), turn: prompt.turn, job }))
        });
    }

    pub(super) fn await_retry(&mut self, timeline: Timeline, retry: Retry) {
        self.status.retries.push(retry.clone());
        self.fetch(async move {
            let result = timeline.compare(&retry.turn, &retry.job).await;
            Ok(News::Compared(retry, result.map(Arc::new)))
        });
    }

    /// Nobody waits for one that was cancelled, or that belongs to a chat which was left.
    pub(super) fn compared(&mut self, retry: Retry, result: Result<Arc<Comparison>, Failure>) {
        let Some(position) = self.status.retries.iter().position(|it| *it == retry) else { return };
        self.status.retries.remove(position);
        self.screen.call_user();
        match result {
            Ok(comparison) => self.offer_choice(retry, comparison, false),
            Err(failure) => self.complain(&failure),
        }
    }

    pub(super) fn offer_choice(&mut self, retry: Retry, both: Arc<Comparison>, in_full: bool) {
        let draw = if in_full { comparison::in_full } else { comparison::table };
        let mut lead = draw(&both, self.screen.width);
        if both.later_prompts > 0 {
            let later = figures::count(both.later_prompts, "later prompt");
            lead += &format!(
                "\n\n{}",
                notices::note(&format!("taking the retry drops {later}, with the changes"))
            );
        }
        let question = format!("Which result stays for \"{}\"?", retry.title);
        let rows = vec![
            row("Show both answers and diffs in full", Step::ShowInFull(retry.clone(), both)),
            row("Keep the original", Step::KeepOriginal(retry.clone())),
            row("Take the retry", Step::KeepRetry { retry, force: false }),
            row("Decide later, with /retry", Step::Nothing),
        ];
        self.offer_steps(&lead, &question, rows);
    }

    fn open_retries(&self, prompt: &PastPrompt) -> Vec<(Vec<String>, Step)> {
        let offer = |job: &SessionId| {
            let retry = Retry { turn: prompt.turn.clone(), job: job.clone(), title: title(prompt) };
            match self.status.retries.contains(&retry) {
                true => row(&format!("Cancel: {}", retry.title), Step::KeepOriginal(retry)),
                false => row(&format!("Compare: {}", retry.title), Step::Await(retry)),
            }
        };
        prompt.retries.iter().map(offer).collect()
    }
}
