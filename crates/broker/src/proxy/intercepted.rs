//! Serves the programs that use no proxy: they look up a name, and connect to its address.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::net::{TcpStream, UdpSocket};

use super::names::Names;
use super::{carry, connect, record};
use crate::gate::Gate;

/// A question, and the record that announces extensions.
const MOST_QUERY_BYTES: usize = 512;

pub(crate) async fn answer_queries(socket: UdpSocket, names: Arc<Mutex<Names>>) {
    let mut query = [0; MOST_QUERY_BYTES];
    loop {
        let Ok((length, sender)) = socket.recv_from(&mut query).await else { continue };
        let answer = names.lock().answer(&query[..length]);
        if let Some(answer) = answer {
            // Whoever misses an answer asks again.
            let _ = socket.send_to(&answer, sender).await;
        }
    }
}

/// Takes the same way as a `CONNECT` does. The program has its connection already, and learns of a
/// refusal by a reset.
pub(crate) async fn serve(
    gate: Gate,
    names: Arc<Mutex<Names>>,
    stream: TcpStream,
) -> io::Result<()> {
    let wanted = match stream.local_addr()? {
        SocketAddr::V4(wanted) if !wanted.ip().is_loopback() => wanted,
        _ => return Ok(()),
    };
    let host = names.lock().host_at(*wanted.ip());
    match record(&gate, &host, connect(&gate, &host, wanted.port()).await) {
        Ok(outside) => carry(stream, outside).await,
        Err(_) => stream.set_zero_linger(),
    }
}
