use std::time::Duration;

use futures_util::stream::{FuturesUnordered, SplitStream};
use futures_util::{SinkExt, StreamExt};
use remote_llm_protocol::{Failure, FailureKind, SessionId};
use reqwest::header::{CONNECTION, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION, UPGRADE};
use reqwest::{Method, Upgraded};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Message, Utf8Bytes};
use tokio_util::task::AbortOnDropHandle;

use crate::Http;

/// Longer than a cluster takes to move a session to another node.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(20);
/// A turn's reply lists every changed file, and so can be far longer than other frames.
const MAX_REPLY_BYTES: usize = 256 << 20;
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

/// One WebSocket to a session. Sending never waits, so a stalled link cannot hide its silence.
pub(crate) struct Socket {
    http: Http,
    outgoing: mpsc::UnboundedSender<Message>,
    incoming: SplitStream<WebSocketStream<Upgraded>>,
    writer: AbortOnDropHandle<()>,
    heard_at: Instant,
    pinged_at: Option<Instant>,
}

#[derive(Clone, Copy)]
pub(crate) struct Heartbeat {
    /// The silence after which a ping is sent.
    pub quiet: Duration,
    /// The further silence after which the link counts as lost.
    pub patience: Duration,
}

impl Heartbeat {
    /// For a socket that asks one thing and closes.
    pub const ERRAND: Self =
        Self { quiet: Duration::from_secs(2), patience: Duration::from_secs(10) };
}

pub(crate) enum Loss {
    Silence,
    Broken(String),
    /// Connecting again would not help.
    Final(Failure),
}

impl Socket {
    pub async fn connect(http: &Http, session: &SessionId) -> Result<Self, Failure> {
        let socket = upgrade(http, &format!("/ws/{session}"), MAX_REPLY_BYTES).await?;
        let (mut sink, incoming) = socket.split();
        let (outgoing, mut queue) = mpsc::unbounded_channel();
        let writer = AbortOnDropHandle::new(tokio::spawn(async move {
            let mut frames = futures_util::stream::poll_fn(|task| queue.poll_recv(task)).map(Ok);
            // The reading half reports a broken link.
            if sink.send_all(&mut frames).await.is_ok() {
                let _ = sink.close().await;
            }
        }));
        let heard_at = Instant::now();
        Ok(Self { http: http.clone(), outgoing, incoming, writer, heard_at, pinged_at: None })
    }

    /// Tries until it is in, refused for good, or `give_up` has passed. An attempt starts at every
    /// `interval`, whether or not earlier ones hang, so that the link's return is noticed at once.
    pub async fn reconnect(
        http: &Http,
        session: &SessionId,
        interval: Duration,
        give_up: Option<Duration>,
    ) -> Result<Self, Failure> {
        let since = Instant::now();
        let mut ticks = tokio::time::interval(interval);
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let mut attempts = FuturesUnordered::new();
        loop {
            tokio::select! {
                _ = ticks.tick() => attempts.push(Self::connect(http, session)),
                Some(result) = attempts.next() => match result {
                    // A bad certificate is not final: a hotel's sign-in page shows one.
                    Err(failure)
                        if !matches!(failure.kind, FailureKind::Unauthorized | FailureKind::Invalid)
                            && give_up.is_none_or(|limit| since.elapsed() < limit) => {}
                    result => return result,
                },
            }
        }
    }

    pub fn send(&self, frame: String) {
        let _ = self.outgoing.send(Message::text(frame));
    }

    /// Cancel-safe.
    pub async fn next(&mut self, heartbeat: Heartbeat) -> Result<Utf8Bytes, Loss> {
        loop {
            let deadline = match self.pinged_at {
                Some(pinged_at) => pinged_at + heartbeat.patience,
                None => self.heard_at + heartbeat.quiet,
            };
            let message = tokio::select! {
                biased;
                message = self.incoming.next() => message,
                () = sleep_until(deadline) => {
                    if self.pinged_at.replace(Instant::now()).is_some() {
                        return Err(Loss::Silence);
                    }
                    let _ = self.outgoing.send(Message::Ping(Default::default()));
                    continue;
                }
            };
            (self.heard_at, self.pinged_at) = (Instant::now(), None);
            match message {
                Some(Ok(Message::Text(text))) => return Ok(text),
                Some(Ok(Message::Close(frame))) => {
                    return Err(self.closed(frame.map(|frame| frame.code.into())));
                }
                Some(Ok(_)) => {}
                Some(Err(_)) | None => return Err(Loss::Broken("the connection broke".into())),
            }
        }
    }

    /// Writes what is queued, and waits for no answer.
    pub async fn close(self) {
        drop(self.outgoing);
        let _ = timeout(CLOSE_TIMEOUT, self.writer).await;
    }

    fn closed(&self, code: Option<u16>) -> Loss {
        match code {
            Some(4401) => Loss::Final(self.http.token_refused()),
            Some(4404) => Loss::Final(
                Failure::new(FailureKind::NotFound, "the session was deleted on the server")
                    .hint("your files are untouched; run remote-llm again for a new one"),
            ),
            Some(1012) => Loss::Broken("the server is restarting".into()),
            _ => Loss::Broken("the gateway closed the connection".into()),
        }
    }
}

/// Opens a WebSocket whose messages may have `most_bytes`.
pub(crate) async fn upgrade(
    http: &Http,
    path: &str,
    most_bytes: usize,
) -> Result<WebSocketStream<Upgraded>, Failure> {
    let request = (http.request(Method::GET, path))
        .header(CONNECTION, "Upgrade")
        .header(UPGRADE, "websocket")
        .header(SEC_WEBSOCKET_VERSION, "13")
        .header(SEC_WEBSOCKET_KEY, generate_key())
        .timeout(HANDSHAKE_TIMEOUT);
    let stream = http.send(request).await?.upgrade().await.map_err(|e| http.fault(e))?;
    let config = WebSocketConfig::default()
        .max_frame_size(Some(most_bytes))
        .max_message_size(Some(most_bytes));
    Ok(WebSocketStream::from_raw_socket(stream, Role::Client, Some(config)).await)
}

impl From<Loss> for Failure {
    fn from(loss: Loss) -> Self {
        match loss {
            Loss::Silence => Self::new(FailureKind::Unavailable, "the gateway does not answer"),
            Loss::Broken(reason) => Self::new(FailureKind::Unavailable, reason),
            Loss::Final(failure) => failure,
        }
    }
}
