//! Drives the real states of both ends together, in a seeded order, through cuts, crashes, stops
//! and cancels. Frames keep their order on one socket; all else may overtake all else.
//!
//! Two users start chats in one session, so one may move to a sibling. A third joins the first's
//! chat.

mod gateway;
mod user;

use std::collections::BTreeMap;

use fastrand::Rng;
use remote_llm_protocol::Mode;
use remote_llm_protocol::extension::Event as LogEvent;
use remote_llm_turns::client::Standing;
use remote_llm_turns::session::{Event, Intake, Selection, Stop};

use self::gateway::Session;
use self::user::User;

const STEPS_WITH_FAULTS: usize = 1_000;
const MOST_STEPS_TO_SETTLE: usize = 50_000;
const GUEST: usize = 2;

struct World {
    random: Rng,
    sessions: [Session; 3],
    users: Vec<User>,
}

#[test]
fn nothing_is_lost_or_doubled_with_a_connection_or_a_server() {
    let seeds = std::env::var("TURN_SEEDS").map_or(600, |count| count.parse().unwrap());
    let mut met: BTreeMap<&str, usize> = BTreeMap::new();
    for seed in 0..seeds {
        let world = std::panic::catch_unwind(|| World::run(seed));
        for (what, count) in world.unwrap_or_else(|_| panic!("with seed {seed}")).met() {
            *met.entry(what).or_default() += count;
        }
    }
    assert!(met.values().all(|count| *count > 50), "the simulation misses something: {met:?}");
}

impl World {
    fn run(seed: u64) -> Self {
        let user = |number, chat: &str| User::new(number, chat.parse().unwrap(), 0, Standing::New);
        let users = vec![user(0, "first"), user(1, "second")];
        let mut world = Self { random: Rng::with_seed(seed), sessions: Default::default(), users };
        for _ in 0..STEPS_WITH_FAULTS {
            world.disturb();
            world.advance(true);
        }
        let settled = (0..MOST_STEPS_TO_SETTLE).any(|_| {
            world.advance(false);
            world.sessions.iter().all(|session| session.state.is_asleep())
                && world.users.iter().all(|user| user.is_done(&world.sessions))
        });
        assert!(settled, "something waits for ever, or a sandbox never stops");
        world.check();
        world
    }

    /// What people, networks and operators do.
    fn disturb(&mut self) {
        let Self { random, sessions, users } = self;
        if users.len() == GUEST && !users[0].seen.is_empty() {
            let standing = Standing::Existing { with_history: true };
            users.push(User::new(GUEST, users[0].chat.clone(), users[0].session, standing));
        }
        let count = users.len();
        let user = &mut users[random.usize(..count)];
        match random.u32(..1_000) {
            0..25 => user.prompt(sessions),
            25..45 if user.number != GUEST => {
                user.set_mode(Mode::ALL[random.usize(..Mode::ALL.len())], sessions)
            }
            45..52 => user.cancel(sessions),
            52..57 => user.fail_upload(sessions),
            57..75 => sessions[user.session].cut(user.number),
            75..78 => sessions.iter_mut().for_each(Session::crash),
            78..80 => sessions.iter_mut().for_each(|session| session.step(Event::Drain, None)),
            80..85 => sessions[user.session].step(Event::SandboxUnwanted, None),
            85..110 => user.want_so_far(random.u64(..), sessions),
            _ => {}
        }
    }

    /// What happens by itself.
    fn advance(&mut self, faults: bool) {
        let Self { random, sessions, users } = self;
        let count = users.len();
        let user = &mut users[random.usize(..count)];
        match random.u8(..20) {
            0..8 => user.listen(sessions),
            8..12 => sessions[user.session].receive(user.number),
            12..15 => user.work(random, sessions),
            15 => user.answer(random.bool(), sessions),
            16..18 => sessions[user.session].work(random, faults),
            18 => sessions[random.usize(..3)].work(random, faults),
            _ if *sessions[0].state.intake() != Intake::Draining => {}
            _ if sessions.iter().all(|session| session.state.is_asleep()) => {
                sessions.iter_mut().for_each(Session::crash);
            }
            _ => {
                sessions[random.usize(..3)].step(Event::Stop(Selection::All, Stop::Shutdown), None)
            }
        }
    }

    fn check(&self) {
        let starts: Vec<_> = self.sessions.iter().flat_map(|session| &session.starts).collect();
        for user in &self.users {
            let log = &self.sessions[user.session].chats[&user.chat].log;
            let all: Vec<_> = (1..=log.len() as u64).collect();
            assert_eq!(user.seen, all, "each event is seen once, in order");

            for (turn, mode) in &user.prompts {
                let ran: Vec<_> = starts.iter().filter(|it| it.0 == *turn).map(|it| it.1).collect();
                let told: Vec<_> = user.finished.iter().filter(|it| it.turn == *turn).collect();
                assert!(ran.len() <= 1, "{turn} ran twice");
                assert_eq!(told.len(), 1, "{turn} finishes once");
                assert_eq!(told[0].end.is_some(), ran.len() == 1, "{turn} is reported as it went");
                if user.number != GUEST {
                    assert!(ran.iter().all(|it| it == mode), "{turn} ran in {ran:?}, not {mode:?}");
                }
            }
            for event in log {
                if let LogEvent::PermissionSettled { request, allowed: true } = event {
                    let was_allowed = self.users.iter().any(|it| it.allowed.contains(request));
                    assert!(was_allowed, "nobody allowed {request}");
                }
            }
        }
    }

    fn met(&self) -> [(&'static str, usize); 6] {
        let finished = || self.users.iter().flat_map(|user| &user.finished);
        let sets = self.sessions[0].change_sets.windows(2);
        [
            ("moves to a sibling", self.users.iter().filter(|user| user.session > 0).count()),
            ("early fetches", self.users.iter().map(|user| user.early_fetches).sum()),
            ("turns that ran", finished().filter(|it| it.end.is_some()).count()),
            ("cut turns", finished().filter(|it| it.end.is_some() && it.failure.is_some()).count()),
            ("turns that never ran", finished().filter(|it| it.end.is_none()).count()),
            ("turns with several sets", sets.filter(|pair| pair[0].turn == pair[1].turn).count()),
        ]
    }
}
