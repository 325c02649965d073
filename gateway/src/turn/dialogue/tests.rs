use serde_json::json;

use super::*;

/// Each step is what happens, and after `:` what the dialogue then does until it waits or ends.
fn check(goes_on_by_itself: bool, is_job: bool, script: &str) {
    let parties = Parties { takes_messages: true, goes_on_by_itself, is_job };
    let mut dialogue = Dialogue::new(VecDeque::new(), parties);
    let (mut activity, mut now) = (Activity::default(), Instant::now());
    for step in script.split(';') {
        let (event, expected) = step.split_once(':').unwrap();
        match *event.split_whitespace().collect::<Vec<_>>() {
            ["message"] => dialogue.waiting.push_back(vec![String::new().into()]),
            ["answered"] => dialogue.is_prompted = false,
            ["injected"] => dialogue.steered(Steering::Injected),
            ["not-taken"] => dialogue.steered(Steering::PromptRequired),
            ["cancel"] => dialogue.cancel(),
            ["busy" | "idle"] => activity.set_busy(event.trim() == "busy"),
            ["after", seconds] => now += Duration::from_secs(seconds.parse().unwrap()),
            [kind, state] => {
                let task = json!({"id": kind, "kind": kind, "title": "", "state": state});
                activity.note(&serde_json::from_value(task).unwrap(), dialogue.is_prompted);
            }
            _ => panic!("no such step: {step}"),
        }
        let mut done = Vec::new();
        while !matches!(done.last(), Some(&("wait" | "end"))) {
            done.push(match dialogue.next(&mut activity, now) {
                Next::Prompt(_) => "prompt",
                Next::Steer(_) => "steer",
                Next::Cancel => "cancel",
                Next::Wait(_) => "wait",
                Next::End => "end",
            });
        }
        assert_eq!(done.join(" "), expected.trim(), "at `{step}` of `{script}`");
    }
}

#[test]
fn each_message_reaches_the_agent_once_and_inside_the_turn() {
    for script in [
        "message: prompt wait; message: steer wait; injected: wait; answered: end",
        "message: prompt wait; message: steer wait; answered: wait; not-taken: prompt wait; answered: end",
        "message: prompt wait; message: steer wait; not-taken: wait; message: wait; answered: prompt steer wait",
        "message: prompt wait; cancel: cancel wait; message: wait; cancel: wait; answered: end",
    ] {
        check(false, false, script);
    }
}

#[test]
fn a_turn_waits_for_subagents_but_not_for_commands() {
    let start = "message: prompt wait";
    check(false, false, &format!("{start}; background running: wait; answered: end"));
    let subagent = format!("{start}; subagent running: wait; answered: wait");
    check(false, false, &format!("{subagent}; subagent done: prompt wait; answered: end"));
    check(false, false, &format!("{subagent}; subagent stopped: end"));
    check(
        true,
        false,
        &format!("{subagent}; subagent done: wait; busy: wait; idle: wait; after 1: end"),
    );
    check(true, false, &format!("{subagent}; subagent done: wait; after 9: wait; after 1: end"));
}

#[test]
fn a_job_waits_for_commands_too_but_not_for_ever() {
    let start = "message: prompt wait; background running: wait; answered: wait";
    check(false, true, &format!("{start}; background done: prompt wait; answered: end"));
    check(false, true, &format!("{start}; after 299: wait; after 1: end"));
}
