//! The parts of a server's settings that all MCP hosts write alike.

use http::{HeaderName, HeaderValue};
use remote_llm_protocol::Failure;

use crate::Secrets;

pub type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Fills in `${NAME}` and `${NAME:-default}`.
pub fn expand(
    mut text: &str,
    variables: Variables,
    secrets: &mut Secrets,
) -> Result<String, Failure> {
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once("${")
        && let Some((reference, rest)) = after.split_once('}')
    {
        let (name, default) = match reference.split_once(":-") {
            Some((name, default)) => (name, Some(default.to_owned())),
            None => (reference, None),
        };
        let value = variables(name)
            .or(default)
            .ok_or_else(|| Failure::invalid(format!("the variable {name} is not set")))?;
        secrets.add_named(name, &value);
        expanded.extend([before, &value]);
        text = rest;
    }
    Ok(expanded + text)
}

/// The messages here name no value, as any may be a secret.
pub fn http_url(text: &str) -> Result<String, Failure> {
    let url = url::Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.map(String::from).ok_or_else(|| Failure::invalid("`url` is not an http or https URL"))
}

pub fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), Failure> {
    let parsed = name.parse().ok().zip(HeaderValue::from_str(value.trim()).ok());
    let (name, mut value) =
        parsed.ok_or_else(|| Failure::invalid(format!("the header {name:?} is not valid")))?;
    value.set_sensitive(true);
    Ok((name, value))
}
