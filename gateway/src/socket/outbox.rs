//! Writes to one client: the logs that it follows, and responses at their place among them.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::ws::{CloseFrame, Message, WebSocket};
use futures_util::SinkExt;
use futures_util::stream::SplitSink;
use remote_llm_protocol::extension::Event;
use remote_llm_protocol::{ChatId, TurnId, methods};
use serde_json::json;
use tokio::sync::{Notify, mpsc};

use crate::chat::ChatHandle;
use crate::chat::log::{Dropped, Kind, Line};

const PING_INTERVAL: Duration = Duration::from_secs(25);

type Sink = SplitSink<WebSocket, Message>;

pub enum Outgoing {
    Frame(String),
    /// Goes out after the events that the chat has now.
    AfterEvents(ChatId, String),
    /// The frame goes out exactly after that event, since it describes the chat there.
    Follow(Follower, u64, String),
    Unfollow(ChatId),
    /// A turn whose prompt a stock client sent, and so is not sent back.
    OwnTurn(ChatId, TurnId),
    Close(Option<(u16, &'static str)>),
}

pub struct Follower {
    chat: ChatHandle,
    /// The number of the last event that it has passed.
    after: u64,
    /// What a replay from the start leaves out. Any other follower is sent all, and the rewind.
    dropped: Dropped,
    /// The client knows our extension.
    extended: bool,
    takes_forms: bool,
    /// A browser spends more time on a message than on an event.
    pub takes_batches: bool,
    own_turns: HashSet<TurnId>,
    in_own_turn: bool,
}

/// Returns when the socket is closed or broken.
pub async fn write(mut sink: Sink, mut outgoing: mpsc::Receiver<Outgoing>) {
    if let Err(error) = try_write(&mut sink, &mut outgoing).await {
        tracing::debug!(%error, "a socket broke");
    }
}

async fn try_write(sink: &mut Sink, outgoing: &mut mpsc::Receiver<Outgoing>) -> anyhow::Result<()> {
    let wake = Arc::new(Notify::new());
    let mut followers: Vec<Follower> = Vec::new();
    let mut pings =
        tokio::time::interval_at(tokio::time::Instant::now() + PING_INTERVAL, PING_INTERVAL);
    pings.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        let next = tokio::select! {
            biased;
            next = outgoing.recv() => next.unwrap_or(Outgoing::Close(None)),
            _ = pings.tick() => {
                sink.send(Message::Ping(Default::default())).await?;
                continue;
            }
            () = wake.notified() => {
                for follower in &mut followers {
                    follower.feed_batch(sink, follower.chat.log.last()).await?;
                    if follower.after < follower.chat.log.last() {
                        wake.notify_one();
                    }
                }
                sink.flush().await?;
                tokio::task::coop::consume_budget().await;
                continue;
            }
        };
        let of =
            |followers: &[Follower], id: &ChatId| followers.iter().position(|it| it.chat.id == *id);
        match next {
            Outgoing::Frame(frame) => sink.feed(frame.into()).await?,
            Outgoing::AfterEvents(chat, frame) => {
                if let Some(index) = of(&followers, &chat) {
                    let follower = &mut followers[index];
                    follower.feed_until(sink, follower.chat.log.last()).await?;
                }
                sink.feed(frame.into()).await?;
            }
            Outgoing::Follow(mut follower, end, reply) => {
                follower.chat.log.subscribe(&wake);
                wake.notify_one();
                for frame in
                    follower.chat.questions.open_until(follower.after, follower.takes_forms)
                {
                    sink.feed(frame.into()).await?;
                }
                follower.feed_until(sink, end).await?;
                sink.feed(reply.into()).await?;
                followers.retain(|other| other.chat.id != follower.chat.id);
                followers.push(follower);
            }
            Outgoing::Unfollow(chat) => followers.retain(|follower| follower.chat.id != chat),
            Outgoing::OwnTurn(chat, turn) => {
                of(&followers, &chat).map(|index| followers[index].own_turns.insert(turn));
            }
            Outgoing::Close(reason) => {
                if let Some((code, reason)) = reason {
                    let frame = CloseFrame { code, reason: reason.into() };
                    sink.feed(Message::Close(Some(frame))).await?;
                }
                return Ok(sink.close().await?);
            }
        }
        if outgoing.is_empty() {
            sink.flush().await?;
        }
    }
}

impl Follower {
    pub fn new(chat: ChatHandle, after: u64, extended: bool, takes_forms: bool) -> Self {
        chat.followers.send_modify(|count| *count += 1);
        let dropped = chat.log.dropped_before(if after == 0 { u64::MAX } else { 0 });
        Self {
            chat,
            after,
            dropped,
            extended,
            takes_forms,
            takes_batches: false,
            own_turns: HashSet::new(),
            in_own_turn: false,
        }
    }

    async fn feed_until(&mut self, sink: &mut Sink, end: u64) -> anyhow::Result<()> {
        while self.after < end {
            self.feed_batch(sink, end).await?;
        }
        Ok(())
    }

    async fn feed_batch(&mut self, sink: &mut Sink, end: u64) -> anyhow::Result<()> {
        let events = self.chat.log.read(self.after, end).await?;
        let mut frames = Vec::from_iter(events.lines().filter_map(|line| self.frame_for(&line)));
        if self.takes_batches && frames.len() > 1 {
            frames = vec![format!("[{}]", frames.join(","))];
        }
        for frame in frames {
            sink.feed(frame.into()).await?;
        }
        self.after = events.last;
        Ok(())
    }

    fn frame_for(&mut self, line: &Line) -> Option<String> {
        let passes = match line.kind {
            _ if self.dropped.contains(line.number) => false,
            Kind::Question => self.chat.questions.is_open(line.number, self.takes_forms),
            Kind::Update => true,
            _ if self.extended => true,
            Kind::Prompt => !self.in_own_turn,
            Kind::TurnEnded | Kind::Extension => false,
            Kind::TurnStarted => {
                let Event::TurnStarted { turn, .. } = line.update()? else { return None };
                self.in_own_turn = self.own_turns.remove(&turn);
                false
            }
            Kind::Notice | Kind::Rewound => {
                let (Event::Notice { text } | Event::Rewound { text, .. }) = line.update()? else {
                    return None;
                };
                let content = json!({"type": "text", "text": format!("\n\n[{text}]\n\n")});
                let update = json!({"sessionUpdate": "agent_message_chunk", "content": content});
                return Some(methods::update(self.chat.id.as_str(), &update));
            }
        };
        passes.then(|| line.frame.to_owned())
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.chat.followers.send_modify(|count| *count -= 1);
    }
}
