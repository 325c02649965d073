//! One turn, for a script: the answer or the command's output goes to standard output, and all
//! else to standard error.

mod awaited;
mod exec;
mod printer;
mod program;
mod questions;
mod raw_terminal;

use std::io::IsTerminal;
use std::time::Duration;

use remote_llm_client::{
    Chat, ChatEvent, ChatOptions, Http, LocalEvent, Project, Prompt, Setup, Target,
};
use remote_llm_protocol::Failure;
use remote_llm_protocol::extension::Event;
use tokio::time::{Instant, sleep_until};

use self::awaited::AwaitedWork;
pub use self::exec::{exec, shell};
use self::printer::Printer;
use self::questions::StderrQuestions;
use crate::output::{self, Exit};
use crate::request::Request;
use crate::view::{local, notices};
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
    let mut printer = Printer::new(&setup.options, prompt.as_ref(), &project.root);
    let is_onlooker = prompt.is_none();
    let is_exec = prompt.as_ref().is_some_and(Prompt::is_exec);
    let mut run = AwaitedWork::new(prompt.map(|prompt| chat.prompt(prompt)), is_exec);
    let patience = Duration::from_secs(setup.options.wait_for_tasks.into());
    let mut give_up_at = None;
    let mut questions = StderrQuestions::default();
    let mut interrupts = input::interrupts()?;
    let (mut cancelled, mut outcome) = (false, None);

    loop {
        if outcome.is_some() || !run.waits_only_for_tasks() {
            give_up_at = None;
        } else if give_up_at.is_none() {
            give_up_at = Some(Instant::now() + patience);
            printer.waits(patience);
        }
        tokio::select! {
            event = events.recv() => {
                let Some(event) = event else { break };
                if let Err(failure) = printer.print(&event) {
                    outcome.get_or_insert(Err(failure));
                }
                match event {
                    ChatEvent::Permission(permission) if attended => questions.ask(Request::Permission(permission), &mut printer),
                    ChatEvent::Question(question) if attended => questions.ask(Request::Question(question), &mut printer),
                    ChatEvent::Local(event) if let Some(request) = local::request(&event, printer.width()) => {
                        questions.ask(Request::Local(request), &mut printer);
                    }
                    ChatEvent::Log(Event::PermissionSettled { request, .. })
                    | ChatEvent::Local(LocalEvent::Settled { id: request }) => {
                        questions.settle(&request, &mut printer);
                    }
                    event => if let Some(result) = run.outcome(event) {
                        outcome.get_or_insert(result);
                        chat.close();
                    },
                }
            }
            line = questions.line() => questions.answer(line, &chat, &mut printer),
            () = sleep_until(give_up_at.unwrap_or_else(Instant::now)), if give_up_at.is_some() => {
                outcome = Some(Err(run.unfinished()));
                chat.close();
            }
            _ = interrupts.recv() => {
                if std::mem::replace(&mut cancelled, true) || is_onlooker {
                    printer.finish();
                    return Err(Failure::other("left before the turn had ended")
                        .hint("the next run in the project fetches its changes"));
                }
                printer.tell(&notices::note("cancelling; interrupt again to leave at once"));
                run.tasks.iter().for_each(|task| chat.stop_task(&task.id));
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
