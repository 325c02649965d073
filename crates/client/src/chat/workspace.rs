//! A chat's two places, the local project and a session, and the work that moves files between them.

use std::fs::File;
use std::sync::Arc;

use remote_llm_protocol::extension::{Hello, Recipient, TurnRequest};
use remote_llm_protocol::files::{Confirmed, Skipped};
use remote_llm_protocol::http::SessionInfo;
use remote_llm_protocol::{ChatId, Failure, MAX_FRAME_BYTES, SessionId, TurnId};
use remote_llm_turns::client::{Changes, Request};
use tokio::sync::mpsc;

use super::connection::Connection;
use super::joined::Joined;
use super::leftovers::Collector;
use super::local::{Local, Place};
use super::so_far::{self, Reply, SoFar};
use super::{ChatEvent, ChatOptions, Prompt, Target, frames};
use crate::personal::Personal;
use crate::retry::Retry;
use crate::transfer::{ProjectSync, Purpose, Upload};
use crate::{Http, Offered, Project};

/// More than any sync request takes.
const LARGE_FRAME_BYTES: usize = 1 << 20;

pub struct Workspace {
    pub options: ChatOptions,
    pub session: SessionId,
    pub chat: ChatId,
    pub hello: Hello,
    /// Missing if the session holds no copy of this project.
    pub sync: Option<ProjectSync>,
    /// What the face was last told does not travel.
    pub skipped: Vec<Skipped>,
    pub joined: Joined,
    http: Http,
    project: Project,
    /// Missing if another process uses the session, or if it is not this machine's.
    claim: Option<File>,
    /// Where a new chat can still move to.
    siblings: std::vec::IntoIter<SessionId>,
    /// The siblings that were not tried, as they kept changes for another folder.
    passed_over: Vec<SessionId>,
    events: mpsc::Sender<ChatEvent>,
}

/// A prompt as the user gave it.
#[derive(Clone)]
pub struct Queued {
    /// A rehearsal has none.
    pub prompt: Option<Prompt>,
    pub review: bool,
}

/// A prompt as it travels.
#[derive(Clone)]
pub struct Outgoing {
    pub frame: Arc<str>,
    /// What the frame waits for at the gateway.
    pub upload: Option<Upload>,
}

/// What a piece of work has come to.
pub enum Done {
    Scanned(Result<(Request<Outgoing>, Vec<Skipped>), Failure>),
    WroteBack(Result<Written, Failure>),
}

pub struct Written {
    pub events: Vec<ChatEvent>,
    /// For changes that came on the chat's socket, and are confirmed there.
    pub confirmed: Option<Confirmed>,
}

impl Workspace {
    pub fn new(
        http: Http,
        project: Project,
        target: Target,
        options: ChatOptions,
        events: mpsc::Sender<ChatEvent>,
    ) -> Result<Self, Failure> {
        let mut hello =
            Hello { project: Some(project.key.clone()), label: project.name(), ephemeral: false };
        let (mut siblings, mut passed_over) = (Vec::new().into_iter(), Vec::new());
        let is_guest = matches!(&target, Target::New(among) if among.is_shared);
        let mut is_sibling = false;
        let (session, chat, claim) = match target {
            Target::New(among) if is_guest => {
                let (session, _) = project.session_to_share(&among);
                (hello.label, hello.ephemeral) = (among.label, among.ephemeral);
                (session, ChatId::random(), None)
            }
            Target::New(among) => {
                siblings = among.ids().collect::<Vec<_>>().into_iter();
                let usable = siblings.by_ref().filter(|id| {
                    let is_kept = project.is_kept_for_another(id);
                    passed_over.extend(is_kept.then(|| id.clone()));
                    !is_kept
                });
                let (session, claim) = project.claim_first(usable)?;
                is_sibling = among.ids().next().as_ref() != Some(&session);
                (hello.label, hello.ephemeral) = (among.label, among.ephemeral);
                (session, ChatId::random(), Some(claim))
            }
            Target::Existing { session, chat, .. } => {
                let claim =
                    if project.is_copied_to(&session) { project.claim(&session)? } else { None };
                (session, chat, claim)
            }
        };
        let mut sync = None;
        if project.is_copied_to(&session) {
            project.check_syncable()?;
            sync = Some(open_sync(&project, &http, &options));
        }
        // A guest only starts the sandbox, for a program that has ports of its own.
        let joined = match is_guest {
            true => Joined::default(),
            false => Joined::open(&http, &project, &session, is_sibling, &options, &events)?,
        };
        let skipped = Vec::new();
        Ok(Self {
            options,
            session,
            chat,
            hello,
            sync,
            skipped,
            joined,
            http,
            project,
            claim,
            siblings,
            passed_over,
            events,
        })
    }

    pub fn connect(&self) -> Connection {
        Connection::new(self.http.clone(), self.session.clone(), self.options.give_up_after)
    }

    /// Whether this chat collects what other runs in the project have left at the gateway.
    pub fn takes_leftovers(&self) -> bool {
        self.sync.is_some() && !self.hello.ephemeral
    }

    /// Whether this is the one client that the session's changes come back to.
    pub fn is_home(&self) -> bool {
        self.sync.is_some() && self.claim.is_some()
    }

    /// `None` unless this client [is at home](Self::is_home).
    pub fn place(&self) -> Option<Place> {
        let Self { http, project, session, chat, .. } = self;
        let (http, project, session, chat) =
            (http.clone(), project.clone(), session.clone(), chat.clone());
        self.is_home().then_some(Place { http, project, session, chat })
    }

    pub fn show_so_far(&self, reply: Reply<SoFar>) {
        let show = so_far::show(self.http.clone(), self.session.clone(), self.chat.clone());
        tokio::spawn(async { reply.send(show.await) });
    }

    /// What these sessions offer that this chat should act on.
    pub fn offered(&self, offering: &[SessionInfo]) -> Vec<Offered> {
        if !self.takes_leftovers() {
            return Vec::new();
        }
        self.project.drop_receipts(&self.passed_over, offering);
        self.project.offered(offering)
    }

    /// Takes the next free sibling session.
    pub fn move_to_sibling(&mut self) -> Result<Connection, Failure> {
        let (session, claim) = self.project.claim_first(&mut self.siblings)?;
        let Self { http, project, options, events, .. } = self;
        self.joined = Joined::open(http, project, &session, true, options, events)?;
        (self.session, self.claim) = (session, Some(claim));
        Ok(self.connect())
    }

    pub fn mark_settled(&self) {
        self.project.mark_settled(&self.session, &self.chat);
    }

    /// The gateway deletes an ephemeral session by itself a little later, should we not.
    pub async fn leave(self, can_reach_session: bool) {
        drop(self.joined);
        if self.claim.map(drop).is_some() && self.hello.ephemeral {
            if can_reach_session {
                let _ = self.http.delete_session(&self.session).await;
            }
            let _ = self.project.forget(&self.http, &self.session).await;
        }
    }

    pub fn scan(
        &mut self,
        turn: TurnId,
        Queued { prompt, review }: Queued,
        may_queue: bool,
        local: &Local,
    ) -> impl Future<Output = Done> + use<> {
        let sync = self.follow_project().map(|()| self.sync.clone());
        let (project, session, chat) =
            (self.project.clone(), self.session.clone(), self.chat.clone());
        let (rehearsal, prompt) = (prompt.is_none(), prompt.unwrap_or(Prompt::Content(Vec::new())));
        let (review, is_marked) =
            (review || self.options.review, self.takes_leftovers() && !rehearsal);
        // A rehearsal takes no notes, as no agent would read them.
        let for_agent = (prompt.reaches_agent() && !rehearsal).then(|| chat.clone());
        let purpose = Purpose { for_agent, review };
        let mut request = TurnRequest {
            allow_hosts: self.options.allow_hosts.clone(),
            unattended: self.options.unattended,
            no_forms: self.options.no_forms,
            no_queue: !may_queue,
            rehearsal,
            ..TurnRequest::new(turn)
        };
        let (http, events) = (self.http.clone(), self.events.clone());
        let exposed = self.joined.exposed();
        let servers =
            self.place().filter(|_| prompt.reaches_agent()).map(|it| local.servers(it, !rehearsal));
        let scan = async move {
            if let Some(servers) = servers {
                request.local_servers = Some(servers.await);
            }
            exposed.await;
            if prompt.reaches_agent()
                && let Some(news) = Personal::keep_current(&project.state, &http).await
            {
                let _ = events.send(news).await;
            }
            let (mut upload, mut skipped) = (None, Vec::new());
            if let Some(sync) = sync? {
                let prepared = sync.request(&session, purpose).await?;
                if rehearsal {
                    sync.hurry_history(&session);
                }
                (upload, skipped) = (prepared.upload, prepared.skipped);
                (request.sync, request.notes) = (Some(prepared.request), prepared.notes);
                request.recipient = Some(Recipient { folder: project.mark.clone() });
                request.subfolder.clone_from(&project.subfolder);
            }
            let frame = frames::prompt(&chat, prompt, request);
            if frame.len() > MAX_FRAME_BYTES {
                let limit = MAX_FRAME_BYTES >> 20;
                let message = format!("the prompt is over {limit} MiB with its images");
                return Err(Failure::invalid(message));
            }
            if is_marked {
                project.mark_open(&session, &chat, review)?;
            }
            let is_large = frame.len() > LARGE_FRAME_BYTES;
            Ok((Request { content: Outgoing { frame: frame.into(), upload }, is_large }, skipped))
        };
        async { Done::Scanned(scan.await) }
    }

    /// `None` without sync, whatever the server offers.
    pub fn write_back(
        &mut self,
        changes: Changes,
        retry: Retry,
    ) -> Option<impl Future<Output = Done> + use<>> {
        let followed = self.follow_project();
        let collector = Collector {
            http: self.http.clone(),
            project: self.project.clone(),
            sync: self.sync.clone()?,
            hold: self.options.review,
        };
        let (session, chat) = (self.session.clone(), self.chat.clone());
        let (is_claimed, is_ephemeral) = (self.claim.is_some(), self.hello.ephemeral);
        let write = async move {
            followed?;
            let Collector { project, sync, hold, .. } = &collector;
            let events = match changes {
                Changes::OfOwnTurn(offer) => {
                    let settled = retry.run(|| sync.end_turn(&session, offer.clone(), *hold)).await;
                    let settled = settled.map_err(|failure| match is_ephemeral {
                        true => failure.hint("with --ephemeral the server does not keep them"),
                        false => failure,
                    })?;
                    project.mark_settled(&session, &chat);
                    let confirmed = Some(settled.confirmed.clone());
                    return Ok(Written {
                        events: ChatEvent::of_settled(settled, false),
                        confirmed,
                    });
                }
                Changes::InTheWay(refusal) => {
                    let hold = *hold || project.awaits_review(&session);
                    let settled = retry.run(|| sync.recover(&session, refusal.clone(), hold));
                    ChatEvent::of_settled(settled.await?, true)
                }
                // They are ours to fetch only if no other process here uses the session.
                Changes::Announced if !is_claimed => Vec::new(),
                Changes::Announced => {
                    retry.run(|| collector.collect(&session, Some(&chat), false)).await?
                }
                Changes::SoFar { is_own } => {
                    retry.run(|| collector.collect_so_far(&session, &chat, is_own)).await?
                }
                Changes::Leftovers(offering) => {
                    collector.collect_all(offering, is_claimed.then_some(&session)).await
                }
            };
            let is_news = |event: &ChatEvent| !matches!(event, ChatEvent::StillRunning { chat: running } if *running == chat);
            Ok(Written { events: events.into_iter().filter(is_news).collect(), confirmed: None })
        };
        Some(async { Done::WroteBack(write.await) })
    }

    /// Goes after the project's folder, and fails if that is gone. Whatever else has taken its path
    /// must be neither read nor written.
    fn follow_project(&mut self) -> Result<(), Failure> {
        if self.sync.is_none() {
            return Ok(());
        }
        let project = self.project.followed()?;
        if project.root != self.project.root {
            self.sync = Some(open_sync(&project, &self.http, &self.options));
            let moved = format!("the project has moved to {}", project.root.display());
            let _ = self.events.try_send(ChatEvent::Warning(Failure::other(moved)));
        }
        self.project = project;
        Ok(())
    }
}

fn open_sync(project: &Project, http: &Http, options: &ChatOptions) -> ProjectSync {
    let sync = project.sync(http);
    if options.long_lived {
        sync.watch();
    }
    sync
}
