//! Programs that run beside a session's turns. Each outlives its link for a while, so that its
//! client can come back, and has a gate of its own, so that no turn decides what it may reach.

use std::collections::{HashMap, VecDeque};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use parking_lot::Mutex;
use remote_llm_broker::{BrokerEvent, Meter, Serving, TurnAccess};
use remote_llm_link::{Channel, Message, Program, ProgramId, REJOIN_TIME, Resumable};
use remote_llm_protocol::{Failure, FailureKind, SessionId};
use remote_llm_sandbox::Signal;
use remote_llm_store::{Actor, AuditEntry, AuditKind, Switch, UserId};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until, timeout};

use super::process::Running;
use super::{Peer, Streams, copy, no_sandbox};
use crate::revocation::Revocation;
use crate::session::{Session, check_subfolder};

const MAX_PROGRAMS_OF_A_USER: usize = 64;
/// How long a program that is hung up on has, to end its own children.
const HANG_UP_TIME: Duration = Duration::from_secs(1);
const NOT_FOUND: i32 = 127;

type Key = (UserId, SessionId, ProgramId);

/// The way to each program for a channel that rejoins it.
#[derive(Default)]
pub struct Programs(Mutex<HashMap<Key, mpsc::Sender<Channel>>>);

struct Client {
    conversation: Resumable,
    rejoining: mpsc::Receiver<Channel>,
    lost_at: Option<Instant>,
}

enum Heard {
    Message(Message),
    /// There may be room for more output.
    Nothing,
    Gone,
}

/// A program's way out of the sandbox.
struct Network {
    meter: Meter,
    questions: HashMap<String, oneshot::Sender<Option<bool>>>,
    _serving: Serving,
}

pub async fn run(peer: &Peer, id: ProgramId, program: Program, channel: Channel) {
    let (streams, session) = (peer.streams.clone(), peer.session.clone());
    let key = (session.user.clone(), session.id.clone(), id);
    let (way, rejoining) = mpsc::channel(1);
    if let Err(failure) = streams.programs.enter(&key, way) {
        return peer.refuse(channel, failure).await;
    }
    let mut client = Client { conversation: Resumable::new(channel), rejoining, lost_at: None };
    let revocation = peer.revocation.clone();
    tokio::spawn(async move {
        let last = supervise(&streams, &session, &revocation, program, &mut client).await;
        let conceal = |failure| Message::Failed(streams.sessions.workspaces.conceal(failure));
        if let Some(last) = last.unwrap_or_else(|failure| Some(vec![conceal(failure)])) {
            revocation.run_until_cancelled(client.hand_over(last)).await;
        }
        streams.programs.0.lock().remove(&key);
    });
}

pub async fn rejoin(peer: &Peer, id: ProgramId, mut channel: Channel) {
    let key = (peer.session.user.clone(), peer.session.id.clone(), id);
    let way = peer.streams.programs.0.lock().get(&key).cloned();
    if let Some(way) = way {
        let Err(unsent) = way.send(channel).await else { return };
        channel = unsent.0;
    }
    let message = "the program ended while the connection was down, or the server restarted";
    let failure = Failure::new(FailureKind::Interrupted, message);
    peer.refuse(channel, failure.hint("its edits are kept, and the next run fetches them")).await;
}

impl Programs {
    fn enter(&self, key: &Key, way: mpsc::Sender<Channel>) -> Result<(), Failure> {
        let mut all = self.0.lock();
        if all.contains_key(key) {
            return Err(Failure::invalid("a program with that id runs already"));
        }
        if all.keys().filter(|(user, ..)| *user == key.0).count() >= MAX_PROGRAMS_OF_A_USER {
            let message = format!("you have {MAX_PROGRAMS_OF_A_USER} shells and commands open");
            return Err(Failure::new(FailureKind::Conflict, message).hint("end some of them"));
        }
        all.insert(key.clone(), way);
        Ok(())
    }
}

impl Client {
    /// Returns when the client has had these, or has gone.
    async fn hand_over(&mut self, last: Vec<Message>) {
        let mut last = last.into_iter();
        loop {
            while self.conversation.has_room()
                && let Some(message) = last.next()
            {
                self.conversation.push(message);
            }
            if matches!(self.next().await, Heard::Gone) {
                return;
            }
        }
    }

    /// Cancel-safe.
    async fn next(&mut self) -> Heard {
        let is_lost = !self.conversation.is_connected();
        self.lost_at = is_lost.then(|| self.lost_at.unwrap_or_else(Instant::now));
        let deadline = self.lost_at.unwrap_or_else(Instant::now) + REJOIN_TIME;
        tokio::select! {
            message = self.conversation.next() => match message {
                Some(Message::HangUp) => Heard::Gone,
                Some(message) => Heard::Message(message),
                None => Heard::Nothing,
            },
            Some(channel) = self.rejoining.recv() => {
                self.conversation.resume(channel);
                Heard::Nothing
            }
            () = sleep_until(deadline), if is_lost => Heard::Gone,
        }
    }
}

/// Gives the last messages, unless the client has gone.
async fn supervise(
    streams: &Streams,
    session: &Arc<Session>,
    revocation: &Revocation,
    program: Program,
    client: &mut Client,
) -> Result<Option<Vec<Message>>, Failure> {
    let (_kept, store) = (session.keep_sandbox(), &streams.sessions.store);
    let _visit = session.sandbox.visit();
    check_subfolder(&program.subfolder)?;
    let has_terminal = program.terminal.is_some();
    if has_terminal {
        store.use_switch(&session.user, Switch::Shell, session.id.as_str()).await?;
    }
    copy::wait_for_whole_copy(session).await;
    let sandbox = session.sandbox.running().ok_or_else(no_sandbox)?;
    let project = session.record.lock().project.clone();
    let mut variables = match &project {
        Some(key) => store.project(&session.user, key).await?.variables.into_iter().collect(),
        None => Vec::new(),
    };
    let gate = streams.broker.open_gate(session.user.clone(), session.id.clone());
    let gate = gate.among(&session.sandbox.gates);
    let serving = gate.serve_in(&sandbox).await?;
    variables.extend(gate.proxy_variables(serving.address()));
    let allowed_hosts = program.allow_hosts.clone();
    let meter = gate.begin_turn(TurnAccess { project, allowed_hosts, ..TurnAccess::default() });
    let network = Network { meter, questions: HashMap::new(), _serving: serving };

    let running = match Running::start(&sandbox, program, variables).await {
        Err(failure) if failure.kind == FailureKind::NotFound => {
            return Ok(Some(vec![
                Message::Notice(failure.to_string()),
                Message::Exited(NOT_FOUND),
            ]));
        }
        started => started?,
    };
    let stop = async {
        tokio::select! {
            () = revocation.cancelled() => {
                // The program may have left others behind.
                session.stop_sandbox();
                crate::revocation::revoked()
            }
            failure = streams.turned_off(Switch::Shell), if has_terminal => failure,
        }
    };
    relay(streams, session, running, network, client, stop).await
}

async fn relay(
    streams: &Streams,
    session: &Session,
    Running { mut process, mut input, mut output }: Running,
    mut network: Network,
    client: &mut Client,
    stop: impl Future<Output = Failure>,
) -> Result<Option<Vec<Message>>, Failure> {
    // An empty piece is the end of the input.
    let (mut unwritten, mut stop) = (VecDeque::<Bytes>::new(), pin!(stop));
    let mut has_ended_input = false;
    let outcome = loop {
        let has_room = client.conversation.has_room();
        let piece = unwritten.front().cloned();
        tokio::select! {
            heard = client.next() => match heard {
                Heard::Message(Message::Data(bytes)) if !bytes.is_empty() => unwritten.push_back(bytes),
                Heard::Message(Message::End) if !has_ended_input => {
                    has_ended_input = true;
                    unwritten.push_back(Bytes::new());
                }
                Heard::Message(Message::Resize(size)) => input.resize(size),
                Heard::Message(Message::Signal(signal)) => process.signal(match signal {
                    remote_llm_link::Signal::Interrupt => Signal::Interrupt,
                    remote_llm_link::Signal::Terminate => Signal::Terminate,
                }),
                Heard::Message(Message::AnswerHost(host, answer)) => {
                    network.answer(streams, session, &host, answer).await;
                }
                Heard::Message(_) | Heard::Nothing => {}
                Heard::Gone => break Ok(None),
            },
            length = input.write(piece.as_deref().unwrap_or_default()), if piece.is_some() => {
                client.conversation.take(length);
                unwritten[0].advance(length);
                unwritten.pop_front_if(|piece| piece.is_empty());
            }
            message = output.next(), if has_room => client.conversation.push(message),
            event = network.meter.next() => network.pass_on(event, &mut client.conversation),
            code = process.wait() => {
                let mut last = output.rest();
                while let Some(event) = network.meter.try_next() {
                    network.pass_on(event, &mut client.conversation);
                }
                last.push(code.map_err(sandbox_ended).map_or_else(Message::Failed, Message::Exited));
                return Ok(Some(last));
            }
            failure = &mut stop => break Err(failure),
        }
    };
    process.signal(Signal::HangUp);
    let _ = timeout(HANG_UP_TIME, process.wait()).await;
    outcome
}

impl Network {
    fn pass_on(&mut self, event: BrokerEvent, conversation: &mut Resumable) {
        conversation.push(match event {
            BrokerEvent::Notice(text) => Message::Notice(text),
            BrokerEvent::Refused(failure) => Message::Notice(failure.to_string()),
            BrokerEvent::AskHost { host, answer } => {
                self.questions.insert(host.clone(), answer);
                Message::AskHost(host)
            }
        });
    }

    /// A yes that cannot be logged is a no.
    async fn answer(
        &mut self,
        streams: &Streams,
        session: &Session,
        host: &str,
        answer: Option<bool>,
    ) {
        let Some(asker) = self.questions.remove(host) else { return };
        let entry = AuditEntry {
            who: Actor::User(session.user.clone()),
            kind: AuditKind::Permission,
            subject: format!("host {host} in {}", session.id),
            outcome: if answer == Some(true) { "allowed" } else { "denied" }.to_owned(),
        };
        let _ = asker.send(streams.sessions.store.audit(entry).await.ok().and(answer));
    }
}

fn sandbox_ended(mut failure: Failure) -> Failure {
    failure.hint.get_or_insert_with(|| {
        "it starts anew when a chat enters or leaves a read-only mode; your edits are kept".into()
    });
    failure
}
