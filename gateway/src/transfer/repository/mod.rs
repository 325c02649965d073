//! The user's repository in the copy. `docs/internals/git.md` tells how it gets there.
//!
//! The repository lies in the session's HOME, and the copy has a `.git` file that names it, so it
//! can be set up while the copy is read-only. Its history is on the session's shelf. Git runs only
//! in the sandbox, and no turn waits for it: the `git` there is a wrapper that does.

mod demand;
mod routes;

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use remote_llm_history::server::{Pool, Shelf};
use remote_llm_history::wire::{Stage, StateId};
use remote_llm_protocol::files::Head;
use remote_llm_protocol::{Failure, PROJECT_ROOT};
use remote_llm_sandbox::{Command, Output, Sandbox};
use remote_llm_sync::copy::{ProjectCopy, REPOSITORY};
use remote_llm_sync::folder::Folder;
use remote_llm_sync::git::STAND_IN_START;

pub(super) use self::routes::{ask, deliver};
use super::session_copy::Shared;
use super::{SessionCopy, TransferSettings, blocking};

/// In a user's directory it is the pool, and in a session's the shelf.
pub(super) const DIRECTORY: &str = "history";
const SCRIPTS: [(&str, &str); 4] = [
    ("bin/git", include_str!("git.sh")),
    (
        "set_up",
        concat!(
            "GIT_DIR=$repository\n",
            include_str!("../commits/baseline.sh"),
            include_str!("set_up.sh")
        ),
    ),
    ("filter", include_str!("filter.sh")),
    ("hide_stand_ins", include_str!("hide_stand_ins.sh")),
];

/// As programs in the sandbox see them.
struct Places {
    project: PathBuf,
    repository: PathBuf,
    shelf: PathBuf,
}

impl SessionCopy {
    /// Sets the repository up in the background, now or when its history has arrived. That serves
    /// the programs which read it without the `git` on their PATH.
    pub fn refresh_git(&self, sandbox: &Sandbox) {
        self.mark_read_only(sandbox.is_read_only());
        *self.0.sandbox.lock() = Some(sandbox.downgrade());
        self.set_up_git_soon();
    }

    fn set_up_git_soon(&self) {
        let copy = self.clone();
        tokio::spawn(async move {
            if let Err(failure) = copy.set_up_git().await {
                tracing::warn!(error = %failure.message, "cannot set up the repository of a copy");
            }
        });
    }

    async fn set_up_git(&self) -> Result<(), Failure> {
        let shared = self.0.clone();
        let Some(name) = blocking(move || shared.state_to_set_up()).await? else { return Ok(()) };
        let sandbox = self.0.sandbox.lock().as_ref().and_then(|sandbox| sandbox.upgrade());
        let Some(sandbox) = sandbox else { return Ok(()) };
        let script = self.0.places().shelf.join("set_up").to_string_lossy().into_owned();
        // A sandbox that is full or has ended leaves the work to the next call of git.
        if sandbox.room().await.is_err() {
            return Ok(());
        }
        match sandbox.run(Command::new("nice", [&*script, &name, "whole"])).await {
            Ok(Output { code: 0, .. }) => {
                let shared = self.0.clone();
                blocking(move || shared.state_to_set_up().map(drop)).await
            }
            // What git has said may quote the user's files, which do not belong in a log.
            Ok(Output { code: code @ ..=128, .. }) => {
                Err(Failure::other(format!("the script ended with status {code}")))
            }
            _ => Ok(()),
        }
    }
}

impl Shared {
    /// Makes `head` the state that git is to show. Says whether it is here or on its way.
    pub(super) fn want_repository(
        &self,
        copy: &ProjectCopy,
        head: Option<&Head>,
    ) -> Result<bool, Failure> {
        let shelf = self.shelf();
        let Some(&Head { version, withholding, is_coming, .. }) = head else {
            return shelf.clear().map(|()| true);
        };
        let name = shelf.name(StateId { version, withholding });
        if !shelf.has(&name, Stage::Whole) {
            if !is_coming {
                return Ok(false);
            }
            shelf.hear_of(&name)?;
        }
        let wanted = shelf.wanted();
        // A shelf that wants nothing may have been deleted.
        if wanted.is_none() || !self.has_scripts.load(Ordering::Relaxed) {
            self.install_scripts()?;
        }
        if wanted.as_ref() != Some(&name) {
            shelf.want(&name)?;
        }
        copy.link_repository(&self.places().repository).map(|()| true)
    }

    /// For a copy that has been filled from `source`'s, whose shelf has this `state`.
    pub(super) fn inherit_repository(
        &self,
        copy: &ProjectCopy,
        source: &Self,
        state: Option<String>,
    ) -> Result<(), Failure> {
        let Some(state) = state else { return Ok(()) };
        self.install_scripts()?;
        self.shelf().start_from(&source.shelf(), &state)?;
        copy.link_repository(&self.places().repository)
    }

    fn install_scripts(&self) -> Result<(), Failure> {
        let (shelf, variables) = (self.shelf(), self.places().script_variables());
        for (name, script) in SCRIPTS {
            shelf.install(name, &format!("#!/bin/sh\n{variables}\n{script}"))?;
        }
        self.has_scripts.store(true, Ordering::Relaxed);
        Ok(())
    }

    /// The wanted state, if it has arrived and the repository does not show it yet. Once it does,
    /// the earlier states go.
    fn state_to_set_up(&self) -> Result<Option<String>, Failure> {
        let shelf = self.shelf();
        let Some(name) = shelf.wanted().filter(|name| shelf.has(name, Stage::Whole)) else {
            return Ok(None);
        };
        let own = Folder::open(&self.directory)?.descend(&format!("home/{REPOSITORY}/remote-llm"));
        let applied = own.and_then(|own| own.read("rules", 100).and(own.read("applied", 100)));
        if applied.is_ok_and(|(applied, _)| applied == format!("{name} whole\n").as_bytes()) {
            return shelf.tidy(&name, &self.checkpoint_states()?).map(|()| None);
        }
        Ok(Some(name))
    }

    pub(super) fn shelf(&self) -> Shelf {
        Shelf::new(self.directory.join(DIRECTORY), self.transfer.0.settings.history_bytes)
    }

    fn pool(&self) -> Pool {
        pool(&self.content_directory.with_file_name(""), self.transfer.0.settings)
    }

    fn places(&self) -> Places {
        let (project, home, shelf) = if self.transfer.0.launcher.is_enabled() {
            use remote_llm_sandbox::{HISTORY, HOME};
            (PathBuf::from(PROJECT_ROOT), PathBuf::from(HOME), PathBuf::from(HISTORY))
        } else {
            let session = std::path::absolute(&self.directory).unwrap_or(self.directory.clone());
            (session.join("project"), session.join("home"), session.join(DIRECTORY))
        };
        Places { project, repository: home.join(REPOSITORY), shelf }
    }
}

impl Places {
    fn script_variables(&self) -> String {
        let Self { project, repository, shelf } = self;
        let variables = [
            ("project", project.to_string_lossy()),
            ("repository", repository.to_string_lossy()),
            ("shelf", shelf.to_string_lossy()),
            ("stand_in_start", STAND_IN_START.into()),
        ];
        variables.map(|(name, text)| format!("{name}='{}'", text.replace('\'', r"'\''"))).join(" ")
    }
}

pub(super) fn pool(user_directory: &Path, settings: TransferSettings) -> Pool {
    Pool::new(user_directory.join(DIRECTORY), settings.user_disk_bytes)
}
