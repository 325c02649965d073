//! Uploads that are cut, and state that either end has lost.

use std::fs;

use remote_llm_tests::{Link, Relay, Running, eventually};

use super::{World, noise, write_all};

const FILES: u64 = 400;
const FILE_BYTES: u64 = 100_000;

/// Starts a turn that counts the files, and returns once half of the upload has passed.
async fn uploading(world: &mut World) -> (Relay, Running) {
    let link = Link { bits_per_second: 80_000_000, ..Link::LOOPBACK };
    let relay = Relay::shaped(world.server.gateway, link).await;
    world.project.through(&relay);
    (0..FILES)
        .for_each(|at| world.project.write(&format!("{at:03}"), noise(at, FILE_BYTES as usize)));
    let turn = world.project.spawn(&["exec", "--", "sh", "-c", "ls | wc -l"]);
    eventually("the upload", async || (relay.traffic().up > FILES * FILE_BYTES / 2).then_some(()))
        .await;
    (relay, turn)
}

#[tokio::test]
async fn a_cut_upload_goes_on_where_it_was_and_no_turn_sees_half_of_it() {
    let mut world = World::new().await;
    let (relay, turn) = uploading(&mut world).await;
    world.server.kill().await;
    world.server.restart().await;
    assert_eq!(turn.finish().await.success().stdout, format!("{FILES}\n"));
    assert!(relay.traffic().up < FILES * FILE_BYTES * 3 / 2, "{:?}", relay.traffic());
    world.assert_in_step(&world.copy());
}

#[tokio::test]
async fn a_file_that_changes_during_the_upload_goes_as_it_is_by_then() {
    let mut world = World::new().await;
    let (_relay, turn) = uploading(&mut world).await;
    world.project.write(&format!("{:03}", FILES - 1), "changed");
    turn.finish().await.success();
    // On a busy machine the old content may have been read already.
    assert_eq!(world.shell(&format!("cat {:03}", FILES - 1)).await.stdout, "changed");
    world.assert_in_step(&world.copy());
}

#[tokio::test]
async fn a_lost_copy_is_rebuilt_and_nothing_is_deleted_here() {
    let mut world = World::new().await;
    write_all(&world.project, &["a", "b/c"]);
    world.shell("echo 0 >>log").await;
    for (round, lost) in (1..).zip(["project", "sync", "", "../../content", "../.."]) {
        world.server.terminate().await;
        let session = world.copy().parent().unwrap().to_owned();
        fs::remove_dir_all(session.join(lost).canonicalize().unwrap()).unwrap();
        world.server.restart().await;
        assert_eq!(world.shell(&format!("cat a b/c; echo {round} >>log")).await.stdout, "a\nb/c\n");
    }
    assert_eq!(world.project.read("log"), "0\n1\n2\n3\n4\n5\n");
    world.assert_in_step(&world.copy());
}

#[tokio::test]
async fn damaged_caches_on_the_client_cost_only_time() {
    let world = World::new().await;
    world.shell("echo 1 >>log").await;
    let mut find = std::process::Command::new("find");
    find.arg(world.project.home())
        .args(["-path", "*/sync/*", "-print", "-exec", "truncate", "-s", "20", "{}", "+"]);
    assert!(!find.output().unwrap().stdout.is_empty());
    world.shell("echo 2 >>log").await;
    assert_eq!(world.project.read("log"), "1\n2\n");
}
