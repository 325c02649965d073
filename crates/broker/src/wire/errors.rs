//! Errors as each format has them, and providers' errors without what names the account.

use bytes::Bytes;
use http::StatusCode;
use remote_llm_protocol::Secret;
use serde_json::{Value, json};

use super::Wire;

const HIDDEN: &str = "[hidden]";
/// A shorter key is a placeholder for a local server, and may well be a word of the reply.
const SHORTEST_REAL_KEY: usize = 16;
const MAX_MESSAGE_LETTERS: usize = 600;
const MESSAGE_PATHS: [&str; 6] =
    ["/error/message", "/response/error/message", "/error", "/message", "/Message", "/detail"];
/// How keys and tokens start, and the ids of organisations, projects, workspaces and users.
const TELLING_STARTS: &str = "sk- xai- xa** AIza AQ. ya29. eyJ AKIA ASIA ABSK bedrock-api-key- \
                              org- org_ proj_ wrkspc_ user-";

impl Wire {
    pub(crate) fn error_body(self, status: StatusCode, message: &str) -> Value {
        let (kind, google_status) = match status.as_u16() {
            401 => ("authentication_error", "UNAUTHENTICATED"),
            402 => ("billing_error", "FAILED_PRECONDITION"),
            403 => ("permission_error", "PERMISSION_DENIED"),
            404 => ("not_found_error", "NOT_FOUND"),
            429 => ("rate_limit_error", "RESOURCE_EXHAUSTED"),
            400..500 => ("invalid_request_error", "INVALID_ARGUMENT"),
            _ => ("api_error", "UNAVAILABLE"),
        };
        match self {
            Self::Anthropic => {
                json!({"type": "error", "error": {"type": kind, "message": message}})
            }
            Self::Responses | Self::Chat => {
                json!({"error": {"message": message, "type": kind, "param": null, "code": kind}})
            }
            Self::Gemini => {
                let code = status.as_u16();
                json!({"error": {"code": code, "message": message, "status": google_status}})
            }
        }
    }
}

/// Keeps an error's shape, codes and wording, which agents act on. Gives nothing for one that is
/// not JSON.
pub(crate) fn scrub_error(body: &[u8], key: Option<&Secret>) -> Option<Value> {
    let mut error = serde_json::from_slice(body).ok()?;
    scrub(&mut error, key.map(Secret::expose));
    Some(error)
}

/// What went wrong in the provider's words, scrubbed and on one line. A web page has no such words.
pub(crate) fn error_message(body: &[u8], key: Option<&Secret>) -> Option<String> {
    let text = match scrub_error(body, key) {
        Some(error) => {
            let error = error.get(0).unwrap_or(&error);
            let text = |path: &str| error.pointer(path)?.as_str();
            let message = MESSAGE_PATHS.into_iter().find_map(text);
            let parts: Vec<_> = message.into_iter().chain(text("/error/metadata/raw")).collect();
            parts.join(": ")
        }
        None if body.trim_ascii_start().starts_with(b"<") => return None,
        None => scrub_text(&String::from_utf8_lossy(body), key.map(Secret::expose)),
    };
    let words = text.split(|it: char| it.is_whitespace() || it.is_control());
    let line = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    (!line.is_empty()).then(|| format!("{line:.MAX_MESSAGE_LETTERS$}"))
}

pub(crate) fn without_key(bytes: Bytes, key: Option<&Secret>) -> Bytes {
    match key.map(Secret::expose).filter(|key| key.len() >= SHORTEST_REAL_KEY) {
        Some(key) if memchr::memmem::find(&bytes, key.as_bytes()).is_some() => {
            String::from_utf8_lossy(&bytes).replace(key, HIDDEN).into()
        }
        _ => bytes,
    }
}

fn scrub(value: &mut Value, key: Option<&str>) {
    match value {
        Value::String(text) => *text = scrub_text(text, key),
        Value::Array(values) => values.iter_mut().for_each(|value| scrub(value, key)),
        Value::Object(members) => {
            // Google and OpenRouter say whose account it is in these, and the latter also the cause.
            members.retain(|name, member| match (name.as_str(), member) {
                ("metadata", Value::Object(about)) => {
                    about.retain(|name, _| matches!(name.as_str(), "raw" | "provider_name"));
                    !about.is_empty()
                }
                (name, _) => !matches!(name, "metadata" | "user_id"),
            });
            members.values_mut().for_each(|value| scrub(value, key));
        }
        _ => {}
    }
}

fn scrub_text(text: &str, key: Option<&str>) -> String {
    let text = match key.filter(|key| key.len() >= SHORTEST_REAL_KEY) {
        Some(key) => text.replace(key, HIDDEN),
        None => text.to_owned(),
    };
    let outside = |letter: char| !letter.is_ascii_alphanumeric() && !"-_*@.".contains(letter);
    let pieces = text.split_inclusive(outside).flat_map(|piece| {
        let word = piece.trim_end_matches(outside).trim_end_matches('.');
        let hide = Some(word) == key || names_account(word);
        [if hide { HIDDEN } else { word }, &piece[word.len()..]]
    });
    pieces.collect()
}

/// A key, whole or masked; the id of an organisation, team or project; or an email address.
fn names_account(word: &str) -> bool {
    let is_uuid = word.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
    let is_long_number = word.len() >= 10 && word.bytes().all(|byte| byte.is_ascii_digit());
    let is_email = word.split_once('@').is_some_and(|(_, domain)| domain.contains('.'));
    TELLING_STARTS.split(' ').any(|start| word.starts_with(start))
        || word.contains("***")
        || is_uuid
        || is_long_number
        || is_email
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_keeps_its_advice_and_loses_the_account() {
        for (text, expected) in [
            (
                "Rate limit for gpt-5.5 in organization org-Ab12 on tokens. Try again in 1.5s.",
                "Rate limit for gpt-5.5 in organization [hidden] on tokens. Try again in 1.5s.",
            ),
            ("Incorrect key: sk-proj-****abcd.", "Incorrect key: [hidden]."),
            ("bad key:\nmade/up+key=0123456789!", "bad key:\n[hidden]!"),
            ("Team 0a1b2c3d-0000-4000-8000-0123456789ab is out", "Team [hidden] is out"),
            (
                "'project_number:123456789012' of ann@corp.test",
                "'project_number:[hidden]' of [hidden]",
            ),
            ("too long: 210000 tokens > 200000 — é", "too long: 210000 tokens > 200000 — é"),
        ] {
            let body = json!({"error": {"message": text, "code": "c", "metadata": {"a": "b"}}});
            let key = Secret::new("made/up+key=0123456789");
            let scrubbed = scrub_error(body.to_string().as_bytes(), Some(&key));
            assert_eq!(scrubbed, Some(json!({"error": {"message": expected, "code": "c"}})));
        }
    }

    #[test]
    fn the_cause_is_found_in_each_shape_of_error() {
        for (body, expected) in [
            (
                r#"{"error":{"message":"Missing scopes:\n api.responses.write"}}"#,
                "Missing scopes: api.responses.write",
            ),
            (r#"[{"error":{"message":"AQ.Ab8RN6 is not valid"}}]"#, "[hidden] is not valid"),
            (r#"{"code":"c","error":"No credits"}"#, "No credits"),
            (
                r#"{"Message":"arn:aws:iam::123456789012:role/a may not"}"#,
                "arn:aws:iam::[hidden]:role/a may not",
            ),
            (
                r#"{"error":{"message":"Failed","metadata":{"raw":"org-1 is slow"}}}"#,
                "Failed: [hidden] is slow",
            ),
            ("Token \u{1b}expired\r\n", "Token expired"),
            (" <html>Gateway Timeout</html>", ""),
            ("{}", ""),
        ] {
            assert_eq!(error_message(body.as_bytes(), None).unwrap_or_default(), expected);
        }
    }

    #[test]
    fn a_placeholder_key_is_left_in_a_reply() {
        let reply = Bytes::from("key = not-needed or 0123456789abcdef");
        let cleaned = |key| without_key(reply.clone(), Some(&Secret::new(key)));
        assert_eq!(cleaned("not-needed"), reply);
        assert_eq!(cleaned("0123456789abcdef"), "key = not-needed or [hidden]");
    }
}
