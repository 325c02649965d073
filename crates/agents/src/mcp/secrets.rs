//! Keeps a server's secrets out of what it answers. Its sandbox is what keeps them from the agent;
//! this is for the server that quotes one in an error, or has a tool that prints its environment.

use serde_json::Value;

use crate::json_strings::replace_strings;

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
        } else if let Ok(url) = reqwest::Url::parse(value) {
            self.add(url.password().unwrap_or_default());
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
        assert_eq!(
            secrets.mask("first-value second-value third-value /project/docs 1"),
            "[secret] [secret] [secret] /project/docs 1"
        );
    }
}
