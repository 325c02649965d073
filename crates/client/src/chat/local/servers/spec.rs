//! Exactly how one of the user's servers is reached, which is what they are asked about.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use remote_llm_mcp::settings::{expand, header, http_url};
use remote_llm_mcp::{Connection, Dialer, Greeting, Secrets, checked_lines, keep_end};
use remote_llm_protocol::Failure;
use remote_llm_protocol::local::reveal;
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use tokio::process::Command;

use super::entry::Entry;
use super::sources::Named;
use crate::Project;
use crate::chat::local::LocalEvent;
use crate::chat::local::process::{Process, inherited_secrets};
use crate::project::short_hash;
use crate::state::create_private_directory;

pub struct Spec {
    pub name: String,
    pub entry: Entry,
    source: String,
    target: Target,
    secrets: Secrets,
    /// Of its settings as they are written, so a token that a variable holds may change.
    written: String,
}

enum Target {
    Program(Program),
    Http { url: String, headers: HashMap<HeaderName, HeaderValue> },
}

struct Program {
    /// The program and its arguments.
    words: Vec<String>,
    variables: Vec<(String, String)>,
    directory: PathBuf,
    root: PathBuf,
    /// As [`Self::project_files`] was when the user was asked.
    files: String,
}

impl Spec {
    /// This blocks.
    pub fn of(named: &Named, project: &Project) -> Result<Self, Failure> {
        let entry = named.entry.clone()?;
        let mut secrets = inherited_secrets();
        let variable = |name: &str| std::env::var(name).ok();
        let mut fill = |text: &str| match named.expands {
            true => expand(text, &variable, &mut secrets),
            false => Ok(text.to_owned()),
        };
        let target = match (&entry.command, &entry.url) {
            (Some(command), None) => {
                let words = [command].into_iter().chain(entry.args.iter().map(|it| &it.0));
                let words = words.map(|word| fill(word)).collect::<Result<_, _>>()?;
                let variables = entry.env.iter().map(|(name, it)| Ok((name.clone(), fill(&it.0)?)));
                let variables = variables.collect::<Result<_, Failure>>()?;
                Target::Program(Program::new(words, variables, entry.cwd.as_deref(), project)?)
            }
            (None, Some(_)) if ["sse", "ws"].contains(&&*entry.r#type.to_lowercase()) => {
                return Err(Failure::invalid("its transport is not supported")
                    .hint("give the server's Streamable HTTP URL, which often ends in /mcp"));
            }
            (None, Some(url)) => {
                let mut headers = HashMap::new();
                for (name, value) in &entry.headers {
                    headers.extend([header(name, &fill(value)?)?]);
                }
                for (name, holder) in &entry.env_http_headers {
                    headers.extend(variable(holder).map(|value| header(name, &value)).transpose()?);
                }
                if let Some(holder) = &entry.bearer_token_env_var {
                    let token =
                        expand(&format!("${{{holder}}}"), &variable, &mut Secrets::default())?;
                    headers.extend([header("authorization", &format!("Bearer {token}"))?]);
                }
                Target::Http { url: http_url(&fill(url)?)?, headers }
            }
            _ => return Err(Failure::invalid("it needs either `command` or `url`")),
        };
        match &target {
            Target::Program(Program { words, variables, .. }) => {
                variables.iter().for_each(|(name, value)| secrets.add_named(name, value));
                secrets.add_arguments(words);
            }
            Target::Http { url, headers } => {
                secrets.add_url(url);
                headers
                    .values()
                    .flat_map(HeaderValue::to_str)
                    .for_each(|it| secrets.add_header(it));
            }
        }
        let (name, source, written) =
            (named.name.clone(), named.source.clone(), named.fingerprint());
        Ok(Self { name, entry, source, target, secrets, written })
    }

    /// The user is asked again when this changes.
    pub fn fingerprint(&self) -> String {
        let target = match &self.target {
            Target::Program(program) => format!("{:?} {}", program.words, program.files),
            Target::Http { url, .. } => url.clone(),
        };
        short_hash(&[self.written.as_bytes(), target.as_bytes()])
    }

    pub fn question(&self, id: String) -> LocalEvent {
        let one_line = |text: &str| reveal(text).replace('\n', "\\n");
        let (target, directory, mut variables): (_, _, Vec<_>) = match &self.target {
            Target::Program(Program { words, variables, directory, .. }) => (
                Vec::from_iter(words.iter().map(|word| quoted(word))).join(" "),
                Some(one_line(&directory.to_string_lossy())),
                variables.iter().map(|(name, _)| one_line(name)).collect(),
            ),
            Target::Http { url, headers } => {
                (url.clone(), None, headers.keys().map(HeaderName::to_string).collect())
            }
        };
        variables.sort();
        let [name, source, target] = [&self.name, &self.source, &target].map(|it| one_line(it));
        LocalEvent::ServerAsked { id, name, source, target, directory, variables }
    }
}

impl Dialer for Spec {
    fn name(&self) -> &str {
        &self.name
    }

    fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    async fn dial(&self, greeting: Greeting) -> Result<Connection, Failure> {
        match &self.target {
            Target::Program(program) => program.start(greeting).await,
            Target::Http { url, headers } => {
                // A redirect would take the headers to a host that the user was not asked about.
                let mut client =
                    reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
                if url.starts_with("http:") {
                    client = client.no_proxy().tls_certs_only([]);
                }
                let client =
                    client.build().map_err(|it| Failure::because("cannot set up TLS", &it))?;
                let config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
                    .custom_headers(headers.clone());
                greeting.over(StreamableHttpClientTransport::with_client(client, config)).await
            }
        }
    }
}

impl Program {
    /// Started in the project, npx or python would load code that an agent wrote there. So it starts
    /// in an empty folder, unless its settings name another or a path from the project's root.
    fn new(
        words: Vec<String>,
        variables: Vec<(String, String)>,
        cwd: Option<&str>,
        project: &Project,
    ) -> Result<Self, Failure> {
        let root = project.root.clone();
        let is_relative = |word: &String| {
            let path = Path::new(word);
            path.starts_with(".")
                || path.is_relative() && word.contains('.') && root.join(path).is_file()
        };
        let directory = match cwd {
            Some(cwd) => root.join(cwd),
            None if words.iter().any(is_relative) => root.clone(),
            None => {
                let empty = project.state_directory.join("mcp");
                create_private_directory(&empty).map(|()| empty)?
            }
        };
        let program = Self { words, variables, directory, root, files: String::new() };
        Ok(Self { files: program.project_files(), ..program })
    }

    /// Stands for the scripts of the project that it names. An agent may have changed them.
    fn project_files(&self) -> String {
        let paths =
            self.words.iter().flat_map(|word| dunce::canonicalize(self.directory.join(word)));
        let hash = |path: PathBuf| {
            let file = std::fs::File::open(path).ok()?;
            Some(blake3::Hasher::new().update_reader(file).ok()?.finalize().to_string())
        };
        paths
            .filter(|path| path.starts_with(&self.root) && path.is_file())
            .filter_map(hash)
            .collect()
    }

    async fn start(&self, greeting: Greeting) -> Result<Connection, Failure> {
        if self.project_files() != self.files {
            return Err(Failure::other(
                "a file that it names has changed, so a new chat asks again",
            ));
        }
        let (program, arguments) = self.words.split_first().expect("the first word is the program");
        let mut command = match program.contains('/') {
            true => Command::new(self.directory.join(program)),
            false => Command::new(program),
        };
        command.args(arguments).envs(self.variables.clone()).current_dir(&self.directory);
        let mut process = Process::start(command.stdin(Stdio::piped()))
            .map_err(|error| Failure::because("cannot run its program", &error))?;
        let errors = tokio::spawn(keep_end(process.0.stderr.take()));
        let pipes = process.0.stdout.take().map(checked_lines).zip(process.0.stdin.take());
        match greeting.over(pipes.expect("both are piped")).await {
            Ok(connection) => Ok(connection.holding(process)),
            Err(failure) => {
                process.end().await;
                let errors = errors.await.unwrap_or_default();
                Err(if errors.is_empty() { failure } else { Failure::other(errors) })
            }
        }
    }
}

/// As a shell would need it, so that the user sees where each word ends.
fn quoted(word: &str) -> String {
    let is_plain = |it: char| it.is_alphanumeric() || "-_./:=@+,%".contains(it);
    match !word.is_empty() && word.chars().all(is_plain) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}
