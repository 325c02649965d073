use remote_llm_protocol::Failure;
use remote_llm_protocol::files::SyncRefusal;
use remote_llm_turns::session::*;

use crate::end_of;

/// A turn's name starts with the letter of its chat.
fn key(name: &str) -> TurnKey {
    TurnKey { chat: name[..1].parse().unwrap(), turn: name.parse().unwrap() }
}

fn step(state: &mut State<String>, words: &[&str]) -> String {
    let claim = |number: &str| ClaimId(number.parse().unwrap());
    let event = match *words {
        ["timer?"] => return format!("{:?}", state.timer()),
        ["phase?"] => return format!("{:?}", state.phase()),
        ["asleep?"] => return state.is_asleep().to_string(),
        ["submit", name, "as", number, ref flags @ ..] => Event::Submitted {
            claim: claim(number),
            submission: Submission {
                key: key(name),
                request: format!("{name}#{number}"),
                may_queue: !flags.contains(&"no-queue"),
                awaits_upload: flags.contains(&"uploading"),
                is_rehearsal: flags.contains(&"rehearsal"),
            },
            logged: flags.contains(&"logged").then(|| Box::new(end_of(name))),
        },
        ["hold", number] => Event::SandboxWanted(claim(number)),
        ["borrow", number] => Event::CopyWanted(claim(number)),
        ["release", number] => Event::Released(claim(number)),
        ["cancel", "chat", chat] => Event::Stop(Selection::Chat(key(chat).chat), Stop::Cancelled),
        ["cancel", name] => Event::Stop(Selection::Turn(key(name)), Stop::Cancelled),
        ["shutdown"] => Event::Stop(Selection::All, Stop::Shutdown),
        ["evict"] => Event::SandboxUnwanted,
        ["drain"] => Event::Drain,
        ["delete"] => Event::Close(Stop::Failed(Failure::other("deleted"))),
        ["timeout"] => Event::TimedOut,
        ["prepared"] => Event::Prepared(Ok(())),
        ["interrupted"] => Event::Prepared(Err(TurnResult::Withdrawn)),
        ["not-synced"] => {
            Event::Prepared(Err(TurnResult::NotSynced(SyncRefusal::Incomplete.into())))
        }
        ["rehearsed"] => Event::Prepared(Err(TurnResult::Rehearsed)),
        ["ran"] => Event::Ran(TurnResult::Ended(Box::new(end_of("any")))),
        ["stopped"] => Event::SandboxStopped,
        _ => panic!("no such event: {words:?}"),
    };
    let show = |effect| match effect {
        Effect::Answer(ClaimId(claim), result) => match result {
            TurnResult::Ended(_) => format!("{claim} ended"),
            TurnResult::Cancelled => format!("{claim} cancelled"),
            TurnResult::NotSynced(_) => format!("{claim} not synced"),
            TurnResult::Refused(failure) => format!("{claim} refused {:?}", failure.kind),
            TurnResult::Rehearsed => format!("{claim} rehearsed"),
            TurnResult::Withdrawn => format!("{claim} withdrawn"),
        },
        Effect::Prepare(request) => format!("prepare {request}"),
        Effect::InterruptPreparation => "interrupt".to_owned(),
        Effect::Run => "run".to_owned(),
        Effect::StopRun(stop) => format!("stop {:?}", stop.failure().map(|it| it.kind)),
        Effect::Save(_) => "save".to_owned(),
        Effect::StopSandbox => "stop sandbox".to_owned(),
    };
    state.step(event).into_iter().map(show).collect::<Vec<_>>().join(", ")
}

fn check(cases: &[(&str, &str)]) {
    crate::check(cases, State::default, step);
}

#[test]
fn turns_run_one_at_a_time_and_once() {
    check(&[
        (
            "in the order in which they came",
            "submit a1 as 1 -> prepare a1#1
             submit b1 as 2
             submit a2 as 3
             prepared -> run
             ran -> 1 ended, save, prepare b1#2
             not-synced -> 2 not synced, save, prepare a2#3",
        ),
        (
            "none is refused for the sake of a rehearsal, and a rehearsal waits for none",
            "submit a1 as 1 rehearsal no-queue -> prepare a1#1
             submit b1 as 2 rehearsal no-queue -> 2 refused Busy
             submit b2 as 3 no-queue
             rehearsed -> 1 rehearsed, save, prepare b2#3
             submit a2 as 4 rehearsal no-queue -> 4 refused Busy",
        ),
        (
            "a turn that is sent again joins the one that runs",
            "submit a1 as 1 -> prepare a1#1
             prepared -> run
             submit a1 as 2 no-queue
             ran -> 1 ended, 2 ended, save
             submit a1 as 3 logged -> 3 ended",
        ),
        (
            "before its start it is prepared again, from the newer request",
            "submit a1 as 1 uploading -> prepare a1#1
             submit a1 as 2 uploading -> interrupt
             submit a1 as 3 uploading
             interrupted -> prepare a1#3",
        ),
        (
            "a new chat is sent on to a sibling, but not once the turn before has answered",
            "submit a1 as 1 -> prepare a1#1
             submit b1 as 2 no-queue -> 2 refused Busy
             prepared -> run
             ran -> 1 ended, save
             submit b1 as 3 no-queue -> prepare b1#3",
        ),
        (
            "a turn needs nobody to wait for it",
            "submit a1 as 1 -> prepare a1#1
             release 1
             timer? -> None
             prepared -> run
             ran -> save",
        ),
        (
            "unless it waits for their upload",
            "submit a1 as 1 uploading -> prepare a1#1
             release 1
             timer? -> Some(Abandoned)
             timeout -> interrupt
             interrupted -> save",
        ),
        (
            "and then it gives way to the next turn at once",
            "submit a1 as 1 uploading -> prepare a1#1
             release 1
             submit a2 as 2 uploading -> interrupt
             interrupted -> save, prepare a2#2",
        ),
        (
            "a client that returns just then keeps its turn",
            "submit a1 as 1 uploading -> prepare a1#1
             release 1
             timeout -> interrupt
             submit a1 as 2 uploading
             interrupted -> prepare a1#2",
        ),
    ]);
}

#[test]
fn only_sixteen_turns_wait() {
    let mut state = State::default();
    let mut submit = |n: u32| step(&mut state, &["submit", &format!("a{n}"), "as", &n.to_string()]);
    let answers: Vec<_> = (0..18).map(&mut submit).collect();
    assert_eq!(answers[1..17], [""; 16]);
    assert_eq!(answers[17], "17 refused Unavailable");
}

#[test]
fn a_cancel_ends_what_it_names() {
    check(&[
        (
            "a turn that has not started never does, even if its preparation wins the race",
            "submit a1 as 1 -> prepare a1#1
             cancel a1 -> interrupt
             submit a1 as 2
             prepared -> 1 cancelled, 2 cancelled, save
             submit a1 as 3 -> 3 cancelled",
        ),
        (
            "a late cancel misses the next turn",
            "submit a2 as 1 -> prepare a2#1
             prepared -> run
             cancel a1
             cancel a2 -> stop None",
        ),
        (
            "a chat's turns end, and another's go on",
            "submit a1 as 1 -> prepare a1#1
             prepared -> run
             submit a2 as 2
             submit b1 as 3
             cancel chat a -> 2 cancelled, stop None
             ran -> 1 ended, save, prepare b1#3",
        ),
    ]);
}

#[test]
fn the_sandbox_lives_while_anything_needs_it() {
    check(&[
        (
            "it outlives a turn by the idle time",
            "asleep? -> true
             submit a1 as 1 -> prepare a1#1
             prepared -> run
             ran -> 1 ended, save
             asleep? -> false
             timer? -> Some(Idle)
             timeout -> stop sandbox
             stopped
             asleep? -> true",
        ),
        (
            "a claim keeps it without a turn",
            "hold 1
             submit a1 as 2 -> prepare a1#2
             prepared -> run
             ran -> 2 ended, save
             timer? -> None
             release 1
             timer? -> Some(Idle)",
        ),
        (
            "an eviction waits for the turns",
            "submit a1 as 1 -> prepare a1#1
             submit a2 as 2
             evict
             prepared -> run
             ran -> 1 ended, save, prepare a2#2
             not-synced -> 2 not synced, save, stop sandbox",
        ),
        (
            "a turn that comes while it stops gets a new one",
            "submit a1 as 1 -> prepare a1#1
             not-synced -> 1 not synced, save
             evict -> stop sandbox
             submit a2 as 2 no-queue
             stopped -> prepare a2#2
             not-synced -> 2 not synced, save
             timer? -> Some(Idle)",
        ),
    ]);
}

#[test]
fn the_copy_is_lent_only_between_turns() {
    check(&[(
        "and a turn waits for it",
        "borrow 1
         borrow 2
         phase? -> CopyLent(ClaimId(1))
         submit a1 as 3
         release 2
         release 1 -> prepare a1#3
         borrow 4
         phase? -> Preparing(None)",
    )]);
}

#[test]
fn a_session_ends_after_all_that_runs_in_it() {
    check(&[
        (
            "a server that stops lets the running turn finish, and no other start",
            "submit a1 as 1 -> prepare a1#1
             prepared -> run
             submit a2 as 2
             drain -> 2 withdrawn
             submit a3 as 3 -> 3 withdrawn
             submit a1 as 4
             shutdown -> stop Some(Interrupted)
             ran -> 1 ended, 4 ended, save, stop sandbox",
        ),
        (
            "a turn that is being prepared then is sent again later",
            "submit a1 as 1 -> prepare a1#1
             drain -> interrupt
             prepared -> 1 withdrawn, save, stop sandbox",
        ),
        (
            "a deletion waits for the turn and the sandbox, whoever holds that",
            "hold 9
             submit a1 as 1 -> prepare a1#1
             prepared -> run
             submit a2 as 2
             delete -> 2 refused Other, stop Some(Other)
             ran -> 1 ended, save, stop sandbox
             phase? -> StoppingSandbox
             stopped
             borrow 3
             phase? -> Closed",
        ),
        (
            "and for whoever has the copy",
            "borrow 1
             delete
             phase? -> CopyLent(ClaimId(1))
             release 1
             phase? -> Closed",
        ),
    ]);
}
