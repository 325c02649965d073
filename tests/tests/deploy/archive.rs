//! The release archive, far from the checkout and without root.

use std::os::unix::fs::{MetadataExt, PermissionsExt};

use remote_llm_tests::{MockProvider, Reply, eventually};
use serde_json::json;

use super::{program, repository, start, succeed};

const NOBODY: u32 = 65534;

#[tokio::test]
#[ignore = "needs the archive that scripts/dist makes"]
async fn the_archive_runs_the_main_job_as_a_plain_user() {
    let directory = tempfile::tempdir().unwrap();
    let root = directory.path();
    std::fs::set_permissions(root, PermissionsExt::from_mode(0o777)).unwrap();
    let archives =
        std::fs::read_dir(repository().join("dist")).unwrap().flatten().map(|it| it.path());
    let archives: Vec<_> = archives.filter(|path| path.extension().unwrap() == "gz").collect();
    std::fs::copy(&archives[0], root.join("release.tar.gz")).unwrap();

    let provider = MockProvider::start().await;
    let shell = |line: &str| {
        let mut command = program("sh", root, &["-ec", line]);
        command.env("HOME", root).envs(provider.variables());
        command.envs(["GATEWAY_ADDR", "ADMIN_ADDR", "API_ADDR"].map(|name| (name, "127.0.0.1:0")));
        if root.metadata().unwrap().uid() == 0 {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    };
    succeed(shell("mkdir bin project; tar -C bin --strip-components=1 -xzf release.tar.gz")).await;
    let _server = start(shell("exec bin/remote-llm-server 2>log"));
    let address = eventually("the gateway", async || {
        let log = std::fs::read_to_string(root.join("log")).ok()?;
        Some(log.split_once("service=gateway address=")?.1.split_once('\n')?.0.to_owned())
    })
    .await;

    let edit = json!({"path": "a.txt", "old_text": "old", "new_text": "new"});
    provider.push(Reply::new().tool_call("edit_file", edit));
    provider.push(Reply::new().tool_call("run_command", json!({"command": "cp a.txt b.txt"})));
    provider.push(Reply::new().text("Done."));
    let turn = format!(
        "export GATEWAY_TOKEN=$(bin/remote-llm-server user add ann) GATEWAY_URL=http://{address}
         cd project; git init -q; echo old > a.txt
         ../bin/remote-llm --model gpt -p Edit.; cat a.txt b.txt"
    );
    assert_eq!(succeed(shell(&turn)).await, "Done.\nnew\nnew\n");
    assert_ne!(root.join("data").metadata().unwrap().uid(), 0);
}
