//! Numbers and times in words. Templates pass their arguments by reference.

use jiff::ZonedDateTime;
use jiff::civil::Time;
use remote_llm_protocol::figures;
use remote_llm_store::{Period, Standing};
use remote_llm_web::usage::Figures;

pub fn tokens(count: &u64) -> String {
    figures::tokens(*count)
}

pub fn bytes(count: &u64) -> String {
    figures::bytes(*count)
}

/// Every digit, in groups of three.
pub fn exact(count: &u64) -> String {
    let digits = count.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    Vec::from_iter(groups).join(",")
}

/// Short where that loses nothing.
pub fn lossless(count: &u64) -> String {
    let short = Some(tokens(count)).filter(|short| super::typed::tokens(short) == Ok(*count));
    short.unwrap_or_else(|| exact(count))
}

/// For a field, which is empty for no limit.
pub fn limit(count: Option<u64>) -> String {
    count.as_ref().map(lossless).unwrap_or_default()
}

pub fn dollars(amount: &f64) -> String {
    match (amount * 100.0).round() as u64 {
        0 if *amount > 0.0 => "<$0.01".to_owned(),
        cents => format!("${}.{:02}", exact(&(cents / 100)), cents % 100),
    }
}

/// Rounded down, so that 100% means spent.
pub fn percent(standing: &Standing) -> u64 {
    (standing.share() * 100.0) as u64
}

pub fn level(standing: &Standing) -> &'static str {
    match (standing.is_spent(), standing.is_near_limit()) {
        (true, _) => "bad",
        (_, true) => "warn",
        _ => "",
    }
}

/// Such as `1 call` or `1,200 calls`.
pub fn counted(count: &u64, noun: &str) -> String {
    format!("{} {noun}{}", exact(count), if *count == 1 { "" } else { "s" })
}

/// What a cost leaves out.
pub fn unpriced(figures: &Figures) -> Option<String> {
    let searches = match figures.unpriced_searches {
        0 => None,
        1 => Some("1 search".to_owned()),
        count => Some(format!("{} searches", exact(&count))),
    };
    let tokens = (figures.unpriced > 0).then(|| counted(&figures.unpriced, "token"));
    tokens.into_iter().chain(searches).reduce(|tokens, searches| format!("{tokens} and {searches}"))
}

/// With minutes spelled so that they cannot be taken for months.
pub fn period(period: &Period) -> String {
    let text = period.to_string();
    if text.ends_with('m') { text + "in" } else { text }
}

pub fn per(period: &Period) -> String {
    match period {
        Period::Seconds(_) => format!("every {}", self::period(period)),
        _ => format!("a {period}"),
    }
}

/// Without the year if it is this one, and without the hour if it is midnight.
pub fn time(time: &ZonedDateTime, now: &ZonedDateTime) -> String {
    let year = if time.year() == now.year() { "" } else { " %Y" };
    let hour = match time.time() {
        Time::MIN => "",
        _ if time.second() == 0 => ", %H:%M",
        _ => ", %H:%M:%S",
    };
    time.strftime(&format!("%-d %b{year}{hour}")).to_string()
}

/// A failure's message, as a sentence.
pub fn sentence(text: &str) -> String {
    let mut characters = text.trim_end_matches('.').chars();
    let first = characters.next().into_iter().flat_map(char::to_uppercase);
    first.chain(characters).chain((!text.ends_with('?')).then_some('.')).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn saving_a_form_does_not_round_its_limit() {
        let shown = [2_000_000, 1_500_000, 1_234_567, 1001].map(Some).map(limit);
        assert_eq!(shown, ["2M", "1.5M", "1,234,567", "1,001"]);
    }
}
