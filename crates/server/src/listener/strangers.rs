//! Bounds the connections that have shown no user's token.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

const MOST_STRANGERS: usize = 256;
/// A connection keeps its place for this long, so that a crowd of real clients only has to wait.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Strangers {
    lobby: Arc<Lobby>,
    arrivals: u64,
}

#[derive(Default)]
struct Lobby {
    /// In the order of their arrival.
    places: Mutex<BTreeMap<u64, (Instant, CancellationToken)>>,
    vacancy: Notify,
}

pub struct Stranger {
    /// The connection must close, to make room for a newer one.
    pub turned_out: CancellationToken,
    lobby: Arc<Lobby>,
    number: u64,
}

impl Strangers {
    /// Waits for a free place, or takes that of the oldest.
    pub async fn admit(&mut self) -> Stranger {
        while let Some(since) = self.lobby.oldest_if_full() {
            let vacancy = self.lobby.vacancy.notified();
            if tokio::time::timeout_at(since + GRACE, vacancy).await.is_err() {
                self.lobby.places.lock().pop_first().inspect(|(_, (_, oldest))| oldest.cancel());
            }
        }
        self.arrivals += 1;
        let (number, turned_out) = (self.arrivals, CancellationToken::new());
        self.lobby.places.lock().insert(number, (Instant::now(), turned_out.clone()));
        Stranger { turned_out, lobby: self.lobby.clone(), number }
    }
}

impl Lobby {
    fn oldest_if_full(&self) -> Option<Instant> {
        let places = self.places.lock();
        places.values().next().filter(|_| places.len() >= MOST_STRANGERS).map(|(since, _)| *since)
    }
}

impl Stranger {
    /// From here on the connection is not counted, and cannot be turned out.
    pub fn leave(&self) {
        if self.lobby.places.lock().remove(&self.number).is_some() {
            self.lobby.vacancy.notify_one();
        }
    }
}

impl Drop for Stranger {
    fn drop(&mut self) {
        self.leave();
    }
}
