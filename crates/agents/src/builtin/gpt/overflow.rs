//! Reads a provider's words for a request that is too long. Only OpenAI has a code for that.

use std::sync::LazyLock;

use regex::Regex;

/// Figures in the provider's tokens, as far as it named them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Overflow {
    pub limit: Option<usize>,
    pub requested: Option<usize>,
}

const PHRASES: [&str; 8] = [
    "context length",
    "context window",
    "context size",
    "prompt is too long",
    "max model len",
    "maximum model length",
    "maximum prompt length",
    // It is larger than the account's limit for a whole minute, so no wait would help.
    "request too large",
];

impl Overflow {
    /// `words` are in lower case, with spaces for underscores.
    pub fn read(words: &str) -> Option<Self> {
        static LIMIT: LazyLock<Regex> = LazyLock::new(|| {
            let before = r"(?:context|prompt|model) length (?:is|of)|context size|model len|limit";
            Regex::new(&format!(r"(?:{before}|tokens >) \(?([0-9]+)")).unwrap()
        });
        static REQUESTED: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"([0-9]+) (?:input )?tokens|(?:length|requested) ([0-9]+)").unwrap()
        });
        let numbers = |pattern: &Regex| -> Vec<usize> {
            let found = pattern.captures_iter(words);
            found.filter_map(|found| found.extract::<1>().1[0].parse().ok()).collect()
        };
        PHRASES.iter().any(|phrase| words.contains(phrase)).then(|| {
            let limit = numbers(&LIMIT).first().copied();
            let largest = numbers(&REQUESTED).into_iter().max();
            Self { limit, requested: largest.filter(|_| limit.is_some() && largest > limit) }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_providers_words_give_its_figures() {
        for message in [
            "the engine prompt length 5000 exceeds the max model len 4096. please reduce prompt.",
            "the decoder prompt (length 5000) is longer than the maximum model length of 4096.",
            "this model's maximum context length is 4096 tokens. however, your request has 5000 \
             input tokens.",
            "this model's maximum prompt length is 4096 but the request contains 5000 tokens.",
            "request (5000 tokens) exceeds the available context size (4096 tokens), try \
             increasing it",
            "prompt is too long: 5000 tokens > 4096 maximum",
            "rate limit exceeded request too large for gpt-5.5 on tokens per min (tpm): limit \
             4096, requested 5000.",
        ] {
            let figures = Overflow { limit: Some(4096), requested: Some(5000) };
            assert_eq!(Overflow::read(message), Some(figures), "{message}");
        }
        let bare = Overflow::read("your input exceeds the context window of this model.");
        assert_eq!(bare, Some(Overflow::default()));
        assert_eq!(Overflow::read("rate limit reached: limit 4096, requested 100"), None);
    }
}
