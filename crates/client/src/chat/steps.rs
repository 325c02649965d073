//! The steps of a turn, from the scan before it to the settling of its changes.

use remote_llm_protocol::extension::{Recipient, TurnReply, TurnRequest};
use remote_llm_protocol::{Failure, FailureKind, MAX_FRAME_BYTES};

use super::driver::Driver;
use super::leftovers::Leftovers;
use super::turns::Own;
use super::{ChatEvent, Finished, frames};
use crate::persistence::{MAX_SYNC_ROUNDS, Persistence, never_in_step};
use crate::transfer::{Prepared, Purpose, Settled, Upload};

/// A frame is silent until it is whole. By this many cuts, the link has had its greatest patience
/// with one that is larger than any sync request.
const MOST_CUTS: u32 = 6;
const LARGE_FRAME_BYTES: usize = 1 << 20;

/// What a piece of background work has come to.
pub enum Done {
    Scanned(Result<Option<Box<Prepared>>, Failure>),
    Uploaded(Result<(), Failure>),
    Recovered(Result<Settled, Failure>),
    Settled(Result<Settled, Failure>, Box<Finished>),
    Collected(Vec<ChatEvent>),
}

impl Driver {
    /// Starts whatever is due. Changes that wait at the gateway come before the next scan.
    pub fn advance(&mut self) {
        if !self.work.is_empty() || self.turns.own.is_some() || self.reopening.is_some() {
            return;
        }
        if self.turns.leftovers_due {
            // A gateway that cannot be reached is reported once, by the chat's own link.
            if self.was_opened {
                self.collect_leftovers(None);
            }
        } else if let Some(finished) = self.turns.over.pop_front() {
            self.collect_watched(finished);
        } else if self.turns.watched.is_none()
            && let Some((id, prompt)) = self.turns.queue.pop_front()
        {
            self.turns.own = Some(Own::new(id, prompt));
            self.scan();
        }
    }

    pub async fn work_done(&mut self, done: Done) {
        match done {
            Done::Scanned(Ok(prepared)) => {
                if let Err(failure) = self.ask(prepared).await {
                    self.give_up(Some(failure)).await;
                }
            }
            Done::Scanned(Err(failure)) | Done::Recovered(Err(failure)) => {
                self.give_up(Some(failure)).await;
            }
            Done::Uploaded(Ok(())) => {}
            Done::Uploaded(Err(failure)) => {
                if let Some(own) = self.turns.own.as_mut().filter(|own| own.upload.is_some()) {
                    own.failure = Some(failure);
                    self.cancel_own().await;
                }
            }
            Done::Recovered(Ok(settled)) => {
                self.report(settled, true).await;
                self.scan();
            }
            Done::Settled(Ok(settled), finished) => {
                self.link.send(frames::confirm(settled.confirmed.clone()));
                self.project.mark_settled(&self.session, &self.chat);
                self.report(settled, false).await;
                if self.turns.leftovers_due {
                    self.turns.own = None;
                    self.collect_leftovers(Some(finished));
                } else {
                    self.finish(finished).await;
                }
            }
            Done::Settled(Err(mut failure), mut finished) => {
                if self.hello.ephemeral {
                    failure = failure.hint("with --ephemeral the server does not keep them");
                }
                finished.failure = Some(not_fetched(failure));
                self.finish(finished).await;
            }
            Done::Collected(events) => {
                for event in events {
                    if !matches!(&event, ChatEvent::StillRunning { chat } if *chat == self.chat) {
                        self.emit(event).await;
                    }
                }
            }
        }
    }

    pub async fn replied(&mut self, reply: Result<Box<TurnReply>, Failure>) {
        let followed = self.follow_project();
        let Some(own) = self.turns.own.as_mut().filter(|own| own.frame.is_some()) else { return };
        (own.frame, own.sent) = (None, false);
        own.stop_upload();
        let (session, hold) = (self.session.clone(), self.options.review);
        let persistence = self.link.persistence();
        match (reply.map(|reply| *reply), self.sync.clone()) {
            (Ok(TurnReply::Ended { end, offer, me }), sync) => {
                let mut finished = Finished::ran(end, me);
                finished.failure = own.failure.take().or(finished.failure);
                let Some(sync) = sync else { return self.finish(finished).await };
                self.work.spawn(async move {
                    if let Err(gone) = followed {
                        return Done::Settled(Err(gone), finished);
                    }
                    let settle = || sync.end_turn(&session, offer.clone(), hold);
                    Done::Settled(persistence.run(settle).await, finished)
                });
            }
            _ if own.cancelled => self.give_up(None).await,
            (Ok(TurnReply::NotSynced { refusal }), Some(sync)) if own.rounds < MAX_SYNC_ROUNDS => {
                own.rounds += 1;
                let hold = hold || self.project.awaits_review(&session);
                self.work.spawn(async move {
                    if let Err(gone) = followed {
                        return Done::Recovered(Err(gone));
                    }
                    let recover = || sync.recover(&session, refusal.clone(), hold);
                    Done::Recovered(persistence.run(recover).await)
                });
            }
            (Ok(TurnReply::NotSynced { .. }), _) => {
                self.give_up(Some(never_in_step())).await;
            }
            // No turn of this chat has started, so it has left nothing to fetch.
            (Err(failure), _) if self.siblings.is_some() => {
                self.project.mark_settled(&self.session, &self.chat);
                let is_busy = failure.kind == FailureKind::Busy;
                match if is_busy { self.move_to_sibling() } else { Err(failure) } {
                    Ok(()) => self.scan(),
                    Err(failure) => self.give_up(Some(failure)).await,
                }
            }
            (Err(failure), _) => self.give_up(Some(failure)).await,
        }
    }

    pub async fn cancel(&mut self) {
        for (turn, _) in std::mem::take(&mut self.turns.queue) {
            self.emit(ChatEvent::Finished(Finished::never_ran(turn, None))).await;
        }
        if let Some(turn) = &self.turns.watched {
            self.link.send(frames::cancel(&self.chat, turn));
        }
        self.cancel_own().await;
    }

    /// The gateway knows the turn by its id, so it runs once however often it is sent. The upload
    /// is checked again too, as the gateway may have lost what had arrived.
    pub fn resend_turn(&mut self) {
        let was_sent = self.turns.own.as_mut().filter(|own| own.sent);
        let upload = was_sent.and_then(Own::stop_upload);
        self.send_turn(upload);
    }

    /// Gives up on a prompt that the link is too slow to carry.
    pub async fn count_cut(&mut self) {
        let Some(Own { frame: Some(frame), sent: true, cuts: Some(cuts), .. }) =
            &mut self.turns.own
        else {
            return;
        };
        *cuts += u32::from(frame.len() > LARGE_FRAME_BYTES);
        if *cuts == MOST_CUTS {
            let failure = Failure::other("the link keeps breaking before the prompt has arrived")
                .hint("put large input or images in the project, whose upload can resume");
            self.give_up(Some(failure)).await;
        }
    }

    fn send_turn(&mut self, upload: Option<Upload>) {
        let Some(own) = &mut self.turns.own else { return };
        let Some(frame) = &own.frame else { return };
        own.sent |= self.link.send(frame.clone());
        if own.cancelled {
            self.link.send(frames::cancel(&self.chat, &own.id));
        }
        if let Some(upload) = upload {
            let job =
                upload_with_progress(upload.clone(), self.link.persistence(), self.events.clone());
            own.upload = Some((upload, self.work.spawn(job)));
        }
    }

    async fn cancel_own(&mut self) {
        let Some(own) = &mut self.turns.own else { return };
        own.cancelled = true;
        own.stop_upload();
        if own.sent {
            self.link.send(frames::cancel(&self.chat, &own.id));
        } else if own.frame.is_some() {
            self.give_up(None).await;
        }
    }

    fn scan(&mut self) {
        let for_agent = self.turns.own.as_ref().is_some_and(|own| own.prompt.reaches_agent());
        let purpose = Purpose { for_agent, review: self.options.review, ..Purpose::default() };
        let sync = self.follow_project().map(|()| self.sync.clone());
        let session = self.session.clone();
        let scan = async move {
            let Some(sync) = sync? else { return Ok(None) };
            Ok(Some(Box::new(sync.request(&session, purpose).await?)))
        };
        self.work.spawn(async move { Done::Scanned(scan.await) });
    }

    async fn ask(&mut self, prepared: Option<Box<Prepared>>) -> Result<(), Failure> {
        let Some(own) = self.turns.own.as_mut().filter(|own| !own.cancelled) else {
            self.give_up(None).await;
            return Ok(());
        };
        let (sync, upload, skipped, notes) = match prepared {
            Some(it) => (Some(it.request), it.upload, it.skipped, it.notes),
            None => Default::default(),
        };
        if sync.is_some() && !self.hello.ephemeral {
            self.project.mark_open(&self.session, &self.chat, self.options.review)?;
        }
        let request = TurnRequest {
            recipient: sync.is_some().then_some(Recipient { folder: self.project.mark.clone() }),
            subfolder: sync.as_ref().map(|_| self.project.subfolder.clone()).unwrap_or_default(),
            sync,
            notes,
            allow_hosts: self.options.allow_hosts.clone(),
            unattended: self.options.unattended,
            no_queue: self.siblings.is_some(),
            ..TurnRequest::new(own.id.clone())
        };
        let frame = frames::prompt(&self.chat, &own.prompt, request);
        if frame.len() > MAX_FRAME_BYTES {
            let limit = MAX_FRAME_BYTES >> 20;
            return Err(Failure::invalid(format!(
                "the prompt is over {limit} MiB with its images"
            )));
        }
        own.frame = Some(frame);
        self.send_turn(upload);
        if self.turns.skipped != skipped {
            self.turns.skipped.clone_from(&skipped);
            self.emit(ChatEvent::Skipped { files: skipped }).await;
        }
        Ok(())
    }

    async fn report(&mut self, settled: Settled, earlier: bool) {
        for event in ChatEvent::of_settled(settled, earlier) {
            self.emit(event).await;
        }
    }

    /// Ends our turn, which never started.
    async fn give_up(&mut self, failure: Option<Failure>) {
        let Some(own) = self.turns.own.take() else { return };
        self.finish(Finished::never_ran(own.id, own.failure.or(failure))).await;
    }

    async fn finish(&mut self, finished: Box<Finished>) {
        self.turns.own = None;
        self.emit(ChatEvent::Finished(finished)).await;
    }

    /// A script leaves once its turn has `finished`, so that is told last.
    fn collect_leftovers(&mut self, finished: Option<Box<Finished>>) {
        self.turns.leftovers_due = false;
        let (leftovers, offering) = (self.leftovers(), std::mem::take(&mut self.turns.offering));
        let claimed = self.claim.is_some().then(|| self.session.clone());
        self.work.spawn(async move {
            let mut events = match leftovers {
                Ok(leftovers) => leftovers.all(offering, claimed).await,
                Err(gone) => vec![ChatEvent::Warning(gone)],
            };
            events.extend(finished.map(ChatEvent::Finished));
            Done::Collected(events)
        });
    }

    /// The changes are ours to fetch only if no other process here uses the session.
    fn collect_watched(&mut self, mut finished: Box<Finished>) {
        let (leftovers, persistence) = (self.leftovers(), self.link.persistence());
        let (session, chat) = (self.session.clone(), self.chat.clone());
        let is_ours = self.claim.is_some() && self.sync.is_some();
        self.work.spawn(async move {
            let mut events = Vec::new();
            if is_ours {
                let collect = async {
                    let leftovers = leftovers?;
                    persistence.run(|| leftovers.one(&session, Some(&chat), false)).await
                };
                match collect.await {
                    Ok(collected) => events = collected,
                    Err(failure) => finished.failure = Some(not_fetched(failure)),
                }
            }
            events.push(ChatEvent::Finished(finished));
            Done::Collected(events)
        });
    }

    fn leftovers(&mut self) -> Result<Leftovers, Failure> {
        self.follow_project()?;
        let sync = self.sync.clone().unwrap_or_else(|| self.project.sync(&self.http));
        let (http, project) = (self.http.clone(), self.project.clone());
        Ok(Leftovers { http, project, sync, hold: self.options.review })
    }
}

async fn upload_with_progress(
    upload: Upload,
    persistence: Persistence,
    events: tokio::sync::mpsc::Sender<ChatEvent>,
) -> Done {
    let progress = |done, total| drop(events.try_send(ChatEvent::Upload { done, total }));
    Done::Uploaded(persistence.run(|| upload.run(progress)).await)
}

fn not_fetched(failure: Failure) -> Failure {
    let mut failure = failure.context("the turn's changes have not come back");
    failure
        .hint
        .get_or_insert_with(|| "the server keeps them, and the next run fetches them".into());
    failure
}
