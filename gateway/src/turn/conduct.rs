//! What a turn does between its start and its end: the setup script, then a command or the agent.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use remote_llm_broker::Meter;
use remote_llm_protocol::acp::StopReason;
use remote_llm_protocol::{Failure, Usage};
use remote_llm_turns::session::Stop;
use serde_json::json;
use tokio::sync::{mpsc, watch};

use super::command::{self, Command};
use super::consent::Consent;
use super::converse::{Ending, Inbox, converse};
use super::relay::{Relay, stopped};
use super::running_agent::{AgentSettings, RunningAgent};
use super::runtime::SessionRuntime;
use super::{TurnServices, prepare, prompt, setup};
use crate::chat::lines::Message;
use crate::chat::log::Kind;
use crate::models::ModelCatalog;
use crate::session::{Session, Turn, TurnKind};

pub struct Conductor<'a> {
    pub services: &'a TurnServices,
    pub session: &'a Arc<Session>,
    pub catalog: &'a ModelCatalog,
    pub approved: BTreeSet<String>,
    pub stop: watch::Receiver<Option<Stop>>,
}

pub struct Outcome {
    pub stop_reason: StopReason,
    pub exit_code: Option<i32>,
    pub failure: Option<Failure>,
    pub usage: Usage,
}

impl Outcome {
    /// For a turn that was stopped before anything of it ran.
    pub fn of_nothing(stop: Stop) -> Self {
        let (stop_reason, failure) = (StopReason::Cancelled, stop.failure());
        Self { stop_reason, exit_code: None, failure, usage: Usage::default() }
    }
}

impl Conductor<'_> {
    /// A turn has a second part if a plan is approved, as the copy must then be mounted anew.
    pub async fn conduct(
        mut self,
        turn: &Turn,
        settings: &AgentSettings,
        meter: Meter,
        messages: mpsc::Receiver<Message>,
        runtime: &mut Option<Box<SessionRuntime>>,
    ) -> Outcome {
        let mut inbox = Inbox { messages, waiting: VecDeque::new() };
        if !turn.is_for_agent() {
            inbox.close();
        }
        let mut outcome = Outcome {
            stop_reason: StopReason::EndTurn,
            exit_code: None,
            failure: None,
            usage: Usage::default(),
        };
        let mut ending = self.part(turn, settings, meter, &mut inbox, runtime, &mut outcome).await;
        if let Ok(Ending::GoOnIn(mode)) = ending {
            turn.chat.record.lock().mode = mode;
            let turn = turn.going_on_in(mode);
            let restarted = tokio::select! {
                biased;
                stop = stopped(&mut self.stop, &turn) => Err(stop),
                restarted = prepare::restart(self.services, self.session, &turn, runtime) => {
                    restarted.map_err(Stop::Failed)
                }
            };
            ending = match restarted {
                Ok((settings, meter)) => {
                    self.part(&turn, &settings, meter, &mut inbox, runtime, &mut outcome).await
                }
                Err(stop) => Err(stop),
            };
        }
        match ending {
            Ok(Ending::Stopped(reason)) => outcome.stop_reason = reason,
            Ok(Ending::GoOnIn(_)) => {}
            Err(stop) => {
                (outcome.stop_reason, outcome.failure) = (StopReason::Cancelled, stop.failure())
            }
        }
        outcome
    }

    async fn part(
        &self,
        turn: &Turn,
        settings: &AgentSettings,
        meter: Meter,
        inbox: &mut Inbox,
        runtime: &mut Option<Box<SessionRuntime>>,
        outcome: &mut Outcome,
    ) -> Result<Ending, Stop> {
        let Self { services, session, .. } = *self;
        let (agents, runtime) = (&services.agents, runtime.as_mut().expect("it has been started"));
        let consent = Consent::new(turn, &services.sessions.store, session, self.approved.clone());
        let (stop, sandbox) = (self.stop.clone(), runtime.sandbox.clone());
        let mut relay = Relay::new(turn, stop, consent, meter, sandbox, services.limits);
        let conducted = async {
            session.copy.refresh_git(&runtime.sandbox);
            session.sandbox.share(&runtime.sandbox).await;
            // The agent is at work already, and a script would run beside it.
            if !matches!(turn.kind, TurnKind::ByAgent) {
                setup::set_up(services, session, &mut relay, runtime, settings).await?;
            }
            let Some(command) = Command::of(turn) else {
                return self.talk(&mut relay, runtime, inbox).await;
            };
            let (reason, exit_code) =
                command::execute(agents, &mut relay, runtime, settings, command).await?;
            outcome.exit_code = exit_code;
            Ok(Ending::Stopped(reason))
        };
        let conducted = conducted.await;
        let (usage, stop, overran) = relay.finish().await;
        outcome.usage += usage;
        if overran {
            // What ignores a cancel would go on writing after the change set was taken.
            runtime.sandbox.stop().await;
            runtime.stop_agent().await;
        }
        runtime
            .agents
            .running
            .iter_mut()
            .filter(|_| turn.is_for_agent())
            .for_each(|agent| self.show_options(agent));
        stop.map_or(Ok(()), Err)?;
        Ok(conducted.unwrap_or_else(|failure| {
            outcome.failure = Some(failure);
            Ending::Stopped(StopReason::EndTurn)
        }))
    }

    async fn talk(
        &self,
        relay: &mut Relay<'_>,
        runtime: &mut SessionRuntime,
        inbox: &mut Inbox,
    ) -> Result<Ending, Failure> {
        let turn = relay.turn;
        let agent = runtime
            .agents
            .running
            .as_mut()
            .ok_or_else(|| Failure::other("the agent is not running"))?;
        if !turn.prompt.is_empty() {
            inbox.waiting.push_front(prompt::for_agent(turn, &mut turn.chat.record.lock()));
        }
        self.show_options(agent);
        let ending = converse(relay, agent, inbox).await;
        runtime.gate.expect_turn(agent.listener.activity.may_go_on());
        if relay.peer_is_gone() {
            runtime.stop_agent().await;
        }
        ending
    }

    fn show_options(&self, agent: &mut RunningAgent) {
        let chat = &agent.listener.chat;
        let options = chat.record.lock().options(self.catalog);
        if agent.shown_options.replace(options.clone()).as_ref() != Some(&options) {
            let update = json!({"sessionUpdate": "config_option_update", "configOptions": options});
            chat.push_update(Kind::Update, &update);
        }
    }
}
