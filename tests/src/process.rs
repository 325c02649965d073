//! Starting the product's programs and reading what they print.

use std::collections::BTreeMap;
use std::fmt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use parking_lot::Mutex;
use remote_llm_testkit::{eventually, within};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};
use tokio::task::JoinHandle;

/// A program of this package, which Cargo builds before any scenario runs.
pub fn binary(name: &str) -> PathBuf {
    let build = build_directory();
    if name == "scripted-agent" {
        return build.join(name);
    }
    // Links give the client and the server their real names, which they print and scripts expect.
    let link = build.join("tested").join(name);
    if !link.exists() {
        std::fs::create_dir_all(build.join("tested")).unwrap();
        // Another test may make the link first.
        let made = std::os::unix::fs::symlink(format!("../tested-{name}"), &link);
        assert!(link.exists(), "{} is not built: {made:?}", link.display());
    }
    link
}

/// Such as `target/debug`.
pub(crate) fn build_directory() -> PathBuf {
    let running = std::env::current_exe().unwrap();
    running.ancestors().skip(1).find(|it| !it.ends_with("deps")).unwrap().to_owned()
}

/// Node with a script of `tests/node`, whose packages `scripts/test` installs. It has no HOME to use.
pub fn node_script(name: &str) -> Command {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("node");
    isolated(Path::new("node"), &[name], &directory, &base_variables(Path::new("/nonexistent")))
}

/// Sends a signal such as `TERM` to a process that the test started.
/// Runs `scripts/install-NAME`, which downloads only once, and gives the directory that it prints.
pub fn installed(name: &str) -> String {
    let script = format!("{}/../scripts/install-{name}", env!("CARGO_MANIFEST_DIR"));
    let output = std::process::Command::new(script).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

pub fn signal(pid: u32, name: &str) {
    let status =
        std::process::Command::new("sh").args(["-c", &format!("kill -{name} {pid}")]).status();
    assert!(status.unwrap().success(), "process {pid} is gone");
}

/// The command lines of the running processes that hold `text`, in sandboxes too.
pub fn processes_with(text: &str) -> Vec<String> {
    let processes = std::fs::read_dir("/proc").unwrap().flatten();
    let lines = processes.filter_map(|process| std::fs::read(process.path().join("cmdline")).ok());
    let lines = lines.map(|line| String::from_utf8_lossy(&line).replace('\0', " "));
    lines.filter(|line| line.contains(text)).collect()
}

/// A process that has ended.
#[derive(Clone)]
pub struct Output {
    /// The exit status, or 128 plus the signal.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Runs `command` to its end, with no input.
    pub async fn of(command: Command) -> Self {
        Running::start(command, Stdio::null()).finish().await
    }

    #[track_caller]
    pub fn success(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(self.code == code, "expected exit status {code}, but got {self:?}");
        self
    }
}

impl fmt::Debug for Output {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { code, stdout, stderr } = self;
        write!(formatter, "exit status {code}\n--- stdout\n{stdout}--- stderr\n{stderr}")
    }
}

/// A process whose output is being collected. Dropping it kills the process.
pub struct Running {
    child: Child,
    stdout: Collected,
    stderr: Collected,
}

impl Running {
    pub fn start(mut command: Command, stdin: Stdio) -> Self {
        command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut child = command.spawn().unwrap();
        let stdout = Collected::from(child.stdout.take().unwrap());
        let stderr = Collected::from(child.stderr.take().unwrap());
        Self { child, stdout, stderr }
    }

    pub fn stdout(&self) -> String {
        self.stdout.text()
    }

    pub fn stderr(&self) -> String {
        self.stderr.text()
    }

    /// Waits until either stream has shown `text`.
    pub async fn wait_for(&self, text: &str) {
        eventually(&format!("the output {text:?}"), async || {
            let ended = self.stdout.reader.is_finished() && self.stderr.reader.is_finished();
            let shown = self.stdout().contains(text) || self.stderr().contains(text);
            assert!(shown || !ended, "the process ended without printing {text:?}");
            shown.then_some(())
        })
        .await;
    }

    pub async fn send(&mut self, input: &str) {
        let stdin = self.child.stdin.as_mut().expect("the process was started with a piped stdin");
        stdin.write_all(input.as_bytes()).await.unwrap();
    }

    pub fn signal(&self, name: &str) {
        signal(self.child.id().unwrap(), name);
    }

    pub async fn kill(mut self) -> Output {
        self.child.start_kill().unwrap();
        self.finish().await
    }

    /// Closes standard input and waits for the end.
    pub async fn finish(mut self) -> Output {
        let status = within("a process to end", self.child.wait()).await.unwrap();
        for stream in [&mut self.stdout, &mut self.stderr] {
            within("a process's output to close", &mut stream.reader).await.unwrap();
        }
        let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap();
        Output { code, stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- stdout so far\n{}\n--- stderr so far\n{}", self.stdout(), self.stderr());
        }
    }
}

pub(crate) type Variables = BTreeMap<String, String>;

/// All that a program inherits: the tools' PATH, and `home` in place of the developer's.
pub(crate) fn base_variables(home: &Path) -> Variables {
    let pairs = [("PATH", std::env::var("PATH").unwrap()), ("HOME", home.display().to_string())];
    pairs.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

pub(crate) fn isolated(
    program: &Path,
    arguments: &[&str],
    directory: &Path,
    variables: &Variables,
) -> Command {
    let mut command = Command::new(program);
    command.args(arguments).current_dir(directory).env_clear().envs(variables).kill_on_drop(true);
    command
}

struct Collected {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Collected {
    fn from(mut stream: impl AsyncRead + Unpin + Send + 'static) -> Self {
        let bytes = Arc::<Mutex<Vec<u8>>>::default();
        let filled = bytes.clone();
        let reader = tokio::spawn(async move {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(length @ 1..) = stream.read(&mut buffer).await {
                filled.lock().extend_from_slice(&buffer[..length]);
            }
        });
        Self { bytes, reader }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock()).into_owned()
    }
}
