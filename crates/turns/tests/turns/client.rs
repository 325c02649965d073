use remote_llm_protocol::conversation::Steering;
use remote_llm_protocol::extension::{ChatOpened, Event as LogEvent, OpenChat, TurnReply};
use remote_llm_protocol::files::{ChangeSet, Offer, SyncRefusal};
use remote_llm_protocol::{Failure, FailureKind};
use remote_llm_turns::client::*;

use crate::{end_of, options_with_mode, permission};

type Client = State<(), ()>;

fn event(words: &[&str]) -> Event<(), ()> {
    let reply = |reply| Event::Replied(Ok(Box::new(reply)));
    let opened = |last: &str, running: Option<&str>, waiting| {
        let running = running.map(|turn| turn.parse().unwrap());
        Event::Opened(
            ChatOpened {
                last_event: last.parse().unwrap(),
                running,
                waiting,
                subfolder: String::new(),
            },
            vec![],
        )
    };
    match *words {
        ["prompt", turn] => Event::Prompt(turn.parse().unwrap(), ()),
        ["rehearse", turn] => Event::Rehearse(turn.parse().unwrap(), ()),
        ["set", id, value] => Event::SetOption(OptionChange { id: id.into(), value: value.into() }),
        ["cancel"] => Event::Cancel,
        ["answer", request] => {
            Event::Answer(Answer { request: request.into(), result: false.into() })
        }
        ["steer", id] => Event::Steer(id.parse().unwrap(), ()),
        ["injected"] => Event::Steered(Steering::Injected),
        ["prompt-required"] => Event::Steered(Steering::PromptRequired),
        ["stop", task] => Event::StopTask(task.into()),
        ["so-far", wish] => Event::FetchSoFar(wish.parse().unwrap()),
        ["connected"] => Event::Connected,
        ["cut"] => Event::Disconnected,
        ["offering", session] => {
            Event::Offering { session: session.parse().unwrap(), is_the_chats: session == "own" }
        }
        ["opened", last] => opened(last, None, false),
        ["opened", last, "running", turn] => opened(last, Some(turn), false),
        ["opened", last, "waiting", turn] => opened(last, Some(turn), true),
        ["saw", number] => Event::Saw(number.parse().unwrap()),
        ["started", turn, mode] => Event::Logged(LogEvent::TurnStarted {
            turn: turn.parse().unwrap(),
            at: end_of(turn).at,
            model: None,
            mode: mode.parse().unwrap(),
            by_agent: false,
        }),
        ["announced"] => Event::Logged(LogEvent::ChangesOffered(ChangeSet::default().summary())),
        ["ended", turn] => Event::Logged(LogEvent::TurnEnded(end_of(turn))),
        ["asked", request] => Event::Asked(permission(request)),
        ["option-set", mode] => Event::OptionSet(options_with_mode(mode)),
        ["reply", "ended", turn] => {
            reply(TurnReply::Ended { end: end_of(turn), offer: Offer::default(), me: None })
        }
        ["reply", "rehearsed"] => reply(TurnReply::Rehearsed { offer: Offer::default() }),
        ["reply", "cancelled"] => reply(TurnReply::Cancelled),
        ["reply", "not-synced"] => reply(TurnReply::NotSynced { refusal: SyncRefusal::Incomplete }),
        ["reply", "busy"] => Event::Replied(Err(Failure::new(FailureKind::Busy, "busy"))),
        ["scanned", ref size @ ..] => {
            Event::Scanned(Ok(Request { content: (), is_large: size == ["large"] }))
        }
        ["upload-failed"] => Event::UploadFailed(Failure::other("upload")),
        ["moved"] => Event::Moved(Ok(())),
        ["written"] => Event::WroteBack(Ok(())),
        ["write-failed"] => Event::WroteBack(Err(Failure::other("disk"))),
        _ => panic!("no such event: {words:?}"),
    }
}

fn show(effect: Effect<(), ()>) -> String {
    match effect {
        Effect::OpenNew(OpenChat { after, mode, only_if_lost, .. }) => {
            let after = after.map(|after| format!(" after {after}")).unwrap_or_default();
            let mode = mode.map(|mode| format!(" in {}", mode.as_str())).unwrap_or_default();
            format!("open{after}{mode}{}", if only_if_lost { " if lost" } else { "" })
        }
        Effect::OpenExisting { .. } => "open existing".into(),
        Effect::SendOption(change) => format!("send {}", change.value),
        Effect::SendPrompt(()) => "send prompt".into(),
        Effect::SendCancel(turn) => format!("send cancel {turn}"),
        Effect::SendAnswer(answer) => format!("send answer {}", answer.request),
        Effect::Scan { turn, .. } => format!("scan {turn}"),
        Effect::Upload(()) => "upload".into(),
        Effect::StopUpload => "stop upload".into(),
        Effect::MoveToSibling => "move".into(),
        Effect::MarkSettled => "mark settled".into(),
        Effect::WriteBack(Changes::OfOwnTurn(_)) => "write own".into(),
        Effect::WriteBack(Changes::InTheWay(_)) => "recover".into(),
        Effect::WriteBack(Changes::SoFar { is_own: true }) => "own so far".into(),
        Effect::WriteBack(Changes::SoFar { is_own: false }) => "other so far".into(),
        Effect::Fetched(wish, Ok(())) => format!("fetched {wish}"),
        Effect::Fetched(wish, Err(failure)) => format!("not fetched {wish}: {}", failure.message),
        Effect::WriteBack(Changes::Announced) => "fetch".into(),
        Effect::WriteBack(Changes::Leftovers(sessions)) => format!("leftovers {}", sessions.len()),
        Effect::SendMessage(id, ()) => format!("send message {id}"),
        Effect::SendStopTask(task) => format!("send stop {task}"),
        Effect::Ask(asked) => format!("ask {}", asked.id()),
        Effect::Warn(failure) => format!("warn {}", failure.message),
        Effect::Finished(finished) => {
            let how = if finished.end.is_some() { "ran" } else { "never ran" };
            let why = finished.failure.map(|it| format!(": {}", it.message)).unwrap_or_default();
            format!("{} {how}{why}", finished.turn)
        }
    }
}

fn step(client: &mut Client, words: &[&str]) -> String {
    client.step(event(words)).into_iter().map(show).collect::<Vec<_>>().join(", ")
}

/// Each case starts in a new chat that is connected.
fn check(cases: &[(&str, &str)]) {
    let start = || {
        let mut client = Client::new(Standing::New, OpenChat::default(), false);
        client.step(Event::Connected);
        client
    };
    crate::check(cases, start, step);
}

#[test]
fn a_rehearsal_shows_the_user_nothing_and_holds_up_no_option() {
    check(&[
        (
            "it waits for the chat to open, and a prompt waits for its upload",
            "rehearse r1
             opened 0 -> scan r1
             scanned -> send prompt, upload
             set mode ask -> send ask
             option-set ask
             prompt t1
             reply rehearsed -> stop upload, write own
             written -> scan t1",
        ),
        (
            "a prompt makes one that waits needless",
            "rehearse r1
             prompt t1 -> scan t1
             opened 0
             scanned -> send prompt, upload
             reply cancelled -> stop upload, t1 never ran",
        ),
        (
            "it moves no chat away from a busy session",
            "opened 0
             rehearse r1 -> scan r1
             scanned -> send prompt, upload
             reply busy -> stop upload",
        ),
    ]);
}

#[test]
fn changes_so_far_are_fetched_one_thing_at_a_time() {
    check(&[
        (
            "there are none before a turn has started",
            "so-far 1 -> fetched 1
             prompt t1 -> scan t1
             so-far 2 -> fetched 2
             scanned -> send prompt, upload
             so-far 3 -> fetched 3",
        ),
        (
            "wishes that come during a fetch share the next, and a failure ends no turn",
            "prompt t1 -> scan t1
             scanned -> send prompt, upload
             started t1 auto
             so-far 1 -> own so far
             so-far 2
             so-far 3
             write-failed -> not fetched 1: disk, own so far
             written -> fetched 2, fetched 3
             reply ended t1 -> stop upload, write own
             written -> t1 ran",
        ),
        (
            "the turn's end waits for the fetch, and a later wish for the end",
            "prompt t1 -> scan t1
             scanned -> send prompt, upload
             started t1 auto
             so-far 1 -> own so far
             reply ended t1 -> stop upload
             so-far 2
             cut
             connected -> open in auto if lost
             written -> fetched 1, write own
             written -> t1 ran, fetched 2",
        ),
        (
            "another's turn is not finished before the fetch, though it has announced nothing",
            "started t1 auto
             so-far 1 -> other so far
             prompt t2
             ended t1
             written -> fetched 1, fetch
             written -> t1 ran, scan t2",
        ),
        (
            "a wish waits for the scan of a prompt that another's turn has overtaken",
            "prompt t2 -> scan t2
             started t1 auto
             so-far 1
             scanned -> send prompt, upload, other so far",
        ),
    ]);
}

#[test]
fn options_and_prompts_keep_their_order() {
    check(&[
        (
            "a prompt waits for every option before it",
            "set effort high -> send high
             set mode read-only
             prompt t1
             option-set auto -> send read-only
             cut
             connected -> open in auto, send read-only
             option-set read-only -> scan t1",
        ),
        (
            "a later option waits until the prompt can no longer be sent again as a new turn",
            "prompt t1 -> scan t1
             set mode auto
             scanned -> send prompt, upload
             reply not-synced -> stop upload, recover
             written -> scan t1
             scanned -> send prompt, upload
             started t1 read-only -> send auto",
        ),
        (
            "a cancel drops the prompts that wait, and keeps the options",
            "prompt t1 -> scan t1
             prompt t2
             set mode ask
             cancel -> t2 never ran
             scanned -> t1 never ran, send ask",
        ),
    ]);
}

#[test]
fn a_turn_outlives_the_connection() {
    check(&[
        (
            "it is sent again, with the place in the log and the strictest mode seen",
            "prompt t1 -> scan t1
             scanned -> send prompt, upload
             saw 1
             started t1 ask
             cut
             connected -> open after 1 in ask if lost, send prompt, upload
             reply ended t1 -> stop upload, write own
             written -> t1 ran",
        ),
        (
            "its upload starts without a connection, and is not started twice",
            "cut
             prompt t1 -> scan t1
             scanned -> upload
             connected -> open, send prompt",
        ),
        (
            "one that was never sent is cancelled here",
            "cut
             prompt t1 -> scan t1
             scanned -> upload
             cancel -> stop upload, t1 never ran
             connected -> open",
        ),
        (
            "one that may have arrived is cancelled there, and its changes come back",
            "prompt t1 -> scan t1
             scanned -> send prompt, upload
             cut
             cancel -> stop upload
             connected -> open, send prompt, send cancel t1
             reply ended t1 -> stop upload, write own",
        ),
        (
            "an answer is repeated, and a question is not",
            "asked q1 -> ask q1
             cut
             connected -> open
             asked q1
             answer q1 -> send answer q1
             answer q1
             asked q1 -> send answer q1",
        ),
        (
            "a lost log is reported",
            "saw 7
             opened 0 -> warn the server has lost this chat's history",
        ),
    ]);
}

#[test]
fn a_large_prompt_is_given_up_after_six_cuts_unless_it_has_arrived() {
    let cuts = "cut\n connected -> open after 0, send prompt, upload\n".repeat(5);
    let sent = "opened 0\n prompt t1 -> scan t1\n scanned large -> send prompt, upload";
    let failure = "t1 never ran: the link keeps breaking before the prompt has arrived";
    check(&[
        ("it is on its way", &format!("{sent}\n {cuts} cut -> stop upload, {failure}")),
        ("it has arrived", &format!("{sent}\n opened 0 waiting t1\n {cuts} cut")),
    ]);
}

#[test]
fn a_turn_that_never_started_writes_nothing_back() {
    let round = "scanned -> send prompt, upload\n reply not-synced -> stop upload";
    let rounds = format!("{round}, recover\n written -> scan t1\n").repeat(6);
    let never = never_in_step().message;
    check(&[
        (
            "cancelled during its upload",
            "prompt t1 -> scan t1
             scanned -> send prompt, upload
             cancel -> stop upload, send cancel t1
             reply cancelled -> stop upload, t1 never ran",
        ),
        (
            "its upload failed",
            "prompt t1 -> scan t1
             scanned -> send prompt, upload
             upload-failed -> stop upload, send cancel t1
             reply cancelled -> stop upload, t1 never ran: upload",
        ),
        (
            "never in step",
            &format!("prompt t1 -> scan t1\n {rounds} {round}, t1 never ran: {never}"),
        ),
    ]);
}

#[test]
fn only_a_chat_without_a_turn_moves_to_a_sibling() {
    check(&[
        (
            "a new one",
            "opened 0
             prompt t1 -> scan t1
             scanned -> send prompt, upload
             reply busy -> stop upload, mark settled, move
             moved -> scan t1
             scanned -> upload
             connected -> open, send prompt",
        ),
        (
            "one that has had a turn",
            "started t0 auto
             ended t0 -> t0 ran
             prompt t1 -> scan t1
             scanned -> send prompt, upload
             reply busy -> stop upload, t1 never ran: busy",
        ),
    ]);
}

#[test]
fn changes_that_wait_come_before_the_next_scan() {
    check(&[
        (
            "of a turn that this client did not start, however many sets it offers",
            "started other auto
             prompt t1
             announced
             announced
             ended other -> fetch
             written -> other ran, scan t1",
        ),
        (
            "of one that it joined late, which may have announced them before",
            "opened 9 running other
             cancel -> send cancel other
             ended other -> fetch
             write-failed -> other ran: the turn's changes have not come back: disk",
        ),
        (
            "of one that the server lost",
            "started other auto
             opened 1 -> fetch
             written -> other never ran: the turn was interrupted",
        ),
        (
            "of other sessions, before a script is told that it can leave",
            "prompt t1 -> scan t1
             offering own
             offering sibling
             opened 0
             scanned -> send prompt, upload
             reply ended t1 -> stop upload, write own
             written -> leftovers 1
             written -> t1 ran",
        ),
    ]);
}

#[test]
fn a_chats_past_is_not_taken_for_the_present() {
    let start =
        || Client::new(Standing::Existing { with_history: true }, OpenChat::default(), true);
    let script = "prompt t1
                  connected -> open existing
                  started old auto
                  announced
                  ended old
                  opened 3 -> leftovers 0
                  written -> scan t1";
    crate::check(&[("with an earlier client's open turn", script)], start, step);
}
