//! Standard input while a program runs. It is the program's, but for answers about hosts.

use std::collections::VecDeque;
use std::io::{ErrorKind, Read};
use std::sync::{Arc, Mutex};

use remote_llm_client::streams::ProgramHandle;
use tokio::sync::mpsc;

const READ_BYTES: usize = 32 << 10;
const CONTROL_T: &[u8] = b"\x14";
const CONTROL_N: &[u8] = b"\x0e";

/// Reads on threads, as a read of standard input cannot be given up.
#[derive(Clone)]
pub struct Keyboard {
    program: ProgramHandle,
    /// The user is being asked about the first.
    hosts: Arc<Mutex<VecDeque<String>>>,
    answered: mpsc::UnboundedSender<Option<String>>,
}

impl Keyboard {
    /// After each answer, the receiver gives the host to ask about next.
    pub fn new(program: ProgramHandle) -> (Self, mpsc::UnboundedReceiver<Option<String>>) {
        let (answered, next) = mpsc::unbounded_channel();
        (Self { program, hosts: Arc::default(), answered }, next)
    }

    /// Gives the host back if it is the one to ask about now.
    pub fn ask(&self, host: String) -> Option<String> {
        let mut hosts = self.hosts.lock().expect("no holder panics");
        hosts.push_back(host.clone());
        (hosts.len() == 1).then_some(host)
    }

    pub fn end_input(&self) {
        let program = self.program.clone();
        std::thread::spawn(move || program.write_blocking(&[]));
    }

    pub fn pass_on(&self) {
        let (keyboard, mut buffer) = (self.clone(), vec![0; READ_BYTES]);
        std::thread::spawn(move || {
            loop {
                let typed = match std::io::stdin().read(&mut buffer) {
                    Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                    read => &buffer[..read.unwrap_or(0)],
                };
                if answer_in(typed).is_some_and(|allowed| keyboard.answer(Some(allowed))) {
                    continue;
                }
                if !keyboard.program.write_blocking(typed) || typed.is_empty() {
                    return;
                }
            }
        });
    }

    /// For a program that gets no input.
    pub fn read_answer(&self) {
        let keyboard = self.clone();
        std::thread::spawn(move || {
            let mut line = String::new();
            let _ = std::io::stdin().read_line(&mut line);
            keyboard.answer(answer_in(line.as_bytes()));
        });
    }

    /// Says whether there was a question.
    fn answer(&self, allowed: Option<bool>) -> bool {
        let mut hosts = self.hosts.lock().expect("no holder panics");
        let Some(host) = hosts.pop_front() else { return false };
        self.program.answer_host(host, allowed);
        self.answered.send(hosts.front().cloned()).is_ok()
    }
}

/// No single letter answers, since the user may be in the middle of a word.
fn answer_in(typed: &[u8]) -> Option<bool> {
    match &typed.trim_ascii().to_ascii_lowercase()[..] {
        CONTROL_T | b"yes" => Some(true),
        CONTROL_N | b"no" => Some(false),
        _ => None,
    }
}
