use remote_llm_tests::{Output, Project, Server};

use super::{project_of, shell};

async fn limited(setting: &str, value: &str) -> (Server, Project) {
    let server = Server::builder().scripted_agent().variable(setting, value).start().await;
    let project = project_of(&server, "ann").await;
    (server, project)
}

#[track_caller]
fn names(output: &Output, limit: &str, setting: &str) {
    assert!(output.stderr.contains(limit) && output.stderr.contains(setting), "{output:?}");
}

#[tokio::test]
async fn too_many_processes_end_the_turn_and_no_other_session() {
    let (server, project) = limited("SESSION_PROCESSES", "20").await;
    let other = project_of(&server, "bob").await;
    let sleepers = |count| format!("for i in $(seq {count}); do sleep 600 >/dev/null 2>&1 & done");
    shell(&other, &format!("touch /tmp/mark; {}", sleepers(15))).await.success();
    shell(&project, &sleepers(15)).await.success();

    let ended = shell(&project, &format!("echo kept > a; {}; wait", sleepers(40))).await.exits(125);

    names(&ended, "limit of 20 processes", "SESSION_PROCESSES");
    assert_eq!(project.read("a"), "kept\n");
    shell(&project, "true").await.success();
    shell(&other, "test -e /tmp/mark").await.success();
}

#[tokio::test]
async fn memory_is_counted_over_all_processes_and_ends_an_agents_turn() {
    let (_server, project) = limited("SESSION_MEMORY", "64M").await;
    // `tail` holds the unfinished line.
    let hold = "(head -c 25M /dev/zero; sleep 600) | tail";
    let prompt = format!("run {hold} & {hold} & {hold}");

    let ended = project.run(&["--model", "scripted", "-p", &prompt]).await.exits(1);

    names(&ended, "memory limit of 64 MiB", "SESSION_MEMORY");
    project.run(&["--model", "scripted", "-p", "say fine"]).await.success();
}

#[tokio::test]
async fn pages_that_processes_share_count_once() {
    let (_server, project) = limited("SESSION_MEMORY", "100M").await;
    let forks = "$held = 'x'; $held x= 30 << 20; fork; fork; fork; sleep 1";
    project.run(&["exec", "--", "perl", "-e", forks]).await.success();
}

#[tokio::test]
async fn the_copy_home_and_tmp_share_the_disk_limit() {
    let (_server, project) = limited("SESSION_DISK", "8M").await;
    project.write(".gitignore", "big\n");
    shell(&project, "head -c 3M /dev/zero | tee big > ~/big").await.success();

    let ended = shell(&project, "head -c 3M /dev/zero > /tmp/big; sleep 600").await.exits(125);

    names(&ended, "disk limit of 8 MiB", "SESSION_DISK");
    project.run(&["--model", "scripted", "-p", "say /tmp went with the sandbox"]).await.success();
}

#[tokio::test]
async fn files_count_in_a_shut_directory_and_while_deleted_but_open() {
    let (_server, project) = limited("SESSION_DISK", "8M").await;
    let script = "cd; mkdir shut; exec 3>shut/a 4>gone; chmod 0 shut; rm gone
                  head -c 5M /dev/zero >&3; head -c 5M /dev/zero >&4; sleep 600";
    names(&shell(&project, script).await.exits(125), "disk limit", "SESSION_DISK");
}

#[tokio::test]
async fn a_session_over_its_disk_limit_can_only_delete_until_it_is_under() {
    let (_server, project) = limited("SESSION_DISK", "8M").await;
    project.write(".gitignore", "target\n");
    let build = "mkdir target; head -c 5M /dev/zero | tee target/a > target/b; sleep 600";
    shell(&project, build).await.exits(125);

    let refused = project.run(&["--model", "scripted", "-p", "say hello"]).await.exits(1);
    names(&refused, "over its disk limit of 8 MiB", "remote-llm exec -- rm");
    let grown = shell(&project, "echo more > target/c").await;
    assert_ne!(grown.code, 0);
    names(&grown, "can only delete files", "SESSION_DISK");

    project.run(&["exec", "--", "rm", "-rf", "target"]).await.success();
    project.run(&["--model", "scripted", "-p", "write a.txt again"]).await.success();
    assert_eq!(project.read("a.txt"), "again\n");
}

#[tokio::test]
async fn memory_that_no_process_maps_counts_too() {
    let (_server, project) = limited("SESSION_MEMORY", "64M").await;
    let script =
        "import os, time; os.posix_fallocate(os.memfd_create('a'), 0, 80 << 20); time.sleep(600)";
    let ended = project.run(&["exec", "--", "python3", "-c", script]).await.exits(125);
    names(&ended, "memory limit", "SESSION_MEMORY");
}
