//! Many turns under random faults, and then an audit of what they left. The seed fixes which
//! faults strike and when; how far a turn has come by then is up to the machine.
//!
//! `scripts/soak` sets `SOAK_TURNS` and `SOAK_SEED` for the long form.

mod audit;
mod cluster;
mod upheaval;
mod work;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use fastrand::Rng;
use remote_llm_tests::{Output, Project, Relay, Server, eventually, processes_with, setting};
use tokio::time::sleep;

use self::work::{Edit, Work};

#[tokio::test]
async fn nothing_is_lost_or_doubled_under_random_faults() {
    let (count, seed) = (setting("SOAK_TURNS", 40), setting("SOAK_SEED", 1));
    println!("{count} turns, seed {seed}");
    let mut soak = Soak::start(count, seed).await;
    let mut turns = Vec::new();
    for number in 0..count {
        let turn = soak.run(number).await;
        audit::exit_status(&turn, &soak);
        turns.push(turn);
        if number % 100 == 99 {
            println!("{} turns done", number + 1);
        }
    }
    soak.settle().await;

    audit::users_edits(&turns, &soak);
    audit::agents_edits(&turns, &soak).await;
    audit::events_and_usage(&turns, &soak).await;
    soak.server.terminate().await;
    soak.until_no_process_is_left().await;

    let mut tally = BTreeMap::new();
    for turn in &turns {
        *tally.entry((turn.fault, turn.output.code)).or_insert(0) += 1;
    }
    println!("turns by fault and exit status: {tally:?}");
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    None,
    Cut,
    Outage,
    Stall,
    Cancel,
    Drain,
    ClientKill,
    ServerKill,
    BothKilled,
}

#[derive(Debug)]
struct Turn {
    number: u64,
    fault: Fault,
    edit: Edit,
    output: Output,
}

struct Soak {
    server: Server,
    relay: Relay,
    project: Project,
    token: String,
    work: Work,
    random: Rng,
    /// How long an undisturbed turn takes here. Faults are spread over that time.
    usual: Duration,
}

impl Soak {
    async fn start(count: u64, seed: u64) -> Self {
        let server = Server::start().await;
        let relay = Relay::start(server.gateway).await;
        let token = server.add_user("ann").await;
        let mut project = Project::new(&server, &token);
        project.through(&relay);
        let mut random = Rng::with_seed(seed);
        let work = Work::prepare(&project, 0..count);
        server.provider.respond_with(work.model(random.fork()));
        Self { server, relay, project, token, work, random, usual: Duration::ZERO }
    }

    async fn run(&mut self, number: u64) -> Turn {
        let fault = match self.random.u8(..100) {
            _ if number == 0 => Fault::None,
            0..20 => Fault::None,
            20..34 => Fault::Cut,
            34..41 => Fault::Cancel,
            41..45 => Fault::Drain,
            45..54 => Fault::Outage,
            54 => Fault::Stall,
            55..80 => Fault::ClientKill,
            80..94 => Fault::ServerKill,
            _ => Fault::BothKilled,
        };
        let edit = self.random.choice([Edit::Beside, Edit::Beside, Edit::Against]).unwrap();
        let [until_fault, until_edit] = [(); 2].map(|()| self.usual.mul_f64(self.random.f64()));
        let prompt = work::prompt(number);
        let mut arguments = vec!["--model", "gpt", "-p", &prompt];
        if number > 0 && self.random.u8(..3) == 0 {
            arguments.push("--continue");
        }

        let start = Instant::now();
        let client = self.project.spawn(&arguments);
        let user = async {
            sleep(until_edit).await;
            edit.make(&self.project, number);
        };
        let (server, relay, work) = (&mut self.server, &self.relay, &self.work);
        let disturbed = async {
            if fault != Fault::None {
                sleep(until_fault).await;
            }
            match fault {
                Fault::None | Fault::ClientKill => {}
                Fault::Cancel => client.signal("INT"),
                Fault::Drain => server.terminate().await,
                Fault::Cut => relay.cut(),
                Fault::Stall => relay.stall(),
                Fault::Outage => {
                    relay.set_down(true);
                    sleep(until_edit).await;
                    relay.set_down(false);
                }
                Fault::ServerKill | Fault::BothKilled => server.kill().await,
            }
            let restart = async {
                if matches!(fault, Fault::Drain | Fault::ServerKill | Fault::BothKilled) {
                    work.until_no_command_runs().await;
                    server.restart().await;
                }
            };
            let end = async {
                match fault {
                    Fault::ClientKill | Fault::BothKilled => client.kill().await,
                    _ => client.finish().await,
                }
            };
            (tokio::join!(restart, end).1, start.elapsed())
        };
        let ((), (output, took)) = tokio::join!(user, disturbed);
        if fault == Fault::None {
            self.usual = if number == 0 { took } else { (self.usual * 3 + took) / 4 };
        }
        Turn { number, fault, edit, output }
    }

    /// Lets the turns of killed clients end, and collects what they changed.
    async fn settle(&self) {
        eventually("the last turns to end", async || {
            let chats = self.list("/v1/chats").await;
            chats.iter().all(|chat| chat["running"] == false).then_some(())
        })
        .await;
        let output = self.project.run(&["exec", "--", "true"]).await;
        assert!(matches!(output.code, 0 | 3), "{output:?}");
    }

    async fn list(&self, path: &str) -> Vec<serde_json::Value> {
        let (mut items, mut query) = (Vec::new(), String::new());
        loop {
            let (status, mut page) = self.server.get(&self.token, &format!("{path}{query}")).await;
            assert_eq!(status, 200, "{page}");
            items.append(page["items"].as_array_mut().unwrap());
            let Some(next) = page["next"].as_str() else { return items };
            query = format!("?cursor={next}");
        }
    }

    async fn until_no_process_is_left(&self) {
        self.work.until_no_command_runs().await;
        let directory = self.server.directory().to_str().unwrap();
        let none = async || processes_with(directory).is_empty().then_some(());
        eventually("the sandboxes to end", none).await;
    }
}
