//! Bounds the connections that have shown no user's token.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

const MOST_CONNECTIONS: usize = 256;
/// A connection keeps its place for this long, so that a crowd of real clients only has to wait.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct AnonymousSlots {
    table: Arc<SlotTable>,
    arrivals: u64,
}

#[derive(Default)]
struct SlotTable {
    /// In the order of their arrival.
    places: Mutex<BTreeMap<u64, (Instant, CancellationToken)>>,
    vacancy: Notify,
}

pub struct AnonymousSlot {
    /// The connection must close, to make room for a newer one.
    pub evicted: CancellationToken,
    table: Arc<SlotTable>,
    number: u64,
}

impl AnonymousSlots {
    /// Waits for a free place, or takes that of the oldest.
    pub async fn admit(&mut self) -> AnonymousSlot {
        while let Some(since) = self.table.oldest_if_full() {
            let vacancy = self.table.vacancy.notified();
            if tokio::time::timeout_at(since + GRACE, vacancy).await.is_err() {
                self.table.places.lock().pop_first().inspect(|(_, (_, oldest))| oldest.cancel());
            }
        }
        self.arrivals += 1;
        let (number, evicted) = (self.arrivals, CancellationToken::new());
        self.table.places.lock().insert(number, (Instant::now(), evicted.clone()));
        AnonymousSlot { evicted, table: self.table.clone(), number }
    }
}

impl SlotTable {
    fn oldest_if_full(&self) -> Option<Instant> {
        let places = self.places.lock();
        places.values().next().filter(|_| places.len() >= MOST_CONNECTIONS).map(|(since, _)| *since)
    }
}

impl AnonymousSlot {
    /// From here on the connection is not counted, and cannot be evicted.
    pub fn release(&self) {
        if self.table.places.lock().remove(&self.number).is_some() {
            self.table.vacancy.notify_one();
        }
    }
}

impl Drop for AnonymousSlot {
    fn drop(&mut self) {
        self.release();
    }
}
