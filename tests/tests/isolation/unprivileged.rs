//! A server that is not root. The other tests cover one that is, when they run as root.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::Stdio;

use remote_llm_tests::{Output, PROVIDER_KEY, Running, Server, binary};
use tokio::process::Command;

use super::{project_of, shell};

const ORDINARY_ID: u32 = 4242;

#[tokio::test]
async fn a_server_that_is_not_root_isolates_commands_and_keeps_their_limits() {
    let mut server = Server::builder().variable("SESSION_PROCESSES", 20).start().await;
    let project = project_of(&server, "ann").await;
    server.terminate().await;
    // The build directory may lie where only its owner can go.
    let program = server.directory().join("remote-llm-server");
    fs::copy(binary("remote-llm-server"), &program).unwrap();
    let mut command = Command::new(program);
    let settings = server.command(&[]);
    let variables = settings.as_std().get_envs().filter_map(|(name, value)| Some((name, value?)));
    command
        .env_clear()
        .envs(variables)
        .env("PATH", "/usr/bin:/bin")
        .current_dir(server.directory());
    if server.directory().metadata().unwrap().uid() == 0 {
        let mut give = Command::new("chown");
        give.args(["-R", &ORDINARY_ID.to_string()]).arg(server.directory());
        Output::of(give).await.success();
        command.uid(ORDINARY_ID).gid(ORDINARY_ID);
    }
    let running = Running::start(command, Stdio::null());
    running.wait_for("listening service=gateway").await;

    project.write("a", "text\n");
    let script = format!("cp a b; env; ls {} /proc/1/fd", server.directory().display());
    let seen = shell(&project, &script).await.exits(2);
    assert!(
        seen.stderr.contains("No such file") && seen.stderr.contains("Permission denied"),
        "{seen:?}"
    );
    assert!(!seen.stdout.contains(PROVIDER_KEY));
    assert_eq!(project.read("b"), "text\n");

    let ended = shell(&project, "for i in $(seq 40); do sleep 600 & done; wait").await.exits(125);
    assert!(ended.stderr.contains("SESSION_PROCESSES"), "{ended:?}");
}
