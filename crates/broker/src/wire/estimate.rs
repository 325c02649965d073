//! The input of a call that ends without the provider's figures.
//!
//! Most of a request repeats the one before it, whose tokens the provider has counted. That is
//! told from the content alone, so a caller cannot pass new text off as cached.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use foldhash::fast::RandomState;
use remote_llm_protocol::Usage;

use super::BYTES_PER_TOKEN;
use super::json::Object;

/// An image's tokens follow from its size in pixels, which providers cap, and not from its bytes.
const IMAGE_TOKENS: u64 = 1600;
/// A PDF's tokens follow from its pages. Most of its bytes are fonts and pictures.
const PDF_BYTES_PER_TOKEN: u64 = 64;
/// Roles and types are shorter, and are the same in every chat.
const SHORTEST_PIECE: usize = 24;
const MAX_PIECES: usize = 8192;
/// A chat, with its subagents and side calls.
const MAX_CALLS: usize = 8;
/// The shortest time for which providers cache a prompt.
const CACHE_LIFETIME: Duration = Duration::from_secs(300);

static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);

/// A request's input as pieces that can be known again.
#[derive(Default)]
pub(crate) struct RequestOutline {
    /// The hash of each, and a guess at its tokens.
    pieces: Vec<(u64, u64)>,
    /// What is in no piece.
    other_bytes: u64,
}

/// The latest metered calls through one gate, newest first.
#[derive(Default)]
pub(crate) struct RecentCalls(VecDeque<Metered>);

struct Metered {
    model: String,
    /// With its pieces sorted.
    outline: RequestOutline,
    input: u64,
    at: Instant,
}

impl RequestOutline {
    pub(super) fn new(request_bytes: usize) -> Self {
        Self { pieces: Vec::new(), other_bytes: request_bytes as u64 }
    }

    /// Adds the member `name` of `part`, whose JSON is `raw`.
    pub(super) fn add(&mut self, name: &str, raw: &str, part: &Object) {
        let holds = |media: &str| match name {
            "url" | "image_url" | "file_data" => {
                raw.strip_prefix("\"data:").is_some_and(|rest| rest.starts_with(media))
            }
            "data" => ["media_type", "mimeType"]
                .iter()
                .any(|name| part.text(name).is_some_and(|it| it.starts_with(media))),
            _ => false,
        };
        if holds("image/") {
            self.add_piece(raw, IMAGE_TOKENS);
        } else if holds("application/pdf") {
            self.add_piece(raw, IMAGE_TOKENS.max(raw.len() as u64 / PDF_BYTES_PER_TOKEN));
        } else {
            self.add_text(raw);
        }
    }

    pub(super) fn add_text(&mut self, raw: &str) {
        if raw.len() >= SHORTEST_PIECE && self.pieces.len() < MAX_PIECES {
            self.add_piece(raw, (raw.len() as u64).div_ceil(BYTES_PER_TOKEN));
        }
    }

    fn add_piece(&mut self, raw: &str, tokens: u64) {
        self.other_bytes = self.other_bytes.saturating_sub(raw.len() as u64);
        self.pieces.push((HASHER.hash_one(raw), tokens));
    }

    fn piece_tokens(&self) -> u64 {
        self.pieces.iter().map(|(_, tokens)| tokens).sum()
    }

    fn tokens(&self) -> u64 {
        self.piece_tokens() + self.other_bytes.div_ceil(BYTES_PER_TOKEN)
    }
}

impl RecentCalls {
    pub fn estimate(&self, model: &str, outline: &RequestOutline, now: Instant) -> Usage {
        let mut usage = Usage { input: outline.tokens(), estimated: true, ..Usage::default() };
        let calls = self.0.iter().rev().filter(|call| call.model == model);
        let closest = calls.map(|call| (call.shared(outline), call)).max_by_key(|it| it.0);
        let Some((shared @ 1.., earlier)) = closest else { return usage };
        let share_of = |tokens: u64| {
            let whole = u128::from(earlier.outline.piece_tokens());
            (u128::from(tokens) * u128::from(shared) / whole) as u64
        };
        usage.input = usage.input.saturating_sub(share_of(earlier.outline.tokens()));
        let repeated = share_of(earlier.input);
        if now.duration_since(earlier.at) < CACHE_LIFETIME {
            usage.cache_read = repeated;
        } else {
            usage.input = usage.input.saturating_add(repeated);
        }
        usage
    }

    pub fn remember(
        &mut self,
        model: String,
        mut outline: RequestOutline,
        usage: Usage,
        at: Instant,
    ) {
        // A call that this one goes on from has nothing more to tell.
        let goes_on = |call: &Metered| call.shared(&outline) == call.outline.piece_tokens();
        self.0.retain(|call| call.model != model || !goes_on(call));
        self.0.truncate(MAX_CALLS - 1);
        outline.pieces.truncate(2 * MAX_PIECES);
        outline.pieces.sort_unstable();
        outline.pieces.shrink_to_fit();
        self.0.push_front(Metered { model, outline, input: usage.total() - usage.output, at });
    }
}

impl Metered {
    /// The guessed tokens of the pieces that `later` has too. Each of ours counts once.
    fn shared(&self, later: &RequestOutline) -> u64 {
        let ours = &self.outline.pieces;
        let mut repeats = vec![0; ours.len() + 1];
        let is_ours = |piece: &&(u64, u64)| {
            let first = ours.partition_point(|it| it < *piece);
            let is_left = ours.get(first + repeats[first]) == Some(piece);
            repeats[first] += usize::from(is_left);
            is_left
        };
        later.pieces.iter().filter(is_ours).map(|(_, tokens)| tokens).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each letter is a text of 1,000 tokens by its bytes.
    fn outline(letters: &str) -> RequestOutline {
        let mut outline = RequestOutline::new(letters.len() * 4000);
        letters.chars().for_each(|letter| outline.add_text(&letter.to_string().repeat(4000)));
        outline
    }

    #[test]
    fn only_what_a_metered_call_had_is_taken_from_its_figures() {
        let (mut history, start) = (RecentCalls::default(), Instant::now());
        let usage = Usage { input: 100, cache_read: 500, output: 9, ..Usage::default() };
        history.remember("m".into(), outline("ab"), usage, start);
        for side_call in ["x", "y"] {
            history.remember("m".into(), outline(side_call), usage, start);
        }
        for (case, model, letters, seconds, expected) in [
            ("the chat goes on", "m", "abc", 1, (1000, 600)),
            ("half is left", "m", "ac", 1, (1000, 300)),
            ("a repeat is new", "m", "aaab", 1, (2000, 600)),
            ("the cache has expired", "m", "abc", 301, (1600, 0)),
            ("another chat", "m", "cde", 1, (3000, 0)),
            ("another model", "n", "abc", 1, (3000, 0)),
        ] {
            let now = start + Duration::from_secs(seconds);
            let estimate = history.estimate(model, &outline(letters), now);
            assert_eq!((estimate.input, estimate.cache_read), expected, "{case}");
        }
    }
}
