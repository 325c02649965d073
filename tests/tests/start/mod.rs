//! `scripts/start`, in a checkout whose build is the one under test.

mod mistakes;

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use remote_llm_tests::{MockProvider, Output, PROVIDER_KEY, Project, Reply, binary};
use tempfile::TempDir;
use tokio::process::Command;

#[tokio::test]
async fn without_a_key_it_opens_echo_and_a_command_makes_the_round_trip() {
    let (checkout, project) = (checkout(), Project::offline());
    for word in ["first", "second"] {
        let command = format!("!echo {word} >>hello.txt");
        let output = start(checkout.path(), &project, &command).await.success();
        assert!(output.stderr.contains("warning: no provider has a key"), "{output:?}");
    }

    assert_eq!(project.read("hello.txt"), "first\nsecond\n");
    let log = checkout.path().join("data/server.log");
    assert!(fs::read_to_string(&log).unwrap().trim_end().ends_with("stopped"));
    assert_eq!(log.metadata().unwrap().permissions().mode() & 0o077, 0);
}

#[tokio::test]
async fn with_a_key_in_the_settings_it_opens_gpt() {
    let (checkout, project) = (checkout(), Project::offline());
    let provider = MockProvider::start().await;
    provider.push(Reply::new().text("From the model."));
    let url = provider.url();
    let settings = format!("OPENAI_BASE_URL={url}/v1\r\nOPENAI_API_KEY={PROVIDER_KEY}\r\n");
    fs::write(checkout.path().join(".env"), settings).unwrap();

    let output = start(checkout.path(), &project, "Hello.").await.success();

    assert_eq!(output.stdout, "From the model.\n");
}

#[tokio::test]
async fn a_server_that_cannot_start_says_why() {
    let (checkout, project) = (checkout(), Project::offline());
    fs::write(checkout.path().join(".env"), "TURN_TIME=soon\n").unwrap();

    let output = start(checkout.path(), &project, "Hello.").await.exits(1);

    assert!(output.stderr.contains("TURN_TIME"), "{output:?}");
}

/// Its `cargo` does nothing, because its release directory already leads to the binaries.
fn checkout() -> TempDir {
    let checkout = tempfile::Builder::new().prefix("a checkout ").tempdir().unwrap();
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let [client, _server] = ["remote-llm", "remote-llm-server"].map(binary);
    for (link, target) in [
        ("scripts/start", &*repository.join("scripts/start")),
        ("scripts/need", &repository.join("scripts/need")),
        ("target/release", client.parent().unwrap()),
        ("bin/cargo", Path::new("/bin/true")),
    ] {
        let link = checkout.path().join(link);
        fs::create_dir_all(link.parent().unwrap()).unwrap();
        symlink(target, link).unwrap();
    }
    checkout
}

async fn start(checkout: &Path, project: &Project, prompt: &str) -> Output {
    let path = format!("{}/bin:{}", checkout.display(), std::env::var("PATH").unwrap());
    let mut command = Command::new(checkout.join("scripts/start"));
    command.args(["project", "-p", prompt]).current_dir(project.root().parent().unwrap());
    command.env_clear().envs(project.variables()).env("PATH", path);
    command.envs([("RUST_LOG", "warn"), ("LOG_JSON", "on")]);
    Output::of(command).await
}
