//! Keeps a download from filling a router's queue, in which a chat's events would wait too.
//!
//! Each end gives a receipt for every [`UNIT`] of bytes that it gets. From their timing the sender
//! learns how much the path holds, and keeps little more than that on its way.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

const UNIT: u64 = 32 << 10;
/// In units. A path that others keep full, or that jitters, still carries this much a round trip.
const LEAST_WINDOW: usize = 8;
/// How long our bytes may wait in queues. On a long path it is a quarter of the round trip.
const QUEUE_TIME: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Pace {
    bytes_sent: u64,
    bytes_received: u64,
    receipts_given: u64,
    /// For each unit without a receipt: when it left, and how many were on their way with it.
    on_their_way: VecDeque<(Instant, usize)>,
    /// The shortest since the path was last empty.
    round_trip: Duration,
    window: usize,
}

impl Pace {
    pub fn has_room(&self) -> bool {
        self.on_their_way.len() < self.window.max(LEAST_WINDOW)
    }

    pub fn owes_receipts(&self) -> bool {
        self.receipts_given < self.bytes_received / UNIT
    }

    /// Gives the number of receipts that go with these bytes.
    pub fn send(&mut self, bytes: usize, now: Instant) -> u8 {
        if self.on_their_way.is_empty() {
            self.round_trip = Duration::MAX;
        }
        let units = self.bytes_sent / UNIT;
        self.bytes_sent += bytes as u64;
        for _ in units..self.bytes_sent / UNIT {
            self.on_their_way.push_back((now, self.on_their_way.len() + 1));
        }
        let receipts = (self.bytes_received / UNIT - self.receipts_given).min(u8::MAX.into());
        self.receipts_given += receipts;
        receipts as u8
    }

    pub fn receive(&mut self, receipts: u8, bytes: usize, now: Instant) {
        self.bytes_received += bytes as u64;
        let confirmed = self.on_their_way.len().min(receipts.into());
        for (left_at, units) in self.on_their_way.drain(..confirmed) {
            let taken = now - left_at;
            self.round_trip = self.round_trip.min(taken);
            let allowed = self.round_trip + QUEUE_TIME.max(self.round_trip / 4);
            self.window = (units as f64 * allowed.div_duration_f64(taken)).round() as usize;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sends all that it may through an endless queue. Gives the last wait in that queue, and the
    /// share of the path that the second half of the transfer used.
    fn download(round_trip: Duration, time_for_a_unit: Duration) -> (Duration, f64) {
        const UNITS: usize = 20_000;
        let (mut sender, mut receiver, mut now) =
            (Pace::default(), Pace::default(), Instant::now());
        let (mut departures, mut wait) = (vec![now], Duration::ZERO);
        for confirmed in 1..=UNITS {
            while sender.has_room() {
                sender.send(UNIT as usize, now);
                wait = departures[departures.len() - 1].saturating_duration_since(now);
                departures.push(now + wait + time_for_a_unit);
            }
            now = departures[confirmed] + round_trip;
            receiver.receive(0, UNIT as usize, now);
            sender.receive(receiver.send(0, now), 0, now);
        }
        let taken = departures[UNITS] - departures[UNITS / 2];
        (wait, (time_for_a_unit * (UNITS / 2) as u32).div_duration_f64(taken))
    }

    #[test]
    fn a_download_fills_the_path_and_not_its_queue() {
        for (round_trip, micros_for_a_unit, longest_wait) in
            [(40, 5200, 30), (1, 260, 25), (40, 260, 25), (200, 1000, 55)]
        {
            let (wait, share) = download(
                Duration::from_millis(round_trip),
                Duration::from_micros(micros_for_a_unit),
            );
            assert!(wait.as_millis() <= longest_wait && share > 0.98, "{wait:?}, {share}");
        }
    }

    #[test]
    fn receipts_for_what_was_never_sent_change_nothing() {
        let (mut pace, now) = (Pace::default(), Instant::now());
        pace.receive(u8::MAX, 0, now);
        pace.send(LEAST_WINDOW * UNIT as usize, now);
        assert!(!pace.has_room() && !pace.owes_receipts());
    }
}
