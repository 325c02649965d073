//! Several users' turns on three gateways, while gateways are killed, frozen and wiped, and Redis
//! and the object store go down.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::join_all;
use remote_llm_tests::{Output, Project, eventually, setting};
use serde_json::Value;
use tokio::time::sleep;

use super::work::{self, Edit, Work, all_chunks, chunks_in, shared_file, slot, turn_of};
use crate::deploy::stack::{Stack, in_own_network_with_downloads};

const USERS: [&str; 4] = ["ann", "bob", "cy", "di"];
const FAULTS: [Fault; 6] =
    [Fault::Wipe, Fault::Restart, Fault::Redis, Fault::Freeze, Fault::Objects, Fault::Kill];
/// Longer than a lease.
const ABSENCE: Duration = Duration::from_secs(12);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    /// It is back before its lease lapses.
    Restart,
    Kill,
    Wipe,
    Freeze,
    Redis,
    Objects,
}

#[derive(Debug)]
struct Turn {
    number: u64,
    fault: Fault,
    output: Output,
    /// Those of the agent's edits that the project had when the client ended.
    arrived: [bool; 4],
}

#[tokio::test]
#[ignore = "needs SeaweedFS, which scripts/test --all downloads"]
async fn nothing_finished_is_lost_and_nothing_runs_twice() {
    if !in_own_network_with_downloads().await {
        return;
    }
    let (count, seed) = (setting("SOAK_TURNS", 48), setting("SOAK_SEED", 1));
    let rounds = FAULTS.len() as u64 + count / 50;
    let in_a_round = count.div_ceil(rounds * USERS.len() as u64);
    let of_a_user = rounds * in_a_round;
    println!("{} turns under {rounds} faults, seed {seed}", of_a_user * USERS.len() as u64);
    let (mut stack, mut random, mut users) =
        (Stack::start_whole().await, Rng::with_seed(seed), Vec::new());
    for (first, name) in (0..).step_by(of_a_user.next_multiple_of(100) as usize).zip(USERS) {
        let (project, token) = stack.new_project(name).await;
        let work = Work::prepare(&project, first..first + of_a_user);
        stack.provider.respond_with(work.model(random.fork()));
        project.run(&["exec", "true"]).await.success();
        users.push(User { project, token, next: first, turns: Vec::new() });
    }

    for fault in FAULTS.into_iter().cycle().take(rounds as usize) {
        let turns = users.iter_mut().map(|user| user.work(in_a_round, fault));
        let disturb = async {
            sleep(Duration::from_millis(random.u64(..in_a_round * 500))).await;
            let gateway = random.choice(stack.gateways_with_users()).unwrap();
            strike(&mut stack, fault, gateway).await;
        };
        tokio::join!(join_all(turns), disturb);
    }

    let mut tally = BTreeMap::new();
    for user in &users {
        user.audit(&stack).await;
        user.turns.iter().for_each(|it| *tally.entry((it.fault, it.output.code)).or_insert(0) += 1);
    }
    println!("turns by fault and exit status: {tally:?}");
    assert!(tally.keys().any(|(_, code)| *code == 0));
}

async fn strike(stack: &mut Stack, fault: Fault, gateway: &'static str) {
    let (service, absence) = match fault {
        Fault::Freeze => {
            stack.signal(gateway, "STOP");
            sleep(ABSENCE).await;
            return stack.signal(gateway, "CONT");
        }
        Fault::Wipe => {
            stack.lose(gateway).await;
            return stack.run(gateway).await;
        }
        Fault::Restart => (gateway, Duration::ZERO),
        Fault::Kill => (gateway, ABSENCE),
        Fault::Redis => ("redis", ABSENCE * 2 / 3),
        Fault::Objects => ("objects", Duration::ZERO),
    };
    stack.kill(service).await;
    sleep(absence).await;
    stack.run(service).await;
}

struct User {
    project: Project,
    token: String,
    next: u64,
    turns: Vec<Turn>,
}

impl User {
    async fn work(&mut self, count: u64, fault: Fault) {
        for number in self.next..self.next + count {
            let prompt = work::prompt(number);
            let mut arguments = vec!["--model", "gpt", "-p", &prompt];
            if number % 3 > 0 && self.turns.last().is_some_and(|last| last.output.code == 0) {
                arguments.push("--continue");
            }
            let client = self.project.spawn(&arguments);
            Edit::Beside.make(&self.project, number);
            let output = client.finish().await;
            let arrived = work::agents_edits(&self.project, number);
            self.turns.push(Turn { number, fault, output, arrived });
        }
        self.next += count;
    }

    async fn audit(&self, stack: &Stack) {
        let project = &self.project;
        let collect = async || (project.run(&["exec", "true"]).await.code == 0).then_some(());
        eventually("the last edits", collect).await;
        let (said, requests) = (self.transcripts(stack).await, stack.provider.requests());
        for turn @ Turn { number, output, arrived, .. } in &self.turns {
            let own = requests.iter().filter(|it| turn_of(it.prompt()) == Some(*number));
            // Only the answer to a turn's first call has a command.
            let commands = own.filter(|request| request.tool_results().is_empty()).count();
            assert!(commands <= 1, "it ran {commands} times: {turn:?}");
            let present = work::agents_edits(project, *number);
            let is_kept = arrived.iter().zip(present).all(|(then, now)| now || !then);
            assert!(is_kept, "only {present:?} are left: {turn:?}");
            let is_finished = *arrived == [true; 4] && chunks_in(&said, *number) == all_chunks();
            assert!(output.code == 1 || (output.code == 0 && is_finished), "{turn:?}");
            let users_edit =
                project.read(&shared_file(*number)).contains(&slot("human", *number, '+'));
            assert!(users_edit && project.exists(&format!("doomed/note-{number}")), "{turn:?}");
        }
    }

    /// The text of all chats, in which each turn must have ended.
    async fn transcripts(&self, stack: &Stack) -> String {
        let mut said = String::new();
        for chat in self.list(stack, "/v1/chats").await {
            let (session, id) = (chat["session"].as_str().unwrap(), chat["id"].as_str().unwrap());
            let events =
                self.list(stack, &format!("/v1/sessions/{session}/chats/{id}/events")).await;
            let updates = || events.iter().map(|event| &event["params"]["update"]);
            let count = |kind| updates().filter(|update| update["kind"] == kind).count();
            assert_eq!(count("turnStarted"), count("turnEnded"), "in {id}");
            said.extend(updates().filter_map(|update| update["content"]["text"].as_str()));
        }
        said
    }

    async fn list(&self, stack: &Stack, path: &str) -> Vec<Value> {
        let path = format!("{path}?limit=1000");
        let mut page = eventually(&path, async || {
            let (status, page) = stack.call("GET", &path, &self.token, Value::Null).await;
            (status == 200).then_some(page)
        })
        .await;
        assert_eq!(page["next"], Value::Null);
        std::mem::take(page["items"].as_array_mut().unwrap())
    }
}
