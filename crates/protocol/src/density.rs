//! Keeps what JSON costs to parse in proportion to its length.
//!
//! A value of two bytes takes a hundred or more once it is parsed. So JSON from a client or an
//! agent is first counted, which allocates nothing.

use crate::Failure;

/// Any text may have this many values and names.
const FREE_VALUES: usize = 50_000;
/// It may have one more for each this many bytes.
const BYTES_FOR_A_VALUE: usize = 128;

/// Refuses JSON that has too many values for its length.
pub fn check(json: impl AsRef<[u8]>) -> Result<(), Failure> {
    let json = json.as_ref();
    let most = FREE_VALUES + json.len() / BYTES_FOR_A_VALUE;
    if json.len() <= most || count_values(json) <= most {
        return Ok(());
    }
    Err(Failure::invalid(format!("the message has more than {most} JSON values and names"))
        .hint("send large data as a string or in a file"))
}

/// Each value or name but the outermost follows one of four marks.
fn count_values(mut json: &[u8]) -> usize {
    let mut count = 0;
    while let Some((byte, rest)) = json.split_first() {
        count += usize::from(matches!(byte, b'[' | b'{' | b',' | b':'));
        json = if *byte == b'"' { after_string(rest) } else { rest };
    }
    count
}

fn after_string(mut json: &[u8]) -> &[u8] {
    while let Some(at) = memchr::memchr2(b'"', b'\\', json) {
        if json[at] == b'"' {
            return &json[at + 1..];
        }
        json = json.get(at + 2..).unwrap_or_default();
    }
    &[]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn marks_in_strings_are_not_values() {
        for (json, values) in
            [(r#"{"a":[1,2]}"#, 4), (r#"["[,:{"]"#, 1), (r#"["\",","\\",0]"#, 3), (r#"["\"#, 1)]
        {
            assert_eq!(count_values(json.as_bytes()), values, "{json}");
        }
    }

    #[test]
    fn long_text_passes_and_many_small_values_do_not() {
        let dense = json!(vec![json!({"a": 1}); 30_000]).to_string();
        assert!(check(&dense).is_err());
        assert!(check(json!({ "text": dense }).to_string()).is_ok());
    }
}
