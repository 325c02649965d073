//! Carries what the setup script has made from one new copy of a project to the next.

use std::io;

use remote_llm_protocol::files::ContentHash;
use remote_llm_sandbox::{Command, Sandbox};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader, copy_buf};

use crate::setup_results::SetupResult;

const STAMP: &str = "/tmp/.remote-llm-setup";
const MOST_BYTES: u64 = 8 << 30;
const BUFFER_BYTES: usize = 1 << 20;

/// A script may read the project's variables, such as a registry's address.
pub fn inputs(files: ContentHash, variables: &[(String, String)]) -> ContentHash {
    ContentHash::of(serde_json::json!([files.to_string(), variables]).to_string().as_bytes())
}

/// Says whether the copy now has all that the script would have made.
pub async fn restore(result: &SetupResult, sandbox: &Sandbox) -> bool {
    let restore = async {
        let mut archive = BufReader::with_capacity(BUFFER_BYTES, result.open().await?);
        let unpack = "exec tar --extract --file=- --directory=/ --skip-old-files 2>/dev/null";
        let mut process = sandbox.spawn(Command::new("/bin/sh", ["-c", unpack])).await.ok()?;
        // If the pipe breaks, the exit status tells.
        _ = copy_buf(&mut archive, &mut process.stdin.take()?).await;
        process.wait().await.ok()
    };
    restore.await == Some(0)
}

/// Comes just before the script. The pause outlasts a tick of the clock that files are stamped by.
pub async fn mark_start(sandbox: &Sandbox) {
    _ = sandbox.run(Command::new("/bin/sh", ["-c", r#": >"$1"; sleep 0.02"#, "sh", STAMP])).await;
}

/// Returns once the copy has been read. A failure costs the next copy only time.
pub async fn keep(result: SetupResult, sandbox: &Sandbox) -> io::Result<()> {
    let script = format!("exec 2>/dev/null\n{}", include_str!("pack.sh"));
    let command = Command::new("/bin/sh", ["-c", &script, "sh", STAMP]);
    let mut process = sandbox.spawn(command).await.map_err(io::Error::other)?;
    let ((draft, file), output) = (result.draft()?, process.stdout.take());
    let output = output.ok_or(io::ErrorKind::BrokenPipe)?.take(MOST_BYTES);
    let mut file = tokio::io::BufWriter::with_capacity(BUFFER_BYTES, file);
    let bytes = copy_buf(&mut BufReader::new(output), &mut file).await?;
    file.flush().await?;
    if bytes < MOST_BYTES && process.wait().await == Ok(0) {
        tokio::spawn(async {
            if let Err(error) = result.publish(draft).await {
                tracing::debug!(%error, "another copy's setup was kept first");
            }
        });
    }
    Ok(())
}
