//! What Compose would run, as plain processes with the same files, names and ports.

use std::collections::BTreeMap;
use std::path::Path;

use remote_llm_tests::{MockProvider, Project, Reply, binary, eventually, in_own_namespaces};
use serde_json::{Value, json};
use tokio::process::Child;

use super::{program, repository, start, succeed};

pub const HOSTS: &str = "127.0.0.1 localhost nginx redis\n127.0.0.2 gateway-1\n127.0.0.3 gateway-2\n\
                     127.0.0.4 api\n127.0.0.5 admin\n";
pub const DOOR: &str = "https://127.0.0.1:8443";

pub struct Stack {
    http: reqwest::Client,
    pub provider: MockProvider,
    pub admin_token: String,
    processes: BTreeMap<&'static str, Child>,
}

#[tokio::test]
async fn a_team_works_through_nginx_and_the_dashboard_shows_it() {
    if !in_own_network().await {
        return;
    }
    let mut stack = Stack::start(Path::new("/tmp"), &[]).await;
    let (project, token) = stack.new_project().await;
    let token = &*token;
    let settings =
        format!("--config.file={}/deploy/prometheus/prometheus.yml", repository().display());
    let arguments = [&*settings, "--storage.tsdb.path=.", "--log.level=error"];
    let _prometheus = start(program("prometheus", Path::new("/tmp/prometheus"), &arguments));

    // Ten chunks' worth, which nginx spreads over both gateways.
    for number in 0..80 {
        project.write(&format!("data/{number}"), remote_llm_protocol::random_hex::<250_000>());
    }
    stack.provider.push(
        Reply::new().tool_call("run_command", json!({"command": "cat data/* | wc -c > size"})),
    );
    stack.provider.push(Reply::new().text("Counted."));
    project.run(&["--model", "gpt", "-p", "Count."]).await.success();
    assert_eq!(project.read("size"), "40000000\n");
    let (_, chats) = stack.call("GET", "/api/v1/chats", token, Value::Null).await;
    assert_eq!(chats["items"][0]["title"], "Count.");

    for path in ["/metrics", "/api/metrics", "/api/%6detrics", "//metrics", "/v1/metrics"] {
        assert_eq!(stack.call("GET", path, token, Value::Null).await.0, 404, "{path}");
    }
    let guesser = client(Path::new("/tmp"), [127, 0, 0, 9]);
    let guess =
        async || guesser.get(format!("{DOOR}/admin/v1/users")).bearer_auth("wrong").send().await;
    eventually("a throttle", async || (guess().await.unwrap().status() == 429).then_some(())).await;
    assert_eq!(stack.call("GET", "/admin/v1/users", &stack.admin_token, Value::Null).await.0, 200);

    stack.provider.respond_with(|_| Some(Reply::new().text("Hello.")));
    let dashboard = include_str!("../../../deploy/grafana/dashboards/remote-llm.json");
    let dashboard: Value = serde_json::from_str(dashboard).unwrap();
    let queries =
        dashboard["panels"].as_array().unwrap().iter().map(|panel| &panel["targets"][0]["expr"]);
    let queries = queries.map(|query| query.as_str().unwrap().replace("$__rate_interval", "1m"));
    project.run(&["exec", "--", "curl", "-s", "http://refused.test"]).await.success();
    for query in queries.chain([r#"sum(up{job="remote-llm"}) == 4"#.to_owned()]) {
        eventually(&query, async || {
            if stack.has_data(&query).await {
                return Some(());
            }
            project.run(&["--model", "gpt", "-p", "Hello."]).await.success();
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
            None
        })
        .await;
    }

    let has_sessions = |name: &&str| {
        std::fs::read_dir(format!("/tmp/{name}/data/workspaces")).unwrap().count() > 1
    };
    let owner = ["gateway-1", "gateway-2"].into_iter().find(has_sessions).unwrap();
    stack.processes.get_mut(owner).unwrap().kill().await.unwrap();
    assert_eq!(project.run(&["exec", "--", "cat", "size"]).await.success().stdout, "40000000\n");
}

/// There the shipped ports are free, and the services have their names.
pub async fn in_own_network() -> bool {
    let hosts = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&hosts, HOSTS).unwrap();
    in_own_namespaces(&["--ro-bind", hosts.path().to_str().unwrap(), "/etc/hosts"]).await
}

pub async fn make_secrets(root: &Path) {
    let source = repository().join("deploy");
    let copy = format!(
        "mkdir -p deploy && cd deploy && cp -r {source:?}/make-secrets {source:?}/nginx . \
         && ./make-secrets 127.0.0.1 && ln -sfn ../secrets/tls nginx/tls"
    );
    succeed(program("sh", root, &["-c", &copy])).await;
}

impl Stack {
    pub async fn start(root: &Path, variables: &[(&str, &str)]) -> Self {
        let source = repository().join("deploy");
        make_secrets(root).await;
        let secrets = [".env", "secrets/shared.env"]
            .map(|it| std::fs::read_to_string(root.join("deploy").join(it)).unwrap())
            .concat();
        let secrets: BTreeMap<_, _> = secrets.lines().filter_map(|it| it.split_once('=')).collect();
        let (provider, mut processes) = (MockProvider::start().await, BTreeMap::new());
        let mut run = |name, command| processes.insert(name, start(command));

        let settings = source.join("redis/redis.conf");
        let arguments = [settings.to_str().unwrap(), "--requirepass", secrets["REDIS_PASSWORD"]];
        run("redis", program("redis-server", &root.join("redis"), &arguments));
        listening("redis:6379").await;
        for (host, service, port) in [
            ("gateway-1", "gateway", 8080),
            ("gateway-2", "gateway", 8080),
            ("admin", "admin", 8081),
            ("api", "api", 8082),
        ] {
            let mut server =
                program(binary("remote-llm-server"), &root.join(host), &["--services", service]);
            server.envs(variables.iter().copied()).envs(provider.variables()).envs([
                ("REDIS_URL", &*format!("redis://:{}@redis:6379", secrets["REDIS_PASSWORD"])),
                (&format!("{}_ADDR", service.to_uppercase()), &format!("{host}:{port}")),
                ("NODE_URL", &format!("http://{host}:{port}")),
                ("API_GATEWAY_URL", "http://nginx:8000"),
                ("ADMIN_TOKEN", secrets["ADMIN_TOKEN"]),
                ("SECRET_KEY", secrets["SECRET_KEY"]),
                ("PUBLIC_URL", DOOR),
                ("BEHIND_PROXY", "on"),
                ("RUST_LOG", "warn"),
            ]);
            run(host, server);
            listening(&format!("{host}:{port}")).await;
        }
        let settings = root.join("deploy/nginx/nginx.conf");
        let arguments = ["-e", "stderr", "-g", "daemon off;", "-c", settings.to_str().unwrap()];
        run("nginx", program("nginx", root, &arguments));
        listening("nginx:8443").await;
        let admin_token = secrets["ADMIN_TOKEN"].to_owned();
        Self { http: client(root, [127, 0, 0, 1]), provider, admin_token, processes }
    }

    /// With its user's token.
    pub async fn new_project(&self) -> (Project, String) {
        let user = json!({"name": "ann"});
        let (_, user) = self.call("POST", "/admin/v1/users", &self.admin_token, user).await;
        let token = user["token"].as_str().unwrap();
        let mut project = Project::offline();
        project.set_variable("GATEWAY_URL", DOOR);
        project.set_variable("GATEWAY_TOKEN", token);
        project.set_variable("GATEWAY_CA_CERT", "/tmp/deploy/secrets/tls/tls.crt");
        (project, token.to_owned())
    }

    async fn call(&self, method: &str, path: &str, token: &str, body: Value) -> (u16, Value) {
        let request = self.http.request(method.parse().unwrap(), format!("{DOOR}{path}"));
        let request = if body.is_null() { request } else { request.json(&body) };
        let response = request.bearer_auth(token).send().await.unwrap();
        (response.status().as_u16(), response.json().await.unwrap_or_default())
    }

    async fn has_data(&self, query: &str) -> bool {
        let request =
            self.http.get("http://localhost:9090/api/v1/query").query(&[("query", query)]);
        let Ok(response) = request.send().await else { return false };
        let answer: Value = response.json().await.unwrap_or_default();
        let mut series = answer["data"]["result"].as_array().into_iter().flatten();
        series.any(|series| series["value"][1] != "NaN")
    }
}

fn client(root: &Path, from: [u8; 4]) -> reqwest::Client {
    let certificate = std::fs::read(root.join("deploy/secrets/tls/tls.crt")).unwrap();
    let trusted = [reqwest::Certificate::from_pem(&certificate).unwrap()];
    let builder = reqwest::Client::builder().no_proxy().tls_certs_only(trusted);
    builder.local_address(std::net::IpAddr::from(from)).build().unwrap()
}

pub async fn listening(address: &str) {
    eventually(address, async || tokio::net::TcpStream::connect(address).await.ok()).await;
}
