//! Sends saved edits to a running sandbox between turns, and brings back what is written there.
//!
//! It uses a turn's own steps, a request and a write-back, so it loses nothing for the same
//! reasons. Several clients may mirror one session: they take turns, and the later finds no news.

use std::time::{Duration, Instant};

use remote_llm_link::{CopyState, Exchange, Exchanged, Message};
use remote_llm_protocol::extension::{AddressedOffer, Recipient};
use remote_llm_protocol::files::SyncRefusal;
use remote_llm_protocol::{Failure, FailureKind, SessionId};
use remote_llm_turns::client::{MAX_SYNC_ROUNDS, never_in_step};
use reqwest::Method;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::tether::Tether;
use crate::transfer::{ProjectSync, Purpose, Seen, Settled};
use crate::{ChatEvent, Http, Project};

/// How often the system is asked whether a file has changed.
const TICK: Duration = Duration::from_millis(10);
/// How often the project is scanned where the system does not tell, and anyway.
const UNWATCHED_INTERVAL: Duration = Duration::from_millis(250);
const LONGEST_INTERVAL: Duration = Duration::from_secs(2);
/// How long a turn's changes are left to its own client, which shows them to the user.
const TURNS_HEAD_START: Duration = Duration::from_secs(2);

pub struct Mirror {
    http: Http,
    project: Project,
    session: SessionId,
    sync: ProjectSync,
    seen: Seen,
    review: bool,
    events: mpsc::Sender<ChatEvent>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Done,
    Busy,
    NoSandbox,
}

impl Mirror {
    pub fn new(
        http: Http,
        project: Project,
        session: SessionId,
        review: bool,
        events: mpsc::Sender<ChatEvent>,
    ) -> Self {
        let sync = project.sync(&http);
        sync.watch();
        Self { http, project, session, sync, seen: Seen::default(), review, events }
    }

    /// Goes on until `stop`, and ends the step that it is in.
    pub async fn follow(&mut self, tether: Tether, stop: &CancellationToken) {
        let (heard, mut states) = watch::channel(CopyState::default());
        let _listening = AbortOnDropHandle::new(tokio::spawn(listen(tether, heard)));
        let (mut looked_at, mut collected, mut told) = (None::<Instant>, None, None);
        let mut pause = TICK;
        loop {
            let free = async {
                tokio::time::sleep(pause).await;
                states.wait_for(|state| state.is_free).await.ok().map(|state| state.offered.clone())
            };
            let Some(Some(offered)) = stop.run_until_cancelled(free).await else { return };
            let started = Instant::now();
            let interval = match self.sync.is_stirred() {
                Some(true) => Duration::ZERO,
                Some(false) => LONGEST_INTERVAL,
                None => UNWATCHED_INTERVAL,
            };
            pause = TICK;
            let done = if !self.is_synced() {
                continue;
            } else if offered.is_some() && offered != collected {
                self.collect_offer().await.map(|()| collected = offered)
            } else if looked_at.is_none_or(|at| at.elapsed() >= interval) {
                looked_at = Some(started);
                self.send(false).await.map(|outcome| match outcome {
                    Some(Outcome::Done) => {}
                    Some(Outcome::Busy | Outcome::NoSandbox) => {
                        (looked_at, pause) = (None, UNWATCHED_INTERVAL);
                    }
                    // Scans that find nothing take at most a third of the time.
                    None => pause = TICK.max(started.elapsed() * 2).min(LONGEST_INTERVAL),
                })
            } else {
                continue;
            };
            if let Err(failure) = done {
                (looked_at, pause) = (None, LONGEST_INTERVAL / 2);
                if failure.kind != FailureKind::Unavailable
                    && told.replace(failure.clone()).as_ref() != Some(&failure)
                {
                    let failure = failure.context("edits are not being synced at the moment");
                    let _ = self.events.send(ChatEvent::Warning(failure)).await;
                }
            }
        }
    }

    /// Brings back all that has been written in the sandbox by now.
    pub async fn collect(&mut self) -> Result<Outcome, Failure> {
        Ok(match self.exchange(None).await? {
            Exchanged::Done(offer) if offer.is_empty() => Outcome::Done,
            Exchanged::Done(_) | Exchanged::NotSynced(_) => {
                self.collect_offer().await.map(|()| Outcome::Done)?
            }
            Exchanged::Busy => Outcome::Busy,
            Exchanged::NoSandbox => Outcome::NoSandbox,
        })
    }

    /// Brings back what is on offer, also of a sandbox that has ended.
    pub async fn collect_offer(&mut self) -> Result<(), Failure> {
        if !self.is_synced() {
            return Ok(());
        }
        let mut addressed = self.own_offer().await?;
        if addressed.offer.change_sets.iter().any(|set| set.turn.is_some()) {
            tokio::time::sleep(TURNS_HEAD_START).await;
            addressed = self.own_offer().await?;
        }
        let AddressedOffer { offer, has_tasks, .. } = addressed;
        if offer.is_empty() {
            return Ok(());
        }
        let _turn = self.take_turn().await?;
        self.sync.set_typing(self.project.has_program(&self.session) && !has_tasks);
        let settled = self.sync.settle(&self.session, offer, self.holds()).await?;
        let confirmed = settled.confirmed.clone();
        self.report(settled).await;
        self.http.confirm(&self.session, confirmed).await
    }

    /// Brings the copy to the project's tree. `None` if there was no news, unless it is `forced`.
    pub async fn send(&mut self, forced: bool) -> Result<Option<Outcome>, Failure> {
        for _ in 0..MAX_SYNC_ROUNDS {
            let turn = self.take_turn().await?;
            if !forced && !self.sync.has_news(&self.session, &self.seen).await? {
                return Ok(None);
            }
            let purpose = Purpose { review: self.review, ..Purpose::default() };
            let prepared = self.sync.request(&self.session, purpose).await?;
            let upload = async {
                let upload = prepared.upload.as_ref()?;
                upload.run(&|_, _| {}).await.err()
            };
            let head = prepared.request.head.as_ref().map(|head| head.version);
            let exchanged = tokio::select! {
                exchanged = self.exchange(Some(prepared.request)) => exchanged?,
                Some(failure) = upload => return Err(failure),
            };
            match exchanged {
                Exchanged::Busy => return Ok(Some(Outcome::Busy)),
                Exchanged::NoSandbox => return Ok(Some(Outcome::NoSandbox)),
                Exchanged::Done(mut offer) => {
                    // No turn has run, and none must pass for a command that the user typed.
                    offer.change_sets.iter_mut().for_each(|set| set.turn = None);
                    self.seen.note_sent(head);
                    self.sync.give_history_a_moment(&self.session).await;
                    let settled = self.sync.end_turn(&self.session, offer, self.holds()).await?;
                    self.report(settled).await;
                    return Ok(Some(Outcome::Done));
                }
                Exchanged::NotSynced(SyncRefusal::Behind(offer)) if !offer.is_empty() => {
                    drop(turn);
                    self.collect_offer().await?;
                }
                Exchanged::NotSynced(refusal) => {
                    let settled = self.sync.recover(&self.session, refusal, self.holds()).await?;
                    self.report(settled).await;
                }
            }
        }
        Err(never_in_step())
    }

    pub fn is_synced(&self) -> bool {
        self.project.is_copied_to(&self.session)
    }

    /// Waits for other mirrors of the session, and goes after a project that has moved.
    async fn take_turn(&mut self) -> Result<std::fs::File, Failure> {
        let project = self.project.followed()?;
        if project.root != self.project.root {
            self.sync = project.sync(&self.http);
            self.sync.watch();
        }
        self.project = project;
        loop {
            if let Some(turn) = self.project.lock_mirror(&self.session)? {
                return Ok(turn);
            }
            tokio::time::sleep(TICK).await;
        }
    }

    async fn own_offer(&self) -> Result<AddressedOffer, Failure> {
        let offer = self.http.offer(&self.session).await?;
        Ok(if self.project.is_another(offer.recipient.as_ref()) {
            Default::default()
        } else {
            offer
        })
    }

    async fn exchange(
        &self,
        sync: Option<remote_llm_protocol::files::SyncRequest>,
    ) -> Result<Exchanged, Failure> {
        let recipient = self.is_synced().then(|| Recipient { folder: self.project.mark.clone() });
        let path = format!("/v1/sessions/{}/exchange", self.session);
        let request = self.http.request(Method::POST, &path).json(&Exchange { recipient, sync });
        self.http.json_whenever(request).await
    }

    fn holds(&self) -> bool {
        self.review || self.project.awaits_review(&self.session)
    }

    async fn report(&self, settled: Settled) {
        for event in ChatEvent::of_settled(settled, false) {
            let _ = self.events.send(event).await;
        }
    }
}

async fn listen(tether: Tether, heard: watch::Sender<CopyState>) {
    while let Ok(mut channel) = tether.channel(Message::FollowCopy).await {
        while let Some(Message::Copy(state)) = channel.next().await {
            heard.send_replace(state);
        }
        heard.send_replace(CopyState::default());
        tokio::time::sleep(UNWATCHED_INTERVAL).await;
    }
}
