//! Ports in both directions, for one session. What a gateway reports is only ever offered: a port
//! opens or is exposed on the user's word alone.

use std::time::Duration;

use remote_llm_link::{MAX_PORTS, Message};
use remote_llm_protocol::{Failure, SessionId};
use serde::Serialize;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use ts_rs::TS;

use super::forwarder::{Command, Forwarder, Place};
use super::tether::Tether;
use crate::{ChatEvent, Http, Project};

/// Before a lost channel is opened again, and between two reports of listeners.
const PAUSE: Duration = Duration::from_millis(100);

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
        let place =
            Place { http: http.clone(), project: project.clone(), session: session.clone() };
        let forwarder =
            Forwarder::new(place, tether.clone(), exposed, options.mirror_with_review, events);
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

async fn watch_listeners(tether: Tether, reports: mpsc::Sender<Command>) {
    while let Ok(mut channel) = tether.channel(Message::WatchPorts).await {
        while let Some(Message::Listening(ports)) = channel.next().await {
            let ports = ports.into_iter().filter(|port| *port != 0).take(MAX_PORTS).collect();
            let _ = reports.send(Command::Listening(ports)).await;
            // A gateway cannot bury the user in offers faster than this.
            tokio::time::sleep(PAUSE).await;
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
        tokio::time::sleep(PAUSE).await;
    };
    let _ = events.send(ChatEvent::Warning(failure.context(what))).await;
}
