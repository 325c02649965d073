//! Keeps the start and the end of a long text, where a command says what it does and how it went.

use std::collections::VecDeque;

/// `text`, or about `limit` bytes of it with a marker where the middle was.
pub fn clip(text: &str, limit: usize) -> String {
    let mut clipped = Clipped::new(limit);
    clipped.push(text.as_bytes());
    clipped.into_text()
}

/// Clips a stream in bounded memory.
pub struct Clipped {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    head_limit: usize,
    tail_limit: usize,
    left_out: usize,
}

impl Clipped {
    pub fn new(limit: usize) -> Self {
        let head_limit = limit / 3;
        let (head, tail) = Default::default();
        Self { head, tail, head_limit, tail_limit: limit - head_limit, left_out: 0 }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let (head, tail) = bytes.split_at(bytes.len().min(self.head_limit - self.head.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        let excess = self.tail.len().saturating_sub(self.tail_limit);
        self.tail.drain(..excess);
        self.left_out += excess;
    }

    pub fn into_text(self) -> String {
        let Self { mut head, mut tail, mut left_out, .. } = self;
        if left_out > 0 {
            left_out += head.drain(whole_characters(&head)..).count();
            let split = tail.iter().take(3).take_while(|byte| is_continuation(**byte)).count();
            left_out += tail.drain(..split).count();
            head.extend(format!("\n[… {left_out} bytes left out …]\n").bytes());
        }
        head.extend(tail);
        String::from_utf8_lossy(&head).into_owned()
    }
}

/// The length of `bytes` without a last UTF-8 character that has only begun.
pub fn whole_characters(bytes: &[u8]) -> usize {
    let mut last_three = bytes.iter().enumerate().rev().take(3);
    match last_three.find(|(_, byte)| !is_continuation(**byte)) {
        Some((start, first)) if start + first.leading_ones() as usize > bytes.len() => start,
        _ => bytes.len(),
    }
}

fn is_continuation(byte: u8) -> bool {
    byte.leading_ones() == 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_within_the_limit_is_whole() {
        assert_eq!(clip("añb€", 7), "añb€");
    }

    #[test]
    fn the_middle_goes_and_no_character_is_split() {
        assert_eq!(clip("0123456789", 6), "01\n[… 4 bytes left out …]\n6789");
        assert_eq!(clip("€€€€€€", 12), "€\n[… 9 bytes left out …]\n€€");
    }

    #[test]
    fn pieces_clip_like_the_whole() {
        let text = "línea\n".repeat(100);
        let mut clipped = Clipped::new(50);
        text.as_bytes().chunks(5).for_each(|piece| clipped.push(piece));
        assert_eq!(clipped.into_text(), clip(&text, 50));
    }
}
