//! Reads what a call cost from the provider's own words. Each event is parsed once, and only for
//! the few fields below.

use remote_llm_protocol::Usage;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::{BYTES_PER_TOKEN, Wire};

/// What a response has shown of its cost so far.
pub(crate) struct UsageReader {
    wire: Wire,
    reported: Option<Usage>,
    /// The provider has given its final figures.
    complete: bool,
    failed: bool,
    output_bytes: u64,
    /// Those that the reply shows, for providers that give no figure.
    searches: u64,
}

/// Its name is the `outcome` in the metrics.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::AsRefStr)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum CallEnding {
    Metered(Usage),
    Estimated(Usage),
    /// It only counted tokens.
    Free,
    /// The provider gave an error before it did any work.
    Rejected,
}

impl CallEnding {
    pub fn usage(self) -> Option<Usage> {
        match self {
            Self::Metered(usage) | Self::Estimated(usage) => Some(usage),
            Self::Free | Self::Rejected => None,
        }
    }
}

impl UsageReader {
    pub fn new(wire: Wire) -> Self {
        Self { wire, reported: None, complete: false, failed: false, output_bytes: 0, searches: 0 }
    }

    /// Reads the data of one event of a stream, and says whether it is an error.
    pub fn read_event(&mut self, data: &[u8]) -> bool {
        let Ok(event) = serde_json::from_slice::<StreamEvent>(data) else {
            match data.trim_ascii() {
                b"[DONE]" => self.complete |= self.wire == Wire::Chat,
                unknown => self.output_bytes += unknown.len() as u64,
            }
            return false;
        };
        let kind = event.kind.map_or("", |kind| kind.get().trim_matches('"'));
        let failed = event.error.is_some() || matches!(kind, "error" | "response.failed");
        self.failed |= failed;
        self.output_bytes += event.output_bytes(self.wire);
        if kind == "response.output_item.done" {
            self.searches += u64::from(event.item.is_some_and(is_search));
        }
        self.searches = self.searches.max(event.grounding_searches());
        let finished = |replies: &Option<Vec<ReplyBody>>| {
            replies.iter().flatten().all(|reply| reply.finish_reason.is_some())
        };
        let is_final = match self.wire {
            Wire::Anthropic => kind == "message_delta",
            Wire::Responses => {
                matches!(kind, "response.completed" | "response.incomplete" | "response.failed")
            }
            Wire::Chat => finished(&event.choices),
            Wire::Gemini => finished(&event.candidates),
        };
        // Anthropic may add events whose `usage` means something else.
        let has_totals = is_final || self.wire != Wire::Anthropic || kind == "message_start";
        if let Some(figures) = event.figures().filter(|_| has_totals) {
            self.record(&figures);
            self.complete = is_final;
        }
        failed
    }

    /// Reads a response that is not a stream, and says whether it is an error.
    pub fn read_whole(&mut self, body: &[u8]) -> bool {
        let event = serde_json::from_slice::<StreamEvent>(body).unwrap_or_default();
        self.failed = event.error.is_some();
        if !self.failed {
            self.output_bytes = body.len() as u64;
        }
        let items =
            event.output.and_then(|it| serde_json::from_str::<Vec<&RawValue>>(it.get()).ok());
        let searches = items.into_iter().flatten().filter(|item| is_search(item)).count();
        self.searches = searches as u64 + event.grounding_searches();
        if let Some(figures) = event.figures() {
            self.record(&figures);
            self.complete = true;
        }
        self.failed
    }

    /// `estimate` is that of the request.
    pub fn ending(&self, estimate: Usage) -> CallEnding {
        // Some servers send zeros in place of figures that they do not have.
        let with_input = self.reported.filter(|usage| usage.total() > usage.output);
        let searches = match self.reported {
            Some(usage) if usage.searches > 0 => usage.searches,
            _ => self.searches,
        };
        match with_input {
            Some(usage) if self.complete => CallEnding::Metered(Usage { searches, ..usage }),
            None if self.failed && self.output_bytes == 0 => CallEnding::Rejected,
            _ => {
                let seen = self.output_bytes.div_ceil(BYTES_PER_TOKEN);
                let output = self.reported.map_or(0, |usage| usage.output).max(seen).max(1);
                CallEnding::Estimated(Usage {
                    output,
                    searches,
                    estimated: true,
                    ..with_input.unwrap_or(estimate)
                })
            }
        }
    }

    fn record(&mut self, figures: &UsageFields) {
        self.reported = Some(match self.wire {
            Wire::Anthropic => figures.running_totals(self.reported.unwrap_or_default()),
            Wire::Responses | Wire::Chat | Wire::Gemini => figures.inclusive_totals(),
        });
    }
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct StreamEvent<'a> {
    #[serde(rename = "type")]
    kind: Option<&'a RawValue>,
    #[serde(alias = "usageMetadata")]
    usage: Option<UsageFields>,
    error: Option<&'a RawValue>,
    /// A message that starts, or the text of an error.
    message: Option<&'a RawValue>,
    response: Option<UsageHolder>,
    delta: Option<&'a RawValue>,
    item: Option<&'a RawValue>,
    output: Option<&'a RawValue>,
    choices: Option<Vec<ReplyBody<'a>>>,
    candidates: Option<Vec<ReplyBody<'a>>>,
}

#[derive(Deserialize)]
struct UsageHolder {
    usage: Option<UsageFields>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct ReplyBody<'a> {
    #[serde(alias = "finishReason")]
    finish_reason: Option<&'a RawValue>,
    #[serde(alias = "content")]
    delta: Option<&'a RawValue>,
    #[serde(rename = "groundingMetadata")]
    grounding: Option<&'a RawValue>,
}

/// The members that hold generated text, and those that lead to them, in any format's delta.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Delta<'a> {
    #[serde(alias = "content", alias = "partial_json", alias = "arguments", alias = "args")]
    text: Option<&'a RawValue>,
    #[serde(alias = "reasoning_content")]
    thinking: Option<&'a RawValue>,
    reasoning: Option<&'a RawValue>,
    #[serde(alias = "tool_calls")]
    parts: Option<Vec<Delta<'a>>>,
    #[serde(alias = "functionCall")]
    function: Option<Box<Delta<'a>>>,
}

impl StreamEvent<'_> {
    fn figures(self) -> Option<UsageFields> {
        let message = || serde_json::from_str::<UsageHolder>(self.message?.get()).ok();
        self.usage.or_else(|| self.response.or_else(message)?.usage)
    }

    fn grounding_searches(&self) -> u64 {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Grounding {
            web_search_queries: Vec<IgnoredAny>,
        }
        let groundings = self.candidates.iter().flatten().filter_map(|reply| reply.grounding);
        let groundings = groundings.flat_map(|it| serde_json::from_str::<Grounding>(it.get()));
        groundings.map(|grounding| grounding.web_search_queries.len() as u64).sum()
    }

    fn output_bytes(&self, wire: Wire) -> u64 {
        let replies = self.choices.iter().chain(&self.candidates).flatten();
        let deltas = self.delta.into_iter().chain(replies.filter_map(|reply| reply.delta));
        deltas
            .map(|delta| match wire {
                Wire::Responses => text_bytes(delta),
                _ => serde_json::from_str::<Delta>(delta.get())
                    .map_or_else(|_| text_bytes(delta), |delta| delta.bytes()),
            })
            .sum()
    }
}

impl Delta<'_> {
    fn bytes(&self) -> u64 {
        let own = self.text.into_iter().chain(self.thinking.or(self.reasoning)).map(text_bytes);
        let inner = self.parts.iter().flatten().chain(self.function.as_deref()).map(Self::bytes);
        own.chain(inner).sum()
    }
}

/// Opening a page and looking into it are items of the same type, and cost nothing.
fn is_search(item: &RawValue) -> bool {
    #[derive(Deserialize)]
    struct Typed<'a> {
        #[serde(rename = "type")]
        kind: &'a str,
        #[serde(borrow)]
        action: Option<Box<Typed<'a>>>,
    }
    serde_json::from_str::<Typed>(item.get()).is_ok_and(|item| {
        item.kind == "web_search_call" && item.action.is_none_or(|action| action.kind == "search")
    })
}

fn text_bytes(text: &RawValue) -> u64 {
    text.get().len().saturating_sub(2) as u64
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct UsageFields {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    input_tokens_details: Option<CacheFigures>,
    #[serde(alias = "promptTokenCount")]
    prompt_tokens: Option<u64>,
    #[serde(alias = "candidatesTokenCount")]
    completion_tokens: Option<u64>,
    prompt_tokens_details: Option<CacheFigures>,
    #[serde(alias = "totalTokenCount")]
    total_tokens: Option<u64>,
    #[serde(alias = "cachedContentTokenCount")]
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    #[serde(rename = "thoughtsTokenCount")]
    thought_tokens: Option<u64>,
    #[serde(rename = "toolUsePromptTokenCount")]
    tool_prompt_tokens: Option<u64>,
    iterations: Option<Vec<UsageFields>>,
    cache_creation: Option<CacheLifetimes>,
    #[serde(alias = "server_side_tool_usage_details")]
    server_tool_use: Option<SearchFigures>,
}

#[derive(Clone, Copy, Deserialize)]
struct CacheLifetimes {
    ephemeral_1h_input_tokens: Option<u64>,
}

#[derive(Clone, Copy, Deserialize)]
struct SearchFigures {
    #[serde(alias = "web_search_calls")]
    web_search_requests: Option<u64>,
    x_search_calls: Option<u64>,
}

#[derive(Clone, Copy, Default, Deserialize)]
struct CacheFigures {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
}

impl UsageFields {
    /// Anthropic's kinds do not overlap, and a later figure replaces an earlier one.
    fn running_totals(&self, earlier: Usage) -> Usage {
        let for_an_hour = self.cache_creation.and_then(|it| it.ephemeral_1h_input_tokens);
        let totals = Usage {
            cache_write_hour: for_an_hour.unwrap_or(earlier.cache_write_hour),
            input: self.input_tokens.unwrap_or(earlier.input),
            cache_read: self.cache_read_input_tokens.unwrap_or(earlier.cache_read),
            cache_write: self.cache_creation_input_tokens.unwrap_or(earlier.cache_write),
            output: self.output_tokens.unwrap_or(earlier.output),
            ..earlier
        };
        // A compaction by the provider shows only among the iterations.
        let mut iterations = Usage::default();
        for iteration in self.iterations.iter().flatten() {
            iterations += iteration.running_totals(Usage::default());
        }
        let larger = std::cmp::max_by_key(iterations, totals, Usage::total);
        Usage {
            cache_write_hour: larger.cache_write_hour.min(larger.cache_write),
            searches: self.searches().unwrap_or(earlier.searches),
            ..larger
        }
    }

    fn searches(&self) -> Option<u64> {
        let figures = self.server_tool_use?;
        let on_the_web = figures.web_search_requests.unwrap_or(0);
        Some(on_the_web.saturating_add(figures.x_search_calls.unwrap_or(0)))
    }

    /// In the other formats the input includes what came from the cache or went into it.
    fn inclusive_totals(&self) -> Usage {
        let sum = |one: Option<u64>, other: Option<u64>| {
            one.unwrap_or(0).saturating_add(other.unwrap_or(0))
        };
        let input = sum(self.input_tokens.or(self.prompt_tokens), self.tool_prompt_tokens);
        let output = sum(self.output_tokens.or(self.completion_tokens), self.thought_tokens);
        let cache = self.input_tokens_details.or(self.prompt_tokens_details).unwrap_or_default();
        let cache_read = cache.cached_tokens.or(self.cache_read_input_tokens);
        let cache_read = cache_read.unwrap_or(0).min(input);
        let cache_write = cache.cache_write_tokens.unwrap_or(0).min(input - cache_read);
        Usage {
            input: input - cache_read - cache_write,
            cache_read,
            cache_write,
            // xAI counts reasoning in the total, but not in the completion.
            output: output.max(self.total_tokens.unwrap_or(0).saturating_sub(input)),
            searches: self.searches().unwrap_or(0),
            ..Usage::default()
        }
    }
}
