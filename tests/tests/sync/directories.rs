//! Empty directories.

use std::fs;

use super::{World, write_all};

#[tokio::test]
async fn empty_directories_travel_both_ways_unless_they_are_ignored() {
    let world = World::new().await;
    let project = &world.project;
    project.write(".gitignore", "cache/\n*.log\n");
    write_all(project, &["logs/old.log"]);
    for directory in ["reports", "cache", "spare/deep"] {
        fs::create_dir_all(project.root().join(directory)).unwrap();
    }
    assert_eq!(project.run(&["files"]).await.success().stdout, ".gitignore\n");
    let script = "test -d logs -a ! -e cache; echo 1 >reports/a; mkdir -p made/deep cache out
        echo 1 >out/a.log; rm -r spare";
    let said = world.shell(script).await.stderr;
    assert!(
        ["3 files", "A made/deep/", "D spare/deep/"].iter().all(|it| said.contains(it)),
        "{said}"
    );
    assert!(project.root().join("made/deep").is_dir() && project.read("reports/a") == "1\n");
    assert!(!project.exists("spare") && !project.exists("out"));

    project.run(&["undo"]).await.success();
    assert!(project.exists("spare/deep") && project.exists("reports") && !project.exists("made"));
    assert_eq!(world.shell("test -d spare/deep -a ! -e made; ls reports").await.stdout, "");
}

#[tokio::test]
async fn a_directory_goes_with_its_last_file_only_if_it_went_in_the_copy() {
    let world = World::new().await;
    let project = &world.project;
    write_all(project, &["kept/a", "gone/a", "file"]);
    fs::create_dir(project.root().join("directory")).unwrap();
    world.shell("rm -r kept/a gone file directory; mkdir file; touch directory").await;
    assert!(project.root().join("file").is_dir() && project.root().join("directory").is_file());
    assert!(project.exists("kept") && !project.exists("gone"));
    world.assert_in_step(&world.copy());
    project.run(&["undo"]).await.success();
    assert_eq!(world.shell("test -d directory; cat file").await.stderr, "");
    world.assert_in_step(&world.copy());
}
