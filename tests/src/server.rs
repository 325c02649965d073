//! The real server, with every provider on a mock.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::LazyLock;

use remote_llm_testkit::{DEADLINE, MockProvider, eventually, within};
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::process::{Variables, base_variables, isolated};
use crate::{Output, binary, installed, signal};

pub const ADMIN_TOKEN: &str = "admin-7c1e4b9a2f6d8035c4e7a1b9d2f60853";

const ADDRESS_VARIABLES: [(&str, &str); 3] =
    [("gateway", "GATEWAY_ADDR"), ("admin", "ADMIN_ADDR"), ("api", "API_ADDR")];

/// When a test fails, dropping this prints the end of the server's log.
pub struct Server {
    pub gateway: SocketAddr,
    pub admin: SocketAddr,
    pub api: SocketAddr,
    pub provider: MockProvider,
    child: Child,
    variables: Variables,
    directory: TempDir,
}

/// In values and in files, `{dir}` stands for the server's directory and `{provider}` for the
/// mock's URL.
#[derive(Default)]
#[must_use]
pub struct ServerBuilder {
    variables: Vec<(String, Option<String>)>,
    files: Vec<(String, String)>,
    tls: bool,
}

impl ServerBuilder {
    pub fn variable(mut self, name: &str, value: impl ToString) -> Self {
        self.variables.push((name.to_owned(), Some(value.to_string())));
        self
    }

    /// Leaves out a variable that the harness would set, such as a provider's key.
    pub fn without(mut self, name: &str) -> Self {
        self.variables.push((name.to_owned(), None));
        self
    }

    pub fn file(mut self, path: &str, content: &str) -> Self {
        self.files.push((path.to_owned(), content.to_owned()));
        self
    }

    pub fn tls(mut self) -> Self {
        self.tls = true;
        self.variable("TLS_CERT", "{dir}/cert.pem").variable("TLS_KEY", "{dir}/key.pem")
    }

    /// Adds the models `scripted`, and `noisy` and `forgetful` for the agent with that argument.
    pub fn scripted_agent(self) -> Self {
        let program = binary("scripted-agent");
        let profiles = ["scripted", "noisy", "forgetful"].map(|name| {
            let start = format!("command = {program:?}\narguments = [\"--{name}\"]");
            format!("[agents.{name}]\n{start}\nstate = [\".scripted-agent\"]\n")
        });
        self.file("agents.toml", &profiles.concat()).variable("AGENTS_CONFIG", "{dir}/agents.toml")
    }

    /// Puts the pinned agents on the server's PATH. The first use downloads them, so a test with
    /// this is marked `#[ignore]`.
    pub fn real_agents(self) -> Self {
        static INSTALLED: LazyLock<String> = LazyLock::new(|| installed("agents"));
        self.variable("PATH", format!("{}:{}", *INSTALLED, std::env::var("PATH").unwrap()))
    }

    pub async fn start(self) -> Server {
        let directory = tempfile::Builder::new().prefix("remote-llm-server-").tempdir().unwrap();
        let (path, provider) = (directory.path(), MockProvider::start().await);
        let expand = |text: &str| {
            text.replace("{dir}", path.to_str().unwrap()).replace("{provider}", &provider.url())
        };
        fs::create_dir(path.join("home")).unwrap();
        let mut variables = base_variables(&path.join("home"));
        variables.extend(provider.variables());
        variables.extend(ADDRESS_VARIABLES.map(|(_, name)| (name.into(), "127.0.0.1:0".into())));
        variables.insert("ADMIN_TOKEN".into(), ADMIN_TOKEN.into());
        variables.insert("DATA_FILE".into(), expand("{dir}/data/store.db"));
        variables.insert("WORKSPACES_DIR".into(), expand("{dir}/data/workspaces"));
        // A test must not depend on how full its machine is.
        variables.extend(
            ["HOST_DISK_RESERVE", "HOST_MEMORY_RESERVE"].map(|name| (name.into(), "1B".into())),
        );
        for (name, value) in self.variables {
            match value {
                Some(value) => variables.insert(name, expand(&value)),
                None => variables.remove(&name),
            };
        }
        for (name, content) in &self.files {
            crate::project::write_file(&path.join(name), expand(content).as_bytes());
        }
        if self.tls {
            crate::tls::write_certificates(path);
        }
        let (child, [gateway, admin, api]) = launch(path, &mut variables).await;
        Server { gateway, admin, api, provider, child, variables, directory }
    }
}

impl Server {
    pub fn builder() -> ServerBuilder {
        ServerBuilder::default()
    }

    pub async fn start() -> Self {
        Self::builder().start().await
    }

    /// The gateway's URL.
    pub fn url(&self) -> String {
        self.url_of(self.gateway)
    }

    /// With `https` if the server has a certificate.
    pub fn url_of(&self, address: SocketAddr) -> String {
        format!("{}://{address}", if self.certificate().is_some() { "https" } else { "http" })
    }

    /// The authority that signed the server's certificate.
    pub fn certificate(&self) -> Option<PathBuf> {
        Some(self.directory().join("ca.pem")).filter(|path| path.exists())
    }

    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    pub fn workspaces(&self) -> &Path {
        Path::new(&self.variables["WORKSPACES_DIR"])
    }

    /// The copy of each session.
    pub fn copies(&self) -> Vec<PathBuf> {
        fn below(directory: &Path) -> Vec<PathBuf> {
            if directory.join("project").is_dir() {
                return vec![directory.join("project")];
            }
            let entries = fs::read_dir(directory).into_iter().flatten().flatten();
            entries.flat_map(|entry| below(&entry.path())).collect()
        }
        below(self.workspaces())
    }

    /// What the server has printed, over all of its starts.
    pub fn log(&self) -> String {
        read_log(self.directory())
    }

    pub fn pid(&self) -> u32 {
        self.child.id().expect("the server is running")
    }

    pub fn signal(&self, name: &str) {
        signal(self.pid(), name);
    }

    pub async fn kill(&mut self) {
        self.child.kill().await.unwrap();
    }

    /// Sends SIGTERM and waits for a clean exit.
    pub async fn terminate(&mut self) {
        self.signal("TERM");
        self.exited().await;
    }

    pub async fn exited(&mut self) {
        let status = within("the server to exit", self.child.wait()).await.unwrap();
        assert!(status.success(), "the server ended with {status}");
    }

    /// Starts again on the same ports and data, after a SIGKILL if it still runs.
    pub async fn restart(&mut self) {
        if self.child.id().is_some() {
            self.kill().await;
        }
        self.child = launch(self.directory.path(), &mut self.variables).await.0;
    }

    /// Holds for the next restart or command.
    pub fn set_variable(&mut self, name: &str, value: impl ToString) {
        self.variables.insert(name.to_owned(), value.to_string());
    }

    /// The server's binary, with its settings.
    pub fn command(&self, arguments: &[&str]) -> Command {
        isolated(&binary("remote-llm-server"), arguments, self.directory(), &self.variables)
    }

    /// Gives the new user's token.
    pub async fn add_user(&self, name: &str) -> String {
        Output::of(self.command(&["user", "add", name])).await.success().stdout.trim().to_owned()
    }

    /// Through the admin API. Gives the id and the token.
    pub async fn create_user(&self, fields: Value) -> (String, String) {
        let (status, user) = self.admin_call("POST", "/admin/v1/users", fields).await;
        assert!(status < 300, "{status}: {user}");
        (user["id"].as_str().unwrap().to_owned(), user["token"].as_str().unwrap().to_owned())
    }

    pub async fn change_user(&self, id: &str, fields: Value) {
        let (status, user) =
            self.admin_call("PATCH", &format!("/admin/v1/users/{id}"), fields).await;
        assert_eq!(status, 200, "{user}");
    }

    pub async fn tokens_used(&self, token: &str) -> u64 {
        self.get(token, "/v1/me").await.1["tokensUsed"].as_u64().unwrap()
    }

    pub async fn admin_call(&self, method: &str, path: &str, body: Value) -> (u16, Value) {
        self.call(self.admin, ADMIN_TOKEN, method, path, body).await
    }

    /// Asks the gateway.
    pub async fn get(&self, token: &str, path: &str) -> (u16, Value) {
        self.call(self.gateway, token, "GET", path, Value::Null).await
    }

    /// A null `body` is not sent. An answer that is not JSON comes as a string.
    pub async fn call(
        &self,
        service: SocketAddr,
        token: &str,
        method: &str,
        path: &str,
        body: Value,
    ) -> (u16, Value) {
        let url = self.url_of(service) + path;
        let request = self.http().request(method.parse().unwrap(), url).bearer_auth(token);
        let request = if body.is_null() { request } else { request.json(&body) };
        let response = request.timeout(DEADLINE).send().await.unwrap();
        let (status, text) = (response.status().as_u16(), response.text().await.unwrap());
        (status, serde_json::from_str(&text).unwrap_or(Value::String(text)))
    }

    /// Trusts only this server, and uses no proxy.
    pub fn http(&self) -> reqwest::Client {
        let authority = self.certificate().map(|path| fs::read(path).unwrap());
        let authority = authority.map(|pem| reqwest::Certificate::from_pem(&pem).unwrap());
        reqwest::Client::builder()
            .no_proxy()
            .http1_only()
            .tls_certs_only(authority)
            .build()
            .unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            let start = log.ceil_char_boundary(log.len().saturating_sub(20_000));
            eprintln!("--- the server's log\n{}", &log[start..]);
        }
    }
}

/// Starts the server, waits until it listens, and notes its ports for the next start.
async fn launch(directory: &Path, variables: &mut Variables) -> (Child, [SocketAddr; 3]) {
    let log = File::options().create(true).append(true).open(directory.join("server.log")).unwrap();
    let earlier = read_log(directory).len();
    let mut command = isolated(&binary("remote-llm-server"), &[], directory, variables);
    command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
    let mut child = command.spawn().unwrap();
    let mut addresses = Vec::new();
    for (service, variable) in ADDRESS_VARIABLES {
        let announcement = format!("listening service={service} address=");
        let address: SocketAddr = eventually(&announcement, async || {
            let exit = child.try_wait().unwrap();
            let log = read_log(directory).split_off(earlier);
            assert!(exit.is_none(), "the server did not start:\n{log}");
            let (line, _) = log.split_once(&announcement)?.1.split_once('\n')?;
            line.split(' ').next()?.parse().ok()
        })
        .await;
        variables.insert(variable.to_owned(), address.to_string());
        addresses.push(address);
    }
    (child, addresses.try_into().unwrap())
}

fn read_log(directory: &Path) -> String {
    String::from_utf8_lossy(&fs::read(directory.join("server.log")).unwrap()).into_owned()
}
