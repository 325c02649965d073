use std::fs;
use std::os::unix::fs::PermissionsExt;

use remote_llm_tests::Server;

use super::{project_of, shell};

#[tokio::test]
async fn what_toolchains_expect_of_a_system_is_there() {
    let server = Server::start().await;
    let project = project_of(&server, "ann").await;
    let script = r#"set -e
        grep -q 'BEGIN CERTIFICATE' "$SSL_CERT_FILE"
        getent hosts localhost >/dev/null
        awk 'BEGIN { print "awk" }' >/dev/stdout
        whoami"#;
    assert_eq!(shell(&project, script).await.success().stdout, "awk\nsandbox\n");
}

#[tokio::test]
async fn debians_chromium_renders_a_page_of_the_project() {
    let server = Server::start().await;
    let project = project_of(&server, "ann").await;
    project.write("index.html", "<body><script>document.body.append(6 * 7)</script>");
    let script = "chromium --headless --dump-dom file:///project/index.html";
    let output = shell(&project, script).await.success();
    assert!(output.stdout.contains("</script>42"), "{output:?}");
}

#[tokio::test]
async fn a_toolchain_in_a_home_directory_runs_and_its_neighbours_are_not_seen() {
    let server = Server::builder()
        .file("home/tools/bin/greet", "#!/bin/sh\necho hello\n")
        .file("home/diary", "")
        .variable("SANDBOX_PATH", "{dir}/home/tools/bin")
        .start()
        .await;
    let home = server.directory().join("home");
    fs::set_permissions(home.join("tools/bin/greet"), fs::Permissions::from_mode(0o755)).unwrap();
    fs::set_permissions(&home, fs::Permissions::from_mode(0o700)).unwrap();
    let project = project_of(&server, "ann").await;

    let output = shell(&project, &format!("greet; ls {}", home.display())).await.success();

    assert_eq!(output.stdout, "hello\ntools\n");
}

#[tokio::test]
async fn read_only_mode_is_kept_by_the_mount() {
    let server = Server::start().await;
    let project = project_of(&server, "ann").await;
    let refused = project.run(&["--mode", "read-only", "exec", "--", "touch", "a"]).await.exits(1);
    assert!(refused.stderr.contains("Read-only file system"), "{refused:?}");
    assert!(!project.exists("a"));
}

#[tokio::test]
async fn without_bubblewrap_nothing_runs_and_the_fix_is_named() {
    let mut server = Server::start().await;
    server.set_variable("PATH", server.directory().display().to_string());
    server.restart().await;
    let project = project_of(&server, "ann").await;

    let refused = shell(&project, "touch a").await.exits(125);

    assert!(refused.stderr.contains("cannot start the sandbox"), "{refused:?}");
    assert!(refused.stderr.contains("bubblewrap"), "{refused:?}");
    assert!(!project.exists("a"));
}

#[tokio::test]
async fn with_the_sandbox_off_commands_still_get_no_key_and_read_only_is_refused() {
    let server = Server::builder().variable("SANDBOX", "off").start().await;
    let project = project_of(&server, "ann").await;

    let output = shell(&project, "env; echo made > a").await.success();
    assert!(!output.stdout.contains(remote_llm_tests::PROVIDER_KEY));
    assert_eq!(project.read("a"), "made\n");

    let refused = project.run(&["--mode", "read-only", "exec", "--", "rm", "a"]).await.exits(125);
    assert!(refused.stderr.contains("SANDBOX=off"), "{refused:?}");
}
