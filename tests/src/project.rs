//! A developer's machine: a git project, a home directory and the real client.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use remote_llm_testkit::Relay;
use tempfile::TempDir;
use tokio::process::Command;

use crate::process::{Variables, base_variables, isolated};
use crate::{Output, Running, Server, binary};

pub struct Project {
    root: PathBuf,
    variables: Variables,
    _directory: TempDir,
}

impl Project {
    /// An empty repository on branch `main`, with a client that is signed in to `server`.
    pub fn new(server: &Server, token: &str) -> Self {
        Self::below(&std::env::temp_dir(), server, token)
    }

    /// With the project and the home directory somewhere below `parent`.
    pub fn below(parent: &Path, server: &Server, token: &str) -> Self {
        let mut project = Self::create(parent);
        project.set_variable("GATEWAY_URL", server.url());
        project.set_variable("GATEWAY_TOKEN", token);
        if let Some(certificate) = server.certificate() {
            project.set_variable("GATEWAY_CA_CERT", certificate.display());
        }
        project
    }

    /// With a client that knows no server.
    pub fn offline() -> Self {
        Self::create(&std::env::temp_dir())
    }

    fn create(parent: &Path) -> Self {
        let directory =
            tempfile::Builder::new().prefix("remote-llm-client-").tempdir_in(parent).unwrap();
        let (root, home) = (directory.path().join("project"), directory.path().join("home"));
        fs::create_dir(&root).unwrap();
        write_file(
            &home.join(".gitconfig"),
            b"[user]\nname = Ann\nemail = ann@example.test\n[remote-llm]\nhistory = true\n",
        );
        let mut project = Self { root, variables: base_variables(&home), _directory: directory };
        project.set_variable("GIT_CONFIG_NOSYSTEM", 1);
        project.git(&["init", "--quiet", "--initial-branch=main"]);
        project
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Holds the client's settings and state.
    pub fn home(&self) -> &Path {
        Path::new(&self.variables["HOME"])
    }

    /// The client's whole environment.
    pub fn variables(&self) -> Vec<(String, String)> {
        self.variables.clone().into_iter().collect()
    }

    pub fn set_variable(&mut self, name: &str, value: impl ToString) {
        self.variables.insert(name.to_owned(), value.to_string());
    }

    pub fn remove_variable(&mut self, name: &str) {
        self.variables.remove(name);
    }

    /// Sends the client to `relay` in place of the gateway.
    pub fn through(&mut self, relay: &Relay) {
        let (scheme, _) = self.variables["GATEWAY_URL"].split_once("://").unwrap();
        self.set_variable("GATEWAY_URL", format!("{scheme}://{}", relay.address()));
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        write_file(&self.root.join(path), content.as_ref());
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        match fs::read_to_string(self.root.join(path)) {
            Ok(text) => text,
            Err(error) => panic!("cannot read {path}: {error}"),
        }
    }

    /// True for a dangling link too.
    pub fn exists(&self, path: &str) -> bool {
        self.root.join(path).symlink_metadata().is_ok()
    }

    /// Gives what git printed.
    #[track_caller]
    pub fn git(&self, arguments: &[&str]) -> String {
        let mut command = isolated(Path::new("git"), arguments, &self.root, &self.variables);
        let output = command.as_std_mut().output().unwrap();
        let complaint = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "git {arguments:?}: {complaint}");
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// Commits everything that is not ignored.
    pub fn commit(&self) {
        self.git(&["add", "--all"]);
        self.git(&["commit", "--quiet", "--allow-empty", "--message=Work"]);
    }

    /// The client, in the project's root.
    pub fn command(&self, arguments: &[&str]) -> Command {
        isolated(&binary("remote-llm"), arguments, &self.root, &self.variables)
    }

    pub async fn run(&self, arguments: &[&str]) -> Output {
        Output::of(self.command(arguments)).await
    }

    pub fn spawn(&self, arguments: &[&str]) -> Running {
        Running::start(self.command(arguments), Stdio::null())
    }

    /// Keeps standard input open for [`Running::send`].
    pub fn spawn_with_input(&self, arguments: &[&str]) -> Running {
        Running::start(self.command(arguments), Stdio::piped())
    }
}

pub(crate) fn write_file(path: &Path, content: &[u8]) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}
