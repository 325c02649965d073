//! Gives each user about the same claim to the CPU, where no cgroup does.
//!
//! The kernel shares the CPU among threads, or among process sessions if it has `autogroup`. So the
//! more of those a user keeps busy, the lower the priority of each. That slows nothing while a core
//! is free.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io, thread};

use rustix::process::{Pid, setpriority_process};

use super::census::Census;
use crate::control::Busy;

/// A thread cannot get its priority back, so a user with this few is left alone.
const FEW_THREADS: u64 = 3;
/// In one look. The next one does what is left.
const MOST_PAUSES: u32 = 8;

#[derive(Default)]
pub struct Fairness {
    /// The threads that were not running at the last look. One that has only just woken, as an
    /// agent's does, is not busy.
    resting: HashSet<i32>,
    /// The nice value of each process session that is not at 0.
    lowered: HashMap<i32, i32>,
}

impl Fairness {
    /// `others` is what the user's other sandboxes keep busy. Gives the same for this one.
    pub fn even_out(&mut self, census: &Census, others: Busy) -> Busy {
        let rested = std::mem::take(&mut self.resting);
        let (mut threads, mut busy_sessions) = (Vec::new(), HashSet::new());
        let mut sessions: HashMap<i32, PathBuf> = HashMap::new();
        for process in census.directories() {
            let tasks = fs::read_dir(process.join("task")).into_iter().flatten().flatten();
            for (thread, is_running, session) in tasks.filter_map(|task| read_state(&task.path())) {
                sessions.entry(session).or_insert_with(|| process.join("autogroup"));
                if !is_running {
                    self.resting.insert(thread);
                } else if !rested.contains(&thread) {
                    threads.push(thread);
                    busy_sessions.insert(session);
                }
            }
        }
        let busy = Busy { threads: threads.len() as u64, sessions: busy_sessions.len() as u64 };

        if busy.threads + others.threads > FEW_THREADS {
            for thread in threads.into_iter().filter_map(Pid::from_raw) {
                // It may have exited, or be lower already.
                let _ = setpriority_process(Some(thread), nice(busy.threads + others.threads));
            }
        }
        self.lowered.retain(|session, _| sessions.contains_key(session));
        let mut pauses = MOST_PAUSES;
        for (session, file) in sessions {
            let is_busy = busy_sessions.contains(&session);
            let wanted = if is_busy { nice(busy.sessions + others.sessions) } else { 0 };
            let present = self.lowered.entry(session).or_default();
            if *present != wanted && set_autogroup(&file, wanted, &mut pauses).is_ok() {
                *present = wanted;
            }
        }
        busy
    }
}

/// The kernel takes one such write every tenth of a second, from the whole host.
fn set_autogroup(file: &Path, nice: i32, pauses: &mut u32) -> io::Result<()> {
    loop {
        match fs::write(file, nice.to_string()) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock && *pauses > 0 => *pauses -= 1,
            written => return written,
        }
        thread::sleep(Duration::from_millis(105));
    }
}

/// The value at which `count` threads weigh as much as one at 0. Each step takes off a fifth.
fn nice(count: u64) -> i32 {
    ((count.max(1) as f64).log(1.25).round() as i32).min(19)
}

/// A thread's id, whether it runs or waits to, and its process session.
fn read_state(task: &Path) -> Option<(i32, bool, i32)> {
    let text = fs::read(task.join("stat")).ok()?;
    let text = String::from_utf8_lossy(&text);
    let mut fields = text.rsplit_once(") ")?.1.split(' ');
    let id = text.split(' ').next()?.parse().ok()?;
    Some((id, fields.next()? == "R", fields.nth(2)?.parse().ok()?))
}

#[cfg(test)]
mod tests {
    #[test]
    fn many_threads_weigh_as_much_as_one() {
        assert_eq!([0, 1, 2, 8, 64, 2048].map(super::nice), [0, 0, 3, 9, 19, 19]);
    }
}
