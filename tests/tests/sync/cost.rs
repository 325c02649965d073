//! What sync puts on the link.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use remote_llm_tests::{Project, Relay, Traffic};

use super::{World, noise, shell};

fn fill(project: &Project) {
    (0..600).for_each(|at| project.write(&format!("d{}/file{at}", at % 20), noise(at, 10_000)));
}

async fn traffic(relay: &Relay, project: &Project, arguments: &[&str]) -> Traffic {
    let before = relay.traffic();
    project.run(arguments).await.success();
    let Traffic { up, down, connections } = relay.traffic();
    let connections = connections - before.connections;
    Traffic { up: up - before.up, down: down - before.down, connections }
}

#[tokio::test]
async fn content_is_sent_once_for_each_user() {
    let mut world = World::new().await;
    let relay = Relay::start(world.server.gateway).await;
    let mut worktree = Project::new(&world.server, &world.token);
    let mut stranger = Project::new(&world.server, &world.server.add_user("bob").await);
    for project in [&mut world.project, &mut worktree, &mut stranger] {
        project.through(&relay);
        fill(project);
    }
    worktree.write("d3/extra", "extra");
    let check = ["exec", "--", "test", "-f", "d19/file599"];
    let cold = traffic(&relay, &world.project, &check).await.up;
    assert!((6_000_000..6_300_000).contains(&cold), "{cold}");
    let second = traffic(&relay, &world.project, &[&["--session=2"][..], &check].concat()).await;
    assert!(second.up + second.down < cold / 200, "{second:?}");
    let other = traffic(&relay, &worktree, &check).await;
    assert!(other.up + other.down < cold * 3 / 100, "{other:?}");
    assert!(traffic(&relay, &stranger, &check).await.up > 6_000_000);
}

#[tokio::test]
async fn a_warm_turn_needs_only_its_socket_also_after_a_commit() {
    let mut world = World::new().await;
    let relay = Relay::start(world.server.gateway).await;
    world.project.through(&relay);
    fill(&world.project);
    world.project.commit();
    world.shell("true").await;
    for round in 0..3 {
        world.project.write("d0/file0", format!("{round}\n"));
        let turn = ["exec", "--", "sh", "-c", "cat d0/file0 >>d1/file1"];
        let Traffic { up, down, connections } = traffic(&relay, &world.project, &turn).await;
        assert!(connections == 1 && up < 5_000 && down < 25_000, "{connections} {up} {down}");
        world.project.commit();
    }
    world.assert_in_step(&world.copy());
}

#[tokio::test]
async fn a_warm_turn_starts_no_git() {
    let mut world = World::new().await;
    world.project.write("file", "1");
    world.project.commit();
    // By the second turn, git's files are old enough to be trusted.
    world.shell("sleep 0.1").await;
    world.shell("true").await;
    let git = world.project.home().join("git");
    fs::write(&git, "#!/bin/sh\necho git was started >&2; exit 9\n").unwrap();
    fs::set_permissions(&git, PermissionsExt::from_mode(0o755)).unwrap();
    let home = world.project.home().display().to_string();
    world.project.set_variable("PATH", home);
    world.project.write("new", "2");
    assert_eq!(shell(&world.project, "cat file new; echo 3 >file").await.stdout, "12");
    assert_eq!(world.project.read("file"), "3\n");
}
