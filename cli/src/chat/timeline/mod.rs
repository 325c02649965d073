//! `/rewind`, `/fork` and `/retry`. Each row of their menus stands for a [`Step`], and each call to
//! the gateway comes back as [`News`].

mod retry;
mod rewind;

use std::sync::Arc;

use console::style;
use remote_llm_client::{Comparison, Forked, Rewound, Timeline};
use remote_llm_protocol::rewind::{PastPrompt, RewindScope};
use remote_llm_protocol::{Failure, FailureKind, Model, SessionId, TurnId};

use super::dialogue::{MenuPurpose, Offer};
use super::menu::Menu;
use super::queue::Queued;
use super::{App, Fetched};
use crate::text::one_line;
use crate::view::figures;
use crate::view::wrap::clip;

const TITLE_WIDTH: usize = 50;

#[derive(Clone)]
pub enum Step {
    Nothing,
    ChooseScope(Box<PastPrompt>),
    Rewind { before: TurnId, scope: RewindScope, force: bool },
    UndoRewind,
    Fork { before: Option<TurnId> },
    ListPrompts(Aim),
    Retry { prompt: Box<PastPrompt>, model: Model, unasked: bool },
    Await(Retry),
    ShowInFull(Retry, Arc<Comparison>),
    KeepOriginal(Retry),
    KeepRetry { retry: Retry, force: bool },
}

/// What the chat's prompts are listed for.
#[derive(Clone)]
pub enum Aim {
    Rewind,
    Fork,
    Retry(Option<Model>),
}

#[derive(Clone, PartialEq)]
pub struct Retry {
    turn: TurnId,
    job: SessionId,
    /// The prompt's.
    pub title: String,
}

pub enum News {
    Prompts(Aim, Vec<PastPrompt>),
    /// With the step that would go on if the user's consent is needed.
    Rewound(Rewound, Step),
    Forked(Forked),
    Started(Retry),
    Compared(Retry, Result<Arc<Comparison>, Failure>),
    Dropped,
}

impl App {
    pub fn run_timeline_command(&mut self, name: &str, rest: &str) {
        let step = match (name, rest) {
            ("rewind", "") => Ok(Step::ListPrompts(Aim::Rewind)),
            ("rewind", "undo") => Ok(Step::UndoRewind),
            ("fork", "") => Ok(Step::ListPrompts(Aim::Fork)),
            ("retry", "") => Ok(Step::ListPrompts(Aim::Retry(None))),
            ("retry", model) => (model.parse::<Model>())
                .map(|model| Step::ListPrompts(Aim::Retry(Some(model))))
                .map_err(|error| Failure::invalid(error.to_string())),
            _ => Err(Failure::invalid(format!("/{name} does not take {rest}"))
                .hint(format!("/{name} by itself lists the prompts"))),
        };
        match step {
            Ok(step) => self.take_step(step),
            Err(failure) => self.complain(&failure),
        }
    }

    pub fn take_step(&mut self, step: Step) {
        let (Some(session), Some(chat)) = (self.status.session.clone(), self.status.chat.clone())
        else {
            return self.complain(&Failure::invalid("the chat has not opened yet"));
        };
        let timeline = Timeline::new(self.http.clone(), self.project.clone(), session, chat);
        match step {
            Step::Nothing => {}
            Step::ListPrompts(aim) => {
                self.fetch(async move { Ok(News::Prompts(aim, timeline.prompts().await?)) })
            }
            Step::ChooseScope(prompt) => self.choose_scope(&prompt),
            Step::Rewind { before, scope, force } => self.change("Rewinding", async move {
                let rewound = timeline.rewind(&before, scope, force).await?;
                Ok(News::Rewound(rewound, Step::Rewind { before, scope, force: true }))
            }),
            Step::UndoRewind => self.change("Undoing the rewind", async move {
                Ok(News::Rewound(timeline.undo_rewind().await?, Step::UndoRewind))
            }),
            Step::Fork { before } => self.change("Forking", async move {
                timeline.fork(before.as_ref()).await.map(News::Forked)
            }),
            Step::Retry { prompt, model, unasked } => self.retry(timeline, prompt, model, unasked),
            Step::Await(retry) => self.await_retry(timeline, retry),
            Step::ShowInFull(retry, comparison) => self.offer_choice(retry, comparison, true),
            Step::KeepOriginal(retry) => {
                self.status.retries.retain(|running| *running != retry);
                self.fetch(async move {
                    timeline.keep_original(&retry.job).await.map(|()| News::Dropped)
                })
            }
            Step::KeepRetry { retry, force } => self.change("Taking the retry", async move {
                let rewound = timeline.keep_retry(&retry.turn, &retry.job, force).await?;
                Ok(News::Rewound(rewound, Step::KeepRetry { retry, force: true }))
            }),
        }
    }

    pub async fn on_news(&mut self, news: News) -> Result<(), Failure> {
        match news {
            News::Prompts(_, prompts) if prompts.is_empty() => {
                self.transcript.paragraph("This chat has no prompt yet.")
            }
            News::Prompts(Aim::Rewind, prompts) => {
                let rows = prompt_rows(prompts, |prompt| Step::ChooseScope(prompt.into()));
                self.offer_steps("", "Go back to before which prompt?", rows);
            }
            News::Prompts(Aim::Fork, prompts) => {
                let whole = (vec!["None, keep the whole chat".into()], Step::Fork { before: None });
                let rows = prompt_rows(prompts, |prompt| Step::Fork { before: Some(prompt.turn) });
                self.offer_steps("", "Fork before which prompt?", [vec![whole], rows].concat());
            }
            News::Prompts(Aim::Retry(model), prompts) => self.choose_retry(model, prompts),
            News::Rewound(rewound, step) => self.show_rewound(rewound, step),
            News::Forked(forked) => {
                self.switch_chat("Fork", forked.target(), self.kept_options()).await?;
                self.hand_back(forked.prompt);
            }
            News::Started(retry) => self.take_step(Step::Await(retry)),
            News::Compared(retry, result) => self.compared(retry, result),
            News::Dropped => {
                self.transcript.paragraph("The retry is dropped, and the original stays.")
            }
        }
        Ok(())
    }

    fn fetch(&mut self, call: impl Future<Output = Result<News, Failure>> + Send + 'static) {
        self.fetches.spawn(async { call.await.map(Fetched::Timeline) });
    }

    /// No prompt is sent until it is over.
    fn change(
        &mut self,
        doing: &'static str,
        call: impl Future<Output = Result<News, Failure>> + Send + 'static,
    ) {
        if self.status.is_busy() {
            let failure = Failure::new(FailureKind::Busy, "a turn is running");
            return self.complain(&failure.hint("wait for it, or cancel it with Esc"));
        }
        self.status.changing = Some(doing);
        self.fetches.spawn(async { Ok(Fetched::TimelineChange(call.await)) });
    }

    fn offer_steps(&mut self, lead: &str, title: &str, rows: Vec<(Vec<String>, Step)>) {
        let (rows, steps): (Vec<_>, _) = rows.into_iter().unzip();
        let (lead, menu) = (lead.to_owned(), Menu::new(title, &rows, 0));
        self.offers.push_back(Offer { lead, menu, purpose: MenuPurpose::Timeline(steps) });
    }

    /// Puts a dropped prompt into the input for editing.
    fn hand_back(&mut self, prompt: Option<String>) {
        self.queued.extend(prompt.map(Queued::Prompt));
        self.unqueue();
    }
}

/// The newest first.
fn prompt_rows(
    prompts: Vec<PastPrompt>,
    step: impl Fn(PastPrompt) -> Step,
) -> Vec<(Vec<String>, Step)> {
    let row = |prompt: PastPrompt| {
        let files = (prompt.files > 0).then(|| figures::count(prompt.files, "file"));
        let facts = [prompt.model.to_string(), figures::age(prompt.at), files.unwrap_or_default()];
        let facts = facts.map(|fact| style(one_line(&fact)).dim().to_string());
        ([title(&prompt)].into_iter().chain(facts).collect(), step(prompt))
    };
    prompts.into_iter().rev().map(row).collect()
}

fn title(prompt: &PastPrompt) -> String {
    clip(&one_line(&prompt.title), TITLE_WIDTH)
}

fn row(label: &str, step: Step) -> (Vec<String>, Step) {
    (vec![one_line(label).into()], step)
}
