//! With a real identity provider and Chromium. Each scenario is in `tests/node/company-*.js`.

use std::path::Path;
use std::process::Stdio;

use remote_llm_tests::{
    ADMIN_TOKEN, Output, Project, Reply, Running, Server, ServerBuilder, binary, eventually,
    node_script,
};
use serde_json::{Value, json};

use super::admin;

/// A scenario whose identity provider is up, and which waits to be told of the server.
pub struct Scenario {
    script: Running,
    issuer: String,
}

#[tokio::test]
async fn a_new_colleague_signs_in_alone_and_is_refused_once_the_provider_removes_them() {
    on_one_server("company-colleague.js", &["first prompt done", "admin done", "removal done"])
        .await;
}

#[tokio::test]
async fn wrong_accounts_tokens_states_and_codes_are_refused() {
    on_one_server("company-refusals.js", &["accounts done", "tokens done", "codes done"]).await;
}

#[tokio::test]
async fn the_official_mcp_sdk_signs_in_by_oauth() {
    on_one_server("company-mcp.js", &["signed in"]).await;
}

#[tokio::test]
async fn the_server_does_not_start_until_it_is_told_who_may_sign_in() {
    let server = Server::start().await;
    let mut command = server.command(&[]);
    command.env("OIDC_ISSUER", "http://127.0.0.1:9").env("OIDC_CLIENT_ID", "remote-llm");
    let output = Output::of(command).await.exits(1);
    assert!(output.stderr.contains("nothing says who may sign in"), "{output:?}");
}

#[tokio::test]
async fn without_a_provider_an_invitation_becomes_a_token_once() {
    let (server, project) = (Server::start().await, Project::offline());
    let user = admin(&server, "POST", "users?invite=true", json!({"name": "ann"})).await;
    let (url, invitation) = (server.url(), user["token"].as_str().unwrap());
    assert_eq!(server.get(invitation, "/v1/me").await.0, 401);

    let login = ["login", &url, "--token", invitation];
    assert!(project.run(&login).await.success().stdout.contains("as ann"));
    let again = Project::offline().run(&login).await;
    assert!(again.code != 0 && again.stderr.contains("has been used"), "{again:?}");
    project.run(&["status"]).await.success();
    assert!(project.run(&["login", &url]).await.stderr.contains("no token was given"));
}

async fn on_one_server(script: &str, steps: &[&str]) {
    let scenario = Scenario::start(script, None).await;
    let server = scenario.server().start().await;
    server.provider.respond_with(|_| Some(Reply::new().text("Welcome.")));
    let doctor = Output::of(server.command(&["doctor"]));
    let places = json!({
        "GATEWAY": server.url(),
        "ADMIN_URL": server.url_of(server.admin),
        "MCP_URL": server.url_of(server.api) + "/mcp",
        "ADMIN_TOKEN": ADMIN_TOKEN,
        "PICTURES": concat!(env!("CARGO_TARGET_TMPDIR"), "/admin"),
    });
    let ((), doctor) = tokio::join!(scenario.run(places, steps), doctor);
    assert!(doctor.stdout.contains("/v1/sign-in/callback with it"), "{doctor:?}");
}

impl Scenario {
    /// `certificate` is the one that it trusts.
    pub async fn start(script: &str, certificate: Option<&Path>) -> Self {
        let mut node = node_script(script);
        node.envs(
            certificate.into_iter().flat_map(|it| [("NODE_EXTRA_CA_CERTS", it), ("CA_CERT", it)]),
        );
        let script = Running::start(node, Stdio::piped());
        script.wait_for(" is up").await;
        let issuer = eventually("the issuer", async || {
            Some(script.stdout().split_once("issuer ")?.1.split_once(' ')?.0.to_owned())
        });
        Self { issuer: issuer.await, script }
    }

    /// For the server.
    pub fn variables(&self) -> Vec<(&'static str, &str)> {
        vec![
            ("OIDC_ISSUER", &self.issuer),
            ("OIDC_CLIENT_ID", "remote-llm"),
            ("OIDC_CLIENT_SECRET", "made-up-secret"),
            ("OIDC_ALLOWED_DOMAINS", "example.com"),
            ("OIDC_ALLOWED_GROUPS", "staff"),
            ("OIDC_CHECK_INTERVAL", "2s"),
        ]
    }

    pub fn server(&self) -> ServerBuilder {
        let variables = self.variables().into_iter();
        variables.fold(Server::builder(), |it, (name, value)| it.variable(name, value))
    }

    /// Has `company-provider.js` serve, for as long as this lives.
    pub async fn serve(&mut self, server: &Server) {
        let places = json!({"GATEWAY": server.url(), "ADMIN_URL": server.url_of(server.admin)});
        self.script.send(&places.to_string()).await;
        self.script.wait_for("serving").await;
    }

    /// `places` tells it of the server. It prints each of the `steps`.
    pub async fn run(mut self, mut places: Value, steps: &[&str]) {
        let project = Project::offline();
        project.write("notes.txt", "mine\n");
        project.commit();
        places["CLIENT"] = json!(binary("remote-llm"));
        (places["PROJECT"], places["SCRATCH"]) = (json!(project.root()), json!(project.home()));
        self.script.send(&places.to_string()).await;
        for step in steps {
            self.script.wait_for(step).await;
        }
        self.script.finish().await.success();
    }
}
