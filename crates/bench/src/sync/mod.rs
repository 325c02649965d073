//! The tools of the sync rows, and what each is asked to do.

mod case;
mod chat;
mod daemon;
mod git;
mod ours;
mod race;
mod rsync;
mod unison;

use std::io::Write;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context as _, Result, ensure};
use clap::ValueEnum;
use remote_llm_tests::Relay;

pub use self::case::{Case, chart, table};
pub use self::chat::OpenChat;
pub use self::ours::Ours;
pub use self::race::{Race, Stage};
use crate::Context;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Link {
    Loopback,
    Wan,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Peer {
    Rsync,
    /// rsync at zstd level 9, where it is otherwise at its default of 3
    Rsync9,
    Git,
    Unison,
}

/// A way to a tool's server.
#[derive(Clone, Copy)]
pub struct Route {
    pub link: Link,
    pub address: SocketAddr,
}

pub trait Tool {
    fn server(&self) -> SocketAddr;
    fn local(&self) -> PathBuf;
    fn remote(&self) -> PathBuf;
    /// From now on the remote place is a new, empty one, and nothing is cached.
    fn start_over(&mut self) -> Result<()>;
    fn upload(&mut self, route: Route) -> Result<()>;
    /// Uploads, runs a shell command in the remote place, and brings its changes back.
    fn turn(&mut self, route: Route, command: &str) -> Result<()>;
    /// Waits for work that goes on in the background, so that it slows no other tool.
    fn rest(&mut self) -> Result<()> {
        Ok(())
    }
    /// Gets ready for warm work.
    fn settle_in(&mut self) -> Result<()> {
        self.start_over()?;
        self.upload(Route { link: Link::Loopback, address: self.server() })?;
        self.rest()
    }
}

pub struct Contender {
    name: &'static str,
    pub tool: Box<dyn Tool>,
    /// The file that is edited locally, then the ten that the command changes.
    files: Vec<String>,
    edits: usize,
    /// The number of edits when the last turn ran.
    edits_at_turn: usize,
}

impl Link {
    fn relay(self, context: &Context, server: SocketAddr) -> Option<Relay> {
        let relay = Relay::shaped(server, remote_llm_tests::Link::WAN);
        (self == Self::Wan).then(|| context.runtime.block_on(relay))
    }
}

impl Peer {
    fn name(self) -> &'static str {
        match self {
            Self::Rsync => "rsync",
            Self::Rsync9 => "rsync, level 9",
            Self::Git => "git",
            Self::Unison => "unison",
        }
    }

    fn start(self, tree: &Path) -> Result<Box<dyn Tool>> {
        Ok(match self {
            Self::Rsync => Box::new(rsync::Rsync::start(tree, 3)?),
            Self::Rsync9 => Box::new(rsync::Rsync::start(tree, 9)?),
            Self::Git => Box::new(git::Git::start(tree)?),
            Self::Unison => Box::new(unison::Unison::start(tree)?),
        })
    }
}

impl Contender {
    fn new(name: &'static str, tool: Box<dyn Tool>, files: Vec<String>) -> Self {
        Self { name, tool, files, edits: 0, edits_at_turn: 0 }
    }

    pub fn edit(&mut self) -> Result<()> {
        self.edits += 1;
        let path = self.tool.local().join(&self.files[0]);
        Ok(writeln!(std::fs::File::options().append(true).open(path)?, "local {}", self.edits)?)
    }

    pub fn turn(&mut self, route: Route) -> Result<()> {
        self.edits_at_turn = self.edits;
        let (files, edits) = (self.files[1..].join(" "), self.edits);
        self.tool.turn(route, &format!("for f in {files}; do echo remote {edits} >>$f; done"))
    }

    fn verify(&self) -> Result<()> {
        let (local, remote) = (self.tool.local(), self.tool.remote());
        run(Command::new("diff")
            .args(["-rq", "--no-dereference", "-x", ".git"])
            .args([&local, &remote]))?;
        for (at, file) in self.files.iter().enumerate() {
            let (side, edits) =
                if at == 0 { ("local", self.edits) } else { ("remote", self.edits_at_turn) };
            let line = format!("{side} {edits}\n");
            ensure!(
                edits == 0 || std::fs::read(local.join(file))?.ends_with(line.as_bytes()),
                "{file} lacks {line}"
            );
        }
        Ok(())
    }
}

/// The number of files, and eleven regular ones with plain names, spread evenly over the tree.
fn eleven_files(tree: &Path) -> Result<(usize, Vec<String>)> {
    let listing = run(Command::new("git").arg("-C").arg(tree).args(["ls-files", "--stage"]))?;
    let paths = listing.lines().filter(|line| line.starts_with("100644"));
    let paths = paths.filter_map(|line| Some(line.split_once('\t')?.1));
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/._-".contains(&byte);
    let paths: Vec<_> =
        paths.filter(|it| it.bytes().all(plain) && !it.contains("ignore")).collect();
    ensure!(paths.len() >= 12, "{} has too few files", tree.display());
    let chosen = (1..=11).map(|at| paths[at * paths.len() / 12].to_owned());
    Ok((listing.lines().count(), chosen.collect()))
}

/// Makes `target`, which may be an empty repository, a copy of `tree` with a current index.
pub fn copy_tree(tree: &Path, target: &Path) -> Result<()> {
    if target.exists() {
        std::fs::remove_dir_all(target)?;
    }
    run(Command::new("cp").arg("-a").args([tree, target]))?;
    run(Command::new("git").arg("-C").arg(target).args(["update-index", "--refresh"])).map(drop)
}

pub fn shell(directory: &Path, command: &str) -> Result<()> {
    run(Command::new("sh").args(["-ec", command]).current_dir(directory)).map(drop)
}

pub fn run(command: &mut Command) -> Result<String> {
    let program = command.get_program().to_owned();
    let output = command.stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("cannot run {}", program.display()))?;
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    ensure!(output.status.success(), "{} failed:\n{stdout:.2000}{stderr:.2000}", program.display());
    Ok(stdout.into_owned())
}
