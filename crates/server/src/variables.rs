//! Where settings come from, and the forms in which people type them.

use std::time::Duration;

use remote_llm_protocol::Failure;

pub const FILE: &str = ".env";
const EXAMPLE: &str = include_str!("../../../.env.example");

pub type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Of every setting, as `.env.example` has them.
pub fn names() -> impl Iterator<Item = &'static str> {
    let names = EXAMPLE.lines().filter_map(|line| Some(line.strip_prefix('#')?.split_once('=')?.0));
    names.filter(|name| !name.contains(' '))
}

/// Adds what [`FILE`] sets to the environment, which wins. No other thread may run yet.
pub fn load_file() -> Result<(), Failure> {
    let whole = match std::fs::read_to_string(FILE) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(()),
        read => {
            read.map_err(|error| Failure::because(format_args!("cannot read {FILE}"), &error))?
        }
    };
    check_lines(&whole)?;
    match dotenvy::from_read(whole.as_bytes()) {
        // The error quotes the line, which may hold a key.
        Err(dotenvy::Error::LineParse(text, _)) => {
            let first = text.lines().next().unwrap_or_default().trim();
            let line = whole.lines().position(|line| line.contains(first)).unwrap_or_default() + 1;
            Err(Failure::invalid(format!("line {line} of {FILE} is not NAME=value"))
                .hint("put a value that has spaces, quotes or backslashes in single quotes"))
        }
        result => result.map_err(|error| Failure::other(format!("cannot read {FILE}: {error}"))),
    }
}

/// Refuses what would otherwise leave a setting at its default without a word.
fn check_lines(text: &str) -> Result<(), Failure> {
    for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
        let typed = line.split_once('=').and_then(|(name, _)| name.split_whitespace().next_back());
        let name = typed.unwrap_or_default().to_ascii_uppercase();
        let is_setting = !line.trim_start().starts_with('#') && names().any(|known| known == name);
        let fault = match typed {
            _ if line.trim_end().contains('\r') => "does not end in a line feed".to_owned(),
            Some(typed) if is_setting && typed != name => format!("must spell {name} in capitals"),
            _ => continue,
        };
        return Err(Failure::invalid(format!("line {number} of {FILE} {fault}")));
    }
    Ok(())
}

/// A blank variable is unset.
pub fn get(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// Reads a variable in one of the forms below, each of which says what it expected.
pub fn parsed<T>(
    lookup: Lookup,
    name: &str,
    default: T,
    form: impl Fn(&str) -> Result<T, &'static str>,
) -> Result<T, Failure> {
    let Some(value) = lookup(name) else { return Ok(default) };
    form(&value).map_err(|expected| {
        Failure::invalid(format!("{name} is {value:?}, which is not {expected}"))
    })
}

pub fn switch(text: &str) -> Result<bool, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "on" | "1" | "true" | "yes" => Ok(true),
        "off" | "0" | "false" | "no" => Ok(false),
        _ => Err("on or off"),
    }
}

pub fn count(text: &str) -> Result<u64, &'static str> {
    text.replace('_', "").parse().ok().filter(|count| *count > 0).ok_or("a whole number above 0")
}

pub fn size(text: &str) -> Result<u64, &'static str> {
    let size = parse_size::Config::new().with_binary().parse_size(text);
    size.ok().filter(|size| *size > 0).ok_or("a size such as 512M or 8G")
}

/// For a setting whose name does not say bytes, where a bare `8` is more likely meant as `8G`.
pub fn size_with_unit(text: &str) -> Result<u64, &'static str> {
    let has_unit = text.ends_with(char::is_alphabetic);
    size(text).ok().filter(|_| has_unit).ok_or("a size with a unit, such as 512M or 8G")
}

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let span: Option<jiff::Span> = text.to_ascii_lowercase().parse().ok();
    span.and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok())
        .and_then(|duration| Duration::try_from(duration).ok())
        .ok_or("a duration such as 30s, 15m, 12h or 30d")
}
