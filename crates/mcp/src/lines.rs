use std::io::{self, Cursor};

use futures_util::StreamExt;
use remote_llm_protocol::{MAX_FRAME_BYTES, density};
use tokio::io::AsyncRead;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;

/// For a library that reads JSON by lines with no limit. A line that is too long or too dense is
/// an error of the stream.
pub fn checked_lines(input: impl AsyncRead + Send + Unpin) -> impl AsyncRead + Send + Unpin {
    let lines = FramedRead::new(input, LinesCodec::new_with_max_length(MAX_FRAME_BYTES));
    StreamReader::new(lines.map(|line| {
        let line = line.map_err(io::Error::other)?;
        density::check(&line).map_err(io::Error::other)?;
        io::Result::Ok(Cursor::new(line + "\n"))
    }))
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tokio::io::AsyncReadExt;

    use super::*;

    #[tokio::test]
    async fn reading_stops_at_a_dense_or_endless_line() {
        let dense = format!("{}\n", json!(vec![0; 100_000]));
        let inputs: [Box<dyn AsyncRead + Send + Unpin>; 2] =
            [Box::new(dense.as_bytes()), Box::new(tokio::io::repeat(b' '))];
        for input in inputs {
            let (mut lines, mut read) = (checked_lines(b"{}\n".chain(input)), Vec::new());
            assert!(lines.read_to_end(&mut read).await.is_err());
            assert_eq!(read, b"{}\n");
        }
    }
}
