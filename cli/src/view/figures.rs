//! Numbers and times as people read them.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use remote_llm_protocol::figures::ago;
pub use remote_llm_protocol::figures::{bytes, percent, tokens};

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn duration(seconds: u64) -> String {
    match seconds {
        ..60 => format!("{seconds}s"),
        60..3600 => format!("{}m {}s", seconds / 60, seconds % 60),
        _ => format!("{}h {}m", seconds / 3600, seconds % 3600 / 60),
    }
}

pub fn age(time: Timestamp) -> String {
    ago(Timestamp::now().duration_since(time))
}

pub fn local_time(time: Timestamp) -> String {
    time.to_zoned_datetime(TimeZone::system()).strftime("%-d %b %H:%M %Z").to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentage_is_100_only_for_all() {
        assert_eq!([percent(999, 1000), percent(5, 0), percent(9, 3)], [99, 100, 100]);
    }
}
