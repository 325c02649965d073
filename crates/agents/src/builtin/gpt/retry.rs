//! When a call that failed is tried again. Pure.

use std::sync::LazyLock;
use std::time::Duration;

use http::HeaderMap;
use regex::Regex;

const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_OWN_WAIT: Duration = Duration::from_secs(30);
const LONGEST_ASKED_WAIT: Duration = Duration::from_secs(300);
const RETRIES: u32 = 5;
/// Limits are counted by the minute, and these take two and a half.
const RATE_LIMIT_RETRIES: u32 = 10;

/// A fault that may pass.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Transient {
    pub is_rate_limit: bool,
    /// How long the provider said to wait.
    pub asked: Option<Duration>,
}

/// The retries of one call. Rate limits have a count of their own, so that a long wait for one
/// leaves the other faults their tries.
#[derive(Default)]
pub struct Retries {
    rate_limits: u32,
    others: u32,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Retry {
    pub wait: Duration,
    number: u32,
    of: u32,
}

impl Retries {
    pub fn next(&mut self, fault: Transient) -> Option<Retry> {
        let (made, of) = match fault.is_rate_limit {
            true => (&mut self.rate_limits, RATE_LIMIT_RETRIES),
            false => (&mut self.others, RETRIES),
        };
        let own = (FIRST_WAIT * 2u32.pow(*made)).min(LONGEST_OWN_WAIT);
        let wait = match fault.asked {
            // The team shares the limit, so the moment that the provider names is often taken.
            Some(asked) if fault.is_rate_limit => asked.max(own),
            asked => asked.unwrap_or(own),
        };
        (*made < of && wait <= LONGEST_ASKED_WAIT).then(|| {
            *made += 1;
            Retry { wait, number: *made, of }
        })
    }
}

impl std::fmt::Display for Retry {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let seconds = (self.wait.as_secs_f64() * 10.0).round() / 10.0;
        write!(formatter, "Retry {} of {} in {seconds} s", self.number, self.of)
    }
}

pub fn wait_in_headers(headers: &HeaderMap) -> Option<Duration> {
    [("retry-after-ms", 0.001), ("retry-after", 1.0)].into_iter().find_map(|(name, unit)| {
        let count: f64 = headers.get(name)?.to_str().ok()?.parse().ok()?;
        Duration::try_from_secs_f64(count * unit).ok()
    })
}

/// A stream that has begun has no headers left, so OpenAI and Azure name the wait in the message.
pub fn wait_in_message(message: &str) -> Option<Duration> {
    static ADVICE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i:try again in|retry after) ((?:[0-9.]+ ?(?:ms|h|m|s))+)").unwrap()
    });
    static PART: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"([0-9.]+) ?(ms|h|m|s)").unwrap());
    let advice = ADVICE.captures(message)?.get(1)?.as_str();
    let seconds = PART.captures_iter(advice).map(|part| {
        let unit = match &part[2] {
            "ms" => 0.001,
            "s" => 1.0,
            "m" => 60.0,
            _ => 3600.0,
        };
        Some(part[1].parse::<f64>().ok()? * unit)
    });
    Duration::try_from_secs_f64(seconds.sum::<Option<f64>>()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waits(is_rate_limit: bool, asked: Option<f64>) -> Vec<f64> {
        let fault = Transient { is_rate_limit, asked: asked.map(Duration::from_secs_f64) };
        let mut retries = Retries::default();
        std::iter::from_fn(|| retries.next(fault)).map(|retry| retry.wait.as_secs_f64()).collect()
    }

    #[test]
    fn a_rate_limit_is_waited_out_for_over_two_minutes_whatever_the_provider_asks() {
        for asked in [None, Some(0.02), Some(2.5), Some(90.0)] {
            let waits = waits(true, asked);
            assert!(waits.iter().sum::<f64>() > 120.0, "{waits:?}");
            assert!(waits.iter().all(|wait| Some(*wait) >= asked), "{waits:?}");
        }
    }

    #[test]
    fn other_faults_get_five_tries_and_a_very_long_wait_gets_none() {
        assert_eq!(waits(false, None), [0.5, 1.0, 2.0, 4.0, 8.0]);
        assert_eq!(waits(false, Some(3.0)), [3.0; 5]);
        assert!(waits(true, Some(301.0)).is_empty());
    }

    #[test]
    fn the_wait_is_read_from_the_message() {
        for (message, milliseconds) in [
            ("Requested 89741. Please try again in 2.5s. Visit the docs.", Some(2500)),
            ("Please try again in 250ms.", Some(250)),
            ("Please try again in 1m30s.", Some(90_000)),
            ("Please try again in 2h0m1s.", Some(7_201_000)),
            ("Please retry after 35 seconds.", Some(35_000)),
            ("Try again in 2 minutes.", Some(120_000)),
            ("Try again in a while.", None),
            ("Try again in 1.2.3s.", None),
        ] {
            let wait = wait_in_message(message).map(|wait| wait.as_millis());
            assert_eq!(wait, milliseconds, "{message}");
        }
    }
}
