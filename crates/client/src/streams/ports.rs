//! Ports in both directions, for one session. What a gateway reports is only ever offered: a port
//! opens or is exposed on the user's word alone.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use remote_llm_link::{MAX_CONNECTIONS, MAX_PORTS, Message};
use remote_llm_protocol::{Failure, SessionId};
use serde::Serialize;
use tokio::sync::{Semaphore, mpsc, watch};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;
use ts_rs::TS;

use super::listener::Listener;
use super::mirror::Mirror;
use super::tether::Tether;
use crate::{ChatEvent, Http, Project};

/// Before a lost channel is opened again, and between tries for a port that another client has.
const PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, PartialEq, Serialize, TS)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase", tag = "kind")]
pub enum PortEvent {
    /// Something has begun to listen in the sandbox. The offer stands until it is answered, or
    /// `Withdrawn` or `Opened` names its port.
    Offered {
        port: u16,
    },
    Withdrawn {
        port: u16,
    },
    /// `local_port` differs from `wanted_port` if that was taken.
    Opened {
        port: u16,
        wanted_port: u16,
        local_port: u16,
        url: String,
    },
    /// The sandbox can reach this port of the user's machine.
    Exposed {
        port: u16,
    },
}

#[derive(Clone, Debug, Default)]
pub struct PortOptions {
    /// Beside those that are remembered.
    pub expose: Vec<u16>,
    /// New listeners are offered, or opened if they are remembered.
    pub watches: bool,
    /// Edits travel while a port is open, and with `Some(true)` they wait for review.
    pub mirror_with_review: Option<bool>,
}

/// Dropping this closes all of its ports.
pub struct Ports {
    commands: mpsc::UnboundedSender<Command>,
    tether: Tether,
    /// Closes once every exposure has been answered.
    exposing: watch::Receiver<()>,
    _tasks: JoinSet<()>,
}

enum Command {
    Answer(u16, bool),
    Forward { port: u16, local_port: u16 },
    Listening(BTreeSet<u16>),
}

struct Forwarder {
    http: Http,
    project: Project,
    session: SessionId,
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

impl Ports {
    /// `None` if there is nothing to watch or expose.
    pub(crate) fn if_needed(
        http: &Http,
        project: &Project,
        session: &SessionId,
        options: PortOptions,
        events: &mpsc::Sender<ChatEvent>,
    ) -> Result<Option<Self>, Failure> {
        let is_needed = options.watches
            || !options.expose.is_empty()
            || !project.remembered_ports(http)?.exposed.is_empty();
        is_needed.then(|| Self::open(http, project, session, options, events.clone())).transpose()
    }

    pub fn open(
        http: &Http,
        project: &Project,
        session: &SessionId,
        options: PortOptions,
        events: mpsc::Sender<ChatEvent>,
    ) -> Result<Self, Failure> {
        let mut exposed = project.remembered_ports(http)?.exposed;
        exposed.extend(options.expose);
        let tether = Tether::open(http.clone(), session.clone(), exposed.clone(), || {});
        let ((commands, inbox), (unanswered, exposing)) =
            (mpsc::unbounded_channel(), watch::channel(()));
        let (mut tasks, (reports, listening)) = (JoinSet::new(), mpsc::channel(1));
        for port in &exposed {
            tasks.spawn(expose(tether.clone(), *port, unanswered.clone(), events.clone()));
        }
        if options.watches {
            tasks.spawn(watch_listeners(tether.clone(), reports));
        }
        let forwarder = Forwarder {
            http: http.clone(),
            project: project.clone(),
            session: session.clone(),
            tether: tether.clone(),
            events,
            exposed,
            mirror_with_review: options.mirror_with_review,
            slots: Arc::new(Semaphore::new(MAX_CONNECTIONS)),
            listening: BTreeSet::new(),
            offered: BTreeSet::new(),
            declined: BTreeSet::new(),
            open: BTreeMap::new(),
            mirror: None,
        };
        tasks.spawn(forwarder.run(inbox, listening));
        Ok(Self { commands, tether, exposing, _tasks: tasks })
    }

    /// Answers [`PortEvent::Offered`]. A yes is remembered for the project.
    pub fn answer(&self, port: u16, opens: bool) {
        let _ = self.commands.send(Command::Answer(port, opens));
    }

    /// Opens a port that the user has named. [`PortEvent::Opened`] or a warning follows.
    pub fn forward(&self, port: u16, local_port: u16) {
        let _ = self.commands.send(Command::Forward { port, local_port });
    }

    /// Resolves when the gateway has answered about each exposed port, so that a command finds them.
    pub fn exposed(&self) -> impl Future<Output = ()> + use<> {
        let mut exposing = self.exposing.clone();
        async move { while exposing.changed().await.is_ok() {} }
    }

    /// Resolves if the gateway cannot be reached at first, or later refuses for good.
    pub async fn failed(&self) -> Failure {
        match self.tether.first_attempt().await {
            Ok(()) => self.tether.refused().await,
            Err(failure) => failure,
        }
    }
}

impl Forwarder {
    async fn run(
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
                self.project.change_remembered_ports(&self.http, |it| it.forwarded.insert(port))?;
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
        if self.project.lock_port(&self.session, port)?.is_none() {
            return Ok(());
        }
        if self.project.remembered_ports(&self.http)?.forwarded.contains(&port) {
            return self.open(port, port, false).await;
        }
        self.offered.insert(port);
        self.tell(PortEvent::Offered { port }).await;
        Ok(())
    }

    async fn open(&mut self, port: u16, wanted_port: u16, is_named: bool) -> Result<(), Failure> {
        self.offered.remove(&port);
        if !self.open.contains_key(&port) {
            let listener = Listener::near(wanted_port, &self.exposed)?;
            let (local_port, url) = (listener.port, format!("http://localhost:{}/", listener.port));
            let serve =
                listener.serve(port, self.tether.clone(), self.slots.clone(), self.events.clone());
            let open = OpenPort {
                opened: PortEvent::Opened { port, wanted_port, local_port, url },
                is_named,
                _lock: self.project.lock_port(&self.session, port)?,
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
            let (http, project) = (self.http.clone(), self.project.clone());
            let mut mirror =
                Mirror::new(http, project, self.session.clone(), review, self.events.clone());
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

async fn watch_listeners(tether: Tether, reports: mpsc::Sender<Command>) {
    while let Ok(mut channel) = tether.channel(Message::WatchPorts).await {
        while let Some(Message::Listening(ports)) = channel.next().await {
            let ports = ports.into_iter().filter(|port| *port != 0).take(MAX_PORTS).collect();
            let _ = reports.send(Command::Listening(ports)).await;
            // A gateway cannot bury the user in offers faster than this.
            tokio::time::sleep(PAUSE / 5).await;
        }
        tokio::time::sleep(PAUSE).await;
    }
}

async fn expose(
    tether: Tether,
    port: u16,
    unanswered: watch::Sender<()>,
    events: mpsc::Sender<ChatEvent>,
) {
    let (mut unanswered, what) = (Some(unanswered), format!("port {port} is not exposed"));
    let failure = 'links: loop {
        let mut channel = match tether.channel(Message::Expose(port)).await {
            Ok(channel) => channel,
            Err(failure) => break failure,
        };
        while let Some(message) = channel.next().await {
            let event = match message {
                Message::Ready if unanswered.is_some() => {
                    ChatEvent::Port(PortEvent::Exposed { port })
                }
                Message::Notice(why) => ChatEvent::Warning(Failure::other(why).context(&what)),
                Message::Failed(failure) => break 'links failure,
                _ => continue,
            };
            let _ = events.send(event).await;
            unanswered = None;
        }
        tokio::time::sleep(PAUSE / 5).await;
    };
    let _ = events.send(ChatEvent::Warning(failure.context(what))).await;
}
