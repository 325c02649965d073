//! The one place where git is started on the user's machine. Its output is bounded, and it can be
//! stopped.

use std::ffi::OsString;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

const MOST_OUTPUT_BYTES: u64 = 512 << 20;
const MOST_COMPLAINT_BYTES: u64 = 16 << 10;

/// Files that an agent wrote could pass for a bare repository, whose settings can run programs.
const ALWAYS: [&str; 2] = ["safe.bareRepository=explicit", "core.fsmonitor=false"];
/// Inside a hook these name the outer repository, also for a nested one.
const INHERITED: [&str; 4] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"];

#[derive(Clone)]
pub struct Runner {
    pub directory: PathBuf,
    pub most_output_bytes: u64,
    pub children: Children,
    pub lifetime: Lifetime,
    settings: Vec<&'static str>,
    variables: Vec<(&'static str, OsString)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Lifetime {
    /// It shares our terminal and its signals, so it may ask for a passphrase.
    Ours,
    /// It finishes even if this process is killed, and so leaves no lock file behind.
    Own,
}

/// The git processes of one piece of work. `None` once it has been stopped.
#[derive(Clone)]
pub struct Children(Arc<Mutex<Option<Vec<Running>>>>);

type Running = Weak<Mutex<Child>>;

impl Runner {
    /// Git as the user has set it up.
    pub fn new(directory: &Path) -> Self {
        Self {
            directory: directory.to_owned(),
            most_output_bytes: MOST_OUTPUT_BYTES,
            children: Children::default(),
            lifetime: Lifetime::Ours,
            settings: ALWAYS.into(),
            variables: Vec::new(),
        }
    }

    /// With these settings over the user's. No hook runs, objects are read as they are stored, and a
    /// partial clone fetches nothing.
    pub fn plumbing(directory: &Path, settings: &[&'static str]) -> Self {
        let mut runner = Self::new(directory);
        runner.settings.extend(["core.hooksPath=/dev/null"].iter().chain(settings));
        let offline = runner.with("GIT_NO_LAZY_FETCH", "1").with("GIT_ALLOW_PROTOCOL", "none");
        offline.with("GIT_NO_REPLACE_OBJECTS", "1")
    }

    #[must_use]
    pub fn with(&self, name: &'static str, value: impl Into<OsString>) -> Self {
        let mut runner = self.clone();
        runner.variables.push((name, value.into()));
        runner
    }

    #[must_use]
    pub fn without(&self, name: &str) -> Self {
        let mut runner = self.clone();
        runner.variables.retain(|(set, _)| *set != name);
        runner
    }

    /// Gives git's output. Status 1 with no message is how git says "none", and is no error.
    pub fn run(&self, arguments: &[&str], input: &[u8]) -> io::Result<Vec<u8>> {
        let mut command = self.command(arguments);
        let mut complaints_file = None;
        if self.lifetime == Lifetime::Own {
            // Unlike a pipe, a file neither ends early nor breaks when this process dies.
            let (mut input_file, complaints) = (tempfile::tempfile()?, tempfile::tempfile()?);
            input_file.write_all(input).and_then(|()| input_file.rewind())?;
            command.stdin(input_file).stderr(complaints_file.insert(complaints).try_clone()?);
            #[cfg(unix)]
            std::os::unix::process::CommandExt::process_group(&mut command, 0);
        }
        let mut child = command.spawn()?;
        let (stdin, stderr) = (child.stdin.take(), child.stderr.take());
        let stdout = child.stdout.take().expect("it is piped");
        let child = self.children.adopt(child);
        let (mut output, mut complaints) = (Vec::new(), Vec::new());
        let read = std::thread::scope(|scope| {
            stdin.map(|mut stdin| scope.spawn(move || stdin.write_all(input)));
            stderr.map(|stderr| scope.spawn(|| keep_start(stderr, &mut complaints)));
            // Closing the pipe ends a git that has more to print.
            stdout.take(self.most_output_bytes + 1).read_to_end(&mut output)
        });
        let status = child.lock().wait()?;
        if read? as u64 > self.most_output_bytes {
            return Err(io::Error::other("git printed too much"));
        }
        if let Some(mut file) = complaints_file {
            file.rewind().and_then(|()| keep_start(file, &mut complaints))?;
        }
        if status.success() || status.code() == Some(1) && complaints.is_empty() {
            return Ok(output);
        }
        Err(io::Error::other(cause(&String::from_utf8_lossy(&complaints))))
    }

    /// The output without its last line break.
    pub fn text(&self, arguments: &[&str], input: &[u8]) -> io::Result<String> {
        let output = self.run(arguments, input)?;
        Ok(String::from_utf8_lossy(output.strip_suffix(b"\n").unwrap_or(&output)).into_owned())
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("git");
        command.args(self.settings.iter().flat_map(|setting| ["-c", setting]));
        command.args(["--no-optional-locks", "-C"]).arg(&self.directory).args(arguments);
        for name in INHERITED {
            command.env_remove(name);
        }
        command.envs(self.variables.iter().cloned());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }
}

impl Default for Children {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Some(Vec::new()))))
    }
}

impl Children {
    /// Kills those that run, and any that are started later.
    pub fn stop(&self) {
        let running = self.0.lock().take().unwrap_or_default();
        // One that is locked has closed its output, and is being waited for.
        for child in running.iter().filter_map(Weak::upgrade) {
            child.try_lock().map(|mut child| child.kill());
        }
    }

    pub fn are_stopped(&self) -> bool {
        self.0.lock().is_none()
    }

    fn adopt(&self, child: Child) -> Arc<Mutex<Child>> {
        let child = Arc::new(Mutex::new(child));
        match &mut *self.0.lock() {
            Some(running) => {
                running.retain(|earlier| earlier.strong_count() > 0);
                running.push(Arc::downgrade(&child));
            }
            None => drop(child.lock().kill()),
        }
        child
    }
}

fn keep_start(mut source: impl Read, kept: &mut Vec<u8>) -> io::Result<()> {
    source.by_ref().take(MOST_COMPLAINT_BYTES).read_to_end(kept)?;
    io::copy(&mut source, &mut io::sink()).map(drop)
}

/// After any warnings, git's first line names the cause. Advice follows it, or a cause on the next
/// line after a colon.
fn cause(complaints: &str) -> String {
    let lines = complaints.lines().map(str::trim);
    let lines = lines.filter(|line| !line.is_empty() && !line.starts_with("warning: "));
    let mut lines = lines.map(|it| it.trim_start_matches("fatal: ").trim_start_matches("error: "));
    match lines.next() {
        Some(first) if first.ends_with(':') => format!("{first} {}", lines.next().unwrap_or("")),
        Some(first) => first.to_owned(),
        None => "git failed or was stopped".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_is_bounded_and_a_failure_names_its_cause() {
        let directory = tempfile::tempdir().unwrap();
        for lifetime in [Lifetime::Ours, Lifetime::Own] {
            let git = Runner { lifetime, most_output_bytes: 4, ..Runner::new(directory.path()) };
            let echo = |text: &str| git.text(&["stripspace"], text.as_bytes());
            assert_eq!(echo("abc").unwrap(), "abc");
            assert_eq!(
                echo(&"a\n".repeat(1 << 20)).unwrap_err().to_string(),
                "git printed too much"
            );
            let said = git.run(&["hash-object", "missing"], b"").unwrap_err().to_string();
            assert!(said.contains("missing") && !said.starts_with("fatal"), "{said}");
        }
    }

    #[test]
    fn nothing_runs_to_its_end_once_the_work_is_stopped() {
        let git = Runner::new(&std::env::temp_dir());
        git.children.stop();
        assert!(git.run(&["stripspace"], b"abc").is_err());
    }
}
