//! schemathesis on both APIs: no server error, and every answer as the document describes it.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use remote_llm_tests::{ADMIN_TOKEN, Server};

use super::owner::Owner;

const PACKAGE: &str = "schemathesis==4.32.5";
const CHECKS: &str = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance";

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    let environment = Path::new(env!("CARGO_TARGET_TMPDIR")).join("schemathesis");
    run(Command::new("/usr/bin/python3").args(["-m", "venv"]).arg(&environment));
    run(Command::new(environment.join("bin/pip")).args(["install", "--quiet", PACKAGE]));
    environment.join("bin/schemathesis")
});

#[tokio::test]
#[ignore = "downloads schemathesis"]
async fn the_admin_api_survives_schemathesis() {
    let (server, _) = server_with_a_chat().await;
    // Testing a proxy connects to it, and a generated URL could name anybody's host.
    fuzz(&server, server.admin, ADMIN_TOKEN, "--exclude-path=/admin/v1/proxy/test").await;
}

#[tokio::test]
#[ignore = "downloads schemathesis"]
async fn the_user_api_survives_schemathesis() {
    let (server, token) = server_with_a_chat().await;
    // Deleting goes last, as it takes away the session, and may revoke the run's own token.
    fuzz(&server, server.api, &token, "--exclude-method=DELETE").await;
    fuzz(&server, server.api, &token, "--include-method=DELETE").await;
}

/// Tells schemathesis of ids that exist, so that it gets past "not found".
async fn server_with_a_chat() -> (Server, String) {
    let server = Server::builder().scripted_agent().start().await;
    let owner = Owner::create(&server).await;
    let parameters =
        ["session", "chat", "job"].map(|name| format!("\"path.{name}\" = \"{{{name}}}\""));
    let settings = owner.fill(&format!("[parameters]\n{}", parameters.join("\n")));
    std::fs::write(server.directory().join("schemathesis.toml"), settings).unwrap();
    (server, owner.token)
}

async fn fuzz(server: &Server, service: SocketAddr, token: &str, filter: &str) {
    let mut command = Command::new(&*PROGRAM);
    command.env_clear().current_dir(server.directory());
    command.args(["run", &(server.url_of(service) + "/openapi.json"), "--checks", CHECKS]);
    command.args(["--header", &format!("Authorization: Bearer {token}"), filter]);
    command.args(["--generation-deterministic", "--generation-with-security-parameters=false"]);
    command.args([
        "--max-examples=25",
        "--suppress-health-check=all",
        "--request-timeout=60",
        "--no-color",
    ]);
    // The mock provider needs this test's thread.
    tokio::task::spawn_blocking(move || run(&mut command)).await.unwrap();
}

fn run(command: &mut Command) {
    let output = command.output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{text}");
    println!("{text}");
}
