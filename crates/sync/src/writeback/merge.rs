//! Merges two edits of one text by line. Bytes are never decoded.
//!
//! Code repeats its lines, so the difference between two versions can often be read in several
//! ways, and a wrong reading merges cleanly into a wrong text. Two things guard against that. The
//! merge is made from two readings, which must agree and keep count of the lines. And lines that
//! both sides added are put into one region, so that they come out once or as a conflict.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use imara_diff::{Algorithm, Diff, Hunk, Interner, NoSliderHeuristic, Token};

/// Merges two edits of a text that is not on disk. The error has both between conflict markers.
pub fn merge_texts(base: &str, mine: &str, theirs: &str) -> Result<String, String> {
    let merge = Merge::of(base.as_bytes(), mine.as_bytes(), theirs.as_bytes());
    let text = String::from_utf8(merge.text(Pick::Markers)).expect("whole lines of text are text");
    if merge.has_conflicts() { Err(text) } else { Ok(text) }
}

/// What is written where the two sides conflict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pick {
    /// Both sides, between conflict markers.
    Markers,
    Local,
    Wanted,
}

pub(super) struct Merge<'a> {
    lines: Interner<&'a [u8]>,
    pieces: Vec<Piece>,
}

enum Piece {
    Agreed(Vec<Token>),
    Conflict { local: Vec<Token>, wanted: Vec<Token> },
}

/// A stretch in which at least one side differs from the base, as line numbers in each text.
#[derive(Clone)]
struct Region {
    base: Range<usize>,
    sides: [Range<usize>; 2],
}

/// A new block that both sides have, by the line at which it starts on each.
struct Twins {
    starts: [usize; 2],
    is_one_line: bool,
}

struct Texts<'a, 'b> {
    lines: &'b Interner<&'a [u8]>,
    base: &'b [Token],
    /// The local side, then the wanted one.
    sides: [&'b [Token]; 2],
}

impl<'a> Merge<'a> {
    pub fn of(base: &'a [u8], local: &'a [u8], wanted: &'a [u8]) -> Self {
        let mut lines = Interner::new(0);
        let [base, local, wanted] = [base, local, wanted].map(|text| {
            let split = text.split_inclusive(|byte| *byte == b'\n');
            split.map(|line| lines.intern(line)).collect::<Vec<_>>()
        });
        let pieces = Texts { lines: &lines, base: &base, sides: [&local, &wanted] }.merge();
        Self { lines, pieces }
    }

    pub fn has_conflicts(&self) -> bool {
        agreed_lines(&self.pieces).is_none()
    }

    pub fn text(&self, pick: Pick) -> Vec<u8> {
        let bytes = |tokens: &[Token]| -> Vec<u8> {
            tokens.iter().flat_map(|token| self.lines[*token]).copied().collect()
        };
        let piece_text = |piece: &Piece| match (piece, pick) {
            (Piece::Agreed(lines), _)
            | (Piece::Conflict { local: lines, .. }, Pick::Local)
            | (Piece::Conflict { wanted: lines, .. }, Pick::Wanted) => bytes(lines),
            (Piece::Conflict { local, wanted }, Pick::Markers) => {
                between_markers(bytes(local), bytes(wanted))
            }
        };
        self.pieces.iter().flat_map(piece_text).collect()
    }
}

impl Texts<'_, '_> {
    fn merge(&self) -> Vec<Piece> {
        let twins = self.added_by_both();
        let [first, second] = [Algorithm::Histogram, Algorithm::Myers].map(|algorithm| {
            let hunks = self.sides.map(|side| self.hunks(algorithm, self.base, side));
            join_twins(regions(&hunks), &twins)
        });
        let (by_first, by_second) = (self.pieces(&first), self.pieces(&second));
        let (one, other) = (agreed_lines(&by_first), agreed_lines(&by_second));
        let disagree = one.is_some() && other.is_some() && one != other;
        if disagree || one.as_ref().or(other.as_ref()).is_some_and(|lines| self.miscounts(lines)) {
            let sides = self.sides.map(|side| 0..side.len());
            return self.pieces(&[Region { base: 0..self.base.len(), sides }]);
        }
        if one.is_none() && other.is_some() { by_second } else { by_first }
    }

    /// Whether a line that the base has once, and one side has kept, is not there as often as the
    /// other side has it. A reading in which that line moved would undo its deletion.
    fn miscounts(&self, merged: &[Token]) -> bool {
        let mut counts = vec![[0u32; 4]; self.lines.num_tokens() as usize];
        for (column, text) in [self.base, self.sides[0], self.sides[1], merged].iter().enumerate() {
            text.iter().for_each(|line| counts[line.0 as usize][column] += 1);
        }
        counts.into_iter().any(|count| match count {
            [1, 1, other, merged] | [1, other, 1, merged] => merged != other,
            _ => false,
        })
    }

    fn hunks(&self, algorithm: Algorithm, before: &[Token], after: &[Token]) -> Vec<Hunk> {
        let mut diff = Diff::default();
        diff.compute_with(algorithm, before, after, self.lines.num_tokens());
        diff.postprocess_with(before, after, NoSliderHeuristic);
        diff.hunks().collect()
    }

    /// A new block is two lines with words in a row that the base lacks, or one such line that is
    /// not indented.
    fn added_by_both(&self) -> Vec<Twins> {
        let known: HashSet<_> = self.blocks(self.base).map(|(block, _)| block).collect();
        let [local, wanted] = self.sides;
        let new = self.blocks(local).filter(|(block, _)| !known.contains(block));
        let new: HashMap<_, _> = new.collect();
        let twins = |(block, at)| {
            Some(Twins { starts: [*new.get(&block)?, at], is_one_line: matches!(block, (_, None)) })
        };
        self.blocks(wanted).filter_map(twins).collect()
    }

    fn blocks(&self, text: &[Token]) -> impl Iterator<Item = ((Token, Option<Token>), usize)> {
        let has_words = |token: Token| self.lines[token].iter().any(u8::is_ascii_alphanumeric);
        let follower = move |at: usize| text.get(at + 1).copied().filter(|next| has_words(*next));
        let worded = text.iter().copied().enumerate().filter(move |(_, line)| has_words(*line));
        worded.flat_map(move |(at, line)| {
            let is_indented = self.lines[line][0].is_ascii_whitespace();
            let alone = (!is_indented).then_some((line, None));
            let pair = follower(at).map(|next| (line, Some(next)));
            alone.into_iter().chain(pair).map(move |block| (block, at))
        })
    }

    fn pieces(&self, regions: &[Region]) -> Vec<Piece> {
        let (mut pieces, mut next) = (Vec::new(), 0);
        for region in regions {
            pieces.push(Piece::Agreed(self.base[next..region.base.start].to_vec()));
            next = region.base.end;
            let base = &self.base[region.base.clone()];
            let [local, wanted] = [0, 1].map(|side| &self.sides[side][region.sides[side].clone()]);
            if local == base || local == wanted {
                pieces.push(Piece::Agreed(wanted.to_vec()));
            } else if wanted == base {
                pieces.push(Piece::Agreed(local.to_vec()));
            } else {
                pieces.extend(narrowest_conflict(local, wanted));
            }
        }
        pieces.push(Piece::Agreed(self.base[next..].to_vec()));
        pieces
    }
}

/// Gathers the hunks of both sides that overlap or touch.
fn regions(hunks: &[Vec<Hunk>; 2]) -> Vec<Region> {
    let mut all: Vec<_> =
        (0..2).flat_map(|side| hunks[side].iter().map(move |hunk| (side, hunk))).collect();
    all.sort_by_key(|(_, hunk)| hunk.before.start);
    // How many lines each side has gained so far.
    let (mut regions, mut gained) = (Vec::<Region>::new(), [0, 0]);
    for (side, hunk) in all {
        let (start, end) = (hunk.before.start as usize, hunk.before.end as usize);
        if regions.last().is_none_or(|last| last.base.end < start) {
            let sides = gained.map(|lines| start.strict_add_signed(lines)).map(|at| at..at);
            regions.push(Region { base: start..start, sides });
        }
        gained[side] += hunk.after.len() as isize - hunk.before.len() as isize;
        let region = regions.last_mut().expect("one was just pushed");
        region.base.end = region.base.end.max(end);
        for (range, lines) in region.sides.iter_mut().zip(gained) {
            range.end = region.base.end.strict_add_signed(lines);
        }
    }
    regions
}

/// Makes one region of all from where one side adds a block to where the other does.
fn join_twins(regions: Vec<Region>, twins: &[Twins]) -> Vec<Region> {
    let mut reach: Vec<usize> = (0..regions.len()).collect();
    for Twins { starts, is_one_line } in twins {
        // A new pair of lines may start on the last line before its region.
        let [local, wanted] = [0, 1].map(|side| {
            let after = regions.partition_point(|region| region.sides[side].end <= starts[side]);
            after.min(regions.len() - 1)
        });
        // Two lines that are each changed to the same text are no addition.
        let replaces =
            |at: usize, side: usize| regions[at].sides[side].len() == regions[at].base.len();
        if *is_one_line && replaces(local, 0) && replaces(wanted, 1) {
            continue;
        }
        let (first, last) = (local.min(wanted), local.max(wanted));
        reach[first] = reach[first].max(last);
    }
    let (mut joined, mut open_until) = (Vec::<Region>::new(), 0);
    for (index, region) in regions.into_iter().enumerate() {
        match joined.last_mut().filter(|_| index <= open_until) {
            Some(last) => {
                last.base.end = region.base.end;
                [last.sides[0].end, last.sides[1].end] = region.sides.map(|range| range.end);
            }
            None => joined.push(region),
        }
        open_until = open_until.max(reach[index]);
    }
    joined
}

/// The lines with which both sides start and end are no part of their conflict.
fn narrowest_conflict(local: &[Token], wanted: &[Token]) -> [Piece; 3] {
    let is_same = |(left, right): &(&Token, &Token)| left == right;
    let leading = local.iter().zip(wanted).take_while(is_same).count();
    let (start, local, wanted) = (&local[..leading], &local[leading..], &wanted[leading..]);
    let trailing = local.iter().rev().zip(wanted.iter().rev()).take_while(is_same).count();
    let (local, end) = local.split_at(local.len() - trailing);
    let wanted = &wanted[..wanted.len() - trailing];
    let conflict = Piece::Conflict { local: local.to_vec(), wanted: wanted.to_vec() };
    [Piece::Agreed(start.to_vec()), conflict, Piece::Agreed(end.to_vec())]
}

/// `None` if there is a conflict.
fn agreed_lines(pieces: &[Piece]) -> Option<Vec<Token>> {
    let mut lines = Vec::new();
    for piece in pieces {
        let Piece::Agreed(agreed) = piece else { return None };
        lines.extend(agreed);
    }
    Some(lines)
}

fn between_markers(local: Vec<u8>, wanted: Vec<u8>) -> Vec<u8> {
    let is_crlf = local.ends_with(b"\r\n") || wanted.ends_with(b"\r\n");
    let ending: &[u8] = if is_crlf { b"\r\n" } else { b"\n" };
    let parts =
        [b"<<<<<<< ours".into(), local, b"=======".into(), wanted, b">>>>>>> theirs".into()];
    let whole_lines = |mut part: Vec<u8>| {
        if part.last().is_some_and(|byte| *byte != b'\n') {
            part.extend(ending);
        }
        part
    };
    parts.into_iter().flat_map(whole_lines).collect()
}
