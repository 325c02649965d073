//! `remote-llm exec`, with the sandbox on.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Result;
use remote_llm_tests::{Project, Server};
use tokio::runtime::Handle;

use super::{Route, Tool, copy_tree, run};
use crate::Context;

pub struct Ours {
    pub project: Project,
    server: Server,
    runtime: Handle,
    places: usize,
    earlier_copies: Vec<PathBuf>,
    /// Users share no content, so a new one starts cold.
    keeps_user: bool,
    upload_command: &'static [&'static str],
}

impl Ours {
    pub fn start(context: &Context, tree: &Path) -> Result<Self> {
        let server =
            context.runtime.block_on(Server::builder().variable("GATEWAY_ECHO", 1).start());
        let (project, runtime) = (Project::offline(), context.runtime.handle().clone());
        copy_tree(tree, project.root())?;
        Ok(Self {
            project,
            server,
            runtime,
            places: 0,
            earlier_copies: Vec::new(),
            keeps_user: false,
            upload_command: &["true"],
        })
    }

    /// Each new place is another session of a user who has sent the tree before.
    pub fn returning(context: &Context, tree: &Path) -> Result<Self> {
        let mut ours = Self::start(context, tree)?;
        ours.settle_in()?;
        Ok(Self { keeps_user: true, ..ours })
    }

    /// An upload lasts until this command has run.
    pub fn uploading_with(self, upload_command: &'static [&str]) -> Self {
        Self { upload_command, ..self }
    }

    pub fn session(&self) -> String {
        format!("--session=place-{}", self.places)
    }

    pub fn exec(&mut self, address: SocketAddr, command: &[&str]) -> Command {
        self.project.set_variable("GATEWAY_URL", format!("http://{address}"));
        self.project.command(&[&[&self.session(), "exec", "--"], command].concat()).into_std()
    }
}

impl Tool for Ours {
    fn server(&self) -> SocketAddr {
        self.server.gateway
    }

    fn local(&self) -> PathBuf {
        self.project.root().to_owned()
    }

    fn remote(&self) -> PathBuf {
        let mut copies = self.server.copies().into_iter();
        copies.find(|copy| !self.earlier_copies.contains(copy)).expect("the session has a copy")
    }

    fn start_over(&mut self) -> Result<()> {
        self.places += 1;
        self.earlier_copies = self.server.copies();
        if !self.keeps_user {
            let name = format!("user-{}", self.places);
            let token = self.runtime.block_on(self.server.add_user(&name));
            self.project.set_variable("GATEWAY_TOKEN", token);
            let state = self.project.home().join(name);
            self.project.set_variable("XDG_STATE_HOME", state.display());
        }
        Ok(())
    }

    fn upload(&mut self, route: Route) -> Result<()> {
        run(&mut self.exec(route.address, self.upload_command)).map(drop)
    }

    fn turn(&mut self, route: Route, command: &str) -> Result<()> {
        run(&mut self.exec(route.address, &["sh", "-c", command])).map(drop)
    }

    /// git waits for the history. The server flushes a copy five seconds after a turn, and
    /// with it whatever the next tool is writing, which matters if the tree is large.
    fn rest(&mut self) -> Result<()> {
        let started = Instant::now();
        run(&mut self.exec(self.server.gateway, &["git", "count-objects"]))?;
        if started.elapsed() > Duration::from_millis(500) {
            std::thread::sleep(Duration::from_millis(5200));
        }
        Ok(())
    }
}
