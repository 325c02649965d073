//! Runs git's plumbing in the user's repository.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// Whatever the user has set, no hook runs, nothing is written beside an index, and a pack is one
/// file with one index.
const SETTINGS: [&str; 5] = [
    "core.hooksPath=/dev/null",
    "core.splitIndex=false",
    "pack.packSizeLimit=0",
    "pack.indexVersion=2",
    "pack.writeReverseIndex=false",
];
/// Objects are read as they are stored, and a partial clone fetches nothing.
const VARIABLES: [(&str, &str); 3] =
    [("GIT_NO_REPLACE_OBJECTS", "1"), ("GIT_NO_LAZY_FETCH", "1"), ("GIT_ALLOW_PROTOCOL", "none")];

#[derive(Clone)]
pub struct Git {
    pub directory: PathBuf,
    variables: Vec<(&'static str, OsString)>,
    children: Children,
}

/// The git processes of one piece of work. `None` once it has been stopped.
#[derive(Clone)]
pub struct Children(Arc<Mutex<Option<Vec<Running>>>>);

type Running = Weak<Mutex<Child>>;

#[derive(Clone, Debug)]
pub struct Object {
    pub id: String,
    pub kind: String,
    pub size: u64,
    /// Compressed, and perhaps as a delta.
    pub stored_size: u64,
}

impl Git {
    pub fn new(directory: PathBuf, children: Children) -> Self {
        Self { directory, variables: Vec::new(), children }
    }

    #[must_use]
    pub fn with(&self, name: &'static str, value: impl Into<OsString>) -> Self {
        let mut git = self.clone();
        git.variables.push((name, value.into()));
        git
    }

    #[must_use]
    pub fn without(&self, name: &str) -> Self {
        let mut git = self.clone();
        git.variables.retain(|(set, _)| *set != name);
        git
    }

    /// Status 1 with no message is how git says "none", and gives empty output.
    pub fn run(&self, arguments: &[&str], input: &[u8]) -> io::Result<Vec<u8>> {
        let mut command = remote_llm_sync::git::command(&self.directory);
        command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting])).args(arguments);
        command.envs(VARIABLES).envs(self.variables.iter().map(|(name, value)| (name, value)));
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((mut stdin, mut stdout), mut stderr) = pipes.expect("they are piped");
        let child = self.children.adopt(child);
        let (mut output, mut complaint) = (Vec::new(), Vec::new());
        let read = std::thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(input));
            scope.spawn(|| stderr.read_to_end(&mut complaint));
            stdout.read_to_end(&mut output)
        });
        let status = child.lock().wait()?;
        read?;
        if status.success() || status.code() == Some(1) && complaint.is_empty() {
            return Ok(output);
        }
        let complaint = String::from_utf8_lossy(&complaint);
        Err(io::Error::other(complaint.trim().lines().last().unwrap_or("git was stopped")))
    }

    /// The output without its last line break.
    pub fn text(&self, arguments: &[&str], input: &[u8]) -> io::Result<String> {
        let output = self.run(arguments, input)?;
        Ok(String::from_utf8_lossy(output.strip_suffix(b"\n").unwrap_or(&output)).into_owned())
    }

    /// By name, the objects that exist. A name is an id, or such as `ID^{commit}`.
    pub fn find<'a>(
        &self,
        names: impl IntoIterator<Item = &'a str>,
    ) -> io::Result<HashMap<&'a str, Object>> {
        let names: Vec<_> = names.into_iter().collect();
        if names.is_empty() {
            return Ok(HashMap::new());
        }
        let format = "--batch-check=%(objectname) %(objecttype) %(objectsize) %(objectsize:disk)";
        let output = self.text(&["cat-file", "--buffer", format], &lines(&names))?;
        let object = |line: &str| {
            let mut fields = line.split(' ');
            let (id, kind) = (fields.next()?.to_owned(), fields.next()?.to_owned());
            let (size, stored_size) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
            Some(Object { id, kind, size, stored_size })
        };
        let found = names.into_iter().zip(output.lines());
        Ok(found.filter_map(|(name, line)| Some((name, object(line)?))).collect())
    }

    /// The content of each of these blobs, which must exist.
    pub fn read(&self, blobs: &[&Object]) -> io::Result<Vec<Vec<u8>>> {
        let ids = lines(blobs.iter().map(|blob| &blob.id));
        let output = self.run(&["cat-file", "--buffer", "--batch=-"], &ids)?;
        let mut rest = &output[..];
        let next = |blob: &&Object| {
            let size = blob.size as usize;
            let framed = rest.split_off(.."-\n".len() + size + "\n".len());
            framed.map(|it| it[2..2 + size].to_vec()).ok_or(io::ErrorKind::UnexpectedEof.into())
        };
        blobs.iter().map(next).collect()
    }

    /// Runs `rev-list` over what `tips` reach and `lower` do not.
    pub fn walk(
        &self,
        options: &[&str],
        tips: &BTreeSet<String>,
        lower: &BTreeSet<String>,
    ) -> io::Result<String> {
        let input = lines(tips.iter().cloned().chain(lower.iter().map(|id| format!("^{id}"))));
        self.text(&[&["rev-list", "--stdin"], options].concat(), &input)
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
            Some(running) => running.push(Arc::downgrade(&child)),
            None => drop(child.lock().kill()),
        }
        child
    }
}

pub fn lines(items: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    terminated(items, b'\n')
}

/// The input of a command with `-z`.
pub fn terminated(items: impl IntoIterator<Item = impl AsRef<[u8]>>, end: u8) -> Vec<u8> {
    let mut joined = Vec::new();
    for item in items {
        joined.extend_from_slice(item.as_ref());
        joined.push(end);
    }
    joined
}

/// The records of `-z` output.
pub fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0).filter(|record| !record.is_empty())
}

/// The id with which a line of `rev-list` starts.
pub fn first_word(line: &str) -> &str {
    line.split(' ').next().unwrap_or_default()
}
