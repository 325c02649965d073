//! Frames to and from the editor, one a line. Each direction has a thread, and a slow reader at
//! either end makes the other wait.

use std::io::{self, BufRead, BufWriter, Read, Write};

use remote_llm_protocol::rpc::{self, RpcError};
use remote_llm_protocol::{Failure, FailureKind, MAX_FRAME_BYTES};
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

/// On this code an editor offers the ways to sign in.
const AUTHENTICATION_REQUIRED: i64 = -32000;

const OUTPUT_BACKLOG: usize = 64;

type Line = Result<String, RpcError>;

#[derive(Clone)]
pub struct EditorOutput(mpsc::Sender<String>);

impl EditorOutput {
    /// The lines end with the input. The task ends once every clone is gone and all is written.
    pub fn connect() -> (Self, mpsc::Receiver<Line>, JoinHandle<io::Result<()>>) {
        let (sender, lines) = mpsc::channel(1);
        std::thread::spawn(move || {
            let mut input = io::stdin().lock();
            while let Ok(Some(line)) = read_line(&mut input) {
                let is_blank = line.as_ref().is_ok_and(|line| line.trim().is_empty());
                if !is_blank && sender.blocking_send(line).is_err() {
                    break;
                }
            }
        });
        let (frames, mut outbox) = mpsc::channel::<String>(OUTPUT_BACKLOG);
        let writer = tokio::task::spawn_blocking(move || {
            let mut output = BufWriter::new(io::stdout());
            while let Some(frame) = outbox.blocking_recv() {
                writeln!(output, "{frame}")?;
                if outbox.is_empty() {
                    output.flush()?;
                }
            }
            Ok(())
        });
        (Self(frames), lines, writer)
    }

    /// If the editor has gone, the end of the input says so.
    pub async fn send(&self, frame: String) {
        let _ = self.0.send(frame).await;
    }

    pub async fn reply(&self, id: &Value, result: Result<Value, Failure>) {
        match result {
            Ok(result) => self.send(rpc::response(id, &result)).await,
            Err(failure) if failure.kind == FailureKind::Unauthorized => {
                self.refuse(id, &RpcError { code: AUTHENTICATION_REQUIRED, ..failure.into() })
                    .await;
            }
            Err(failure) => self.refuse(id, &failure.into()).await,
        }
    }

    /// For work that goes on, and is answered, even if its chat closes.
    pub fn reply_later(
        &self,
        id: &Value,
        result: impl Future<Output = Result<Value, Failure>> + Send + 'static,
    ) {
        let (editor, id) = (self.clone(), id.clone());
        tokio::spawn(async move { editor.reply(&id, result.await).await });
    }

    pub async fn refuse(&self, id: &Value, error: &RpcError) {
        self.send(rpc::error_response(id, error)).await;
    }
}

fn read_line(input: &mut impl BufRead) -> io::Result<Option<Line>> {
    let mut line = Vec::new();
    if input.take(MAX_FRAME_BYTES as u64 + 1).read_until(b'\n', &mut line)? == 0 {
        return Ok(None);
    }
    if line.len() > MAX_FRAME_BYTES && !line.ends_with(b"\n") {
        input.skip_until(b'\n')?;
        let message = format!("a frame is over {} MiB", MAX_FRAME_BYTES >> 20);
        return Ok(Some(Err(RpcError::new(rpc::INVALID_REQUEST, message))));
    }
    let not_text = |_| RpcError::new(rpc::PARSE_ERROR, "a frame is not UTF-8");
    Ok(Some(String::from_utf8(line).map_err(not_text)))
}
