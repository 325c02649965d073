//! Figures as people read them, alike in the client and on the admin's pages.

use jiff::SignedDuration;

/// To three digits, such as `1.25M`.
pub fn tokens(count: u64) -> String {
    scaled(count, ["", "k", "M", "B", "T"])
}

/// Every digit, in groups of three.
pub fn grouped(count: u64) -> String {
    let digits = count.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    Vec::from_iter(groups).join(",")
}

pub fn bytes(count: u64) -> String {
    scaled(count, [" B", " kB", " MB", " GB", " TB"])
}

/// In the units in which limits are set, such as `1.5 GiB`.
pub fn binary_bytes(count: u64) -> String {
    let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
    let unit = units.into_iter().find(|(shift, _)| count >> shift > 0);
    let (shift, name) = unit.unwrap_or((0, "bytes"));
    let number = format!("{:.1}", count as f64 / (1u64 << shift) as f64);
    format!("{} {name}", number.trim_end_matches(".0"))
}

/// Rounded down, so that 100 means all.
pub fn percent(part: u64, whole: u64) -> u64 {
    (u128::from(part.min(whole)) * 100).checked_div(whole.into()).unwrap_or(100) as u64
}

pub fn ago(age: SignedDuration) -> String {
    match age.as_mins() {
        ..1 => "just now".to_owned(),
        minutes @ ..60 => format!("{minutes} min ago"),
        minutes @ ..2880 => format!("{} h ago", minutes / 60),
        minutes => format!("{} days ago", minutes / 1440),
    }
}

fn scaled(count: u64, units: [&str; 5]) -> String {
    let (mut value, mut unit) = (count as f64, 0);
    while value >= 999.5 && unit + 1 < units.len() {
        (value, unit) = (value / 1000.0, unit + 1);
    }
    let precision = if value < 10.0 {
        100.0
    } else if value < 100.0 {
        10.0
    } else {
        1.0
    };
    format!("{}{}", (value * precision).round() / precision, units[unit])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_are_rounded_to_three_digits() {
        let shown = [0, 999, 1000, 12_345, 999_499, 999_500, 1_250_000_000].map(tokens);
        assert_eq!(shown, ["0", "999", "1k", "12.3k", "999k", "1M", "1.25B"]);
    }

    #[test]
    fn a_limit_is_shown_in_the_largest_unit_that_it_fills() {
        let shown = [0, 1000, 10 << 10, 16 << 20, 3 << 29].map(binary_bytes);
        assert_eq!(shown, ["0 bytes", "1000 bytes", "10 KiB", "16 MiB", "1.5 GiB"]);
    }
}
