//! The file tools. They run inside the sandbox, in the server's own program, so a path or a link
//! can lead only where a command could go.

mod edit;
mod find;
mod library;
mod patch;
mod read;
mod text;
mod write;

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use remote_llm_protocol::Failure;
use remote_llm_sandbox::{Command, Sandbox};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::process::{ProcessEvent, Running};
pub use library::{Entry, Library};
pub use patch::{Action, Patch};
pub use write::Change;

/// The first argument that makes the server's program a file tool.
pub const ARGUMENT: &str = "--internal-file-tool";

const MAX_FILE_BYTES: u64 = 32 << 20;
const MAX_RESULT_BYTES: usize = 16 << 20;

/// Relative paths start at the project's root.
#[derive(Serialize, Deserialize)]
pub enum Operation {
    /// Gives a [`Library`].
    Library {
        roots: Vec<PathBuf>,
        memory: Option<PathBuf>,
        budget: usize,
    },
    /// Gives what the entry tells the model, as a string.
    Body(Entry),
    Call {
        call: FileCall,
        budget: usize,
        preview: bool,
    },
    /// Gives a [`Change`] for each of its files, in place of an [`FileResult`].
    Patch {
        request: Patch,
        preview: bool,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub enum FileCall {
    Read(read::ReadFile),
    List(find::List),
    Search(find::Search),
    Write(write::WriteFile),
    Edit(edit::Edit),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum FileResult {
    Text(String),
    Image { mime_type: String, base64: String },
    Changed(Change),
}

/// The server's side. Dropping the future ends the operation.
pub async fn run<T: DeserializeOwned>(
    sandbox: &Sandbox,
    operation: &Operation,
) -> Result<T, Failure> {
    let command = Command::new(sandbox.own_program(), [ARGUMENT]);
    let input = serde_json::to_vec(operation).expect("paths come from JSON, so they are UTF-8");
    let mut running = Running::start(sandbox, command, input).await?;
    let mut result = Vec::new();
    let code = loop {
        match running.next().await? {
            ProcessEvent::Output(_, bytes) => result.extend(bytes),
            ProcessEvent::Exited(code) => break code,
        }
        if result.len() > MAX_RESULT_BYTES {
            return Err(Failure::other("the result is over 16 MiB"));
        }
    };
    serde_json::from_slice(&result)
        .map_err(|_| Failure::other(format!("the file tool ended with status {code}")))?
}

/// The sandbox's side: one operation on standard input, its result on standard output.
pub fn answer() -> io::Result<()> {
    let operation = serde_json::from_str(&io::read_to_string(io::stdin())?)?;
    let result = match operation {
        Operation::Library { roots, memory, budget } => {
            return print(&Ok::<_, Failure>(Library::read(&roots, memory.as_deref(), budget)));
        }
        Operation::Body(entry) => return print(&entry.body()),
        Operation::Call { call, budget, preview } => match call {
            FileCall::Read(request) => request.run(budget),
            FileCall::List(request) => request.run(),
            FileCall::Search(request) => request.run(budget),
            FileCall::Write(request) => request.run(preview),
            FileCall::Edit(request) => request.run(preview),
        },
        Operation::Patch { request, preview } => return print(&request.run(preview)),
    };
    print(&result)
}

fn print(result: &impl Serialize) -> io::Result<()> {
    writeln!(io::stdout(), "{}", serde_json::to_string(result)?)
}

/// Reads a regular file. Anything else could block or never end.
fn load(path: &Path) -> Result<Vec<u8>, Failure> {
    let read = || {
        let metadata = path.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        if metadata.len() > MAX_FILE_BYTES {
            return Err(io::Error::other("it is over 32 MiB; use a command on it"));
        }
        let mut bytes = Vec::with_capacity(metadata.len() as usize);
        std::fs::File::open(path)?.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
        Ok(bytes)
    };
    read().map_err(|error| Failure::because(format!("cannot read {}", path.display()), &error))
}

#[cfg(test)]
impl FileResult {
    fn text(self) -> String {
        match self {
            Self::Text(text) => text,
            other => panic!("{other:?}"),
        }
    }
}
