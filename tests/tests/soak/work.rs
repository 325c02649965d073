//! What the agent and the user do in each turn. Every edit has a place of its own, so the audit
//! can tell whose is missing.

use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use fastrand::Rng;
use remote_llm_protocol::random_hex;
use remote_llm_tests::{Project, Reply, Request, eventually, processes_with};
use serde_json::json;

/// The chunks that the model says before its command, and again after it.
const CHUNKS: u64 = 10;
/// This many turns share one file, so that their edits have to be merged.
const TURNS_IN_A_FILE: u64 = 20;

pub struct Work {
    /// In the command line of every process that a turn starts.
    mark: String,
}

/// What the user edits while a turn runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edit {
    /// Another line of a file that the agent edits.
    Beside,
    /// Also the very line that the agent edits, in another file.
    Against,
}

impl Work {
    pub fn prepare(project: &Project, turns: Range<u64>) -> Self {
        for first in turns.clone().step_by(TURNS_IN_A_FILE as usize) {
            let turns = first..first + TURNS_IN_A_FILE;
            let slots = turns.flat_map(|turn| [slot("agent", turn, '-'), slot("human", turn, '-')]);
            project.write(&shared_file(first), slots.collect::<String>());
        }
        for turn in turns {
            project.write(&format!("contested/{turn}"), "human:- agent:-\n");
            project.write(&format!("doomed/{turn}"), format!("{turn}\n"));
        }
        project.commit();
        Self { mark: format!("soak-{}", random_hex::<8>()) }
    }

    /// Its command notes in HOME, which no sync touches, that it began and that it finished.
    pub fn model(&self, mut random: Rng) -> impl FnMut(&Request) -> Option<Reply> + use<> {
        let mark = self.mark.clone();
        move |request| {
            let turn = turn_of(request.prompt())?;
            let first_call = request.tool_results().is_empty();
            let chunks = if first_call { 0..CHUNKS } else { CHUNKS..2 * CHUNKS };
            let reply = chunks.fold(Reply::new(), |reply, index| {
                reply.text(chunk(turn, index)).pause(Duration::from_millis(random.u64(..8)))
            });
            let command = format!(
                "echo began {turn} >>~/witness
                sed -i 's/^agent {turn:06}:-/agent {turn:06}:+/' {shared}
                sed -i s/agent:-/agent:+/ contested/{turn}
                sleep 0.0{nap}
                mkdir -p made && echo {turn} >>made/{turn}
                rm doomed/{turn}
                setsid sh -c 'sleep 20; : {mark}' >/dev/null 2>&1 &
                echo finished {turn} >>~/witness",
                shared = shared_file(turn),
                nap = random.u8(..6),
            );
            let arguments = json!({"command": command});
            Some(if first_call { reply.tool_call("run_command", arguments) } else { reply })
        }
    }

    pub async fn until_no_command_runs(&self) {
        let none = async || processes_with(&self.mark).is_empty().then_some(());
        let gone =
            tokio::time::timeout(Duration::from_secs(10), eventually("commands", none)).await;
        assert!(gone.is_ok(), "outlived the server: {:?}", processes_with(&self.mark));
    }
}

impl Edit {
    /// Writes single bytes in place. Writing a whole file could undo a change that the client has
    /// just applied, and that would be the user's doing.
    pub fn make(self, project: &Project, turn: u64) {
        let set = |path: &str, offset: usize| {
            let file = File::options().write(true).open(project.root().join(path)).unwrap();
            file.write_all_at(b"+", offset as u64).unwrap();
        };
        let line = slot("human", turn, '-');
        let slots_before = (turn % TURNS_IN_A_FILE * 2 + 1) as usize;
        set(&shared_file(turn), slots_before * line.len() + line.find('-').unwrap());
        fs::write(project.root().join(format!("doomed/note-{turn}")), "mine\n").unwrap();
        if self == Self::Against {
            set(&format!("contested/{turn}"), "human:".len());
        }
    }
}

/// Which of the agent's edits the project has, in the order in which they are made.
pub fn agents_edits(project: &Project, turn: u64) -> [bool; 4] {
    let made = fs::read_to_string(project.root().join(format!("made/{turn}")));
    [
        project.read(&shared_file(turn)).matches(&slot("agent", turn, '+')).count() == 1,
        project.read(&format!("contested/{turn}")).contains("agent:+"),
        made.is_ok_and(|made| made == format!("{turn}\n")),
        !project.exists(&format!("doomed/{turn}")),
    ]
}

pub fn prompt(turn: u64) -> String {
    format!("Do turn #{turn}.")
}

pub fn turn_of(prompt: &str) -> Option<u64> {
    prompt.rsplit_once("Do turn #")?.1.split_once('.')?.0.parse().ok()
}

/// The chunks of `turn` in `text`, as their indexes.
pub fn chunks_in(text: &str, turn: u64) -> Vec<u64> {
    let start = format!("[{turn}.");
    text.split(&start).skip(1).filter_map(|rest| rest.split_once(']')?.0.parse().ok()).collect()
}

pub fn all_chunks() -> Vec<u64> {
    (0..2 * CHUNKS).collect()
}

pub fn shared_file(turn: u64) -> String {
    format!("shared/{}", turn / TURNS_IN_A_FILE)
}

/// A line to edit, and one that keeps it apart from the next.
pub fn slot(owner: &str, turn: u64, state: char) -> String {
    format!("{owner} {turn:06}:{state}\nend of {owner} {turn:06}\n")
}

fn chunk(turn: u64, index: u64) -> String {
    format!("[{turn}.{index}]\n")
}
