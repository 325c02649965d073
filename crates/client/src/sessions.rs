//! Which of a project's sessions a chat uses, and which may still hold changes for it.
//!
//! A session's id is the project's key, then `-n` and a hash of `--session`, then `-empty` without
//! sync, then `-` and a number for a sibling. Below the state directory of that key,
//! `turns/ID.lock` is locked by the process that uses the session. Below the folder's own,
//! `turns/ID.CHAT.open` exists from before a prompt is sent until its changes are settled, so that
//! the next start fetches them before it scans. It is empty unless they are to be reviewed.

use std::fs::{File, TryLockError};
use std::io::Write;
use std::path::PathBuf;

use remote_llm_protocol::{ChatId, Failure, FailureKind, SessionId, random_hex};

use crate::project::short_hash;
use crate::state::{cannot, create_private_directory};
use crate::transfer::ProjectSync;
use crate::{Http, Project};

/// How many chats and commands can work on one project at once.
const MAX_SIBLINGS: usize = 32;
const WITHOUT_SYNC: &str = "-empty";

/// The sibling sessions among which a new chat takes the first that is free.
#[derive(Clone, Debug)]
pub struct Siblings {
    first: String,
    pub(crate) label: String,
    pub(crate) ephemeral: bool,
    /// There is only the first, and it is used beside whoever has claimed it.
    pub(crate) is_shared: bool,
}

impl Siblings {
    pub fn new(project: &Project, name: Option<&str>, sync: bool) -> Self {
        let (mut first, mut label) = (project.key.to_string(), project.name());
        if let Some(name) = name {
            first += &format!("-n{}", short_hash(&[name.as_bytes()]));
            label += &format!(" ({name})");
        }
        if !sync {
            first += WITHOUT_SYNC;
            label += " (no files)";
        }
        Self { first, label, ephemeral: false, is_shared: false }
    }

    /// Sessions that nobody else uses, and that are deleted with their chat.
    #[must_use]
    pub fn ephemeral(self) -> Self {
        Self { first: format!("{}-t{}", self.first, random_hex::<4>()), ephemeral: true, ..self }
    }

    /// One session, for a shell or a command that joins it.
    #[must_use]
    pub fn only(self, session: &SessionId) -> Self {
        Self { first: session.to_string(), is_shared: true, ..self }
    }

    /// In the order in which they are taken.
    pub fn ids(&self) -> impl Iterator<Item = SessionId> + Send + use<> {
        let first = self.first.clone();
        (1..=if self.is_shared { 1 } else { MAX_SIBLINGS }).map(move |number| {
            let id = if number == 1 { first.clone() } else { format!("{first}-{number}") };
            id.parse().expect("hashes and numbers make a valid id")
        })
    }
}

impl Project {
    /// Whether the session is this project's, with or without a copy.
    pub fn owns(&self, session: &SessionId) -> bool {
        session.as_str().starts_with(self.key.as_str())
    }

    /// Whether this session holds a copy of this project.
    pub fn is_copied_to(&self, session: &SessionId) -> bool {
        let rest = session.as_str().strip_prefix(self.key.as_str());
        rest.is_some_and(|rest| !rest.contains(WITHOUT_SYNC))
    }

    pub fn has_uploaded_to(&self, session: &SessionId) -> bool {
        crate::transfer::knows(&self.state_directory, session)
    }

    pub fn sync(&self, http: &Http) -> ProjectSync {
        ProjectSync::open(self.root.clone(), self.state_directory.clone(), http.clone())
    }

    /// Drops what the client keeps for a session that is gone. Undo data stays.
    pub async fn forget(&self, http: &Http, session: &SessionId) -> Result<(), Failure> {
        self.mark_all_settled(session);
        self.forget_sharing(session);
        if let Some(_unused) = self.claim(session)? {
            let _ = std::fs::remove_file(self.lock_file(session));
        }
        self.sync(http).forget(session).await
    }

    /// Whether a client went away before it had settled a turn of this project.
    pub fn has_abandoned_turns(&self) -> bool {
        self.open_turns().iter().any(|(session, _)| matches!(self.claim(session), Ok(Some(_))))
    }

    /// Nothing, if another process or chat uses the session. It is free once the file is closed.
    pub(crate) fn claim(&self, session: &SessionId) -> Result<Option<File>, Failure> {
        let path = self.lock_file(session);
        create_private_directory(path.parent().unwrap_or(&path))?;
        let file = File::create(&path).map_err(|error| cannot("create", &path, &error))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(cannot("lock", &path, &error)),
        }
    }

    pub(crate) fn claim_first(
        &self,
        candidates: impl Iterator<Item = SessionId>,
    ) -> Result<(SessionId, File), Failure> {
        for session in candidates {
            if let Some(claim) = self.claim(&session)? {
                return Ok((session, claim));
            }
        }
        let message = format!("all {MAX_SIBLINGS} sessions of this project are in use");
        Err(Failure::new(FailureKind::Busy, message).hint("end a chat, or use --session NAME"))
    }

    pub(crate) fn mark_open(
        &self,
        session: &SessionId,
        chat: &ChatId,
        review: bool,
    ) -> Result<(), Failure> {
        create_private_directory(&self.turns())?;
        let path = self.marker(session, chat);
        // An earlier turn that is not settled keeps its wish for a review.
        let file = File::options().create(true).append(true).open(&path);
        let written =
            file.and_then(|mut file| file.write_all(if review { b"review\n" } else { b"" }));
        written.map_err(|error| cannot("write", &path, &error))
    }

    /// Whether a turn that is not settled was started with its changes to be held.
    pub(crate) fn awaits_review(&self, session: &SessionId) -> bool {
        let is_marked = |chat| self.marker(session, chat).metadata().is_ok_and(|it| it.len() > 0);
        self.open_turns().iter().any(|(open, chat)| open == session && is_marked(chat))
    }

    pub(crate) fn mark_settled(&self, session: &SessionId, chat: &ChatId) {
        // A marker that stays costs the next start one question to the gateway.
        let _ = std::fs::remove_file(self.marker(session, chat));
    }

    pub(crate) fn mark_all_settled(&self, session: &SessionId) {
        for (_, chat) in self.open_turns().iter().filter(|(open, _)| open == session) {
            self.mark_settled(session, chat);
        }
    }

    pub(crate) fn open_turns(&self) -> Vec<(SessionId, ChatId)> {
        let entries = std::fs::read_dir(self.turns()).into_iter().flatten().flatten();
        let parse = |name: &str| {
            let (session, chat) = name.strip_suffix(".open")?.split_once('.')?;
            Some((session.parse().ok()?, chat.parse().ok()?))
        };
        entries.filter_map(|entry| parse(entry.file_name().to_str()?)).collect()
    }

    fn lock_file(&self, session: &SessionId) -> PathBuf {
        self.state.project_directory(&self.key).join("turns").join(format!("{session}.lock"))
    }

    fn marker(&self, session: &SessionId, chat: &ChatId) -> PathBuf {
        self.turns().join(format!("{session}.{chat}.open"))
    }

    pub(crate) fn turns(&self) -> PathBuf {
        self.state_directory.join("turns")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::State;

    fn project(directory: &tempfile::TempDir) -> Project {
        let state = State::at(directory.path().join("state")).unwrap();
        Project::locate(&state, directory.path(), None).unwrap()
    }

    #[test]
    fn a_session_in_use_is_passed_over_until_it_is_let_go() {
        let directory = tempfile::tempdir().unwrap();
        let project = project(&directory);
        let siblings = Siblings::new(&project, None, true);
        let (first, claim) = project.claim_first(siblings.ids()).unwrap();
        let (second, _claim) = project.claim_first(siblings.ids()).unwrap();
        assert_eq!(second.as_str(), format!("{first}-2"));
        drop(claim);
        assert_eq!(project.claim_first(siblings.ids()).unwrap().0, first);
    }

    #[test]
    fn an_id_tells_whether_its_session_has_a_copy() {
        let directory = tempfile::tempdir().unwrap();
        let project = project(&directory);
        for sync in [true, false] {
            let siblings = Siblings::new(&project, Some(&"名 -empty".repeat(40)), sync).ephemeral();
            assert!(siblings.ids().all(|id| project.is_copied_to(&id) == sync));
        }
        assert!(!project.is_copied_to(&SessionId::random()));
    }
}
