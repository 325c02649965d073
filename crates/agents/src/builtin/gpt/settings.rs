//! What the operator can set for `gpt`.

use remote_llm_protocol::{Failure, Model};

const MODELS: [&str; 3] = ["gpt-5.5", "gpt-5.4", "gpt-5.4-mini"];
const DEFAULT_CONTEXT_WINDOW: usize = 272_000;
const SMALLEST_CONTEXT_WINDOW: usize = 4_000;

#[derive(Clone, Debug)]
pub struct GptSettings {
    pub default_model: String,
    /// The tokens of input that a call may have.
    pub context_window: usize,
}

impl GptSettings {
    /// For a text of rules, in bytes. One for each token of a small window is about a quarter of it.
    pub(crate) fn rules_budget(&self) -> usize {
        self.context_window.min(32 << 10)
    }

    pub fn from_variables(variable: &dyn Fn(&str) -> Option<String>) -> Result<Self, Failure> {
        let default_model = variable("GPT_MODEL").unwrap_or(MODELS[0].into());
        if format!("gpt/{default_model}").parse::<Model>().is_err() {
            return Err(Failure::invalid(format!(
                "GPT_MODEL is not a model id: {default_model:?}"
            ))
            .hint(format!("give the provider's id, such as {}", MODELS[0])));
        }
        let window = |text: String| {
            let size = text.parse().ok().filter(|size| *size >= SMALLEST_CONTEXT_WINDOW);
            size.ok_or_else(|| {
                Failure::invalid(format!("GPT_CONTEXT_WINDOW cannot be {text:?}"))
                    .hint(format!("give tokens as plain digits, {SMALLEST_CONTEXT_WINDOW} or more"))
            })
        };
        let context_window =
            variable("GPT_CONTEXT_WINDOW").map_or(Ok(DEFAULT_CONTEXT_WINDOW), window)?;
        Ok(Self { default_model, context_window })
    }

    /// The ids to offer in lists. A default of another family means another server than OpenAI's.
    pub fn models(&self) -> Vec<String> {
        if MODELS.contains(&self.default_model.as_str()) {
            MODELS.map(String::from).into()
        } else {
            vec![self.default_model.clone()]
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_that_cannot_work_is_refused_by_name() {
        for (name, value) in
            [("GPT_MODEL", "a b"), ("GPT_CONTEXT_WINDOW", "8k"), ("GPT_CONTEXT_WINDOW", "128")]
        {
            let result =
                GptSettings::from_variables(&|asked| (asked == name).then(|| value.into()));
            assert!(result.unwrap_err().message.starts_with(name));
        }
    }
}
