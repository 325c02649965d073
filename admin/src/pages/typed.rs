//! Reading values as people type them.

use std::str::FromStr;

use jiff::civil::Date;
use remote_llm_protocol::{Dollars, Failure, Model};
use remote_llm_store::{HostPattern, MAX_COST_LIMIT, MAX_TOKEN_LIMIT, Period, TopUp};

const UNITS: [(&str, usize); 8] = [
    ("", 0),
    ("k", 3),
    ("thousand", 3),
    ("m", 6),
    ("million", 6),
    ("b", 9),
    ("g", 9),
    ("billion", 9),
];

/// `None` for an empty field.
pub fn optional<T>(
    parse: fn(&str) -> Result<T, Failure>,
) -> impl Fn(&str) -> Result<Option<T>, Failure> {
    move |text| (!text.is_empty()).then(|| parse(text)).transpose()
}

pub fn tokens(text: &str) -> Result<u64, Failure> {
    read_tokens(&text.to_lowercase()).filter(|tokens| *tokens <= MAX_TOKEN_LIMIT).ok_or_else(|| {
        Failure::invalid("type a whole number of tokens, such as 2M, 500k or 1,000,000")
    })
}

pub fn session_cap(text: &str) -> Result<u32, Failure> {
    let cap = text.parse().ok().filter(|cap| *cap > 0);
    cap.ok_or_else(|| {
        Failure::invalid("type a whole number from 1, or nothing for the server's default")
    })
}

pub fn day(text: &str) -> Result<Date, Failure> {
    text.parse().map_err(|_| Failure::invalid("type a day such as 2027-01-31"))
}

pub fn period(text: &str) -> Result<Period, Failure> {
    match text.strip_suffix('m').and_then(|count| count.trim().parse().ok()) {
        Some(count) => Err(Period::minutes_or_months(count)),
        None => text.parse(),
    }
}

/// As a share from 0 to 1.
pub fn percentage(text: &str) -> Result<f64, Failure> {
    let percent = decimal(text.trim_end_matches('%')).filter(|percent| *percent <= 100.0);
    Ok(percent.ok_or_else(|| Failure::invalid("type a percentage from 0 to 100"))? / 100.0)
}

pub fn dollars(text: &str) -> Result<f64, Failure> {
    let text = text.trim_matches(['$', ' ']);
    if let Some((whole, rest)) = text.split_once(',')
        && rest.len() == 3
        && whole.parse().is_ok_and(|whole: u16| (1..1000).contains(&whole))
        && rest.bytes().all(|byte| byte.is_ascii_digit())
    {
        return Err(Failure::invalid(format!("does {text} mean {whole}{rest} or {whole}.{rest}?"))
            .hint("type it without the comma"));
    }
    decimal(text).ok_or_else(|| Failure::invalid("type an amount such as 1.25"))
}

/// With groups of three, as in `$12,000.50`, or as a plain amount.
pub fn budget(text: &str) -> Result<Dollars, Failure> {
    let text = text.trim_matches(['$', ' ']);
    let (whole, cents) = text.split_once('.').unwrap_or((text, "0"));
    let grouped = whole
        .contains(',')
        .then(|| read_tokens(whole))
        .flatten()
        .filter(|_| !whole.starts_with('0'));
    let amount = match grouped {
        Some(whole) => dollars(&format!("{whole}.{cents}"))?,
        None if text.contains('.') && cents.len() == 3 && !text.starts_with(['0', '.']) => {
            let doubt = Failure::invalid(format!("does {text} mean {whole}{cents}?"));
            return Err(doubt.hint(format!("type that, or {text}0")));
        }
        None => dollars(text)?,
    };
    let too_much = || Failure::invalid(format!("a budget must be at most {MAX_COST_LIMIT}"));
    Some(amount.try_into()?).filter(|amount| *amount <= MAX_COST_LIMIT).ok_or_else(too_much)
}

/// It is in dollars if it has their sign, or if the user's tokens are not counted.
pub fn top_up(text: &str, counts_tokens: bool) -> Result<TopUp, Failure> {
    Ok(match text.contains('$') || !counts_tokens {
        true => TopUp { cost: budget(text)?, ..TopUp::default() },
        false => TopUp { tokens: tokens(text)?, ..TopUp::default() },
    })
}

pub fn days(text: &str) -> Result<u32, Failure> {
    let days = text.trim_end_matches("days").trim_end_matches('d').trim().parse().ok();
    days.filter(|days| (1..=36_500).contains(days))
        .ok_or_else(|| Failure::invalid("type a whole number of days, such as 90"))
}

pub fn email(text: &str) -> Result<String, Failure> {
    let email = Some(text.to_owned()).filter(|text| text.contains('@') && !text.contains(' '));
    email.ok_or_else(|| Failure::invalid("type an address such as ann@example.com"))
}

pub fn model(text: &str) -> Result<Model, Failure> {
    text.parse().map_err(|error| Failure::invalid(format!("{error}")))
}

pub fn models(text: &str) -> Result<Vec<Model>, Failure> {
    words(text).map(model).collect()
}

pub fn hosts(text: &str) -> Result<Vec<HostPattern>, Failure> {
    words(text).map(HostPattern::from_str).collect()
}

/// One a line, or with commas or spaces between them. `#` starts a comment.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let lines = text.lines().map(|line| line.split('#').next().unwrap_or_default());
    let separator =
        |character: char| character.is_whitespace() || matches!(character, ',' | '\u{feff}');
    lines.flat_map(move |line| line.split(separator)).filter(|word| !word.is_empty())
}

fn decimal(text: &str) -> Option<f64> {
    text.trim()
        .replace(',', ".")
        .parse()
        .ok()
        .filter(|number: &f64| number.is_finite() && *number >= 0.0)
}

/// Before a unit, one mark is the decimal point; `1,500k` could mean two things, and is refused.
/// Otherwise marks must set off groups of three.
fn read_tokens(text: &str) -> Option<u64> {
    let text = text.trim_end_matches("tokens").trim();
    let number = text.trim_end_matches(char::is_alphabetic);
    let (_, zeros) = *UNITS.iter().find(|(unit, _)| *unit == &text[number.len()..])?;
    let number = number.trim_end();
    let groups: Vec<_> = number.split([',', '.', '_', '\'', ' ', '\u{a0}', '\u{202f}']).collect();
    if number.is_empty() || !groups.concat().bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let grouped = groups[1..].iter().all(|group| group.len() == 3) && !groups[0].is_empty();
    let zeros = match groups[..] {
        [_] => zeros,
        [_, fraction] if zeros > 0 && !fraction.is_empty() => {
            let is_point = number.contains('.') || (number.contains(',') && !grouped);
            zeros.checked_sub(fraction.len()).filter(|_| is_point)?
        }
        _ if zeros == 0 && grouped && groups[0].len() <= 3 => 0,
        _ => return None,
    };
    (groups.concat() + &"0".repeat(zeros)).parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_is_read_as_people_type_it() {
        for (typed, meant) in [
            ("2M", 2_000_000),
            ("500k", 500_000),
            ("1,000,000", 1_000_000),
            ("1.000.000", 1_000_000),
            ("1\u{202f}000", 1000),
            ("1.5 m", 1_500_000),
            ("1,5M", 1_500_000),
            (".25B", 250_000_000),
            ("2 Million tokens", 2_000_000),
            ("0", 0),
        ] {
            assert_eq!(tokens(typed), Ok(meant), "{typed}");
        }
        for bad in [
            "", "M", ".M", "-1", "+1", "1.5", "1,00", "1,500k", "1.2345k", "2MB", "1e6", "9999999b",
        ] {
            assert!(tokens(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn what_could_mean_two_things_is_a_question() {
        assert_eq!(
            ["$2,50", "0,125", "1.125", "1000"].map(dollars),
            [2.5, 0.125, 1.125, 1000.0].map(Ok)
        );
        assert_eq!(dollars("$1,000").unwrap_err().message, "does 1,000 mean 1000 or 1.000?");
        for doubtful in ["3M", "1m", "1 m"] {
            assert!(period(doubtful).unwrap_err().message.contains("minutes or months"));
        }
        for clear in ["90min", "12h", "month"] {
            assert_eq!(super::super::show::period(&period(clear).unwrap()), clear);
        }
    }

    #[test]
    fn a_budget_is_read_as_people_type_it() {
        let read = |text| budget(text).ok().map(Dollars::exact);
        for (typed, meant) in
            [("$1,000", "1000"), ("12,000.50", "12000.5"), ("2,50 $", "2.5"), ("0.125", "0.125")]
        {
            assert_eq!(read(typed).as_deref(), Some(meant), "{typed}");
        }
        assert_eq!(["1.000", "-1", "ten", "9,000,000"].map(read), [None, None, None, None]);
    }

    #[test]
    fn a_pasted_list_of_hosts_is_read_whole() {
        let read = hosts("\u{feff}A.test # ours\r\n\r\n*.b.test, c.test:8443\r\n").unwrap();
        assert_eq!(
            Vec::from_iter(read.iter().map(ToString::to_string)),
            ["a.test", "*.b.test", "c.test:8443"]
        );
    }
}
