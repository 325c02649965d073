use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use futures_util::future::BoxFuture;
use remote_llm_protocol::{Failure, FailureKind, Secret};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::aws::{self, Signer};
use super::cloud::CloudLocation;
use super::{Lookup, google};

const READ_TIMEOUT: Duration = Duration::from_secs(30);
/// A replaced key file takes effect within this time, even while the old key still works.
const USUAL_LIFETIME: Duration = Duration::from_secs(60);
const MAX_KEY_BYTES: usize = 16 << 10;
const BEDROCK_KEY: &str = "AWS_BEARER_TOKEN_BEDROCK";
const GOOGLE_KEY_FILE: &str = "GOOGLE_APPLICATION_CREDENTIALS";

pub(crate) struct Credential {
    /// Those that it may be read from.
    pub files: Vec<PathBuf>,
    provider: String,
    /// Where it comes from, or the variable that should give it.
    pub origin: String,
    source: Source,
    /// With the time until which it is used. Locked while it is read, so that calls in parallel
    /// run a helper once.
    cached: Mutex<Option<(Key, Option<Instant>)>>,
}

/// What a call is authorised with.
#[derive(Clone)]
pub(crate) struct Key {
    /// No response may show it.
    pub secret: Secret,
    /// For credentials that sign a request, and are not sent themselves.
    pub(super) signer: Option<Signer>,
}

enum Source {
    Missing,
    NotNeeded,
    Value(Secret),
    File(PathBuf),
    Command(Secret),
    Aws { region: String },
    Google { key_file: Option<PathBuf> },
}

impl Credential {
    /// The provider's own variables come first, and then what is usual in its cloud.
    pub(super) fn new(
        provider: &str,
        prefix: &str,
        needed: bool,
        site: &CloudLocation,
        variable: Lookup,
    ) -> Result<Self, Failure> {
        let names = ["", "_FILE", "_COMMAND"].map(|suffix| format!("{prefix}_API_KEY{suffix}"));
        let value = |name: &str, key: String| {
            let key = parse_key(&key).map_err(|cause| Failure::invalid(format!("{name}: {cause}")));
            key.map(Source::Value)
        };
        let (origin, source) = match names.each_ref().map(|name| variable(name)) {
            [Some(key), None, None] => (&*names[0], value(&names[0], key)?),
            [None, Some(path), None] => (&*names[1], Source::File(path.into())),
            [None, None, Some(command)] => (&*names[2], Source::Command(Secret::new(command))),
            [None, None, None] if !needed => ("no key needed", Source::NotNeeded),
            [None, None, None] => match (&site.aws_region, variable(BEDROCK_KEY), &site.vertex) {
                (Some(_), Some(key), _) => (BEDROCK_KEY, value(BEDROCK_KEY, key)?),
                (Some(region), None, _) => {
                    ("the server's AWS credentials", Source::Aws { region: region.clone() })
                }
                (None, _, Some(_)) => match variable(GOOGLE_KEY_FILE) {
                    Some(path) => (GOOGLE_KEY_FILE, Source::Google { key_file: Some(path.into()) }),
                    None => ("the machine's service account", Source::Google { key_file: None }),
                },
                (None, _, None) => (&*names[0], Source::Missing),
            },
            _ => {
                return Err(Failure::invalid(format!("{provider} has more than one credential"))
                    .hint(format!("set only one of {}", names.join(", "))));
            }
        };
        // A helper command may read the cloud's files too.
        let files = aws::FILE_VARIABLES.into_iter().chain([GOOGLE_KEY_FILE, &*names[1]]);
        let files = files.filter_map(variable).map(PathBuf::from).collect();
        let (provider, origin) = (provider.to_owned(), origin.to_owned());
        Ok(Self { files, provider, origin, source, cached: Mutex::default() })
    }

    pub fn problem(&self) -> Option<Failure> {
        let Self { provider, origin, .. } = self;
        matches!(self.source, Source::Missing).then(|| {
            Failure::new(FailureKind::Unavailable, format!("the server has no key for {provider}"))
                .hint(format!(
                    "set {origin}, {origin}_FILE or {origin}_COMMAND on the server and restart it"
                ))
        })
    }

    pub fn is_command(&self) -> bool {
        matches!(self.source, Source::Command(_))
    }

    pub fn is_google(&self) -> bool {
        matches!(self.source, Source::Google { .. })
    }

    /// `outbound` is the way to a cloud's token service.
    pub async fn current(&self, outbound: &reqwest::Client) -> Result<Option<Key>, Failure> {
        self.get(None, outbound).await
    }

    /// A key other than the one that the provider rejected, if the source has one by now.
    pub async fn renew(
        &self,
        rejected: &Key,
        outbound: &reqwest::Client,
    ) -> Result<Option<Key>, Failure> {
        Ok(self.get(Some(rejected), outbound).await?.filter(|key| !key.is(rejected)))
    }

    async fn get(
        &self,
        rejected: Option<&Key>,
        outbound: &reqwest::Client,
    ) -> Result<Option<Key>, Failure> {
        let mut cached = self.cached.lock().await;
        if let Some((key, until)) = &*cached
            && until.is_none_or(|until| Instant::now() < until)
            && rejected.is_none_or(|rejected| !key.is(rejected))
        {
            return Ok(Some(key.clone()));
        }
        let reading: BoxFuture<'_, Result<Key, String>> = match &self.source {
            Source::Missing | Source::NotNeeded => return self.problem().map_or(Ok(None), Err),
            Source::Value(key) => return Ok(Some(key.clone().into())),
            Source::File(path) => {
                Box::pin(async move { Ok(parse_key(&read_file(path).await?)?.into()) })
            }
            Source::Command(command) => Box::pin(async move { Ok(run(command).await?.into()) }),
            Source::Aws { region } => Box::pin(async move {
                let signer = Signer::find(region, outbound).await?;
                Ok(Key { secret: signer.secret(), signer: Some(signer) })
            }),
            Source::Google { key_file } => Box::pin(async move {
                let key = match key_file {
                    Some(path) => Some(read_file(path).await?),
                    None => None,
                };
                Ok(parse_key(&google::token(key.as_deref()).await?)?.into())
            }),
        };
        let read = tokio::time::timeout(READ_TIMEOUT, reading).await;
        let read = read.unwrap_or_else(|_| Err(format!("it took more than {READ_TIMEOUT:?}")));
        let key = read.map_err(|cause| {
            let Self { provider, origin, .. } = self;
            let message = format!("the server cannot get its {provider} key from {origin}");
            Failure::new(FailureKind::Unavailable, format!("{message}: {cause}"))
                .hint(format!("the server's operator should check {origin}"))
        })?;
        let lifetime = key.signer.as_ref().and_then(Signer::lifetime).unwrap_or(USUAL_LIFETIME);
        *cached = Some((key.clone(), (!self.is_command()).then(|| Instant::now() + lifetime)));
        Ok(Some(key))
    }
}

impl Key {
    fn is(&self, other: &Self) -> bool {
        self.secret.matches(other.secret.expose())
    }
}

impl From<Secret> for Key {
    fn from(secret: Secret) -> Self {
        Self { secret, signer: None }
    }
}

async fn read_file(path: &Path) -> Result<String, String> {
    let file = tokio::fs::File::open(path).await.map_err(|error| error.to_string())?;
    read_text(file).await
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
