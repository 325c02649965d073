//! What a session has while it is awake: a sandbox, its gate to the broker, and at most one agent.

use std::sync::Arc;

use remote_llm_agents::{Agent, Launch};
use remote_llm_broker::{Counted, Gate, Policy, Serving};
use remote_llm_protocol::rpc::{self, Frame, RpcError};
use remote_llm_protocol::{Failure, Mode, Model};
use remote_llm_sandbox::{Layout, Sandbox};
use tokio_util::task::AbortOnDropHandle;

use super::updates;
use crate::chat::Chat;
use crate::passes::Pass;
use crate::session::Session;
use crate::{Gateway, disk_limits};

const MAX_BYTES_BETWEEN_TURNS: usize = 4 << 20;

pub struct Workshop {
    pub sandbox: Sandbox,
    pub gate: Gate,
    pub seat: Option<Seat>,
    /// Of the last turn. The sandbox ends when it is withdrawn.
    pub pass: Arc<Pass>,
    /// A turn whose changes wait for review has run in it.
    pub ran_for_review: bool,
    layout: Layout,
    serving: Serving,
    _counted: Counted,
    _measuring: Option<AbortOnDropHandle<()>>,
}

/// The running agent, and what it was started for.
pub struct Seat {
    pub agent: Agent,
    pub chat: Arc<Chat>,
    pub terms: Terms,
    /// The chat's options as clients were last told them.
    pub shown: Option<Vec<serde_json::Value>>,
}

/// What an agent cannot change once it runs.
#[derive(Clone, PartialEq)]
pub struct Terms {
    pub model: Model,
    pub mode: Mode,
    pub effort: Option<String>,
    pub policy: Policy,
    /// The project's.
    pub variables: Vec<(String, String)>,
    pub instructions: String,
}

impl Workshop {
    pub async fn open(
        gateway: &Gateway,
        session: &Session,
        pass: Arc<Pass>,
        mode: Mode,
    ) -> Result<Self, Failure> {
        let layout = Layout {
            project: session.directory.join("project"),
            home: session.directory.join("home"),
            history: Some(session.directory.join("history")),
            read_only: mode == Mode::ReadOnly,
            mounts: gateway.agents.mounts(),
        };
        let sandbox =
            gateway.launcher.for_user(session.user.as_str()).start(layout.clone()).await?;
        let gate = gateway.broker.open_gate(session.user.clone(), session.id.clone());
        let serving = gate.serve(sandbox.listen().await?)?;
        let _counted = Counted::new(&gateway.metrics.sandboxes);
        let _measuring = gateway.sessions.get(&session.user, &session.id).map(|session| {
            let watch = disk_limits::watch(gateway.clone(), session, sandbox.clone());
            AbortOnDropHandle::new(tokio::spawn(watch))
        });
        Ok(Self {
            sandbox,
            gate,
            seat: None,
            pass,
            ran_for_review: false,
            layout,
            serving,
            _counted,
            _measuring,
        })
    }

    pub fn suits(&self, mode: Mode) -> bool {
        self.sandbox.is_alive()
            && !self.pass.withdrawn.is_cancelled()
            && self.layout.read_only == (mode == Mode::ReadOnly)
    }

    pub fn launch(&self, chat: &Chat, terms: Terms, resume: Option<String>) -> Launch {
        let broker_address = self.serving.address();
        Launch {
            sandbox: self.sandbox.clone(),
            gate: self.gate.clone(),
            broker_address,
            layout: self.layout.clone(),
            state_directory: chat.directory.join("agent"),
            mode: terms.mode,
            model: terms.model,
            effort: terms.effort,
            policy: terms.policy,
            variables: [terms.variables, self.gate.proxy_variables(broker_address)].concat(),
            instructions: terms.instructions,
            resume,
        }
    }

    pub async fn dismiss_agent(&mut self) {
        if let Some(seat) = self.seat.take() {
            seat.agent.stop().await;
        }
    }

    /// Logs what the agent says between turns. Returns when the sandbox must go. Cancel-safe.
    pub async fn tend(&mut self) {
        let seat = &mut self.seat;
        let listen = async {
            if let Some(Seat { agent, chat, .. }) = seat {
                let mut heard = 0;
                while let Ok(text) = agent.link.next().await
                    && heard <= MAX_BYTES_BETWEEN_TURNS
                {
                    heard += text.len();
                    match Frame::parse(&text) {
                        Ok(Frame::Notification { method, params }) => {
                            updates::record(chat, &method, params);
                            let _ = chat.log.flush();
                        }
                        Ok(Frame::Request { id, method, .. }) => {
                            let refusal =
                                rpc::error_response(&id, &RpcError::unknown_method(&method));
                            let _ = agent.link.send(refusal).await;
                        }
                        Ok(Frame::Response { .. }) | Err(_) => {}
                    }
                }
                *seat = None;
            }
            std::future::pending::<()>().await;
        };
        tokio::select! {
            () = listen => {}
            _ = self.sandbox.failed() => {}
            () = self.pass.withdrawn.cancelled() => {}
        }
    }

    pub async fn close(mut self) {
        self.dismiss_agent().await;
        self.sandbox.stop().await;
    }
}
