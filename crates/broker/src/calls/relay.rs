//! Passes a stream of server-sent events on while it is metered. Only an unfinished line is held
//! back, which no reader could use yet.

use std::io;

use axum::body::Body;
use bytes::{Bytes, BytesMut};
use remote_llm_protocol::Secret;
use tokio::sync::mpsc;

use super::MAX_BODY_BYTES;
use crate::wire::{UsageReader, scrub_error, without_key};

/// `None` is the stream's proper end. Without it the reader gets an error, so that it cannot take
/// a cut stream for a whole one.
pub(super) type Events = mpsc::Sender<Option<Bytes>>;

pub(super) fn channel() -> (Events, Body) {
    let (sender, receiver) = mpsc::channel(16);
    let stream = futures_util::stream::try_unfold(receiver, async |mut receiver| {
        match receiver.recv().await {
            Some(lines) => Ok(Option::map(lines, |lines: Bytes| (lines, receiver))),
            None => {
                // The server flushes what it has written only when the body makes it wait.
                tokio::task::yield_now().await;
                Err(io::Error::other("the provider's stream was cut"))
            }
        }
    });
    (sender, Body::from_stream(stream))
}

pub(super) async fn events(
    mut chunk: reqwest::Result<Option<Bytes>>,
    mut response: reqwest::Response,
    tally: &mut UsageReader,
    key: Option<&Secret>,
    events: Events,
    on_error: &(dyn Fn(&[u8]) + Sync),
) {
    let mut unfinished = BytesMut::new();
    let mut is_first = true;
    while let Ok(Some(bytes)) = chunk {
        if let Some(lines) = whole_lines(&mut unfinished, bytes)
            && events.send(Some(inspect(lines, tally, key, on_error))).await.is_err()
        {
            return;
        }
        if unfinished.len() > MAX_BODY_BYTES {
            return;
        }
        if std::mem::take(&mut is_first) {
            // Lets this thread write it out, which is quicker than waking another to do so.
            tokio::task::yield_now().await;
        }
        chunk = tokio::select! {
            biased;
            chunk = response.chunk() => chunk,
            () = events.closed() => return,
        };
    }
    if chunk.is_ok() {
        if !unfinished.is_empty() {
            let _ = events.send(Some(inspect(unfinished.freeze(), tally, key, on_error))).await;
        }
        let _ = events.send(None).await;
    }
}

fn whole_lines(unfinished: &mut BytesMut, mut chunk: Bytes) -> Option<Bytes> {
    let lines = memchr::memrchr(b'\n', &chunk).map(|last| {
        let lines = chunk.split_to(last + 1);
        if unfinished.is_empty() {
            return lines;
        }
        unfinished.extend_from_slice(&lines);
        unfinished.split().freeze()
    });
    unfinished.extend_from_slice(&chunk);
    lines
}

/// Meters the lines, and gives them back fit for a sandbox.
fn inspect(
    lines: Bytes,
    tally: &mut UsageReader,
    key: Option<&Secret>,
    on_error: &dyn Fn(&[u8]),
) -> Bytes {
    let mut rewritten = Vec::new();
    let (mut copied, mut start) = (0, 0);
    for end in memchr::memchr_iter(b'\n', &lines).chain([lines.len()]) {
        if let Some(data) = lines[start..end].strip_prefix(b"data:")
            && tally.read_event(data)
            && let Some(error) = scrub_error(data, key)
        {
            on_error(data);
            rewritten.extend_from_slice(&lines[copied..start]);
            rewritten.extend_from_slice(format!("data: {error}").as_bytes());
            copied = end;
        }
        start = end + 1;
    }
    if copied == 0 {
        return without_key(lines, key);
    }
    rewritten.extend_from_slice(&lines[copied..]);
    without_key(rewritten.into(), key)
}

#[cfg(test)]
mod tests {
    use remote_llm_protocol::Usage;

    use super::*;
    use crate::wire::{CallEnding, Wire};

    #[test]
    fn it_does_not_matter_where_the_network_splits_a_stream() {
        let stream = concat!(
            ": keep-alive\r\n\r\n",
            "event: x\r\ndata:{\"type\":\"response.output_text.delta\",\"delta\":\"é \\\"usage\\\"\"}\r\n\r\n",
            "data: {\"type\":\"error\",\"message\":\"org-1 is slow\"}\n\n",
            "data: {\"type\":\"response.incomplete\",\"response\":{\"usage\":",
            "{\"input_tokens\":7,\"output_tokens\":3}}}\n\n",
        );
        for size in 1..=stream.len() {
            let (mut tally, mut unfinished) = (UsageReader::new(Wire::Responses), BytesMut::new());
            let mut passed = Vec::new();
            for chunk in stream.as_bytes().chunks(size).map(Bytes::copy_from_slice) {
                if let Some(lines) = whole_lines(&mut unfinished, chunk) {
                    passed.extend(inspect(lines, &mut tally, None, &|_| ()));
                }
            }
            assert_eq!(String::from_utf8(passed).unwrap(), stream.replace("org-1", "[hidden]"));
            let usage = Usage { input: 7, output: 3, ..Usage::default() };
            assert_eq!(tally.ending(Usage::default()), CallEnding::Metered(usage));
        }
    }
}
