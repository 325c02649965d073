//! Keeps a server's secrets out of what it answers. Running apart is what keeps them from the agent;
//! this is for the server that quotes one in an error, or has a tool that prints its environment.

use remote_llm_protocol::json_strings::replace_strings;
use serde_json::Value;

const SECRET_WORDS: [&str; 6] = ["KEY", "TOKEN", "SECRET", "PASSW", "AUTH", "CREDENTIAL"];
/// A shorter value would also turn up by chance.
const SHORTEST_SECRET: usize = 8;

#[derive(Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    /// Most variables are plain settings, such as a path, that answers must be free to name.
    pub fn add_named(&mut self, name: &str, value: &str) {
        let name = name.to_ascii_uppercase();
        if SECRET_WORDS.iter().any(|word| name.contains(word)) {
            self.add(value);
        } else {
            self.add_url(value);
        }
    }

    /// Its password, and the parameters that are named as secrets.
    pub fn add_url(&mut self, text: &str) {
        let Ok(url) = url::Url::parse(text) else { return };
        self.add(url.password().unwrap_or_default());
        url.query_pairs().for_each(|(name, value)| self.add_named(&name, &value));
    }

    /// Such as `--token VALUE`, `--key=VALUE`, `Authorization: Bearer VALUE` or a URL.
    pub fn add_arguments(&mut self, words: &[String]) {
        for (before, word) in words.iter().zip(&words[1.min(words.len())..]) {
            self.add_named(
                if before.starts_with('-') && !before.contains('=') { before } else { "" },
                word,
            );
            if let Some((name, value)) = word.split_once(['=', ':']) {
                self.add_named(name, value.rsplit(' ').next().unwrap_or(value));
            }
        }
    }

    /// The secret is what follows a scheme such as `Bearer`.
    pub fn add_header(&mut self, value: &str) {
        self.add(value.rsplit(' ').next().unwrap_or(value));
    }

    pub fn mask(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[secret]"))
    }

    pub fn mask_json(&self, value: &mut Value) {
        replace_strings(value, &mut |text| self.mask(text));
    }

    fn add(&mut self, secret: &str) {
        if secret.len() >= SHORTEST_SECRET {
            self.0.push(secret.into());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_masked_and_settings_are_not() {
        let mut secrets = Secrets::default();
        secrets.add_named("api_key", "first-value");
        secrets.add_named("DATABASE_URL", "postgres://ann:second-value@db/main");
        secrets.add_named("ROOT", "/project/docs");
        secrets.add_named("USE_AUTH", "1");
        secrets.add_header("Bearer third-value");
        let words =
            ["npx", "--token", "by-option", "--api-key=by-equals", "/project/docs", "--header"];
        let more =
            ["Authorization: Bearer by-header", "https://a.test/?apiKey=by-query&mode=read-only"];
        secrets.add_arguments(&Vec::from_iter(words.into_iter().chain(more).map(String::from)));
        assert_eq!(
            secrets.mask("by-option by-equals by-header by-query read-only"),
            "[secret] [secret] [secret] [secret] read-only"
        );
        assert_eq!(
            secrets.mask("first-value second-value third-value /project/docs 1"),
            "[secret] [secret] [secret] /project/docs 1"
        );
    }
}
