//! Finds a credential inside a file that is otherwise meant to travel, such as a skill's script.

/// How well-known tokens start.
#[rustfmt::skip]
const PREFIXES: &[&str] = &[
    "sk-", "sk_live_", "rk_live_", "xai-", "ghp_", "gho_", "ghs_", "ghu_", "github_pat_", "glpat-",
    "xoxb-", "xoxp-", "xapp-", "AIza", "ya29", "hf_", "npm_", "pypi-", "lin_api_", "ATATT", "rllm_",
];
/// How the word before a credential ends.
const LABELS: [&str; 6] = ["key", "token", "secret", "password", "bearer", "authorization"];
const WEBHOOKS: [&str; 2] = ["hooks.slack.com/services/", "discord.com/api/webhooks/"];
const SHORTEST_TOKEN: usize = 20;

/// The number of the first line that seems to hold one.
pub fn line_with_credential(text: &str) -> Option<usize> {
    text.lines().position(has_credential).map(|index| index + 1)
}

fn has_credential(line: &str) -> bool {
    let is_in_word = |letter: char| letter.is_ascii_alphanumeric() || "_-+".contains(letter);
    let follows_webhook = WEBHOOKS.iter().any(|address| line.contains(address));
    let mut is_labelled = false;
    for word in line.split(|letter| !is_in_word(letter)).filter(|word| !word.is_empty()) {
        let is_known = PREFIXES.iter().any(|prefix| word.starts_with(prefix));
        if is_random(word) && (is_known || is_labelled || follows_webhook) || is_aws_key(word) {
            return true;
        }
        let word = word.to_ascii_lowercase();
        is_labelled = LABELS.iter().any(|label| word.ends_with(label));
    }
    line.contains("PRIVATE KEY-----") || line.split("://").skip(1).any(starts_with_password)
}

/// A placeholder, such as `your-api-key-goes-here`, has no digits.
fn is_random(word: &str) -> bool {
    word.len() >= SHORTEST_TOKEN
        && word.bytes().filter(u8::is_ascii_digit).count() >= 2
        && word.bytes().any(|byte| byte.is_ascii_alphabetic())
}

fn is_aws_key(word: &str) -> bool {
    word.len() == 20 && word.starts_with("AKIA") && !word.ends_with("EXAMPLE")
}

/// Of an address after its scheme. Examples have a variable or a short, plain word there.
fn starts_with_password(address: &str) -> bool {
    let authority = address.split(['/', ' ', '"', '\'']).next().unwrap_or_default();
    let password = authority.rsplit_once('@').and_then(|(user, _)| user.split_once(':'));
    password.is_some_and(|(_, password)| {
        password.len() >= 8
            && !password.starts_with(['$', '<', '{', '['])
            && password.bytes().any(|byte| byte.is_ascii_digit())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_told_from_examples_and_hashes() {
        let random = "m4deUp0nlyForThisTest7";
        for line in [
            format!("export A=sk-ant-{random}"),
            format!("curl -H 'Authorization: Bearer {random}'"),
            format!("{{\"apiKey\": \"{random}\"}}"),
            format!("JIRA_TOKEN = '{random}'"),
            format!("https://hooks.slack.com/services/T0/B0/{random}"),
            format!("postgres://ann:{random}@db.test/a"),
        ] {
            assert_eq!(line_with_credential(&format!("one\r\n{line}")), Some(2), "{line}");
        }
        let harmless = "API_KEY=your-api-key-goes-right-here\nBearer $TOKEN\nsk-ant-...\n\
            commit 0123456789abcdef0123456789abcdef01234567\npostgres://user:password@db.test:5432";
        assert_eq!(line_with_credential(harmless), None);
    }
}
