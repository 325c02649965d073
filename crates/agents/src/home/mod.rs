//! What an agent finds in HOME when it starts: its profile's files, the user's personal setup, and
//! the way to its memory of the project.

mod merging;
mod writer;

use std::collections::BTreeMap;
use std::path::PathBuf;

use remote_llm_protocol::Failure;
use remote_llm_protocol::extension::Base64;
use remote_llm_protocol::personal::PersonalSetup;
use remote_llm_sandbox::Command;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::Launch;
use crate::profile::{Profile, Setup};
pub use merging::own_instructions;
pub use writer::{ARGUMENT, write};

const MAX_COMPLAINT_BYTES: u64 = 500;

/// By paths below HOME.
#[derive(Default, Serialize, Deserialize)]
struct Contents {
    entries: BTreeMap<String, Entry>,
    /// The paths that hold something of the personal setup.
    personal: Vec<String>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Entry {
    File {
        content: Base64,
        executable: bool,
    },
    Link(String),
    /// A link to this folder, which is made and takes in what was at the link's place.
    Shared(PathBuf),
    Nothing,
}

/// A built-in agent has no profile.
pub async fn prepare(
    launch: &Launch,
    personal: &PersonalSetup,
    profile: Option<(&Profile, &Setup)>,
) -> Result<(), Failure> {
    let sandbox = &launch.sandbox;
    let mut ours = BTreeMap::new();
    if let Some((profile, setup)) = profile {
        for path in &profile.home_paths {
            let entry = match (setup.files.get(path), setup.links.get(path)) {
                (Some(text), _) => Entry::text(text.clone()),
                (None, Some(target)) => Entry::Link(target.clone()),
                // It belongs to another mode.
                (None, None) => Entry::Nothing,
            };
            ours.insert(path.clone(), entry);
        }
        if let Some((path, shared)) = setup.memory.clone().zip(sandbox.memory_path()) {
            ours.insert(path, Entry::Shared(shared.join(&profile.name)));
        }
    }
    let contents = merging::contents(personal, ours, &sandbox.home_path().to_string_lossy());
    // This looks at one name directly in HOME, and follows no link.
    let had_personal = launch.layout.home.join(writer::RECORD).symlink_metadata().is_ok();
    if contents.entries.is_empty() && !had_personal {
        return Ok(());
    }

    let command = Command {
        directory: Some(sandbox.home_path().to_owned()),
        merge_output: true,
        ..Command::new(sandbox.own_program(), [ARGUMENT])
    };
    let mut process = sandbox.spawn(command).await?;
    let mut complaint = Vec::new();
    if let Some((mut input, output)) = process.stdin.take().zip(process.stdout.take()) {
        // If a pipe breaks, the exit status says why.
        _ = input.write_all(&serde_json::to_vec(&contents).expect("paths are text")).await;
        drop(input);
        _ = output.take(MAX_COMPLAINT_BYTES).read_to_end(&mut complaint).await;
    }
    if process.wait().await? == 0 {
        return Ok(());
    }
    let cause = String::from_utf8_lossy(&complaint);
    Err(Failure::other(format!("cannot write the agent's settings in HOME: {}", cause.trim()))
        .hint("remove what is in the way with `remote-llm exec`, or use another --session"))
}

impl Entry {
    fn text(text: String) -> Self {
        Self::File { content: Base64(text.into_bytes()), executable: false }
    }
}
