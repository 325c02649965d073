//! Plays a prompt, one step a line. A line that is no step is passed over.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::ops::ControlFlow::{self, Break, Continue};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant, UNIX_EPOCH};

use remote_llm_protocol::{random_hex, rpc};
use serde_json::{Value, json};

use super::{Agent, chunk, memory, update};

/// Gives the stop reason.
pub fn play(agent: &mut Agent, chat: &str, script: &str) -> io::Result<String> {
    let mut turn = Turn { agent, chat, on_cancel: "cancelled".to_owned() };
    for line in script.lines() {
        let (step, argument) = line.trim().split_once(' ').unwrap_or((line.trim(), ""));
        if let Break(reason) = turn.step(step, argument)? {
            return Ok(reason);
        }
    }
    Ok("end_turn".to_owned())
}

/// `Break` ends the turn with a stop reason.
type Next = ControlFlow<String>;

struct Turn<'a> {
    agent: &'a mut Agent,
    chat: &'a str,
    /// The stop reason to answer a cancel with, or `ignore`.
    on_cancel: String,
}

impl Turn<'_> {
    fn step(&mut self, step: &str, argument: &str) -> io::Result<Next> {
        let (first, rest) = argument.split_once(' ').unwrap_or((argument, ""));
        match step {
            "say" => self.say(&format!("{argument}\n"))?,
            "count" if rest.is_empty() => self.count(1, number(first)?)?,
            "count" => self.count(number(first)?, number(rest)?)?,
            "stamp" => {
                for _ in 0..number(first)? {
                    std::thread::sleep(Duration::from_millis(1));
                    let now = UNIX_EPOCH.elapsed().map_err(io::Error::other)?;
                    self.say(&format!("stamp {}\n", now.as_nanos()))?;
                }
            }
            "update" => self.agent.send(&update(self.chat, &serde_json::from_str(argument)?))?,
            "recall" => self.say(&fs::read_to_string(memory(self.chat))?)?,
            "write" => fs::write(first, format!("{rest}\n"))?,
            "append" => {
                let mut file = OpenOptions::new().create(true).append(true).open(first)?;
                file.write_all(format!("{rest}\n").as_bytes())?;
            }
            "run" => {
                let output = shell(argument).output()?;
                self.say(&String::from_utf8_lossy(&[output.stdout, output.stderr].concat()))?;
            }
            "detach" => {
                let mut command = shell(&format!("setsid {argument} &"));
                command.stdout(Stdio::null()).stderr(Stdio::null()).status()?;
            }
            "ask" => return self.ask(argument),
            "form" => return self.form(serde_json::from_str(argument)?),
            "on-cancel" => self.on_cancel = argument.to_owned(),
            "wait" => return Ok(self.wait(|_| false)),
            "wait-for" => return Ok(self.wait(|_| Path::new(argument).exists())),
            "sleep" => {
                let end = Instant::now() + Duration::from_millis(number(first)? as u64);
                return Ok(self.wait(|_| Instant::now() >= end));
            }
            "big" => self.big(number(first)?)?,
            "endless" => loop {
                self.agent.output.write_all(&[b'x'; 1 << 16])?;
            },
            "noise" => self.agent.make_noise()?,
            "fail" => return Err(io::Error::other(argument)),
            "exit" => std::process::exit(number(first)? as i32),
            _ => {}
        }
        Ok(Continue(()))
    }

    fn say(&mut self, text: &str) -> io::Result<()> {
        self.agent.send(&chunk(self.chat, "agent_message_chunk", text))
    }

    /// Formats the frame once, so that the agent is not what a benchmark measures.
    fn count(&mut self, first: usize, last: usize) -> io::Result<()> {
        let frame = chunk(self.chat, "agent_message_chunk", "chunk #\n");
        let (before, after) = frame.rsplit_once('#').expect("the frame has the placeholder");
        for number in first..=last {
            writeln!(self.agent.output, "{before}{number}{after}")?;
        }
        self.agent.output.flush()
    }

    /// One chunk of `bytes` bytes of `é`, in two writes that part inside a character.
    fn big(&mut self, bytes: usize) -> io::Result<()> {
        let line = chunk(self.chat, "agent_message_chunk", &"é".repeat(bytes / 2)) + "\n";
        let (start, end) = line.as_bytes().split_at(line.floor_char_boundary(line.len() / 2) + 1);
        self.agent.output.write_all(start)?;
        self.agent.output.flush()?;
        std::thread::sleep(Duration::from_millis(20));
        self.agent.output.write_all(end)?;
        self.agent.output.flush()
    }

    /// Anything but consent ends the turn.
    fn ask(&mut self, title: &str) -> io::Result<Next> {
        let id = random_hex::<4>();
        let request = json!({
            "sessionId": self.chat,
            "toolCall": {"toolCallId": id, "title": title, "kind": "execute"},
            "options": [
                {"optionId": "no", "name": "Deny", "kind": "reject_once"},
                {"optionId": "yes", "name": "Allow", "kind": "allow_once"},
            ],
        });
        self.agent.send(&rpc::request(&id, "session/request_permission", &request))?;
        let mut allowed = false;
        let next = self.wait(|frame| {
            allowed = frame["result"]["outcome"]["optionId"] == "yes";
            frame["id"] == id
        });
        if next.is_break() {
            return Ok(next);
        }
        self.say(if allowed { "allowed\n" } else { "denied\n" })?;
        Ok(if allowed { Continue(()) } else { Break("end_turn".to_owned()) })
    }

    /// Says the response.
    fn form(&mut self, schema: Value) -> io::Result<Next> {
        let id = random_hex::<4>();
        let request = json!({
            "sessionId": self.chat, "mode": "form", "message": "Fill this in.", "requestedSchema": schema,
        });
        self.agent.send(&rpc::request(&id, "elicitation/create", &request))?;
        let mut response = Value::Null;
        let next = self.wait(|frame| {
            response = frame.get("error").unwrap_or(&frame["result"]).clone();
            frame["id"] == id
        });
        self.say(&format!("{response}\n")).map(|()| next)
    }

    /// `done` sees each frame that arrives, and null every few milliseconds.
    fn wait(&mut self, mut done: impl FnMut(&Value) -> bool) -> Next {
        loop {
            let frame = self.agent.incoming.recv_timeout(Duration::from_millis(10));
            let frame = frame.unwrap_or_default();
            if frame["method"] == "session/cancel" && self.on_cancel != "ignore" {
                return Break(self.on_cancel.clone());
            }
            if done(&frame) {
                return Continue(());
            }
        }
    }
}

fn shell(line: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", line]).stdin(Stdio::null());
    command
}

fn number(text: &str) -> io::Result<usize> {
    text.parse().map_err(|_| io::Error::other(format!("{text:?} is not a number")))
}
