//! Runs git so that it starts no hook, fetches nothing and prints a bounded amount.

use std::ffi::OsString;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const MOST_OUTPUT_BYTES: u64 = 512 << 20;
const MOST_COMPLAINT_BYTES: u64 = 2000;

const SETTINGS: [&str; 10] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "safe.bareRepository=explicit",
    "protocol.allow=never",
    "gc.auto=0",
    "maintenance.auto=false",
    "core.fsync=added,reference,pack-metadata",
    "log.showSignature=false",
    // An editor's `git status` holds such locks for a moment.
    "core.filesRefLockTimeout=1000",
    "core.packedRefsTimeout=2000",
];

/// Inside a hook these name the outer repository.
const INHERITED: [&str; 4] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"];

#[derive(Clone)]
pub(crate) struct Git {
    pub root: PathBuf,
    variables: Vec<(&'static str, OsString)>,
    #[cfg_attr(not(unix), expect(dead_code, reason = "only Unix has process groups"))]
    may_ask: bool,
}

impl Git {
    pub fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), variables: Vec::new(), may_ask: false }
    }

    pub fn with(&self, name: &'static str, value: impl Into<OsString>) -> Self {
        let mut git = self.clone();
        git.variables.push((name, value.into()));
        git
    }

    /// For a command that may ask for a passphrase on the terminal.
    pub fn asking(self) -> Self {
        Self { may_ask: true, ..self }
    }

    /// Gives git's output. Status 1 with no message is how git says "none".
    pub fn run(&self, arguments: &[&str], input: impl AsRef<[u8]>) -> io::Result<Vec<u8>> {
        // From a file, git reads the whole input even if this process is killed.
        let mut input_file = tempfile::tempfile()?;
        input_file.write_all(input.as_ref())?;
        input_file.rewind()?;
        let mut complaints = tempfile::tempfile()?;
        let mut command = self.command(arguments);
        command.stdin(input_file).stdout(Stdio::piped()).stderr(complaints.try_clone()?);
        let mut child = command.spawn()?;
        let mut output = Vec::new();
        let stdout = child.stdout.take().expect("it is piped");
        let read = stdout.take(MOST_OUTPUT_BYTES).read_to_end(&mut output);
        let status = child.wait()?;
        if read? as u64 == MOST_OUTPUT_BYTES {
            return Err(io::Error::other("git printed too much"));
        }
        let mut complaint = Vec::new();
        complaints.rewind()?;
        complaints.take(MOST_COMPLAINT_BYTES).read_to_end(&mut complaint)?;
        if status.success() || status.code() == Some(1) && complaint.is_empty() {
            return Ok(output);
        }
        Err(io::Error::other(first_complaint(&String::from_utf8_lossy(&complaint))))
    }

    pub fn lines(&self, arguments: &[&str], input: impl AsRef<[u8]>) -> io::Result<Vec<String>> {
        let output = self.run(arguments, input)?;
        Ok(String::from_utf8_lossy(&output).lines().map(str::to_owned).collect())
    }

    /// The first line, if there is any.
    pub fn answer(&self, arguments: &[&str]) -> io::Result<Option<String>> {
        Ok(self.lines(arguments, "")?.into_iter().next())
    }

    /// Runs a command that writes one object, and gives its id.
    pub fn write(&self, arguments: &[&str], input: impl AsRef<[u8]>) -> io::Result<String> {
        self.lines(arguments, input)?.pop().ok_or_else(|| io::Error::other("git named no object"))
    }

    pub fn is_set(&self, setting: &str) -> io::Result<bool> {
        Ok(self.answer(&["config", "--type=bool", setting])?.is_some_and(|value| value == "true"))
    }

    /// Runs `rev-list` over what `tips` reach and `known` do not. Those that are gone are skipped.
    pub fn walk<'a>(
        &self,
        options: &[&str],
        tips: impl IntoIterator<Item = &'a String>,
        known: impl IntoIterator<Item = &'a String>,
    ) -> io::Result<Vec<String>> {
        let known = known.into_iter().map(|id| format!("^{id}\n"));
        let input: String = tips.into_iter().map(|id| format!("{id}\n")).chain(known).collect();
        self.lines(&[&["rev-list", "--ignore-missing", "--stdin"], options].concat(), input)
    }

    /// The type of each object, or `missing`.
    pub fn types(&self, names: impl IntoIterator<Item: AsRef<str>>) -> io::Result<Vec<String>> {
        let answers =
            self.lines(&["cat-file", "--batch-check=%(objecttype)"], one_a_line(names))?;
        Ok(answers.iter().filter_map(|line| line.rsplit(' ').next().map(str::to_owned)).collect())
    }

    /// The content of each object. One that is missing is an error.
    pub fn contents(&self, ids: impl IntoIterator<Item: AsRef<str>>) -> io::Result<Vec<Vec<u8>>> {
        let output = self.run(&["cat-file", "--batch=%(objectsize)"], one_a_line(ids))?;
        let (mut rest, mut contents) = (&output[..], Vec::new());
        while let Some(end) = rest.iter().position(|byte| *byte == b'\n') {
            let header = String::from_utf8_lossy(&rest[..end]);
            let content = header.parse().ok().and_then(|size: usize| rest[end + 1..].get(..size));
            let content = content.ok_or_else(|| io::Error::other(format!("object {header}")))?;
            contents.push(content.to_vec());
            rest = rest.get(end + content.len() + 2..).unwrap_or_default();
        }
        Ok(contents)
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("git");
        command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        command.args(["--no-replace-objects", "-C"]).arg(&self.root).args(arguments);
        for name in INHERITED {
            command.env_remove(name);
        }
        command.env("GIT_NO_LAZY_FETCH", "1").envs(self.variables.iter().cloned());
        // A signal to our process group must not stop git while it holds a lock file.
        #[cfg(unix)]
        if !self.may_ask {
            std::os::unix::process::CommandExt::process_group(&mut command, 0);
        }
        command
    }
}

pub(crate) fn one_a_line(items: impl IntoIterator<Item: AsRef<str>>) -> String {
    items.into_iter().map(|item| format!("{}\n", item.as_ref())).collect()
}

/// The records of `-z` output.
pub(crate) fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.strip_suffix(&[0]).into_iter().flat_map(|output| output.split(|byte| *byte == 0))
}

/// Git's first line names the cause. Advice follows it, or a cause on the next line after a colon.
fn first_complaint(text: &str) -> String {
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    let mut lines = lines.map(|it| it.trim_start_matches("fatal: ").trim_start_matches("error: "));
    match lines.next() {
        Some(first) if first.ends_with(':') => format!("{first} {}", lines.next().unwrap_or("")),
        Some(first) => first.to_owned(),
        None => "git failed".to_owned(),
    }
}
