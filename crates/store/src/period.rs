//! The periods that limits are counted over. They follow from the clock alone.

use std::fmt;
use std::str::FromStr;

use jiff::civil::{DateTime, date};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, SpanRelativeTo, Timestamp};
use remote_llm_protocol::Failure;
use serde_with::{DeserializeFromStr, SerializeDisplay};

const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;

/// Periods are counted from this midnight, which begins a week and a month.
const ORIGIN: DateTime = date(2024, 1, 1).at(0, 0, 0, 0);

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, SerializeDisplay, DeserializeFromStr,
)]
pub enum Period {
    Day,
    /// From Monday.
    Week,
    #[default]
    Month,
    /// An hour or more follows the wall clock, so `12h` ends at noon and midnight all year.
    Seconds(std::num::NonZeroU32),
}

/// From `start` up to, but not including, `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub start: Timestamp,
    pub end: Timestamp,
}

impl Span {
    pub fn contains(&self, time: Timestamp) -> bool {
        (self.start..self.end).contains(&time)
    }
}

impl Period {
    pub fn around(self, time: Timestamp, zone: &TimeZone) -> Span {
        let mut index = self.index_near(time, zone);
        let mut span = Span { start: self.start(index, zone), end: self.start(index + 1, zone) };
        while time < span.start {
            index -= 1;
            span = Span { start: self.start(index, zone), end: span.start };
        }
        while time >= span.end {
            index += 1;
            span = Span { start: span.end, end: self.start(index + 1, zone) };
        }
        span
    }

    /// The period around `time`, then those before it, back to 1970.
    pub fn back_from(self, time: Timestamp, zone: &TimeZone) -> impl Iterator<Item = Span> {
        std::iter::successors(Some(self.around(time, zone)), move |later| {
            (later.start > Timestamp::UNIX_EPOCH)
                .then(|| self.around(later.start - SignedDuration::from_secs(1), zone))
        })
    }

    /// The question for a period that was typed as a number and the letter m.
    pub fn minutes_or_months(count: u32) -> Failure {
        let months = match count {
            1 => "month".to_owned(),
            _ => format!("{}d", u64::from(count) * 30),
        };
        Failure::invalid("does the m stand for minutes or months?")
            .hint(format!("write {count}min for minutes, or {months} for months"))
    }

    fn seconds(self) -> Option<i64> {
        match self {
            Self::Day => Some(DAY),
            Self::Week => Some(7 * DAY),
            Self::Month => None,
            Self::Seconds(seconds) => Some(seconds.get().into()),
        }
    }

    /// Off by one at most, around a change of the clocks.
    fn index_near(self, time: Timestamp, zone: &TimeZone) -> i64 {
        let local = zone.to_datetime(time);
        match self.seconds() {
            None => i64::from(local.year() - ORIGIN.year()) * 12 + i64::from(local.month() - 1),
            Some(length @ ..HOUR) => time.as_second().div_euclid(length),
            Some(length) => local.duration_since(ORIGIN).as_secs().div_euclid(length),
        }
    }

    fn start(self, index: i64, zone: &TimeZone) -> Timestamp {
        let local = match self.seconds() {
            None => ORIGIN + jiff::Span::new().months(index),
            Some(length @ ..HOUR) => {
                return Timestamp::UNIX_EPOCH + SignedDuration::from_secs(index * length);
            }
            Some(length) => ORIGIN + SignedDuration::from_secs(index * length),
        };
        zone.to_timestamp(local).expect("periods lie far from the ends of the calendar")
    }
}

impl FromStr for Period {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        let duration = |text: &str| {
            let span = text.parse::<jiff::Span>().ok()?;
            let length = span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
            let fits = length.subsec_nanos() == 0 && length.as_secs() <= 3660 * DAY;
            u32::try_from(length.as_secs()).ok().filter(|_| fits)?.try_into().ok()
        };
        if let Some(count) =
            text.trim().strip_suffix('M').and_then(|count| count.trim().parse().ok())
        {
            return Err(Self::minutes_or_months(count));
        }
        match text.trim().to_lowercase().as_str() {
            "day" | "daily" => Ok(Self::Day),
            "week" | "weekly" => Ok(Self::Week),
            "month" | "monthly" => Ok(Self::Month),
            other => duration(other).map(Self::Seconds).ok_or_else(|| {
                Failure::invalid(
                    "a period is day, week, month, or whole seconds up to 3660 days, such as 12h or 14d",
                )
            }),
        }
    }
}

impl fmt::Display for Period {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Day => formatter.write_str("day"),
            Self::Week => formatter.write_str("week"),
            Self::Month => formatter.write_str("month"),
            Self::Seconds(seconds) => {
                let seconds = i64::from(seconds.get());
                let (length, unit) = [(DAY, 'd'), (HOUR, 'h'), (60, 'm')]
                    .into_iter()
                    .find(|(length, _)| seconds % length == 0)
                    .unwrap_or((1, 's'));
                write!(formatter, "{}{unit}", seconds / length)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_period_follows_the_calendar_of_its_zone() {
        let cases = "
            month Asia/Tokyo       2027-07-31T14:59:59Z 2027-06-30T15:00Z 2027-07-31T15:00Z
            month Asia/Tokyo       2027-07-31T15:00:00Z 2027-07-31T15:00Z 2027-08-31T15:00Z
            month UTC              2027-02-28T23:59:59Z 2027-02-01T00:00Z 2027-03-01T00:00Z
            month UTC              2028-02-29T12:00:00Z 2028-02-01T00:00Z 2028-03-01T00:00Z
            month UTC              2023-12-31T12:00:00Z 2023-12-01T00:00Z 2024-01-01T00:00Z
            week  Asia/Kathmandu   2027-01-03T18:14:59Z 2026-12-27T18:15Z 2027-01-03T18:15Z
            day   Europe/Berlin    2027-03-28T12:00:00Z 2027-03-27T23:00Z 2027-03-28T22:00Z
            day   Europe/Berlin    2027-10-31T12:00:00Z 2027-10-30T22:00Z 2027-10-31T23:00Z
            day   America/Santiago 2024-09-08T04:00:00Z 2024-09-08T04:00Z 2024-09-09T03:00Z
            12h   Europe/Berlin    2027-07-01T09:00:00Z 2027-06-30T22:00Z 2027-07-01T10:00Z
            1h    Europe/Berlin    2027-10-31T01:30:00Z 2027-10-31T00:00Z 2027-10-31T02:00Z
            10m   Europe/Berlin    2027-10-31T01:35:00Z 2027-10-31T01:30Z 2027-10-31T01:40Z";
        for case in cases.trim().lines() {
            let words: Vec<_> = case.split_whitespace().collect();
            let [time, start, end] = [2, 3, 4].map(|index| words[index].parse().unwrap());
            let period: Period = words[0].parse().unwrap();
            let zone = TimeZone::get(words[1]).unwrap();
            assert_eq!(period.around(time, &zone), Span { start, end }, "{case}");
        }
    }

    #[test]
    fn periods_leave_no_gap_when_the_clocks_change() {
        let zone = TimeZone::get("Europe/Berlin").unwrap();
        for time in ["2027-03-28T06:00Z", "2027-10-31T06:00Z"] {
            for period in ["7m", "1h", "61m", "90m", "5h", "day", "month"] {
                let period: Period = period.parse().unwrap();
                let spans: Vec<_> =
                    period.back_from(time.parse().unwrap(), &zone).take(60).collect();
                assert!(spans.windows(2).all(|pair| pair[1].end == pair[0].start), "{period}");
                assert!(spans.iter().all(|span| span.start < span.end), "{period}");
            }
        }
    }

    #[test]
    fn a_period_is_read_as_people_type_it() {
        let read = |text: &str| text.parse::<Period>().map(|period| period.to_string()).ok();
        for (typed, meant) in [
            (" Month ", "month"),
            ("12H", "12h"),
            ("2 weeks", "14d"),
            ("1h 30m", "90m"),
            ("3min", "3m"),
            ("5s", "5s"),
        ] {
            assert_eq!(read(typed).as_deref(), Some(meant));
        }
        for bad in ["", "0s", "-1h", "12", "1500ms", "2 months", "3M", "9999d", "soon"] {
            assert_eq!(read(bad), None, "{bad}");
        }
    }
}
