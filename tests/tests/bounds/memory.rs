//! Memory that belongs to no process.

use remote_llm_tests::{Server, World};

use super::{names, shell};

async fn start() -> World {
    World::with(Server::builder().variable("SESSION_MEMORY", "48M")).await
}

/// Runs `script` as root of a user namespace, in the empty directory `~/a b`.
fn nested(script: &str) -> String {
    format!("mkdir -p ~/'a b'; cd; unshare -Urm sh -ec '{script}'")
}

#[tokio::test]
async fn a_tmpfs_that_a_command_mounts_counts() {
    let world = start().await;
    let mount = r#"mount -t tmpfs none "a b"; cd "a b""#;
    let fits = nested(&format!("{mount}; head -c 10M /dev/zero > f; sleep 0.6"));
    shell(&world.project, &fits).await.success();

    for step in ["cd /", r#"umount -l "$PWD""#] {
        let script = format!("{mount}; exec 3>f; {step}; head -c 60M /dev/zero >&3; sleep 600");
        names(&shell(&world.project, &nested(&script)).await.exits(125), "SESSION_MEMORY");
    }
}

#[tokio::test]
async fn so_does_one_that_cannot_be_measured() {
    let world = start().await;
    // It is judged by the host's figures, which other tests move too, so it keeps growing.
    let grow = "for n in $(seq 40); do head -c 10M /dev/zero >> f; sleep 0.2; done";
    let script = nested(&format!(r#"mount -t ramfs none "a b"; cd "a b"; {grow}"#));
    names(&shell(&world.project, &script).await.exits(125), "SESSION_MEMORY");
}

#[tokio::test]
async fn system_v_segments_and_semaphores_count() {
    let world = start().await;
    let segments = r#"for (1..60) { shmwrite(shmget(0, 1 << 20, 0600), "", 0, 1 << 20) or die }"#;
    for script in [segments, "defined semget(0, 30000, 0600) or die for 1..30"] {
        let script = format!("{script}; sleep 600");
        let ended = world.project.run(&["exec", "--", "perl", "-e", &script]).await.exits(125);
        names(&ended, "SESSION_MEMORY");
    }
}
