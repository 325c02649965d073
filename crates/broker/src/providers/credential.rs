use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use remote_llm_protocol::{Failure, FailureKind, Secret};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::Lookup;

const READ_TIMEOUT: Duration = Duration::from_secs(30);
/// A replaced key file takes effect within this time, even while the old key still works.
const FILE_LIFETIME: Duration = Duration::from_secs(60);
const MAX_KEY_BYTES: usize = 16 << 10;

pub(crate) struct Credential {
    provider: String,
    /// The variable that it comes from, or should.
    variable: String,
    source: Source,
    /// Locked while it is read, so that calls in parallel run a helper once.
    cached: Mutex<Option<(Secret, Instant)>>,
}

enum Source {
    Missing,
    NotNeeded,
    Value(Secret),
    File(PathBuf),
    Command(Secret),
}

impl Credential {
    pub fn new(
        provider: &str,
        prefix: &str,
        needed: bool,
        variable: Lookup,
    ) -> Result<Self, Failure> {
        let names = ["", "_FILE", "_COMMAND"].map(|suffix| format!("{prefix}_API_KEY{suffix}"));
        let (index, source) = match names.each_ref().map(|name| variable(name)) {
            [None, None, None] => (0, if needed { Source::Missing } else { Source::NotNeeded }),
            [Some(key), None, None] => match parse_key(&key) {
                Ok(key) => (0, Source::Value(key)),
                Err(cause) => return Err(Failure::invalid(format!("{}: {cause}", names[0]))),
            },
            [None, Some(path), None] => (1, Source::File(path.into())),
            [None, None, Some(command)] => (2, Source::Command(Secret::new(command))),
            _ => {
                return Err(Failure::invalid(format!("{provider} has more than one credential"))
                    .hint(format!("set only one of {}", names.join(", "))));
            }
        };
        let (provider, variable) = (provider.to_owned(), names[index].clone());
        Ok(Self { provider, variable, source, cached: Mutex::default() })
    }

    pub fn problem(&self) -> Option<Failure> {
        let Self { provider, variable, .. } = self;
        matches!(self.source, Source::Missing).then(|| {
            Failure::new(FailureKind::Unavailable, format!("the server has no key for {provider}"))
                .hint(format!(
                    "set {variable}, {variable}_FILE or {variable}_COMMAND on the server and \
                     restart it"
                ))
        })
    }

    pub fn origin(&self) -> String {
        match self.source {
            Source::NotNeeded => "no key needed".to_owned(),
            _ => self.variable.clone(),
        }
    }

    pub fn file(&self) -> Option<PathBuf> {
        match &self.source {
            Source::File(path) => Some(path.clone()),
            _ => None,
        }
    }

    pub fn is_command(&self) -> bool {
        matches!(self.source, Source::Command(_))
    }

    pub async fn current(&self) -> Result<Option<Secret>, Failure> {
        self.get(None).await
    }

    /// A key other than the one that the provider rejected, if the source has one by now.
    pub async fn renew(&self, rejected: &Secret) -> Result<Option<Secret>, Failure> {
        Ok(self.get(Some(rejected)).await?.filter(|key| !key.matches(rejected.expose())))
    }

    async fn get(&self, rejected: Option<&Secret>) -> Result<Option<Secret>, Failure> {
        let mut cached = self.cached.lock().await;
        if let Some((key, read_at)) = &*cached
            && (self.is_command() || read_at.elapsed() < FILE_LIFETIME)
            && rejected.is_none_or(|rejected| !key.matches(rejected.expose()))
        {
            return Ok(Some(key.clone()));
        }
        let read = match &self.source {
            Source::Missing | Source::NotNeeded => return self.problem().map_or(Ok(None), Err),
            Source::Value(key) => return Ok(Some(key.clone())),
            Source::File(path) => tokio::time::timeout(READ_TIMEOUT, read_file(path)).await,
            Source::Command(command) => tokio::time::timeout(READ_TIMEOUT, run(command)).await,
        };
        let read = read.unwrap_or_else(|_| Err(format!("it took more than {READ_TIMEOUT:?}")));
        let key = read.map_err(|cause| {
            let Self { provider, variable, .. } = self;
            let message = format!("the server cannot get its {provider} key from {variable}");
            Failure::new(FailureKind::Unavailable, format!("{message}: {cause}"))
                .hint(format!("the server's operator can mend what {variable} names"))
        })?;
        *cached = Some((key.clone(), Instant::now()));
        Ok(Some(key))
    }
}

async fn read_file(path: &Path) -> Result<Secret, String> {
    let file = tokio::fs::File::open(path).await.map_err(|error| error.to_string())?;
    parse_key(&read_text(file).await?)
}

/// What a helper prints on standard error may hold a secret, so none of it is kept.
async fn run(command: &Secret) -> Result<Secret, String> {
    let mut child = Command::new("/bin/sh")
        .args(["-c", command.expose()])
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .map_err(|error| error.to_string())?;
    let text = read_text(child.stdout.take().expect("standard output is piped")).await?;
    match child.wait().await.map_err(|error| error.to_string())? {
        status if status.success() => parse_key(&text),
        status => Err(format!("the command failed ({status})")),
    }
}

async fn read_text(source: impl AsyncRead + Unpin) -> Result<String, String> {
    let mut text = String::new();
    match source.take(MAX_KEY_BYTES as u64 + 1).read_to_string(&mut text).await {
        Ok(length) if length > MAX_KEY_BYTES => Err(format!("it is over {MAX_KEY_BYTES} bytes")),
        Ok(_) => Ok(text),
        Err(error) => Err(error.to_string()),
    }
}

fn parse_key(text: &str) -> Result<Secret, String> {
    let key = text.trim_start_matches('\u{feff}').trim();
    if key.is_empty() {
        Err("it is empty".to_owned())
    } else if key.bytes().all(|byte| byte.is_ascii_graphic()) {
        Ok(Secret::new(key))
    } else {
        Err("expected the key alone, in ASCII on one line".to_owned())
    }
}
