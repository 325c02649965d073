//! What Compose would run, as plain processes with the same files, names and ports.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use remote_llm_tests::{
    MockProvider, Project, binary, eventually, in_own_namespaces, installed, is_in_own_namespaces,
    signal,
};
use serde_json::{Value, json};
use tokio::process::{Child, Command};

use super::{PATH, program, repository, start, succeed};

pub const HOSTS: &str = "127.0.0.1 localhost nginx redis objects\n127.0.0.2 gateway-1\n\
                         127.0.0.3 gateway-2\n127.0.0.4 api\n127.0.0.5 admin\n127.0.0.6 gateway-3\n";
pub const DOOR: &str = "https://127.0.0.1:8443";
pub const GATEWAYS: [&str; 3] = ["gateway-1", "gateway-2", "gateway-3"];
/// Each service works in a directory of its name there.
const ROOT: &str = "/tmp";
const BUCKET: &str = "http://objects:8333/remote-llm";

pub struct Stack {
    pub http: reqwest::Client,
    pub provider: MockProvider,
    pub admin_token: String,
    secrets: BTreeMap<String, String>,
    /// Of every server.
    variables: Vec<(String, String)>,
    processes: BTreeMap<&'static str, Child>,
}

/// There the shipped ports are free, and the services have their names.
pub async fn in_own_network() -> bool {
    in_own_network_with(&[]).await
}

/// The same, with SeaweedFS and the real agents at hand.
pub async fn in_own_network_with_downloads() -> bool {
    if is_in_own_namespaces() {
        return true;
    }
    let [agents, seaweedfs] = ["agents", "seaweedfs"].map(installed);
    let cache = Path::new(&agents).ancestors().nth(2).unwrap().to_str().unwrap();
    let path = format!("{agents}:{seaweedfs}:{PATH}");
    let mut arguments = vec!["--ro-bind", cache, cache, "--setenv", "DOWNLOADS_PATH", &path];
    let settings: Vec<_> = std::env::vars().filter(|(name, _)| name.starts_with("SOAK_")).collect();
    arguments.extend(settings.iter().flat_map(|(name, value)| ["--setenv", name, value]));
    in_own_network_with(&arguments).await
}

async fn in_own_network_with(arguments: &[&str]) -> bool {
    let hosts = tempfile::NamedTempFile::new().unwrap();
    fs::write(&hosts, HOSTS).unwrap();
    let names = ["--ro-bind", hosts.path().to_str().unwrap(), "/etc/hosts"];
    in_own_namespaces(&[&names, arguments].concat()).await
}

pub async fn make_secrets() {
    let source = repository().join("deploy");
    let copy = format!(
        "mkdir -p deploy && cd deploy && cp -r {source:?}/make-secrets {source:?}/nginx . \
         && ./make-secrets 127.0.0.1 && ln -sfn ../secrets/tls nginx/tls"
    );
    succeed(program("sh", Path::new(ROOT), &["-c", &copy])).await;
}

impl Stack {
    /// A directory stands in for SeaweedFS.
    pub async fn start(variables: &[(&str, &str)]) -> Self {
        let objects = [("OBJECT_STORE_URL", "file:///tmp/objects")];
        let mut stack = Self::prepare(&[variables, &objects].concat()).await;
        for name in ["redis", "gateway-1", "gateway-2", "admin", "api", "nginx"] {
            stack.run(name).await;
        }
        stack
    }

    /// With SeaweedFS, and a third gateway.
    pub async fn start_whole() -> Self {
        let mut stack = Self::prepare(&[("PATH", &std::env::var("DOWNLOADS_PATH").unwrap())]).await;
        stack.variables.push(("OBJECT_STORE_URL".into(), stack.object_store_url()));
        let upstreams = Path::new(ROOT).join("deploy/nginx/upstreams.conf");
        let third = "server gateway-3:8080; keepalive";
        fs::write(&upstreams, fs::read_to_string(&upstreams).unwrap().replace("keepalive", third))
            .unwrap();
        for name in [&["redis", "objects"][..], &GATEWAYS, &["admin", "api", "nginx"]].concat() {
            stack.run(name).await;
        }
        stack
    }

    async fn prepare(variables: &[(&str, &str)]) -> Self {
        make_secrets().await;
        let read = |name| fs::read_to_string(Path::new(ROOT).join("deploy").join(name)).unwrap();
        let secrets = [".env", "secrets/shared.env"].map(read).concat();
        let owned = |(name, value): (&str, &str)| (name.to_owned(), value.to_owned());
        let secrets: BTreeMap<_, _> =
            secrets.lines().filter_map(|line| line.split_once('=')).map(owned).collect();
        Self {
            http: client([127, 0, 0, 1]),
            provider: MockProvider::start().await,
            admin_token: secrets["ADMIN_TOKEN"].clone(),
            secrets,
            variables: variables.iter().copied().map(owned).collect(),
            processes: BTreeMap::new(),
        }
    }

    /// Starts a service on the data that it has, and waits until it listens.
    pub async fn run(&mut self, name: &'static str) {
        let (source, directory) = (repository().join("deploy"), Path::new(ROOT).join(name));
        let (command, port) = match name {
            "redis" => {
                let settings = source.join("redis/redis.conf");
                let password = &self.secrets["REDIS_PASSWORD"];
                let arguments = [settings.to_str().unwrap(), "--requirepass", password];
                (program("redis-server", &directory, &arguments), 6379)
            }
            "objects" => {
                let mut command = program(source.join("objects/start"), &directory, &[]);
                command.env("PATH", std::env::var("DOWNLOADS_PATH").unwrap());
                command.env("AWS_ACCESS_KEY_ID", "remote-llm");
                command.env("AWS_SECRET_ACCESS_KEY", &self.secrets["OBJECT_STORE_PASSWORD"]);
                command.stderr(std::process::Stdio::null());
                (command, 8333)
            }
            "nginx" => {
                let settings = "/tmp/deploy/nginx/nginx.conf";
                let arguments = ["-e", "stderr", "-g", "daemon off;", "-c", settings];
                (program("nginx", &directory, &arguments), 8443)
            }
            "admin" => (self.server(name, "admin", 8081), 8081),
            "api" => (self.server(name, "api", 8082), 8082),
            _ => (self.server(name, "gateway", 8080), 8080),
        };
        self.processes.insert(name, start(command));
        listening(&format!("{name}:{port}")).await;
        if name == "objects" {
            eventually("the bucket", async || self.object_names().await).await;
        }
    }

    pub async fn kill(&mut self, name: &str) {
        self.processes.remove(name).unwrap().kill().await.unwrap();
    }

    /// Kills a gateway, and deletes its disk.
    pub async fn lose(&mut self, gateway: &str) {
        self.kill(gateway).await;
        let remove = async || fs::remove_dir_all(Path::new(ROOT).join(gateway)).ok();
        eventually("the disk to be empty", remove).await;
    }

    pub fn signal(&self, name: &str, kind: &str) {
        signal(self.processes[name].id().unwrap(), kind);
    }

    pub fn gateways_with_users(&self) -> Vec<&'static str> {
        GATEWAYS.into_iter().filter(|name| !self.sessions_at(name).is_empty()).collect()
    }

    /// The directory of each session.
    pub fn sessions_at(&self, gateway: &str) -> Vec<PathBuf> {
        let below = |path: PathBuf| fs::read_dir(path).into_iter().flatten().flatten();
        let users = below(Path::new(ROOT).join(gateway).join("data/workspaces"));
        users.flat_map(|user| below(user.path().join("sessions"))).map(|it| it.path()).collect()
    }

    /// The bucket's listing, or `None` if it does not answer.
    pub async fn object_names(&self) -> Option<String> {
        let key = format!("remote-llm:{}", self.secrets["OBJECT_STORE_PASSWORD"]);
        let url = format!("{BUCKET}?list-type=2");
        let arguments = ["-sf", "--aws-sigv4", "aws:amz:us-east-1:s3", "--user", &key, &url];
        let mut curl = program("curl", Path::new(ROOT), &arguments);
        curl.args(["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]);
        let output = curl.output().await.unwrap();
        output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
    }

    /// With its user's token.
    pub async fn new_project(&self, user: &str) -> (Project, String) {
        let user = json!({"name": user});
        let (_, user) = self.call("POST", "/admin/v1/users", &self.admin_token, user).await;
        let token = user["token"].as_str().unwrap();
        let mut project = Project::offline();
        project.set_variable("GATEWAY_URL", DOOR);
        project.set_variable("GATEWAY_TOKEN", token);
        project.set_variable("GATEWAY_CA_CERT", "/tmp/deploy/secrets/tls/tls.crt");
        (project, token.to_owned())
    }

    pub async fn call(&self, method: &str, path: &str, token: &str, body: Value) -> (u16, Value) {
        let request = self.http.request(method.parse().unwrap(), format!("{DOOR}{path}"));
        let request = if body.is_null() { request } else { request.json(&body) };
        let response = request.bearer_auth(token).send().await.unwrap();
        (response.status().as_u16(), response.json().await.unwrap_or_default())
    }

    pub fn server(&self, host: &str, service: &str, port: u16) -> Command {
        let (directory, secrets) = (Path::new(ROOT).join(host), &self.secrets);
        let mut server = program(binary("remote-llm-server"), &directory, &["--services", service]);
        server.envs(self.variables.clone()).envs(self.provider.variables()).envs([
            ("REDIS_URL", &*format!("redis://:{}@redis:6379", secrets["REDIS_PASSWORD"])),
            (&format!("{}_ADDR", service.to_uppercase()), &format!("{host}:{port}")),
            ("NODE_URL", &format!("http://{host}:{port}")),
            ("API_GATEWAY_URL", "http://nginx:8000"),
            ("ADMIN_TOKEN", &secrets["ADMIN_TOKEN"]),
            ("SECRET_KEY", &secrets["SECRET_KEY"]),
            ("PUBLIC_URL", DOOR),
            ("BEHIND_PROXY", "on"),
            ("RUST_LOG", "warn"),
        ]);
        server
    }

    /// As the Compose file has it.
    fn object_store_url(&self) -> String {
        let compose = include_str!("../../../deploy/docker-compose.yml");
        let url = compose.lines().find_map(|it| it.trim().strip_prefix("OBJECT_STORE_URL: "));
        url.unwrap().replace("${OBJECT_STORE_PASSWORD}", &self.secrets["OBJECT_STORE_PASSWORD"])
    }
}

pub fn client(from: [u8; 4]) -> reqwest::Client {
    let certificate = fs::read("/tmp/deploy/secrets/tls/tls.crt").unwrap();
    let trusted = [reqwest::Certificate::from_pem(&certificate).unwrap()];
    let builder = reqwest::Client::builder().no_proxy().tls_certs_only(trusted);
    builder.local_address(std::net::IpAddr::from(from)).build().unwrap()
}

pub async fn listening(address: &str) {
    eventually(address, async || tokio::net::TcpStream::connect(address).await.ok()).await;
}
