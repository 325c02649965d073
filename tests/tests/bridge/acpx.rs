//! An ACP client that this project did not write.

use std::path::Path;

use remote_llm_tests::{Output, Reply, binary, running_test};
use serde_json::json;
use tokio::process::Command;

use super::desk;

const PACKAGE: &str = "acpx@0.19.1";

/// Set, to the directory with Node, in the run of this test that has no network.
const NODE_DIRECTORY: &str = "ACPX_NODE_DIRECTORY";

#[tokio::test]
#[ignore = "downloads acpx, and the Node that scripts/install-agents installs"]
async fn acpx_drives_the_bridge_and_the_edit_is_on_the_local_disk() {
    let prefix = Path::new(env!("CARGO_TARGET_TMPDIR")).join("acpx");
    let Ok(node) = std::env::var(NODE_DIRECTORY) else {
        return install_and_run_offline(&prefix).await;
    };
    let (server, project) = desk().await;
    let edit = json!({ "path": "a.txt", "old_text": "first", "new_text": "second" });
    server.provider.push(Reply::new().tool_call("edit_file", edit));
    server.provider.push(Reply::new().text("It is edited."));

    let agent = format!("'{}' --model gpt --mode ask acp", binary("remote-llm").display());
    let mut acpx = Command::new(prefix.join("node_modules/.bin/acpx"));
    acpx.args(["--approve-all", "--agent", &agent, "exec", "Edit a.txt"])
        .current_dir(project.root());
    acpx.env_clear().envs(project.variables()).env("PATH", path_with(&node));
    let output = Output::of(acpx).await.success();

    assert!(
        output.stdout.contains("It is edited.") && output.stdout.contains("1 file changed"),
        "{output:?}"
    );
    assert_eq!(project.read("a.txt"), "second\n");
}

/// Runs the test again where there is only a loopback interface, so that acpx can reach nothing else.
async fn install_and_run_offline(prefix: &Path) {
    let run = async |command: &mut Command| {
        let output = command.output().await.unwrap();
        let (stdout, stderr) =
            (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        assert!(output.status.success(), "{stdout}{stderr}");
        stdout.trim().to_owned()
    };
    let node =
        run(&mut Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/install-agents")))
            .await;
    let install = ["install", "--ignore-scripts", "--no-audit", "--no-fund", PACKAGE, "--prefix"];
    run(Command::new("npm").args(install).arg(prefix).env("PATH", path_with(&node))).await;
    let mut again = Command::new("bwrap");
    again.args(["--dev-bind", "/", "/", "--unshare-net"]).arg(std::env::current_exe().unwrap());
    let report =
        run(again.args(["--ignored", "--exact", &running_test()]).env(NODE_DIRECTORY, node)).await;
    assert!(report.contains("1 passed"), "{report}");
}

fn path_with(directory: &str) -> String {
    format!("{directory}:{}", std::env::var("PATH").unwrap())
}
