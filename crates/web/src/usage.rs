//! Usage as it is reported: split by kind and by model, and priced.

use jiff::Timestamp;
use remote_llm_protocol::http::Page;
use remote_llm_protocol::{Dollars, Failure};
use remote_llm_store::{Scope, Settings, Span, Store, Tally, UserId};
use serde::Serialize;
use utoipa::ToSchema;

use crate::Paging;

#[derive(Clone, Copy, Default, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Figures {
    pub calls: u64,
    /// Input that came from no cache.
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub output: u64,
    pub total: u64,
    /// What a limit counts: the total, with cache reads at their weight.
    pub counted: u64,
    /// How many of the tokens are estimates.
    pub estimated: u64,
    /// In US dollars at the prices of each call's time, if any of the models had one.
    pub cost: Option<Dollars>,
    /// How many of the tokens the cost leaves out, for want of a price.
    pub unpriced: u64,
    /// Web searches that the provider ran.
    pub searches: u64,
    /// How many of those the cost leaves out.
    pub unpriced_searches: u64,
}

#[derive(Serialize, ToSchema)]
pub struct ModelUsage {
    pub model: String,
    #[serde(flatten)]
    pub figures: Figures,
}

/// The usage of one span of time.
#[derive(Serialize, ToSchema)]
pub struct Report {
    #[schema(value_type = String, format = DateTime)]
    pub start: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub end: Timestamp,
    #[serde(flatten)]
    pub figures: Figures,
    /// Those that were called, the most used first.
    pub models: Vec<ModelUsage>,
}

/// The user's present period and those before it, back to the user's creation. The cursor is a
/// time in seconds.
pub async fn history(store: &Store, id: &UserId, paging: Paging) -> Result<Page<Report>, Failure> {
    let (settings, now) = (store.settings().await?, store.now());
    let terms = store.terms(id).await?.ok_or_else(UserId::unknown)?;
    let cursor =
        paging.cursor.and_then(|second| Timestamp::from_second(second.try_into().ok()?).ok());
    let latest = cursor.map_or(now, |cursor| cursor.min(now));
    let periods = terms.allowance.reset_every.back_from(latest, &settings.time_zone);
    let mut periods = periods.take_while(|period| period.end > terms.user.created_at.min(now));
    let spans: Vec<Span> = periods.by_ref().take(paging.limit()).collect();
    Ok(Page {
        items: reports(store, &settings, &Scope::User(id.clone()), &spans).await?,
        next: periods.next().map(|period| period.start.as_second().to_string()),
    })
}

/// What the account or one user used in each span.
pub async fn reports(
    store: &Store,
    settings: &Settings,
    scope: &Scope,
    spans: &[Span],
) -> Result<Vec<Report>, Failure> {
    let models = store.series_by_model(scope).await?;
    let questions =
        spans.iter().flat_map(|span| models.iter().map(|series| (series.clone(), *span)));
    let mut tallies = store.usage(&Vec::from_iter(questions)).await?.into_iter();
    let report = |span: &Span| {
        let mut called =
            Vec::from_iter(models.iter().zip(&mut tallies).filter(|(_, it)| it.calls > 0));
        called.sort_by_key(|(_, tally)| std::cmp::Reverse(tally.total()));
        let sum = called.iter().fold(Tally::default(), |sum, (_, tally)| sum + *tally);
        let models = called.into_iter().map(|(series, tally)| ModelUsage {
            model: series.model.clone().unwrap_or_default(),
            figures: Figures::of(tally, settings),
        });
        Report {
            start: span.start,
            end: span.end,
            figures: Figures::of(sum, settings),
            models: models.collect(),
        }
    };
    Ok(spans.iter().map(report).collect())
}

impl Figures {
    pub fn of(tally: Tally, settings: &Settings) -> Self {
        Self {
            calls: tally.calls,
            input: tally.input,
            cache_read: tally.cache_read,
            cache_write: tally.cache_write,
            output: tally.output,
            total: tally.total(),
            counted: tally.counted(settings.cache_read_weight),
            estimated: tally.estimated,
            cost: (tally.unpriced < tally.total()).then_some(tally.cost),
            unpriced: tally.unpriced,
            searches: tally.searches,
            unpriced_searches: tally.unpriced_searches,
        }
    }
}
