//! `make` reaches the same verdict on both ends.

use std::fs::File;
use std::process::Command;
use std::time::{Duration, SystemTime};

use remote_llm_tests::Project;

use super::World;

/// In the order of the paths, the first output comes after its source and the second before it.
const MAKEFILE: &str =
    "z.out: a.src\n\tcut -c1 $< >$@\nb.out: y.src\n\tcut -c1 $< >$@\nbuilt: a.src\n\tcp $< $@\n";
const VERDICTS: &str = "for t in z.out b.out; do make -q $t && echo fresh || echo stale; done";

fn set_age(project: &Project, path: &str, seconds: u64) {
    let time = SystemTime::now() - Duration::from_secs(seconds);
    File::open(project.root().join(path)).unwrap().set_modified(time).unwrap();
}

fn here(project: &Project, script: &str) -> String {
    let output = Command::new("sh").args(["-ec", script]).current_dir(project.root()).output();
    String::from_utf8(output.unwrap().stdout).unwrap()
}

async fn world() -> World {
    let world = World::new().await;
    world.project.write("Makefile", MAKEFILE);
    world.project.write(".gitignore", "built\n");
    for (path, seconds) in [("z.out", 400), ("a.src", 300), ("y.src", 200), ("b.out", 100)] {
        world.project.write(path, "1\n");
        set_age(&world.project, path, seconds);
    }
    world.project.commit();
    world
}

async fn assert_verdicts(world: &World, expected: &str) {
    let there = world.shell(VERDICTS).await.stdout;
    assert_eq!([here(&world.project, VERDICTS), there], [expected, expected]);
}

#[tokio::test]
async fn the_order_of_times_goes_up() {
    let world = world().await;
    assert_verdicts(&world, "stale\nfresh\n").await;
    here(&world.project, "sleep 0.02; make z.out; touch y.src");
    assert_verdicts(&world, "fresh\nstale\n").await;
}

#[tokio::test]
async fn the_order_of_times_comes_back() {
    let world = world().await;
    let in_order = |steps: [&str; 4]| steps.join("; sleep 0.02; ");
    world.shell(&in_order(["echo 2 >z.out", "echo 3 >a.src", "echo 4 >y.src", "make b.out"])).await;
    assert_verdicts(&world, "stale\nfresh\n").await;
    // The second output is rebuilt to the content that it had.
    world.shell(&in_order(["make z.out", "echo 44 >y.src", "make b.out", "true"])).await;
    assert_verdicts(&world, "fresh\nfresh\n").await;
}

#[tokio::test]
async fn new_content_is_never_older_than_what_was_built_and_nothing_else_is_rebuilt() {
    let world = world().await;
    world.shell("echo 2 >a.src; make built").await;
    world.shell("make -q built").await;
    world.project.write("a.src", "3\n");
    set_age(&world.project, "a.src", 9000);
    assert_eq!(world.shell("make -s built; cat built").await.stdout, "3\n");
}
