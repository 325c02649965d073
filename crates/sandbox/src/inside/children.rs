//! Starts the init's programs, and reaps them and every orphan.

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::sync::Arc;
use std::{fs, io, thread};

use parking_lot::{Condvar, Mutex};
use remote_llm_protocol::{Failure, FailureKind};
use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions, WaitOptions};

use super::init::answer;
use super::watch::Watch;
use crate::Command;
use crate::control::Reply;

#[derive(Default)]
pub struct Children {
    /// Held while a program starts and while one is reaped, so a pid in here is never stale.
    running: Mutex<HashMap<Pid, Child>>,
    started: Condvar,
}

struct Child {
    id: u64,
    replies: OwnedFd,
}

impl Children {
    pub fn start(watch: Option<Arc<Watch>>) -> io::Result<Arc<Self>> {
        process::set_child_subreaper(Some(process::getpid()))?;
        let children = Arc::new(Self::default());
        let reaper = children.clone();
        thread::Builder::new().spawn(move || reaper.reap(watch.as_deref()))?;
        Ok(children)
    }

    pub fn spawn(&self, id: u64, command: &Command, streams: [OwnedFd; 3], replies: OwnedFd) {
        let [input, output, errors] = streams;
        let mut running = self.running.lock();
        let mut program = std::process::Command::new(&command.program);
        if command.has_terminal {
            super::terminal::attach(&mut program);
        } else {
            program.process_group(0);
        }
        let spawned = program
            .args(&command.arguments)
            .current_dir(command.directory.as_deref().unwrap_or("/".as_ref()))
            .env_clear()
            .envs(command.variables.iter().cloned())
            .stdin(input)
            .stdout(output)
            .stderr(errors)
            .spawn();
        match spawned {
            Ok(child) => {
                answer(&replies, Ok(Reply::Done));
                running.insert(Pid::from_child(&child), Child { id, replies });
                self.started.notify_one();
            }
            Err(error) => answer(&replies, Err(cannot_run(command, &error))),
        }
    }

    pub fn signal(&self, id: u64, signal: crate::Signal) {
        let signal = match signal {
            crate::Signal::HangUp => Signal::HUP,
            crate::Signal::Interrupt => Signal::INT,
            crate::Signal::Terminate => Signal::TERM,
            crate::Signal::Kill => Signal::KILL,
        };
        if let Some((pid, _)) = self.running.lock().iter().find(|(_, child)| child.id == id) {
            // The program may have left its group, and either may have exited.
            let _ = process::kill_process_group(*pid, signal);
            if process::getpgid(Some(*pid)) != Ok(*pid) {
                let _ = process::kill_process(*pid, signal);
            }
        }
    }

    /// The orphans of each child that dies become children, until none is left.
    pub fn kill_all(&self) -> io::Result<()> {
        let _no_reaping = self.running.lock();
        let list = format!("/proc/self/task/{}/children", std::process::id());
        loop {
            for child in fs::read_to_string(&list)?.split_whitespace() {
                if let Some(pid) = child.parse().ok().and_then(Pid::from_raw) {
                    process::kill_process(pid, Signal::KILL)?;
                }
            }
            if process::wait(WaitOptions::empty()).is_err() {
                return Ok(());
            }
        }
    }

    fn reap(&self, watch: Option<&Watch>) {
        loop {
            // Only looks, since `spawn` itself collects a child that could not run its program.
            let _ = process::waitid(WaitId::All, WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
            let mut running = self.running.lock();
            match process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) => {
                    let Some(child) = running.remove(&pid) else { continue };
                    drop(running);
                    // A program that ran into a limit must not look like one that merely failed.
                    watch.inspect(|watch| watch.check());
                    let signal = status.terminating_signal().unwrap_or_default();
                    let code = status.exit_status().unwrap_or(128 + signal);
                    answer(&child.replies, Ok(Reply::Exited(code)));
                }
                Err(Errno::CHILD) => self.started.wait(&mut running),
                _ => {}
            }
        }
    }
}

fn cannot_run(command: &Command, error: &io::Error) -> Failure {
    let short =
        |path: &std::path::Path| path.to_string_lossy().chars().take(200).collect::<String>();
    if let Some(directory) = command.directory.as_deref().filter(|directory| !directory.is_dir()) {
        return Failure::invalid(format!("{} is not a directory in the sandbox", short(directory)));
    }
    let failure = Failure::because(format!("cannot run {}", short(&command.program)), error);
    if error.kind() != io::ErrorKind::NotFound {
        return failure;
    }
    Failure { kind: FailureKind::NotFound, ..failure }
        .hint("the operator can install it on the server, or add it with SANDBOX_PATH")
}
