//! Usage as it is reported: split by kind and by model, and priced.

use jiff::Timestamp;
use remote_llm_protocol::Failure;
use remote_llm_protocol::http::Page;
use remote_llm_store::{Bill, Settings, Span, Store, Tally, UserId};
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
    /// In US dollars at today's prices, if any of the models has one.
    pub cost: Option<f64>,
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
    let user = store.user(id).await?.ok_or_else(UserId::unknown)?;
    let cursor =
        paging.cursor.and_then(|second| Timestamp::from_second(second.try_into().ok()?).ok());
    let latest = cursor.map_or(now, |cursor| cursor.min(now));
    let periods = user.allowance.reset_every.back_from(latest, &settings.time_zone);
    let mut periods = periods.take_while(|period| period.end > user.created_at.min(now));
    let spans: Vec<Span> = periods.by_ref().take(paging.limit()).collect();
    Ok(Page {
        items: reports(store, &settings, Some(id), &spans).await?,
        next: periods.next().map(|period| period.start.as_second().to_string()),
    })
}

/// What one user, or the whole account, used in each span.
pub async fn reports(
    store: &Store,
    settings: &Settings,
    user: Option<&UserId>,
    spans: &[Span],
) -> Result<Vec<Report>, Failure> {
    let bills = store.bills(user, spans).await?;
    Ok(spans.iter().zip(bills).map(|(span, bills)| report(settings, *span, &bills)).collect())
}

fn report(settings: &Settings, span: Span, bills: &[Bill]) -> Report {
    let mut models = Vec::from_iter(bills.iter().map(|bill| ModelUsage {
        model: bill.model.clone(),
        figures: figures(settings, std::slice::from_ref(bill)),
    }));
    models.sort_by_key(|model| std::cmp::Reverse(model.figures.total));
    Report { start: span.start, end: span.end, figures: figures(settings, bills), models }
}

fn figures(settings: &Settings, bills: &[Bill]) -> Figures {
    let tally = bills.iter().fold(Tally::default(), |sum, bill| sum + bill.tally);
    let Tally { input, cache_read, cache_write, output, estimated, calls } = tally;
    let (total, counted) = (tally.total(), tally.counted(settings.cache_read_weight));
    let mut figures = Figures {
        calls,
        input,
        cache_read,
        cache_write,
        output,
        total,
        counted,
        estimated,
        ..Figures::default()
    };
    for bill in bills {
        let price = settings.price_of(&bill.model).map(|(price, _)| price);
        match price {
            Some(price) => *figures.cost.get_or_insert(0.0) += price.of(bill),
            None => figures.unpriced += bill.tally.total(),
        }
        figures.searches += bill.searches();
        if price.and_then(|price| price.search).is_none() {
            figures.unpriced_searches += bill.searches();
        }
    }
    figures
}
