//! Follows a program in the sandbox: its output as it comes, then its exit.

use remote_llm_protocol::Failure;
use remote_llm_protocol::extension::Stream;
use remote_llm_sandbox::{Command, Process, Sandbox};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe::Receiver;

const READ_BYTES: usize = 64 << 10;

/// Dropping this kills the program, unless it has exited.
pub struct Running {
    process: Process,
    stdout: Option<Receiver>,
    stderr: Option<Receiver>,
    exit_code: Option<i32>,
}

pub enum ProcessEvent {
    Output(Stream, Vec<u8>),
    Exited(i32),
}

impl Running {
    /// The program's standard input is `input`, and then closed.
    pub async fn start(
        sandbox: &Sandbox,
        command: Command,
        input: Vec<u8>,
    ) -> Result<Self, Failure> {
        let mut process = sandbox.spawn(command).await?;
        if let Some(mut stdin) = process.stdin.take().filter(|_| !input.is_empty()) {
            tokio::spawn(async move { stdin.write_all(&input).await });
        }
        let (stdout, stderr) = (process.stdout.take(), process.stderr.take());
        Ok(Self { process, stdout, stderr, exit_code: None })
    }

    /// Does not wait for the pipes to close, as a child in the background may hold them for good.
    /// Cancel-safe.
    pub async fn next(&mut self) -> Result<ProcessEvent, Failure> {
        let code = match self.exit_code {
            Some(code) => code,
            None => tokio::select! {
                bytes = read(&mut self.stdout) => return Ok(ProcessEvent::Output(Stream::Stdout, bytes)),
                bytes = read(&mut self.stderr) => return Ok(ProcessEvent::Output(Stream::Stderr, bytes)),
                code = self.process.wait() => *self.exit_code.insert(code?),
            },
        };
        for (stream, pipe) in
            [(Stream::Stdout, &mut self.stdout), (Stream::Stderr, &mut self.stderr)]
        {
            if let Some(bytes) = pipe.take().map(leave).filter(|bytes| !bytes.is_empty()) {
                return Ok(ProcessEvent::Output(stream, bytes));
            }
        }
        Ok(ProcessEvent::Exited(code))
    }

    /// Kills the program's process group. The exit still comes from [`Self::next`].
    pub fn kill(&self) {
        self.process.kill();
    }
}

/// Never resolves once the pipe has closed.
async fn read(pipe: &mut Option<Receiver>) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(READ_BYTES);
    if let Some(open) = pipe
        && let Ok(1..) = open.read_buf(&mut bytes).await
    {
        return bytes;
    }
    *pipe = None;
    std::future::pending().await
}

/// Takes what the pipe holds now, which is all that the program wrote. What its children write
/// later is thrown away: closing the pipe would kill a server at its next log line.
fn leave(mut pipe: Receiver) -> Vec<u8> {
    let mut bytes = vec![0; rustix::io::ioctl_fionread(&pipe).unwrap_or(0) as usize];
    let length = rustix::io::read(&pipe, &mut bytes).unwrap_or(0);
    bytes.truncate(length);
    tokio::spawn(async move { tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await });
    bytes
}
