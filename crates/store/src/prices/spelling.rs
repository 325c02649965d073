//! Clouds and snapshots wrap a model's id in prefixes and suffixes.

const VENDORS: [&str; 3] = ["anthropic.", "openai.", "xai."];

#[derive(Debug, PartialEq, Eq)]
pub struct Spelling<'a> {
    /// Of a Bedrock profile, or empty.
    pub region: &'a str,
    pub id: &'a str,
}

impl<'a> Spelling<'a> {
    pub fn of(model: &'a str) -> Self {
        let name = model.rsplit_once('/').map_or(model, |(_, name)| name);
        let name = name.split_once(['@', '[']).map_or(name, |(name, _)| name);
        let (region, name) =
            VENDORS.iter().find_map(|vendor| name.split_once(vendor)).unwrap_or(("", name));
        let endings = ["-v#:#", "-v#", "-########", "-####-##-##", "-latest"];
        Self { region: region.trim_end_matches('.'), id: endings.into_iter().fold(name, without) }
    }
}

/// In `ending`, `#` stands for any digit.
fn without<'a>(name: &'a str, ending: &str) -> &'a str {
    let matches =
        |(byte, wanted): (u8, u8)| byte == wanted || (wanted == b'#' && byte.is_ascii_digit());
    let parts =
        name.len().checked_sub(ending.len()).and_then(|length| name.split_at_checked(length));
    parts
        .filter(|(_, end)| end.bytes().zip(ending.bytes()).all(matches))
        .map_or(name, |(start, _)| start)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_has_its_plain_id() {
        for (model, region, id) in [
            ("anthropic.claude-opus-5-5", "", "claude-opus-5-5"),
            ("us-gov.anthropic.claude-haiku-4-5-20251001-v1:0", "us-gov", "claude-haiku-4-5"),
            (
                "arn:aws:bedrock:eu-west-1:1:inference-profile/eu.anthropic.claude-opus-4-6-v1",
                "eu",
                "claude-opus-4-6",
            ),
            ("claude-haiku-4-5@20251001", "", "claude-haiku-4-5"),
            ("claude-sonnet-5[1m]", "", "claude-sonnet-5"),
            ("us.openai.gpt-5.5", "us", "gpt-5.5"),
            ("gpt-5.4-mini-2026-03-17", "", "gpt-5.4-mini"),
            ("grok-4.6-latest", "", "grok-4.6"),
            ("gpt-5.5-pro", "", "gpt-5.5-pro"),
            ("名名", "", "名名"),
        ] {
            assert_eq!(Spelling::of(model), Spelling { region, id });
        }
    }
}
