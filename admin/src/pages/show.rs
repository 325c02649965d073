//! Numbers and times in words. Templates pass their arguments by reference.

use jiff::ZonedDateTime;
use jiff::civil::Time;
use remote_llm_protocol::{Dollars, figures};
use remote_llm_store::{Gauge, Period, Unit};
pub use remote_llm_web::sentence;
use remote_llm_web::usage::Figures;

pub fn tokens(count: &u64) -> String {
    figures::tokens(*count)
}

pub fn bytes(count: &u64) -> String {
    figures::bytes(*count)
}

/// Every digit, in groups of three.
pub fn exact(count: &u64) -> String {
    figures::grouped(*count)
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

/// For a field, which is empty for no limit.
pub fn budget(amount: Option<Dollars>) -> String {
    // Three places would be read as a group of thousands.
    let places = |text: &str| text.split_once('.').map_or(0, |(_, places)| places.len());
    let text = amount.map(Dollars::exact).unwrap_or_default();
    if matches!(places(&text), 1 | 3) { text + "0" } else { text }
}

/// A gauge's use or limit, in its unit.
pub fn amount(gauge: &Gauge, count: &u64) -> String {
    match gauge.unit {
        Unit::Tokens => lossless(count),
        Unit::Nanodollars => Dollars::from_nanos(*count).to_string(),
    }
}

/// Rounded down, so that 100% means spent.
pub fn percent(gauge: &Gauge) -> u64 {
    (gauge.share() * 100.0) as u64
}

pub fn level(gauge: &Gauge) -> &'static str {
    match (gauge.is_spent(), gauge.is_near_limit()) {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn saving_a_form_does_not_round_its_limit() {
        let shown = [2_000_000, 1_500_000, 1_234_567, 1001].map(Some).map(limit);
        assert_eq!(shown, ["2M", "1.5M", "1,234,567", "1,001"]);
    }
}
