//! How full the model's context is, and what to keep when it is too full. Pure.

use serde_json::Value;

use super::items::{self, BYTES_PER_TOKEN, tokens, total_tokens};
use super::overflow::Overflow;
use crate::clip::clip;

const LONGEST_OUTPUT_BYTES: usize = 40_000;
/// How much of the room a prompt may take.
const PROMPT_PERCENT: usize = 70;
const SUMMARISED: &str = "The context was full, so the earlier conversation is now the summary \
    above. Go on with the developer's last request.";
const TRIMMED: &str = "The context was full, so the earlier conversation was dropped but for the \
    requests above. Look at the project for what is done, and go on with the last request.";

/// All figures are tokens.
#[derive(Clone, Copy)]
pub struct Window {
    pub size: usize,
    /// The instructions and the tools' definitions.
    pub preamble: usize,
    /// The provider's last count, less our guess for the same items.
    correction: isize,
}

/// A history in the parts that compaction treats differently.
pub struct Compaction {
    /// What a summary should stand for, as far as it fits into one call. It may be nothing.
    pub to_summarise: Vec<Value>,
    /// The user's own words from the older part.
    prompts: Vec<Value>,
    recent: Vec<Value>,
    summary_bytes: usize,
    loses_nothing: bool,
}

impl Window {
    pub fn new(size: usize) -> Self {
        Self { size, preamble: 0, correction: 0 }
    }

    pub fn used(&self, history: &[Value]) -> usize {
        (self.preamble + total_tokens(history)).saturating_add_signed(self.correction)
    }

    /// Takes the provider's count for `history`, or goes back to guessing.
    pub fn measure(&mut self, history: &[Value], counted: Option<usize>) {
        let guess = self.preamble + total_tokens(history);
        self.correction = counted.and_then(|count| count.checked_signed_diff(guess)).unwrap_or(0);
    }

    pub fn is_crowded(&self, history: &[Value]) -> bool {
        self.used(history) > self.preamble + self.share(85)
    }

    /// A prompt is never cut, so it must leave room for work.
    pub fn admits(&self, prompt: &Value) -> bool {
        tokens(prompt) <= self.share(PROMPT_PERCENT)
    }

    /// A better guess at the window, once the provider has called `history` too long. By it the
    /// history is crowded. `None` if no compaction could make room for `prompt`.
    pub fn after(mut self, overflow: Overflow, history: &[Value], prompt: &Value) -> Option<Self> {
        self.correction = self.correction.max(0);
        if let Some(limit) = overflow.limit {
            let counted = overflow.requested.unwrap_or(self.used(history).max(limit));
            self.measure(history, Some(counted));
            self.size = self.size.min(limit);
            return self.admits(prompt).then_some(self);
        }
        // All that is known is that the window is smaller than this request.
        let largest = self.size.min(self.used(history));
        let smallest = self.preamble + (tokens(prompt) * 100).div_ceil(PROMPT_PERCENT);
        self.size = (largest / 4 * 3).max(smallest);
        (smallest <= largest).then_some(self)
    }

    /// The most that one tool call may return.
    pub fn output_bytes(&self) -> usize {
        (self.share(12) * BYTES_PER_TOKEN).min(LONGEST_OUTPUT_BYTES)
    }

    /// Beside the last prompt, the parts take less than half of the room once they are joined.
    pub fn divide(&self, history: &[Value]) -> Compaction {
        let mut older: Vec<Value> = history.iter().map(|item| self.clip_output(item)).collect();
        let last_prompt = older.iter().rposition(items::is_prompt);
        let cost = |index| if Some(index) == last_prompt { 0 } else { tokens(&older[index]) };
        let room = self.in_guessed_tokens(self.share(100), history);
        let taken = last_prompt.map_or(0, |at| tokens(&older[at]));
        let spare = room.min(self.share(100)).saturating_sub(taken);
        let recent_start = latest_steps(&older, spare / 5, cost);

        let mut left = spare / 10;
        let mut prompts: Vec<Value> = (0..recent_start)
            .rev()
            .filter(|index| items::is_prompt(&older[*index]))
            .filter(|index| left.checked_sub(cost(*index)).map(|rest| left = rest).is_some())
            .map(|index| older[index].clone())
            .collect();
        prompts.reverse();

        let recent = older.split_off(recent_start);
        let loses_nothing = prompts.len() == older.len();
        // As a rule this is the start of the last call, unchanged, which the provider has cached.
        let budget = if loses_nothing { 0 } else { room.saturating_mul(85) / 100 };
        if total_tokens(&older) > budget {
            // One long step at the end would otherwise keep all before it out of the summary.
            let longest = budget / 4 * BYTES_PER_TOKEN;
            let short = items::without_reasoning(&older).into_iter();
            older = short.map(|item| items::abridged(item, longest)).collect();
        }
        let start = latest_steps(&older, budget, |index| tokens(&older[index]));
        let summary_bytes = spare / 7 * BYTES_PER_TOKEN;
        Compaction {
            to_summarise: older.split_off(start),
            prompts,
            recent,
            summary_bytes,
            loses_nothing,
        }
    }

    /// How much of `history`, by our guess, the provider counts as `counted`. Digits, for one, are
    /// far more tokens than we guess, and encrypted reasoning is fewer.
    fn in_guessed_tokens(&self, counted: usize, history: &[Value]) -> usize {
        let guessed = total_tokens(history).max(1);
        counted.saturating_mul(guessed) / guessed.saturating_add_signed(self.correction).max(1)
    }

    /// That many hundredths of the room that the preamble leaves.
    fn share(&self, percent: usize) -> usize {
        self.size.saturating_sub(self.preamble).saturating_mul(percent) / 100
    }

    /// For outputs from when the window was thought to be larger.
    fn clip_output(&self, item: &Value) -> Value {
        match item["output"].as_str() {
            Some(output) if output.len() > self.output_bytes() * 5 / 4 => {
                items::call_output(item, clip(output, self.output_bytes()))
            }
            _ => item.clone(),
        }
    }
}

impl Compaction {
    pub fn join(self, summary: Option<&str>) -> Vec<Value> {
        let bridge = match summary {
            Some(summary) => {
                vec![items::assistant(&clip(summary, self.summary_bytes)), items::note(SUMMARISED)]
            }
            None if self.loses_nothing => Vec::new(),
            None => vec![items::note(TRIMMED)],
        };
        self.prompts.into_iter().chain(bridge).chain(self.recent).collect()
    }
}

/// Where the longest run of whole steps starts that ends `history` and costs at most `budget`. A
/// step is a prompt, or a response with the outputs of its calls.
fn latest_steps(history: &[Value], budget: usize, cost: impl Fn(usize) -> usize) -> usize {
    let from_model = |item: &Value| {
        items::is_reasoning(item) || items::is_call(item) || item["role"] == "assistant"
    };
    let starts_step = |index: &usize| {
        let (item, before) = (&history[*index], history[..*index].last());
        let continues_response = from_model(item) && before.is_some_and(from_model);
        !items::is_call_output(item) && !continues_response
    };
    let mut spent = 0;
    let affordable = (0..history.len()).rev().take_while(|index| {
        spent += cost(*index);
        spent <= budget
    });
    affordable.filter(starts_step).last().unwrap_or(history.len())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const WINDOW: Window = Window { size: 8000, preamble: 2000, correction: 0 };

    fn prompt(text: &str) -> Value {
        items::user(&[text.into()]).unwrap()
    }

    fn step(id: usize, output_bytes: usize) -> [Value; 5] {
        let [first, second] = ["a", "b"]
            .map(|name| json!({"type": "function_call", "call_id": format!("{name}{id}")}));
        let outputs =
            [&first, &second].map(|call| items::call_output(call, "x".repeat(output_bytes)));
        let [first_output, second_output] = outputs;
        [json!({"type": "reasoning", "id": id}), first, second, first_output, second_output]
    }

    #[test]
    fn whatever_the_sizes_the_result_has_room_the_prompt_and_whole_steps() {
        for output_bytes in [10, 300, 1500, 2800, 2_000_000] {
            for prompt_bytes in [10, 5000, 16_000] {
                let last = prompt(&"p".repeat(prompt_bytes));
                assert!(WINDOW.admits(&last));
                let mut history = vec![prompt("first")];
                history.extend((0..20).flat_map(|id| step(id, output_bytes)));
                history.push(last.clone());
                history.extend((20..23).flat_map(|id| step(id, output_bytes)));

                let parts = WINDOW.divide(&history);
                let request = parts.to_summarise.clone();
                let joined = parts.join(Some(&"s".repeat(100_000)));

                assert!(joined.contains(&last) && joined[0] == history[0]);
                for items in [joined, request] {
                    assert!(!WINDOW.is_crowded(&items), "{output_bytes} {prompt_bytes}");
                    let ids = |kind: fn(&Value) -> bool| -> Vec<_> {
                        items
                            .iter()
                            .filter(|item| kind(item))
                            .map(|item| &item["call_id"])
                            .collect()
                    };
                    assert_eq!(ids(items::is_call), ids(items::is_call_output));
                }
            }
        }
    }

    #[test]
    fn no_summary_is_asked_for_when_clipping_is_enough() {
        let call = json!({"type": "function_call", "call_id": "a"});
        let history = [prompt("go"), call.clone(), items::call_output(&call, "x".repeat(40_000))];
        let parts = WINDOW.divide(&history);
        assert!(parts.to_summarise.is_empty());
        let joined = parts.join(None);
        assert_eq!(joined.len(), 3);
        assert!(!WINDOW.is_crowded(&joined));
    }

    #[test]
    fn a_prompt_is_refused_after_an_overflow_only_if_compaction_cannot_make_room_for_it() {
        let window = Window { size: 272_000, preamble: 1700, correction: 0 };
        let named = Overflow { limit: Some(4096), requested: None };
        for (overflow, bytes, fits) in [
            (named, 6000, true),
            (named, 9000, false),
            (Overflow::default(), 6000, true),
            (Overflow::default(), 60_000, false),
        ] {
            let last = prompt(&"p".repeat(bytes));
            let history = [&step(0, 2000)[..], std::slice::from_ref(&last)].concat();
            let after = window.after(overflow, &history, &last);
            assert_eq!(after.is_some(), fits, "{overflow:?} {bytes}");
            assert!(after.is_none_or(|it| it.admits(&last) && it.is_crowded(&history)));
        }
    }

    #[test]
    fn the_providers_count_corrects_the_guess() {
        let (mut window, mut history) = (WINDOW, vec![prompt("go")]);
        window.measure(&history, Some(7000));
        assert!(!window.is_crowded(&history));
        history.push(prompt(&"x".repeat(800)));
        assert!(window.is_crowded(&history));
    }
}
