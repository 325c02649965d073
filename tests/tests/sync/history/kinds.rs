//! Repositories of every kind work, or get a single commit and say so.

use remote_llm_tests::{Output, Server};

use super::super::{World, write_all};
use super::{VIEW, assert_same, here, long_history, run};

const SINGLE: &str = "git log --all --format=%s; git remote; git ls-files; git status -sb";

/// A project that is replaced by a clone of itself, with these options.
async fn clone(options: &str) -> World {
    let world = World::new().await;
    write_all(&world.project, &["top", "docs/guide"]);
    long_history(&world.project, 5, 10);
    world.project.commit();
    let script = format!(
        "git -C project config uploadpack.allowFilter true; mv project origin
         git clone -q {options} \"file://$PWD/origin\" project"
    );
    run(&world.project, world.project.root().parent().unwrap(), &script);
    world
}

#[tokio::test]
async fn shallow_sparse_and_borrowing_clones_work() {
    for options in ["--depth=2", "--sparse", "--reference origin"] {
        let world = clone(options).await;
        assert_same(&world, &format!("{VIEW}; git log -p")).await;
        here(&world.project, "echo more >>top; git commit -qam More");
        assert_same(&world, VIEW).await;
    }
}

#[tokio::test]
async fn a_linked_worktree_under_sha_256_works() {
    let world = World::new().await;
    let script = "rm -r project; git init -q -b main --object-format=sha256 first; cd first
        echo swordfish >.env; echo 1 >file; git add .; git commit -qm One; git rm -q .env
        git commit -qm Two; git worktree add -q -b side ../project";
    run(&world.project, world.project.root().parent().unwrap(), script);
    assert_same(&world, VIEW).await;
    assert!(world.shell("git log -p").await.stdout.contains("this content stays"));
}

#[tokio::test]
async fn a_partial_clone_gets_a_single_commit_and_fetches_nothing() {
    let world = clone("--filter=blob:none --sparse").await;
    let objects = here(&world.project, "git count-objects -v");
    let output = world.shell(SINGLE).await;
    assert_eq!(output.stdout, "The files at the developer's HEAD\ntop\n## main\n");
    assert!(output.stderr.contains("partial clone"), "{}", output.stderr);
    assert_eq!(here(&world.project, "git count-objects -v"), objects);
}

#[tokio::test]
async fn a_submodule_has_its_own_commit_and_takes_no_new_one() {
    let world = World::new().await;
    here(
        &world.project,
        "git init -q ../library; cd ../library; for n in 1 2; do echo $n >c; git add c; git commit -qm $n; done
         cd ../project; git -c protocol.file.allow=always submodule -q add ../library vendor/it
         git commit -qm Work",
    );
    assert!(world.shell("git status").await.stderr.contains("Each submodule has a single commit"));
    for step in ["echo 3 >>vendor/it/c", "git -C vendor/it commit -qam 3", "git commit -qam Bump"] {
        here(&world.project, step);
        assert_same(&world, &format!("{VIEW}; git -C vendor/it status --short")).await;
    }
    let refused =
        world.shell("cd vendor/it; git log --format=%s; ! git commit --allow-empty -m 4").await;
    assert!(refused.stdout == "3\n" && refused.stderr.contains("would not reach the user"));
}

#[tokio::test]
async fn a_folder_of_a_repository_gets_a_single_commit() {
    let world = World::new().await;
    write_all(&world.project, &["outside", "web/same", "web/staged", "web/edited"]);
    world.project.commit();
    here(&world.project, "echo 1 | tee outside web/staged >web/edited; git add outside web/staged");
    let output = world.project.run(&["--workspace=web", "exec", "--", "sh", "-c", SINGLE]).await;
    let expected = "edited\nsame\nstaged\n## main\n M edited\nM  staged\n";
    assert_eq!(output.success().stdout, format!("The files at the developer's HEAD\n{expected}"));
}

#[tokio::test]
async fn the_user_is_told_once_that_history_goes_and_can_turn_it_off() {
    let mut world = World::new().await;
    here(
        &world.project,
        "git config --global --unset remote-llm.history; git remote add origin https://host.test/app
         echo private >.remotellmignore; echo 1 | tee private >file; git add .; git commit -qm Swordfish",
    );
    let Output { stdout, stderr, .. } = world.shell("git log --format=%s").await;
    assert!(stdout == "Swordfish\n" && stderr.lines().count() == 1, "{stdout}{stderr}");
    assert!(stderr.contains("git config remote-llm.history false"), "{stderr}");
    assert_eq!(world.shell("git log").await.stderr, "");

    let single = "The files at the developer's HEAD\n.remotellmignore\nfile\n## main\n";
    let nothing_else = "! git cat-file --batch-all-objects --batch | grep -aE 'Swordfish|4 private'
        test $(ls /sandbox/history/states | wc -l) = 1";
    world.project.git(&["config", "remote-llm.history", "false"]);
    let output = world.shell(&format!("{SINGLE}; {nothing_else}")).await;
    assert_eq!((&*output.stdout, &*output.stderr), (single, ""));

    world.project.git(&["config", "remote-llm.history", "true"]);
    assert_same(&world, VIEW).await;
    world.server.terminate().await;
    world.server.set_variable("HISTORY_MAX_BYTES", 0);
    world.server.restart().await;
    let output = world.shell(&format!("{SINGLE}; {nothing_else}")).await;
    assert!(output.stdout == single && output.stderr.contains("takes no git history"));
}

#[tokio::test]
async fn past_the_cap_the_newest_commits_go() {
    let world = World::on(Server::builder().variable("HISTORY_MAX_BYTES", "100K")).await;
    long_history(&world.project, 100, 4000);
    here(&world.project, "git tag old HEAD~90; git tag new HEAD~2; git branch stale HEAD~80");
    let output = world.shell("git rev-list --count HEAD; git log -p >/dev/null; git tag").await;
    let (count, tags) = output.stdout.split_once('\n').unwrap();
    assert!((15..35).contains(&count.parse().unwrap()) && tags == "new\n", "{count} {tags}");
    assert!(output.stderr.contains("past the server's cap"), "{}", output.stderr);

    for step in ["git checkout -q old -- src; git commit -qm Back", "git switch -q stale"] {
        here(&world.project, step);
        assert_same(&world, "git status -sb; git show; git fsck --connectivity-only --no-dangling")
            .await;
    }
}

#[tokio::test]
async fn a_damaged_history_falls_back_to_a_single_commit() {
    let world = World::new().await;
    here(
        &world.project,
        "for n in 1 2; do echo $n >file; git add file; git commit -qm $n; done
         rm -f .git/objects/$(git rev-parse HEAD~^{tree} | sed 's|..|&/|')",
    );
    let output = world.shell(SINGLE).await;
    assert_eq!(output.stdout, "The files at the developer's HEAD\nfile\n## main\n");
    assert!(output.stderr.contains("Git history could not go"), "{}", output.stderr);
}
