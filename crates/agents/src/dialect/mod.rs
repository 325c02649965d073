//! Translates between an agent's own extensions of ACP and the one form of a conversation that the
//! gateway knows. `docs/internals/protocol.md` describes that form.

mod claude;
mod codex;
mod command_output;
mod frames;
mod grok;
mod grok_forks;
pub mod hooks;
mod tasks;
#[cfg(test)]
mod tests;

use parking_lot::Mutex;
use remote_llm_protocol::rpc;
use remote_llm_protocol::{Failure, Mode};
use remote_llm_sandbox::{Command, WeakSandbox};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use self::frames::{Frames, Kill};
use crate::{AgentLink, FrameSender, Launch};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Dialect {
    Claude,
    Codex,
    Grok,
}

/// Each call puts what the frame becomes into `frames`. It does no I/O.
trait Translator: Send {
    fn agent_said(&mut self, frame: Value, frames: &mut Frames);
    fn gateway_said(&mut self, frame: Value, frames: &mut Frames);
}

impl Dialect {
    /// Whether the agent calls its model without a prompt when one of its tasks ends.
    pub fn goes_on_by_itself(self) -> bool {
        self != Self::Codex
    }

    /// Adds to a chat's `_meta` what depends on the project's files, once the copy has them.
    pub async fn complete(
        self,
        meta: &mut Map<String, Value>,
        launch: &Launch,
    ) -> Result<(), Failure> {
        match self {
            Self::Claude => claude::restrict(meta, launch).await,
            Self::Codex | Self::Grok => Ok(()),
        }
    }

    /// Gives a link on which the agent behind `link` speaks the gateway's form.
    pub fn translate(self, link: AgentLink, launch: &Launch) -> AgentLink {
        let (ours, theirs) = AgentLink::pair();
        let carrier = Carrier {
            translator: Mutex::new(self.translator(launch.mode, launch.unattended)),
            to_agent: link.sender(),
            to_gateway: theirs.sender(),
            sandbox: launch.sandbox.downgrade(),
        };
        tokio::spawn(carrier.run(link, theirs));
        ours
    }

    fn translator(self, mode: Mode, unattended: bool) -> Box<dyn Translator> {
        match self {
            Self::Claude => Box::new(claude::Claude::new(mode)),
            Self::Codex => Box::<codex::Codex>::default(),
            Self::Grok => Box::new(grok_forks::Forking::new(grok::Grok::new(
                !unattended || mode == Mode::Plan,
            ))),
        }
    }
}

struct Carrier {
    translator: Mutex<Box<dyn Translator>>,
    to_agent: FrameSender,
    to_gateway: FrameSender,
    sandbox: WeakSandbox,
}

impl Carrier {
    /// The two directions run apart, so that an end that does not read holds up only its own.
    async fn run(self, mut agent: AgentLink, mut gateway: AgentLink) {
        let reason = tokio::select! {
            reason = self.carry(&mut agent, |it, frame, frames| it.agent_said(frame, frames)) => reason,
            reason = self.carry(&mut gateway, |it, frame, frames| it.gateway_said(frame, frames)) => reason,
        };
        gateway.end(reason);
    }

    async fn carry(
        &self,
        link: &mut AgentLink,
        translate: impl Fn(&mut dyn Translator, Value, &mut Frames),
    ) -> Failure {
        loop {
            let text = match link.next().await {
                Ok(text) => text,
                Err(reason) => return reason,
            };
            let Ok(frame @ Value::Object(_)) = serde_json::from_str(&text) else { continue };
            let mut frames = Frames::default();
            translate(&mut **self.translator.lock(), frame, &mut frames);
            // An end that has gone says why in its own direction.
            for frame in frames.to_agent {
                let _ = self.to_agent.send(frame.to_string()).await;
            }
            for frame in frames.to_gateway {
                let _ = self.to_gateway.send(frame.to_string()).await;
            }
            frames.kill.into_iter().for_each(|kill| self.kill(kill));
        }
    }

    fn kill(&self, Kill { request, test, subject }: Kill) {
        let (Some(sandbox), to_gateway) = (self.sandbox.upgrade(), self.to_gateway.clone()) else {
            return;
        };
        let script = format!(
            r#"find_all() {{ for p in /proc/[0-9]*; do {test} && echo "${{p#/proc/}}"; done 2>/dev/null; }}
            all=$(find_all "$1"); [ -n "$all" ] || exit 1
            kill $all; sleep 2; kill -KILL $(find_all "$1") 2>/dev/null; exit 0"#
        );
        tokio::spawn(async move {
            let command = Command::new("/bin/sh", ["-c", &script, "sh", &subject]);
            let answer = match sandbox.run(command).await {
                Ok(output) if output.code == 0 => rpc::response(&request, &json!({})),
                Ok(_) => rpc::error_response(&request, &Failure::other("it has no process").into()),
                Err(failure) => rpc::error_response(&request, &failure.into()),
            };
            let _ = to_gateway.send(answer).await;
        });
    }
}
