//! Files that git stores in another form, and files that are excluded after they have travelled.

use std::fs;
use std::process::Command;

use super::{World, noise, write_all};

/// Prints every object that the copy's repository has.
const OBJECTS: &str = "git cat-file --batch-all-objects --batch";

/// Whether any file of the copy or of its HOME holds the text.
fn sandbox_holds(world: &World, text: &str) -> bool {
    let mut grep = Command::new("grep");
    grep.args(["-rqa", text]).arg(world.copy()).arg(world.copy().with_file_name("home"));
    grep.status().unwrap().success()
}

#[tokio::test]
async fn what_git_stores_encrypted_stays_here() {
    let world = World::new().await;
    let project = &world.project;
    project.git(&["crypt", "init"]);
    // No word in this filter's name or command gives it away.
    project.git(&["config", "filter.ours.clean", "base64"]);
    project.git(&["config", "filter.ours.smudge", "base64 -d"]);
    project.git(&["config", "filter.tidy.clean", "expand"]);
    let attributes =
        "deploy/** filter=git-crypt\ndeploy/readme !filter\n*.conf filter=ours\n*.c filter=tidy\n";
    project.write(".gitattributes", attributes);
    for path in ["deploy/prod.env", "deploy/deleted", "deploy/edited", "db.conf"] {
        project.write(path, "password=swordfish\n");
    }
    write_all(project, &["deploy/readme", "main.c"]);
    project.commit();
    fs::remove_file(project.root().join("deploy/deleted")).unwrap();
    project.write("deploy/edited", "password=swordfish2\n");
    world.shell("test -f deploy/readme -a -f main.c").await;
    project.write("deploy/new", "password=swordfish3\n");

    assert!(!world.shell(OBJECTS).await.stdout.contains("swordfish"));
    assert!(
        !sandbox_holds(&world, "swordfish")
            && !world.shell(OBJECTS).await.stdout.contains("GITCRYPT")
    );
    let skipped = project.run(&["files", "--skipped"]).await.success().stdout;
    assert_eq!(skipped.matches("git stores it encrypted").count(), 4, "{skipped}");
    project.run(&["exec", "--", "sh", "-c", "echo x >deploy/edited"]).await.exits(3);
    assert_eq!(project.read("deploy/edited"), "password=swordfish2\n");
}

#[tokio::test]
async fn a_path_that_is_excluded_later_is_gone_from_the_sandbox() {
    let world = World::new().await;
    let project = &world.project;
    project.write("customers.csv", "swordfish\n");
    project.commit();
    project.write("notes", "barracuda\n");
    let objects = world.shell(&format!("git add notes; {OBJECTS}")).await.stdout;
    assert!(objects.contains("barracuda") && sandbox_holds(&world, "swordfish"));

    project.write(".remotellmignore", "customers.csv\nnotes\n");
    world.shell("! grep -rqa 'sword[f]ish' . ~").await;
    let objects = world.shell(OBJECTS).await.stdout;
    assert!(
        objects.contains("commit")
            && !objects.contains("swordfish")
            && !objects.contains("barracuda")
    );
}

#[tokio::test]
async fn a_checkout_in_the_copy_gives_the_old_lfs_file_and_never_its_pointer() {
    let world = World::new().await;
    let project = &world.project;
    project.git(&["lfs", "install", "--local"]);
    project.git(&["lfs", "track", "*.png"]);
    let read = |path: &str| fs::read(project.root().join(path)).unwrap();
    for (seed, path) in [(1, "logo.png"), (2, "deleted.png")] {
        project.write(path, noise(seed, 5000));
    }
    project.commit();
    assert!(project.git(&["show", "HEAD:logo.png"]).starts_with("version https://git-lfs"));
    project.write("logo.png", noise(3, 5000));
    fs::remove_file(project.root().join("deleted.png")).unwrap();
    world.shell("git checkout -- logo.png deleted.png").await;
    assert!(read("logo.png") == noise(1, 5000) && read("deleted.png") == noise(2, 5000));

    // The old image is not on this machine.
    project.commit();
    project.write("logo.png", noise(4, 5000));
    fs::remove_dir_all(project.root().join(".git/lfs/objects")).unwrap();
    world.shell("git checkout -- logo.png").await;
    assert!(read("logo.png") == noise(4, 5000));
}
