//! A program in a sandbox, with a terminal or with pipes.

use std::future::pending;

use bytes::{Bytes, BytesMut};
use remote_llm_link::{Message, Program, WindowSize};
use remote_llm_protocol::Failure;
use remote_llm_sandbox::{Command, Process, Sandbox, Terminal};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe::{Receiver, Sender};

const READ_BYTES: usize = 32 << 10;
/// More than a pipe or a terminal holds.
const MOST_LEFT_BYTES: usize = 1 << 20;
/// Tells the shell from one at home. A `.bashrc` can replace it.
const PROMPT: &str = "sandbox:${PWD}$ ";
const END_OF_INPUT: u8 = 4;

pub struct Running {
    pub process: Process,
    pub input: Input,
    pub output: Output,
}

pub enum Input {
    Terminal(std::sync::Arc<Terminal>),
    Pipe(Option<Sender>),
}

pub enum Output {
    Terminal(std::sync::Arc<Terminal>),
    Pipes(Option<Receiver>, Option<Receiver>),
}

impl Running {
    pub async fn start(
        sandbox: &Sandbox,
        Program { mut words, subfolder, terminal, .. }: Program,
        mut variables: Vec<(String, String)>,
    ) -> Result<Self, Failure> {
        if !subfolder.is_empty() {
            // An empty or ignored folder did not travel. If this fails, so does the program.
            sandbox.run(Command::new("mkdir", ["-p", "--", &subfolder])).await?;
        }
        if words.is_empty() {
            variables.insert(0, ("PS1".to_owned(), PROMPT.to_owned()));
        }
        let program =
            if words.is_empty() { remote_llm_sandbox::shell().to_owned() } else { words.remove(0) };
        variables.extend(terminal.iter().map(|it| ("TERM".to_owned(), known_kind(&it.kind))));
        let directory = Some(subfolder.into());
        let command = Command { directory, variables, ..Command::new(program, words) };
        let Some(WindowSize { rows, columns }) = terminal.map(|terminal| terminal.size) else {
            let mut process = sandbox.spawn(command).await?;
            let input = Input::Pipe(process.stdin.take());
            let output = Output::Pipes(process.stdout.take(), process.stderr.take());
            return Ok(Self { process, input, output });
        };
        let (process, terminal) = sandbox.spawn_in_terminal(command, rows, columns).await?;
        let terminal = std::sync::Arc::new(terminal);
        Ok(Self {
            process,
            input: Input::Terminal(terminal.clone()),
            output: Output::Terminal(terminal),
        })
    }
}

impl Input {
    /// Gives how much is dealt with. No bytes are the end of the input. What a program no longer
    /// reads is dropped. Cancel-safe.
    pub async fn write(&mut self, bytes: &[u8]) -> usize {
        let written = match self {
            Self::Terminal(terminal) if bytes.is_empty() => {
                terminal.write(&[END_OF_INPUT]).await.map(|_| 0).ok()
            }
            Self::Terminal(terminal) => terminal.write(bytes).await.ok(),
            Self::Pipe(Some(pipe)) if !bytes.is_empty() => pipe.write(bytes).await.ok(),
            Self::Pipe(pipe) => pipe.take().and(None),
        };
        written.unwrap_or(bytes.len())
    }

    pub fn resize(&self, size: WindowSize) {
        if let Self::Terminal(terminal) = self {
            terminal.resize(size.rows, size.columns);
        }
    }
}

impl Output {
    /// Never resolves once all is closed. Cancel-safe.
    pub async fn next(&mut self) -> Message {
        match self {
            Self::Terminal(terminal) => {
                let mut buffer = vec![0; READ_BYTES];
                match terminal.read(&mut buffer).await {
                    0 => pending().await,
                    length => Message::Data(Bytes::copy_from_slice(&buffer[..length])),
                }
            }
            Self::Pipes(output, errors) => tokio::select! {
                bytes = read(output) => Message::Data(bytes),
                bytes = read(errors) => Message::ErrorData(bytes),
            },
        }
    }

    /// What a program that has exited left unread. A child of it may go on writing for good, and a
    /// closed pipe would kill that, so the rest is thrown away.
    pub fn rest(self) -> Vec<Message> {
        let leave = |mut pipe: Receiver| {
            let rest = drain(|buffer| rustix::io::read(&pipe, buffer).unwrap_or(0));
            tokio::spawn(async move { tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await });
            rest
        };
        match self {
            Self::Terminal(terminal) => {
                drain(|buffer| terminal.read_now(buffer)).into_iter().map(Message::Data).collect()
            }
            Self::Pipes(output, errors) => (output.into_iter().flat_map(leave).map(Message::Data))
                .chain(errors.into_iter().flat_map(leave).map(Message::ErrorData))
                .collect(),
        }
    }
}

async fn read(pipe: &mut Option<Receiver>) -> Bytes {
    let mut bytes = BytesMut::with_capacity(READ_BYTES);
    if let Some(open) = pipe
        && let Ok(1..) = open.read_buf(&mut bytes).await
    {
        // The message is kept for a while, and so must not hold on to the whole buffer.
        return Bytes::copy_from_slice(&bytes);
    }
    *pipe = None;
    pending().await
}

fn drain(mut read: impl FnMut(&mut [u8]) -> usize) -> Vec<Bytes> {
    let (mut all, mut buffer) = (Vec::new(), vec![0; READ_BYTES]);
    while all.len() < MOST_LEFT_BYTES
        && let length @ 1.. = read(&mut buffer)
    {
        all.extend_from_slice(&buffer[..length]);
    }
    all.chunks(READ_BYTES).map(Bytes::copy_from_slice).collect()
}

/// Programs refuse to draw on a terminal that the server has no description of, and most
/// terminals understand xterm's.
fn known_kind(kind: &str) -> String {
    let is_name = kind.chars().all(|it| it.is_ascii_alphanumeric() || "-+._".contains(it));
    let is_described = |directory| {
        let initial = kind.get(..1).filter(|_| is_name && !kind.starts_with('.'));
        initial.is_some_and(|it| std::path::Path::new(directory).join(it).join(kind).is_file())
    };
    let is_known =
        ["/etc/terminfo", "/lib/terminfo", "/usr/share/terminfo"].into_iter().any(is_described);
    if is_known { kind } else { "xterm-256color" }.to_owned()
}
