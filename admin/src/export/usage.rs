//! Usage as CSV, one line for each user, span and model.

use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use remote_llm_protocol::Failure;
use remote_llm_store::{Series, Span, UserId};
use remote_llm_web::Paging;
use remote_llm_web::usage::{self, ModelUsage, Report};

use crate::Admin;
use crate::operations::usage::Days;

/// The mark at the start makes Excel read the file as UTF-8.
const HEADER: &str =
    "\u{feff}user,start,end,model,calls,input,cacheRead,cacheWrite,output,total,estimated,cost\r\n";

impl Admin {
    pub async fn export_usage(&self, days: Days) -> Result<Response, Failure> {
        let span = self.span(days).await?;
        let rows = self.usage_of(self.active_users(span).await?, span).await?;
        let reports = rows.iter().map(|row| (row.name.as_str(), &row.report));
        let zone = &self.store.settings().await?.time_zone;
        let (from, to) = days.resolve(self.store.now(), zone);
        Ok(download(&format!("{from} to {to}"), reports, zone))
    }

    /// Every period in which the user called a model, newest first.
    pub async fn export_periods(&self, id: &UserId) -> Result<Response, Failure> {
        let (name, mut periods) = (self.user(id).await?.name, Vec::new());
        let mut end = self.store.now().as_second() + 1;
        while let Some(second) = self.last_call_before(id, end).await? {
            let from_there = Paging { cursor: Some(second.cast_unsigned()), limit: None };
            let page = usage::history(&self.store, id, from_there).await?.items;
            let Some(oldest) = page.last() else { break };
            end = oldest.start.as_second();
            periods.extend(page.into_iter().filter(|period| period.figures.calls > 0));
        }
        let reports = periods.iter().map(|report| (name.as_str(), report));
        let zone = &self.store.settings().await?.time_zone;
        Ok(download(
            &format!("{name} {}", zone.to_datetime(self.store.now()).date()),
            reports,
            zone,
        ))
    }

    /// Bisects the running totals, since millions of short periods may lie between two calls.
    async fn last_call_before(&self, id: &UserId, end: i64) -> Result<Option<i64>, Failure> {
        let time = |second| Timestamp::from_second(second).unwrap_or_default();
        let (mut called, mut silent) = (-1, end);
        while silent - called > 1 {
            let middle = called.midpoint(silent);
            let question = (Series::of(id), Span { start: time(middle), end: time(end) });
            match self.store.usage(&[question]).await?[0].calls {
                0 => silent = middle,
                _ => called = middle,
            }
        }
        Ok((called >= 0).then_some(called))
    }
}

fn download<'a>(
    title: &str,
    reports: impl Iterator<Item = (&'a str, &'a Report)>,
    zone: &TimeZone,
) -> Response {
    let mut writer =
        csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(Vec::from(HEADER));
    for (name, report) in reports {
        let [start, end] = [report.start, report.end]
            .map(|time| time.display_with_offset(zone.to_offset(time)).to_string());
        for ModelUsage { model, figures } in &report.models {
            let tokens = [figures.input, figures.cache_read, figures.cache_write, figures.output];
            let cost = figures.cost.map(|cost| format!("{cost:.6}"));
            let what = (as_text(name), &start, &end, as_text(model));
            let line = (what, figures.calls, tokens, figures.total, figures.estimated, cost);
            writer.serialize(line).expect("a line is plain values, written to memory");
        }
    }
    let headers = [
        (CONTENT_TYPE, "text/csv; charset=utf-8".to_owned()),
        (CONTENT_DISPOSITION, attachment(title)),
    ];
    (headers, writer.into_inner().expect("memory can be written")).into_response()
}

/// Names the file after `title`, of which only letters and digits stay.
fn attachment(title: &str) -> String {
    let words = title.split(|character: char| !character.is_alphanumeric());
    let name =
        format!("usage-{}.csv", Vec::from_iter(words.filter(|word| !word.is_empty())).join("-"));
    let ascii = name.replace(|character: char| !character.is_ascii(), "_");
    let encoded = String::from_iter(url::form_urlencoded::byte_serialize(name.as_bytes()));
    format!("attachment; filename=\"{ascii}\"; filename*=UTF-8''{encoded}")
}

/// A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first. Where
/// it splits at `;` or a tab in place of `,`, what follows those starts a cell too.
fn as_text(text: &str) -> String {
    let cells = text.split_inclusive([';', '\t', '\r', '\n']);
    let formula =
        |cell: &str| cell.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']);
    cells.flat_map(|cell| [if formula(cell) { "'" } else { "" }, cell]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cell_starts_a_formula() {
        for (name, cell) in
            [("=1+1", "'=1+1"), (" @x", "' @x"), ("a;-1", "a;'-1"), ("web-team", "web-team")]
        {
            assert_eq!(as_text(name), cell);
        }
    }
}
