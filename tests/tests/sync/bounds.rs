//! What a sandbox puts into its copy does not make the server large.

use std::fs;

use super::{World, write_all};

const MOST_GROWTH_KB: u64 = 60_000;

/// The most memory that the server has held so far.
fn peak_kb(world: &World) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", world.server.pid())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim().trim_end_matches(" kB").parse().unwrap()
}

#[tokio::test]
async fn ignore_rules_that_are_too_long_are_not_compiled() {
    let world = World::new().await;
    write_all(&world.project, &["tracked"]);
    world.project.commit();
    world.shell("true").await;
    let before = peak_kb(&world);
    let said = world
        .shell("seq -f '*a%g*b?' 80000 >.gitignore; echo more | tee -a tracked new")
        .await
        .stderr;
    assert!(said.contains("new: its ignore rules are too long"), "{said}");
    assert_eq!(world.project.read("tracked"), "tracked\nmore\n");
    assert!(peak_kb(&world) - before < MOST_GROWTH_KB);
    world.shell("rm .gitignore").await;
    assert_eq!(world.project.read("new"), "more\n");
}

#[tokio::test]
async fn many_long_paths_are_not_all_listed() {
    let world = World::new().await;
    write_all(&world.project, &["tracked"]);
    world.shell("true").await;
    let before = peak_kb(&world);
    let script = "import os
deep = '/'.join(['d' * 240] * 15)
os.makedirs(deep)
os.chdir(deep)
open('first', 'w').close()
for number in range(48000): os.link('first', f'{number:0>100}')";
    let output = world.project.run(&["--review", "exec", "--", "python3", "-c", script]).await;
    assert!(output.stderr.contains("more or longer names than a copy may hold"), "{output:?}");
    assert!(peak_kb(&world) - before < MOST_GROWTH_KB, "{before} to {}", peak_kb(&world));
}
