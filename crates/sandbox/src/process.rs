use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use remote_llm_protocol::Failure;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

use crate::Sandbox;
use crate::control::{self, Channel, Packet, Reply, Request};
use crate::sandbox::Ending;

/// How much [`Sandbox::run`] keeps of each stream.
const KEPT_BYTES: u64 = 1 << 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Command {
    pub program: PathBuf,
    pub arguments: Vec<String>,
    /// The project's root if none is given. A relative path starts there.
    pub directory: Option<PathBuf>,
    /// On top of the sandbox's own. A later value replaces an earlier one.
    pub variables: Vec<(String, String)>,
    /// Sends standard error to standard output.
    pub merge_output: bool,
    /// Its standard input is a terminal, which is to control it.
    pub has_terminal: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Signal {
    HangUp,
    Interrupt,
    Terminate,
    Kill,
}

impl Command {
    pub fn new(
        program: impl Into<PathBuf>,
        arguments: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let arguments = arguments.into_iter().map(Into::into).collect();
        Self { program: program.into(), arguments, ..Self::default() }
    }
}

/// A program in a sandbox. Dropping this kills it; what it left behind when it exited stays.
pub struct Process {
    pub stdin: Option<pipe::Sender>,
    pub stdout: Option<pipe::Receiver>,
    pub stderr: Option<pipe::Receiver>,
    id: u64,
    replies: Channel,
    control: Weak<Channel>,
    ending: Ending,
    exit_code: Option<i32>,
}

#[derive(Debug)]
pub struct Output {
    pub code: i32,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Sandbox {
    /// Starts a program in a process group of its own.
    pub async fn spawn(&self, command: Command) -> Result<Process, Failure> {
        let (their_input, input) = io::pipe().map_err(no_pipe)?;
        let (output, their_output) = io::pipe().map_err(no_pipe)?;
        let (errors, their_errors) = if command.merge_output {
            (None, their_output.try_clone().map_err(no_pipe)?)
        } else {
            io::pipe().map(|(ours, theirs)| (Some(ours), theirs)).map_err(no_pipe)?
        };

        // The pipes belong to the server's user, and `/dev/stdout` opens them again by name.
        let theirs = [their_input.as_fd(), their_output.as_fd(), their_errors.as_fd()];
        for pipe in theirs {
            rustix::fs::fchmod(pipe, 0o666.into()).map_err(|error| no_pipe(error.into()))?;
        }
        let receiver = |end: io::PipeReader| pipe::Receiver::from_owned_fd(end.into());
        let mut process = self.spawn_with(command, theirs).await?;
        process.stdin = Some(pipe::Sender::from_owned_fd(input.into()).map_err(no_pipe)?);
        process.stdout = Some(receiver(output).map_err(no_pipe)?);
        process.stderr = errors.map(receiver).transpose().map_err(no_pipe)?;
        Ok(process)
    }

    /// `streams` become its standard input, output and error.
    pub(crate) async fn spawn_with(
        &self,
        mut command: Command,
        streams: [BorrowedFd<'_>; 3],
    ) -> Result<Process, Failure> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        if let Err(no_room) = self.room().await {
            let told = rustix::io::write(streams[2], format!("{no_room}\n").as_bytes());
            told.map_err(|error| no_pipe(error.into()))?;
            command = unable_to_write(command);
        }
        command.directory = Some(self.project_path().join(command.directory.unwrap_or_default()));
        command.variables = [self.variables(), command.variables].concat();

        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        // Made before the request, so that a caller who gives up during it kills the program.
        let (replies, their_replies) = Channel::open().map_err(no_pipe)?;
        let process = Process {
            stdin: None,
            stdout: None,
            stderr: None,
            id,
            replies,
            control: Arc::downgrade(&self.control),
            ending: self.ending.clone(),
            exit_code: None,
        };
        let request = Request::Spawn { id, command };
        self.ask_on(&process.replies, their_replies, &request, &streams).await?;
        Ok(process)
    }

    /// Runs a program with no input, until it has exited and its output has closed.
    pub async fn run(&self, command: Command) -> Result<Output, Failure> {
        let mut process = self.spawn(command).await?;
        process.stdin = None;
        let (stdout, stderr) = (keep(process.stdout.take()), keep(process.stderr.take()));
        let (stdout, stderr, code) = tokio::join!(stdout, stderr, process.wait());
        Ok(Output { code: code?, stdout, stderr })
    }
}

impl Process {
    /// Gives the exit status, or 128 plus the signal. Fails if the sandbox ends first. Cancel-safe.
    pub async fn wait(&mut self) -> Result<i32, Failure> {
        if let Some(code) = self.exit_code {
            return Ok(code);
        }
        match self.replies.receive().await {
            Ok(Some(Packet { message: Reply::Exited(code), .. })) => {
                Ok(*self.exit_code.insert(code))
            }
            _ => Err(self.ending.reason().await),
        }
    }

    /// Kills the program's process group, unless the program has exited.
    pub fn kill(&self) {
        self.signal(Signal::Kill);
    }

    /// The same with any signal.
    pub fn signal(&self, signal: Signal) {
        let Some(channel) = self.control.upgrade().filter(|_| self.exit_code.is_none()) else {
            return;
        };
        let sent = control::send(&*channel, &Request::Signal { id: self.id, signal }, &[]);
        if sent.is_err() {
            // The init does not keep up, so the only way to end the program is to end all.
            channel.close();
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

fn no_pipe(error: io::Error) -> Failure {
    Failure::because("cannot make a pipe for a program", &error)
}

/// Lets a command delete files, but not make one longer.
fn unable_to_write(mut command: Command) -> Command {
    let program = std::mem::replace(&mut command.program, "/bin/sh".into());
    let start = ["-c", r#"ulimit -f 0 && exec "$@""#, "sh", &program.to_string_lossy()];
    command.arguments.splice(..0, start.map(str::to_owned));
    command
}

async fn keep(stream: Option<pipe::Receiver>) -> Vec<u8> {
    let mut kept = Vec::new();
    if let Some(mut stream) = stream {
        // A pipe that cannot be read has no more to give.
        let _ = (&mut stream).take(KEPT_BYTES).read_to_end(&mut kept).await;
        let _ = tokio::io::copy(&mut stream, &mut tokio::io::sink()).await;
    }
    kept
}
