//! Serves the programs that use no proxy: they look up a name, and connect to its address.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::net::{TcpStream, UdpSocket};
use tokio::time::timeout;
use url::Host;

use super::names::Names;
use super::{carry, connect, record};
use crate::gate::Gate;

/// A question, and the record that announces extensions.
const MOST_QUERY_BYTES: usize = 512;
/// How long a refused program may take to speak. Some wait for the server to begin.
const FIRST_WORD: Duration = Duration::from_secs(2);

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
    let gate = gate_for(gate, &host, wanted.port());
    match record(&gate, &host, connect(&gate, &host, wanted.port()).await) {
        Ok(outside) => carry(stream, outside).await,
        Err(_) => {
            // Node's `fetch` misses a reset that comes before its request, and exits without a word.
            let _ = timeout(FIRST_WORD, stream.peek(&mut [0])).await;
            stream.set_zero_linger()
        }
    }
}

/// Nothing shows whether a turn or a shell beside it has made the connection. It counts for whichever
/// was started with the host allowed, or else for one that runs and so has a user to ask. That opens
/// nothing, since any program in the sandbox can use any of its gates as a proxy.
fn gate_for(first: Gate, host: &Host, port: u16) -> Gate {
    let gates = std::iter::once(first.clone()).chain(first.of_its_session());
    let running =
        gates.filter_map(|gate| Some((gate.latest_turn().filter(|it| it.is_running())?, gate)));
    let best =
        running.min_by_key(|(turn, _)| !turn.allowed_hosts.iter().any(|it| it.matches(host, port)));
    best.map_or(first, |(_, gate)| gate)
}
