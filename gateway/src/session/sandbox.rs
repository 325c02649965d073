//! A session's sandbox, for those who use it beside its turns, and the ports that its user has
//! exposed in it. Those belong to the session, so each new sandbox has them before anything runs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures_util::StreamExt;
use futures_util::stream::{self, select_all};
use parking_lot::Mutex;
use remote_llm_broker::SessionGates;
use remote_llm_protocol::Failure;
use remote_llm_sandbox::{Sandbox, WeakSandbox};
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

/// Takes the connections to an exposed port, or the reason why there are none.
pub type Taker = mpsc::Sender<Result<TcpStream, Failure>>;

#[derive(Default)]
pub struct SharedSandbox {
    pub gates: SessionGates,
    current: Mutex<Option<WeakSandbox>>,
    exposed: tokio::sync::Mutex<BTreeMap<u16, Exposure>>,
    /// Those who borrow the copy between turns wait for each other here.
    pub line_for_copy: tokio::sync::Mutex<()>,
    /// Each visit that has not ended holds a clone.
    visits: Arc<AtomicU64>,
}

/// A turn or a program that runs in the sandbox, and so may change anything there.
pub struct Visit {
    _held: Arc<AtomicU64>,
}

#[derive(Default)]
struct Exposure {
    /// The newest is served, since an older one may be on a link that is dead.
    takers: Arc<Mutex<Vec<Taker>>>,
    accepting: Option<AbortOnDropHandle<()>>,
}

impl SharedSandbox {
    pub fn running(&self) -> Option<Sandbox> {
        self.current.lock().as_ref()?.upgrade().filter(Sandbox::is_alive)
    }

    pub fn visit(&self) -> Visit {
        let visit = Visit { _held: self.visits.clone() };
        self.visits.fetch_add(1, Ordering::SeqCst);
        visit
    }

    pub fn is_first_visit(&self) -> bool {
        self.visits.load(Ordering::SeqCst) == 1
    }

    /// How many there have been. `None` during one.
    pub fn visits(&self) -> Option<u64> {
        let count = self.visits.load(Ordering::SeqCst);
        (Arc::strong_count(&self.visits) == 1).then_some(count)
    }

    /// Comes when the copy is ready, and before anything of a turn runs.
    pub async fn share(&self, sandbox: &Sandbox) {
        let mut exposed = self.exposed.lock().await;
        let is_new = self.running().is_none();
        *self.current.lock() = Some(sandbox.downgrade());
        for (port, exposure) in exposed.iter_mut() {
            exposure.accepting.take_if(|_| is_new);
            exposure.listen(sandbox, *port).await;
        }
    }

    pub async fn expose(&self, port: u16, taker: Taker) {
        let mut exposed = self.exposed.lock().await;
        let exposure = exposed.entry(port).or_default();
        exposure.takers.lock().push(taker);
        if let Some(sandbox) = self.running() {
            exposure.listen(&sandbox, port).await;
        }
    }

    /// Stops listening on the port if all of its takers have gone.
    pub async fn withdraw(&self, port: u16) {
        let mut exposed = self.exposed.lock().await;
        let Some(Exposure { takers, .. }) = exposed.get(&port) else { return };
        takers.lock().retain(|taker| !taker.is_closed());
        if takers.lock().is_empty()
            && let Some(Exposure { accepting: Some(accepting), .. }) = exposed.remove(&port)
        {
            // The port must be free by the time it is exposed again.
            accepting.abort();
            let _ = accepting.await;
        }
    }

    /// The ports on which the sandbox's own programs listen.
    pub async fn listening_ports(&self) -> Vec<u16> {
        let exposed = self.exposed.lock().await;
        let Some(sandbox) = self.running() else { return Vec::new() };
        let mut ports = sandbox.listening_ports().await.unwrap_or_default();
        ports.retain(|port| exposed.get(port).is_none_or(|it| it.accepting.is_none()));
        ports
    }
}

impl Exposure {
    async fn listen(&mut self, sandbox: &Sandbox, port: u16) {
        if self.accepting.is_some() {
            return;
        }
        let listeners = match sandbox.listen_as_localhost(port).await {
            Ok(listeners) => listeners,
            Err(failure) => {
                let takers = self.takers.lock();
                return takers.iter().for_each(|it| drop(it.try_send(Err(failure.clone()))));
            }
        };
        let mut connections = select_all(
            listeners
                .into_iter()
                .map(|listener| stream::poll_fn(move |task| listener.poll_accept(task).map(Some))),
        );
        let (takers, sandbox) = (self.takers.clone(), sandbox.clone());
        let accept = async move {
            while let Some(accepted) = connections.next().await {
                let taker = takers.lock().iter().rfind(|taker| !taker.is_closed()).cloned();
                match (accepted, taker) {
                    (Ok((connection, _)), Some(taker)) => drop(taker.send(Ok(connection)).await),
                    (Ok(_), None) => {}
                    // The server is out of descriptors.
                    (Err(_), _) => tokio::time::sleep(std::time::Duration::from_millis(100)).await,
                }
            }
        };
        self.accepting = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            tokio::select! {
                () = accept => {}
                _ = sandbox.failed() => {}
            }
        })));
    }
}
