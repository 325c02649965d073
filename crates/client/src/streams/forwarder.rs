//! Decides which of the sandbox's ports are offered, and which are open on this machine.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use remote_llm_link::{MAX_CONNECTIONS, Message};
use remote_llm_protocol::{Failure, SessionId};
use tokio::sync::{Semaphore, mpsc};
use tokio_util::task::AbortOnDropHandle;

use super::PortEvent;
use super::listener::Listener;
use super::mirror::Mirror;
use super::tether::Tether;
use crate::{ChatEvent, Http, Project};

/// Between tries for a port that another client has.
const PAUSE: Duration = Duration::from_millis(500);

pub enum Command {
    Answer(u16, bool),
    Forward { port: u16, local_port: u16 },
    Listening(BTreeSet<u16>),
}

pub struct Place {
    pub http: Http,
    pub project: Project,
    pub session: SessionId,
}

pub struct Forwarder {
    place: Place,
    tether: Tether,
    events: mpsc::Sender<ChatEvent>,
    exposed: BTreeSet<u16>,
    mirror_with_review: Option<bool>,
    slots: Arc<Semaphore>,
    listening: BTreeSet<u16>,
    offered: BTreeSet<u16>,
    declined: BTreeSet<u16>,
    open: BTreeMap<u16, OpenPort>,
    mirror: Option<AbortOnDropHandle<()>>,
}

struct OpenPort {
    opened: PortEvent,
    /// The user named it, so it counts as in use whether or not anything is seen to listen.
    is_named: bool,
    _lock: Option<File>,
    _serving: AbortOnDropHandle<()>,
}

impl Forwarder {
    pub fn new(
        place: Place,
        tether: Tether,
        exposed: BTreeSet<u16>,
        mirror_with_review: Option<bool>,
        events: mpsc::Sender<ChatEvent>,
    ) -> Self {
        let (listening, offered, declined, open, mirror) = Default::default();
        let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        Self {
            place,
            tether,
            events,
            exposed,
            mirror_with_review,
            slots,
            listening,
            offered,
            declined,
            open,
            mirror,
        }
    }

    pub async fn run(
        mut self,
        mut commands: mpsc::UnboundedReceiver<Command>,
        mut reports: mpsc::Receiver<Command>,
    ) {
        loop {
            let is_waiting = self.unsettled().next().is_some();
            let command = tokio::select! {
                Some(command) = commands.recv() => command,
                Some(report) = reports.recv() => report,
                () = tokio::time::sleep(PAUSE), if is_waiting => Command::Listening(self.listening.clone()),
                else => return,
            };
            if let Err(failure) = self.handle(command).await {
                let _ = self.events.send(ChatEvent::Warning(failure)).await;
            }
            self.mirror_while_in_use();
        }
    }

    async fn handle(&mut self, command: Command) -> Result<(), Failure> {
        match command {
            Command::Answer(port, _) if !self.offered.remove(&port) => {}
            Command::Answer(port, false) => _ = self.declined.insert(port),
            Command::Answer(port, true) => {
                self.open(port, port, false).await?;
                self.place
                    .project
                    .change_remembered_ports(&self.place.http, |it| it.forwarded.insert(port))?;
            }
            Command::Forward { port, local_port } => {
                match self.tether.channel(Message::Forward(port)).await?.next().await {
                    Some(Message::Ready) => self.open(port, local_port, true).await?,
                    Some(Message::Failed(failure)) => return Err(failure),
                    _ => return Err(Failure::other("the connection broke").hint("try again")),
                }
            }
            Command::Listening(ports) => {
                self.listening = ports;
                for port in &self.offered - &self.listening {
                    self.offered.remove(&port);
                    self.tell(PortEvent::Withdrawn { port }).await;
                }
                for port in Vec::from_iter(self.unsettled()) {
                    let settled = self.offer_or_open(port).await;
                    settled.inspect_err(|_| _ = self.declined.insert(port))?;
                }
            }
        }
        Ok(())
    }

    fn unsettled(&self) -> impl Iterator<Item = u16> {
        let is_settled = |port: &u16| {
            self.open.contains_key(port)
                || self.offered.contains(port)
                || self.declined.contains(port)
        };
        self.listening.iter().copied().filter(move |port| !is_settled(port))
    }

    /// A port that another client on this machine has open is left to it.
    async fn offer_or_open(&mut self, port: u16) -> Result<(), Failure> {
        if self.place.project.lock_port(&self.place.session, port)?.is_none() {
            return Ok(());
        }
        if self.place.project.remembered_ports(&self.place.http)?.forwarded.contains(&port) {
            return self.open(port, port, false).await;
        }
        self.offered.insert(port);
        self.tell(PortEvent::Offered { port }).await;
        Ok(())
    }

    async fn open(&mut self, port: u16, wanted_port: u16, is_named: bool) -> Result<(), Failure> {
        self.offered.remove(&port);
        let is_elsewhere = |open: &OpenPort| matches!(open.opened, PortEvent::Opened { wanted_port: earlier, .. } if earlier != wanted_port);
        if wanted_port != port && self.open.get(&port).is_some_and(is_elsewhere) {
            self.open.remove(&port);
        }
        if !self.open.contains_key(&port) {
            let listener = Listener::near(wanted_port, &self.exposed)?;
            let (local_port, url) = (listener.port, format!("http://localhost:{}/", listener.port));
            let serve =
                listener.serve(port, self.tether.clone(), self.slots.clone(), self.events.clone());
            let open = OpenPort {
                opened: PortEvent::Opened { port, wanted_port, local_port, url },
                is_named,
                _lock: self.place.project.lock_port(&self.place.session, port)?,
                _serving: AbortOnDropHandle::new(tokio::spawn(serve)),
            };
            self.open.insert(port, open);
        }
        self.tell(self.open[&port].opened.clone()).await;
        Ok(())
    }

    /// The mirror also keeps the sandbox up, so it runs only while a port leads somewhere.
    fn mirror_while_in_use(&mut self) {
        let is_in_use =
            self.open.iter().any(|(port, it)| it.is_named || self.listening.contains(port));
        let Some(review) = self.mirror_with_review.filter(|_| is_in_use) else {
            return self.mirror = None;
        };
        self.mirror.get_or_insert_with(|| {
            let (http, project) = (self.place.http.clone(), self.place.project.clone());
            let mut mirror =
                Mirror::new(http, project, self.place.session.clone(), review, self.events.clone());
            let tether = self.tether.clone();
            AbortOnDropHandle::new(tokio::spawn(async move {
                mirror.follow(tether, &Default::default()).await;
            }))
        });
    }

    async fn tell(&self, event: PortEvent) {
        let _ = self.events.send(ChatEvent::Port(event)).await;
    }
}
