//! How the clients on one machine find the session that they share. Each fact is a lock on a file
//! beside the folder's turns, so it ends with its process.

use std::fs::{File, TryLockError};
use std::path::PathBuf;

use remote_llm_protocol::{Failure, SessionId};

use crate::state::{cannot, create_private_directory};
use crate::{Project, Siblings};

/// A chat or a shell is open in the session.
const SHARED: &str = "shared";
/// A program of the user's runs there.
const PROGRAM: &str = "program";
const MIRROR: &str = "mirror";

impl Project {
    /// The first of these that is open, with `true`, or else the one that the next chat would take.
    pub fn session_to_share(&self, among: &Siblings) -> (SessionId, bool) {
        if let Some(open) = among.ids().find(|session| self.is_held(session, SHARED)) {
            return (open, true);
        }
        let usable = among.ids().find(|session| !self.is_kept_for_another(session));
        (usable.or_else(|| among.ids().next()).expect("there is a first sibling"), false)
    }

    /// Shells and commands join the session until the file is closed.
    pub(crate) fn share(&self, session: &SessionId) -> Result<File, Failure> {
        self.hold(session, SHARED)
    }

    pub(crate) fn mark_program(&self, session: &SessionId) -> Result<File, Failure> {
        self.hold(session, PROGRAM)
    }

    pub(crate) fn has_program(&self, session: &SessionId) -> bool {
        self.is_held(session, PROGRAM)
    }

    pub(crate) fn lock_mirror(&self, session: &SessionId) -> Result<Option<File>, Failure> {
        self.lock_alone(session, MIRROR)
    }

    pub(crate) fn lock_port(
        &self,
        session: &SessionId,
        port: u16,
    ) -> Result<Option<File>, Failure> {
        self.lock_alone(session, &format!("port-{port}"))
    }

    pub(crate) fn forget_sharing(&self, session: &SessionId) {
        for fact in [SHARED, PROGRAM, MIRROR].into_iter().filter(|it| !self.is_held(session, it)) {
            let _ = std::fs::remove_file(self.fact_file(session, fact));
        }
    }

    fn hold(&self, session: &SessionId, fact: &str) -> Result<File, Failure> {
        let (file, path) = self.open_fact(session, fact)?;
        file.lock_shared().map(|()| file).map_err(|error| cannot("lock", &path, &error))
    }

    fn is_held(&self, session: &SessionId, fact: &str) -> bool {
        let file = File::open(self.fact_file(session, fact));
        file.is_ok_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
    }

    fn lock_alone(&self, session: &SessionId, fact: &str) -> Result<Option<File>, Failure> {
        let (file, path) = self.open_fact(session, fact)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(cannot("lock", &path, &error)),
        }
    }

    fn open_fact(&self, session: &SessionId, fact: &str) -> Result<(File, PathBuf), Failure> {
        create_private_directory(&self.turns())?;
        let path = self.fact_file(session, fact);
        Ok((File::create(&path).map_err(|error| cannot("create", &path, &error))?, path))
    }

    fn fact_file(&self, session: &SessionId, fact: &str) -> PathBuf {
        self.turns().join(format!("{session}.{fact}"))
    }
}
