//! Carries out what a [`Dialogue`] decides, between a turn's agent and its chat.

use std::collections::VecDeque;

use remote_llm_protocol::acp::{self, StopReason};
use remote_llm_protocol::conversation::{Steer, Steering, StopTask};
use remote_llm_protocol::methods::{AgentMessage, Request};
use remote_llm_protocol::{Failure, Mode, rpc};
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::dialogue::{Dialogue, Next, Parties, Prompt};
use super::plan::AfterPlan;
use super::prompt;
use super::relay::{Heard, Outbox, Relay};
use super::running_agent::RunningAgent;
use crate::chat::lines::{Message, STOP_TASK};
use crate::session::Origin;

const STEER: &str = "steer";
/// More would only pile up before an agent that takes none.
const MAX_WAITING: usize = 8;

/// What outlasts a restart of the agent within a turn.
pub struct Inbox {
    pub messages: mpsc::Receiver<Message>,
    pub waiting: VecDeque<Prompt>,
}

impl Inbox {
    /// Sends back each message that has come or will.
    pub fn close(&mut self) {
        self.messages.close();
        while self.messages.try_recv().is_ok() {}
    }
}

pub enum Ending {
    Stopped(StopReason),
    /// A plan was approved, and the turn goes on in this mode with what waits in the inbox.
    GoOnIn(Mode),
}

struct Conversation<'a, 'turn> {
    relay: &'a mut Relay<'turn>,
    agent: &'a mut RunningAgent,
    outbox: Outbox,
    dialogue: Dialogue,
    /// The id of the last prompt.
    prompt: String,
    stop_reason: StopReason,
    /// What follows once the agent has stopped for its plan.
    after_plan: Option<AfterPlan>,
}

pub async fn converse(
    relay: &mut Relay<'_>,
    agent: &mut RunningAgent,
    inbox: &mut Inbox,
) -> Result<Ending, Failure> {
    relay.check()?;
    agent.listener.begin_turn();
    let parties = Parties {
        takes_messages: agent.peer.takes_messages,
        goes_on_by_itself: agent.peer.goes_on_by_itself,
        is_job: relay.turn.origin == Origin::Job,
    };
    let mut conversation = Conversation {
        dialogue: Dialogue::new(std::mem::take(&mut inbox.waiting), parties),
        outbox: Outbox::new(&agent.peer),
        relay,
        agent,
        prompt: String::new(),
        stop_reason: StopReason::EndTurn,
        after_plan: None,
    };
    let ending = conversation.run(&mut inbox.messages).await;
    inbox.waiting = conversation.dialogue.waiting;
    if ending.is_err() {
        // An agent that has failed does not always say that it is done.
        agent.listener.activity.set_busy(false);
    }
    ending
}

impl Conversation<'_, '_> {
    async fn run(&mut self, messages: &mut mpsc::Receiver<Message>) -> Result<Ending, Failure> {
        loop {
            let is_stopped = self.relay.check().is_err();
            if is_stopped {
                self.dialogue.cancel();
            }
            let until = match self.dialogue.next(&mut self.agent.listener.activity, Instant::now())
            {
                Next::Wait(until) => until,
                Next::End => match self.end(is_stopped) {
                    Some(ending) => return Ok(ending),
                    None => continue,
                },
                Next::Prompt(prompt) => {
                    self.send_prompt(prompt);
                    continue;
                }
                Next::Steer(prompt) => {
                    self.send_message(prompt);
                    continue;
                }
                Next::Cancel => {
                    self.cancel();
                    continue;
                }
            };
            tokio::select! {
                biased;
                Some(message) = messages.recv(), if !is_stopped => self.take_message(message),
                heard = self.relay.next(&mut self.agent.peer, &self.outbox) => match heard? {
                    Heard::Frame(text) => self.take_frame(&text)?,
                    Heard::PlanSettled { answer, after } => {
                        // The cancel goes first, so that the agent does not act on the answer.
                        self.dialogue.cancel();
                        if let Next::Cancel = self.dialogue.next(&mut self.agent.listener.activity, Instant::now()) {
                            self.cancel();
                        }
                        self.outbox.send(answer);
                        self.after_plan = Some(after);
                    }
                    Heard::Other => {}
                },
                () = async { sleep_until(until.unwrap_or_else(Instant::now)).await }, if until.is_some() => {}
            }
        }
    }

    /// Nothing, if a plan gives the agent more to do.
    fn end(&mut self, is_stopped: bool) -> Option<Ending> {
        match self.after_plan.take().filter(|_| !is_stopped) {
            None => Some(Ending::Stopped(self.stop_reason)),
            Some(AfterPlan::End) => {
                let Some(message) = self.dialogue.waiting.pop_front() else {
                    return Some(Ending::Stopped(StopReason::EndTurn));
                };
                self.dialogue.go_on_with(message);
                None
            }
            Some(AfterPlan::Prompt { text, mode }) => {
                self.dialogue.go_on_with(vec![text.into()]);
                mode.map(Ending::GoOnIn)
            }
        }
    }

    fn send_prompt(&mut self, prompt: Prompt) {
        let request = acp::PromptRequest::new(self.agent.peer.chat.clone(), prompt);
        self.prompt = self.outbox.send_prompt(request);
    }

    fn send_message(&self, prompt: Prompt) {
        // Otherwise an agent whose prompt has just ended would start a turn of its own.
        let idle = json!({"idleBehavior": "promptRequired"});
        let meta = Some(acp::Meta::from_iter([("steering".to_owned(), idle)]));
        let steer = Steer { session_id: self.agent.peer.chat.clone(), prompt, message: None, meta };
        self.outbox.send(Request::Steer(steer).frame(&STEER));
    }

    fn cancel(&self) {
        self.outbox.send_cancel();
        for task in self.agent.listener.activity.subagents() {
            let stop = StopTask { session_id: self.agent.peer.chat.clone(), task: task.id.clone() };
            self.outbox.send(Request::StopTask(stop).frame(&STOP_TASK));
        }
    }

    /// A message that is not taken comes again as a prompt, which says what is wrong with it.
    fn take_message(&mut self, Message { id, prompt, taken }: Message) {
        let chat = &self.relay.turn.chat;
        let Some(blocks) = prompt::as_message(&prompt, self.agent.peer.takes_images) else {
            return;
        };
        if self.dialogue.waiting.len() < MAX_WAITING
            && !chat.has_message(&id)
            && chat.join_turn(id, &prompt).is_ok()
        {
            if !self.agent.peer.takes_messages {
                chat.notice("This agent takes no message while it works. It gets yours next.");
            }
            self.dialogue.waiting.push_back(blocks);
            let _ = taken.send(());
        }
    }

    fn take_frame(&mut self, text: &str) -> Result<(), Failure> {
        match self.relay.sort(text, &self.outbox) {
            Some(AgentMessage::Response { id, result }) if id == self.prompt => {
                self.dialogue.is_prompted = false;
                let response = result.map_err(Failure::from).and_then(rpc::decode);
                match response {
                    Ok(acp::PromptResponse { stop_reason, .. }) => self.stop_reason = stop_reason,
                    // Some agents take the end of their prompt at a plan for a fault.
                    Err(_) if self.after_plan.is_some() => {}
                    Err(failure) => return Err(failure),
                }
            }
            Some(AgentMessage::Response { id, result }) if id == STEER => {
                let outcome = result.ok().and_then(|result| rpc::decode(result).ok());
                self.dialogue.steered(outcome.unwrap_or(Steering::PromptRequired));
            }
            Some(message) => {
                self.agent.listener.hear(&message, self.dialogue.is_prompted);
                self.agent.listener.log_held();
            }
            None => {}
        }
        Ok(())
    }
}
