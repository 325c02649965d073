//! One turn, for a script: the answer or the command's output goes to standard output, and all
//! else to standard error.

mod exec;
mod printer;
mod questions;

use std::io::IsTerminal;

use remote_llm_client::{
    Chat, ChatEvent, ChatOptions, Finished, Http, Project, Prompt, Setup, Target,
};
use remote_llm_protocol::extension::Event;
use remote_llm_protocol::{Failure, TurnId};

pub use self::exec::exec;
use self::printer::Printer;
use self::questions::StderrQuestions;
use crate::output::{self, Exit};
use crate::view::notices;
use crate::{changes, input};

/// Without a prompt, follows the turn that runs.
pub async fn run(
    setup: &Setup,
    http: Http,
    project: Project,
    target: Target,
    prompt: Option<Prompt>,
) -> Result<Exit, Failure> {
    output::color_for_standard_error();
    let json = setup.options.json;
    let attended = !json && std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
    let options = ChatOptions { unattended: !attended, ..setup.chat_options() };
    let (chat, mut events) = Chat::open(http, project.clone(), target, options)?;
    let mut printer = Printer::new(json, prompt.as_ref());
    let is_onlooker = prompt.is_none();
    let mut run = AwaitedTurn {
        is_exec: prompt.as_ref().is_some_and(Prompt::is_exec),
        turn: prompt.map(|prompt| chat.prompt(prompt)),
        changes_wait: false,
    };
    let mut questions = StderrQuestions::default();
    let mut interrupts = input::interrupts()?;
    let (mut cancelled, mut outcome) = (false, None);

    loop {
        tokio::select! {
            event = events.recv() => {
                let Some(event) = event else { break };
                if let Err(failure) = printer.print(&event) {
                    outcome.get_or_insert(Err(failure));
                }
                match event {
                    ChatEvent::Permission(permission) if attended => questions.ask(*permission, &mut printer),
                    ChatEvent::Log(Event::PermissionSettled { request, .. }) => {
                        questions.settle(&request, &mut printer);
                    }
                    event => if let Some(result) = run.outcome(event) {
                        outcome.get_or_insert(result);
                        chat.close();
                    },
                }
            }
            () = questions.answer(&chat) => questions.ask_next(&mut printer),
            _ = interrupts.recv() => {
                if std::mem::replace(&mut cancelled, true) || is_onlooker {
                    printer.finish();
                    return Err(Failure::other("left before the turn had ended")
                        .hint("the next run in the project fetches its changes"));
                }
                printer.tell(&notices::note("cancelling; interrupt again to leave at once"));
                chat.cancel();
            }
        }
    }
    printer.finish();
    let exit = outcome.unwrap_or_else(|| Err(Failure::other("the chat ended unexpectedly")))?;
    if exit == Exit::ChangesWait && attended && setup.options.review {
        return changes::review(&changes::Context::new(setup, &project)?).map(Exit::unless_waiting);
    }
    Ok(exit)
}

struct AwaitedTurn {
    is_exec: bool,
    /// The turn whose end is awaited, once that is known.
    turn: Option<TurnId>,
    changes_wait: bool,
}

impl AwaitedTurn {
    /// How the run has ended, if this event ends it.
    fn outcome(&mut self, event: ChatEvent) -> Option<Result<Exit, Failure>> {
        match event {
            ChatEvent::Opened(opened) if self.turn.is_none() => {
                self.turn = opened.running;
                self.turn.is_none().then_some(Ok(Exit::Done))
            }
            ChatEvent::Changes { report, .. } => {
                self.changes_wait |= report.waits();
                None
            }
            ChatEvent::Finished(finished) if self.turn.as_ref() == Some(&finished.turn) => {
                Some(self.exit(*finished))
            }
            ChatEvent::Failed(failure) => Some(Err(failure)),
            _ => None,
        }
    }

    fn exit(&self, finished: Finished) -> Result<Exit, Failure> {
        let stopped_short = notices::stopped_short(finished.stop_reason());
        match (finished.failure, finished.end.and_then(|end| end.exit_code), stopped_short) {
            (Some(failure), ..) => Err(failure),
            (_, Some(status), _) if status != 0 && self.is_exec => Ok(Exit::Status(status)),
            (.., Some(reason)) => Err(Failure::other(reason)),
            (_, Some(status), _) if status != 0 => {
                Err(Failure::other(format!("the command ended with status {status}")))
            }
            _ => Ok(Exit::unless_waiting(self.changes_wait)),
        }
    }
}
